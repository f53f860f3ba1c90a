package consensus

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/model"
)

// maxEntryBytes stays below the 64 MiB that raft-wal can read back.
const maxEntryBytes = 63 << 20

// Term is one period of this member as the leader.
type Term struct {
	// Cluster is the cluster's id, the same on all members for ever.
	Cluster string
	// Number is the raft term. Each later leader has a higher one.
	Number uint64
	// Recovered is set for ever once Recover has run: entries that were committed,
	// and acted on, may have been lost with other members.
	Recovered bool

	replica *replica
	ctx     context.Context
	end     context.CancelFunc
	// begun is set once the store has caught up with earlier terms.
	begun atomic.Bool

	// order is held while a proposal is handed to raft, and during a transfer,
	// when raft would drop it.
	order    sync.Mutex
	proposed uint64
	// admitted belongs to raft's main loop.
	admitted uint64

	mu sync.Mutex
	// waiting are the proposals that have not been applied yet, in order.
	waiting []*proposal
}

type proposal struct {
	applied chan struct{}
	refusal error
}

// Propose enqueues an entry behind those proposed before; the caller must not
// change it afterwards. The function that it returns waits, and gives nil once
// the entry is committed and applied here, or the Machine's refusal, or
// model.ErrNotLeader when the Term is over. What reaches the log is always a prefix of
// a Term's proposals, less any that got model.ErrEntryTooLarge.
func (t *Term) Propose(entry []byte) func() error {
	t.order.Lock()
	defer t.order.Unlock()
	if t.ctx.Err() != nil {
		return func() error { return model.ErrNotLeader }
	} else if len(entry) > maxEntryBytes {
		return func() error {
			return fmt.Errorf("%w: it has %d bytes, and the limit is %d", model.ErrEntryTooLarge, len(entry), maxEntryBytes)
		}
	}

	p := &proposal{applied: make(chan struct{})}
	t.mu.Lock()
	t.waiting = append(t.waiting, p)
	t.mu.Unlock()
	t.proposed++
	// Raft drops an entry only along with the leadership, so its future adds nothing.
	t.replica.raft().ApplyLog(raft.Log{Data: entry, Extensions: ticket(t.Number, t.proposed)}, 0)
	return func() error {
		select {
		case <-p.applied:
		case <-t.ctx.Done():
		}
		select {
		case <-p.applied:
			return p.refusal
		default:
			return model.ErrNotLeader
		}
	}
}

// ticket goes with a proposal as far as the log.
func ticket(term, sequence uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, term), sequence)
}

// admit lets a proposal into the log only in its own term and turn. Otherwise
// raft steps down.
func (r *replica) admit(entry *raft.Log) error {
	t := r.term.Load()
	if t == nil || t.Number != entry.Term || !slices.Equal(entry.Extensions, ticket(t.Number, t.admitted+1)) {
		return model.ErrNotLeader
	}
	t.admitted++
	return nil
}

// resolve answers the oldest proposal. It relies on admit: the commands of a term are its proposals, in order.
func (r *replica) resolve(term uint64, refusal error) {
	t := r.term.Load()
	if t == nil || t.Number != term {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.waiting[0]
	t.waiting = t.waiting[1:]
	p.refusal = refusal
	close(p.applied)
}

// Verify returns nil if a quorum has accepted this member as its leader since
// the call began, and otherwise model.ErrNotLeader.
func (t *Term) Verify() error {
	r, asked := t.replica, time.Now()
	// This only hurries the heartbeats. Its own answer counts members without a vote.
	r.raft().VerifyLeader()
	confirms := func(id raft.ServerID) bool {
		peer := r.transport.followers.get(id)
		return id == r.self.ID || peer.heardTerm == t.Number && peer.heard.After(asked)
	}
	for t.ctx.Err() == nil {
		if r.servers().quorum(confirms) {
			return nil
		}
		sleep(t.ctx, time.Millisecond)
	}
	return model.ErrNotLeader
}

// leadsIn reports whether this member is the leader of a raft term.
func (r *replica) leadsIn(term uint64) bool {
	return r.raft().CurrentTerm() == term && r.raft().State() == raft.Leader && r.raft().CurrentTerm() == term
}

// leading returns the Term under way, or nil.
func (r *replica) leading() *Term {
	if t := r.term.Load(); t != nil && t.begun.Load() && t.ctx.Err() == nil {
		return t
	}
	return nil
}

// observe runs on raft's goroutines, so a Term is over before raft does
// anything as a follower.
func (r *replica) observe(event *raft.Observation) bool {
	if state, ok := event.Data.(raft.RaftState); ok && state != raft.Leader {
		if t := r.term.Load(); t != nil {
			t.end()
		}
	}
	return false
}

// serveTerms calls lead for each term that this member wins.
func (r *replica) serveTerms(ctx context.Context, lead func(context.Context, *Term)) {
	var served uint64
	for ctx.Err() == nil {
		if number := r.raft().CurrentTerm(); number > served && r.leadsIn(number) {
			served = number
			r.serveTerm(ctx, number, lead)
			continue
		}
		select {
		case <-r.raft().LeaderCh():
		case <-ctx.Done():
		}
	}
}

func (r *replica) serveTerm(ctx context.Context, number uint64, lead func(context.Context, *Term)) {
	t := &Term{Cluster: r.self.Cluster, Number: number, Recovered: r.self.Epoch > 0, replica: r}
	t.ctx, t.end = context.WithCancel(ctx)
	defer t.end()
	r.term.Store(t)
	if !r.leadsIn(number) || t.barrier() != nil || r.applier.catchUp(t.ctx) != nil {
		return
	}
	r.store.inUse.RLock()
	defer r.store.inUse.RUnlock()
	if t.ctx.Err() != nil {
		return
	}
	t.begun.Store(true)
	r.node.cfg.Logger.Info("this member leads", "cluster", t.Cluster, "term", number)
	lead(t.ctx, t)
	<-t.ctx.Done()
	r.node.cfg.Logger.Info("this member no longer leads", "term", number)
}

// barrier waits until all that raft was given is committed, and raft takes
// proposals. It fails only if the Term is over or about to be.
func (t *Term) barrier() error {
	for {
		err := await(t.ctx, func() error { return t.replica.raft().Barrier(0).Error() })
		if !errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			return err
		}
		sleep(t.ctx, 10*time.Millisecond)
	}
}

// transfer hands over without losing a proposal if the attempt fails.
func (t *Term) transfer(name string) error {
	t.order.Lock()
	defer t.order.Unlock()
	if t.barrier() != nil {
		return model.ErrNotLeader
	}
	err := t.replica.handOver(name)
	if err != nil {
		_ = t.barrier()
	}
	return err
}

// successors returns the voters that could take over now, the best first.
func (r *replica) successors() servers {
	peers := r.node.lastPoll().peers
	seen := map[raft.ServerID]follower{}
	able := slices.DeleteFunc(r.servers().voters(), func(s raft.Server) bool {
		seen[s.ID] = r.transport.followers.get(s.ID)
		return s.ID == r.self.ID || time.Since(seen[s.ID].heard) > leaderTimeout || time.Since(seen[s.ID].appended) > 2*commitNotice+leaderTimeout
	})
	lagging := func(s raft.Server) int {
		if peers[nameOf(s.ID)].CaughtUp {
			return 0
		}
		return 1
	}
	slices.SortFunc(able, func(a, b raft.Server) int {
		return cmp.Or(lagging(a)-lagging(b), cmp.Compare(seen[b.ID].match, seen[a.ID].match), seen[b.ID].appended.Compare(seen[a.ID].appended))
	})
	return able
}

// handOver makes the named member the leader or, without a name, any other.
func (r *replica) handOver(name string) error {
	cause := "none that has a vote is answering"
	if name != "" {
		cause = "it is not answering, or is still catching up"
	}
	for _, next := range r.successors() {
		if name != "" && name != nameOf(next.ID) {
			continue
		}
		ctx, cancel := context.WithTimeout(r.ctx, 2*leaderTimeout)
		err := await(ctx, func() error { return r.raft().LeadershipTransferToServer(next.ID, next.Address).Error() })
		// The successor may need this member's vote, so see the election through.
		leader := r.leaderID()
		for err == nil && (leader == "" || leader == r.self.ID) && sleep(ctx, 2*time.Millisecond) {
			leader = r.leaderID()
		}
		cancel()
		if leader == next.ID || name == "" && leader != "" && leader != r.self.ID {
			return nil
		}
		cause = "the election did not go its way"
		if err != nil {
			cause = err.Error()
		}
	}
	return &model.Problem{
		Code:    "transfer_failed",
		Message: fmt.Sprintf("cannot hand leadership to %s: %s", cmp.Or(name, "another member"), cause),
		Fix:     "see `waldex member list`, and try again once a follower is reachable",
	}
}
