package simulation

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/internal/leader"
	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// cluster is a model of raft: one log, and a term that may add to it.
type cluster struct {
	members []*member
	log     []entry
	// term is nil between two leaders, and terms counts those so far.
	term  *term
	terms uint64
}

type entry struct {
	data    []byte
	refused bool
}

type member struct {
	name   string
	disk   *vfs.MemFS
	store  *raftstate.Store
	target sink.Target
	leader *leader.Leader
	// term is set for as long as its workers run, whether or not it still leads.
	term *term
}

// boot starts a member from what is on its disk.
func (s *simulation) boot(m *member) {
	m.store = raftstate.NewOn(m.disk, slog.New(slog.DiscardHandler))
	s.must(m.store.Open("store"))
	m.leader = leader.New(s.configure(m))
}

// configure gives a member a new client of the target.
func (s *simulation) configure(m *member) leader.Config {
	var err error
	m.target, err = newTarget(transport{s, m})
	s.must(err)
	return leader.Config{
		Store: m.store, Sources: map[string]leader.Source{model.DefaultSource: s.postgres}, SQL: comparer{s},
		Targets: map[string]sink.Target{model.DefaultTarget: m.target}, Definitions: s.parse(s.file),
		Reread: func() (definitions []*plan.Definition, _ error) {
			s.locked(func() { definitions = s.parse(s.file) })
			return definitions, nil
		},
		Meters: metrics.New(), Logger: s.logger(m.name),
	}
}

// reload has the leader start its workers again within its term.
func (s *simulation) reload() {
	if s.cluster.term == nil {
		return
	}
	m := s.cluster.term.member
	s.tracef(m.name, "reloads")
	l, last := m.leader, m.target
	next := s.configure(m)
	s.running.Go(func() {
		l.Replace(next)
		last.Close()
	})
}

// reboot loses all that a member's store has not flushed.
func (s *simulation) reboot(m *member) {
	m.disk = m.disk.CrashClone(vfs.CrashCloneCfg{})
	s.must(m.store.Close())
	m.target.Close()
	s.boot(m)
	s.tracef(m.name, "restarts at entry %d", m.store.Applied())
}

func (s *simulation) closeMembers() {
	for _, m := range s.cluster.members {
		s.must(m.store.Close())
		m.target.Close()
	}
}

// catchUp has a member apply the log up to an entry.
func (s *simulation) catchUp(m *member, upTo int) {
	for index := m.store.Applied() + 1; index <= uint64(upTo); index++ {
		logged := s.cluster.log[index-1]
		refusal, failure := m.store.Apply(index, logged.data)
		s.must(failure)
		if (refusal != nil) != logged.refused {
			s.failf("invariant 5: %s and the leader disagree whether entry %d is refused", m.name, index)
		}
	}
}

func (c *cluster) followers() []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.term != nil })
}

// term is one member's time as the leader, as a leader.Raft.
type term struct {
	*simulation
	member *member
	ctx    context.Context
	end    context.CancelFunc
	// proposed are on their way to the log, and lastDue is when the last gets there.
	proposed []*proposal
	lastDue  time.Time
	// crashed is set if the member is to restart when its workers have ended.
	crashed bool
}

type proposal struct {
	data    []byte
	applied chan struct{}
	refusal error
}

// elect makes a follower the leader, once there is one whose last term is over.
func (s *simulation) elect() {
	followers := s.cluster.followers()
	if len(followers) == 0 {
		s.after(time.Second, s.elect)
		return
	}
	m := pick(s.luck, followers...)
	s.catchUp(m, len(s.cluster.log))
	t := &term{simulation: s, member: m}
	t.ctx, t.end = context.WithCancel(s.ctx)
	s.cluster.terms++
	s.cluster.term, m.term = t, t
	s.tracef(m.name, "leads in term %d", s.cluster.terms)
	leading := leader.Term{Raft: t, Cluster: "simulated", Number: s.cluster.terms, Settle: t.settle}
	s.running.Go(func() {
		err := m.leader.Run(t.ctx, leading)
		s.locked(func() { s.must(err) })
		// A command may still have a view open.
		s.after(time.Second, func() {
			if m.term = nil; t.crashed {
				s.reboot(m)
			}
		})
	})
}

// depose ends the present term. Some of its proposals are committed all the same, and
// its workers go on for as long as it takes the member to notice.
func (s *simulation) depose(unaware, election time.Duration, crash bool) {
	t := s.cluster.term
	if t == nil {
		return
	}
	if crash {
		s.tracef(t.member.name, "crashes")
	} else {
		s.tracef(t.member.name, "is cut off from the others, and works on for %.3f s", unaware.Seconds())
	}
	if len(t.proposed) > 0 {
		for _, p := range t.proposed[:s.luck.IntN(len(t.proposed)+1)] {
			_ = s.commit(t.member, p.data) // Nobody hears of a refusal.
		}
	}
	s.cluster.term, t.crashed = nil, crash
	s.after(unaware, t.end)
	s.after(election, s.elect)
}

func (s *simulation) commit(m *member, data []byte) (refusal error) {
	refusal, failure := m.store.Apply(uint64(len(s.cluster.log)+1), data)
	s.must(failure)
	if refusal != nil && !errors.Is(refusal, raftstate.ErrStale) {
		s.failf("entry %d is refused: %v", len(s.cluster.log)+1, refusal)
	}
	s.cluster.log = append(s.cluster.log, entry{data, refusal != nil})
	s.checkEntry(m.store.State())
	return refusal
}

func (t *term) Propose(data []byte) (wait func() error) {
	p := &proposal{data: data, applied: make(chan struct{})}
	t.locked(func() {
		delay := t.luck.upTo(latency)
		if t.fate(false, slow) == slow {
			delay = t.luck.upTo(time.Second)
		}
		delay = max(delay, time.Until(t.lastDue)+1)
		t.proposed, t.lastDue = append(t.proposed, p), time.Now().Add(delay)
		t.after(delay, func() {
			if t.cluster.term == t {
				t.proposed, p.refusal = t.proposed[1:], t.commit(t.member, data)
				close(p.applied)
			}
		})
	})
	return func() error {
		select {
		case <-p.applied:
			return p.refusal
		case <-t.ctx.Done():
			return model.ErrNotLeader
		}
	}
}

func (t *term) settle() {
	var waiting []*proposal
	t.locked(func() { waiting = t.proposed })
	if len(waiting) > 0 {
		select {
		case <-waiting[len(waiting)-1].applied:
		case <-t.ctx.Done():
		}
	}
}

func (t *term) Verify() error {
	worker.Sleep(t.ctx, latency/2)
	var leads bool
	t.locked(func() { leads = t.cluster.term == t })
	if leads && worker.Sleep(t.ctx, latency/2) {
		return nil
	}
	<-t.ctx.Done()
	return model.ErrNotLeader
}

func (*term) Behind(context.Context, model.Format) []string { return nil }

// call runs a command as the client does: on the leader, and again on the next one.
func call[Reply any](ctx context.Context, s *simulation, command func(context.Context, *leader.Workers) (Reply, error)) (reply Reply, err error) {
	for {
		var l *leader.Leader
		s.locked(func() {
			if s.cluster.term != nil {
				l = s.cluster.term.member.leader
			}
		})
		if l != nil {
			if reply, err = leader.Call(ctx, l, command); !errors.Is(err, model.ErrNotLeader) {
				return reply, err
			}
		}
		if !worker.Sleep(ctx, 100*time.Millisecond) {
			return reply, ctx.Err()
		}
	}
}
