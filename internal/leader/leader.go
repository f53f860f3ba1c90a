package leader

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/admin"
	"waldex/internal/embedding"
	"waldex/internal/health"
	"waldex/internal/ingest"
	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/schema"
	"waldex/internal/verifier"
	"waldex/raftstate"
	"waldex/sink"
)

// Config is what a member brings to leading.
type Config struct {
	Store   *raftstate.Store
	Sources map[string]Source
	// SQL has the same databases, for the comparisons that join in them.
	SQL       verifier.Comparer
	Targets   map[string]sink.Target
	Embedders map[string]*embedding.Client
	// Notifier is nil if the file has no notify.
	Notifier health.Notifier
	// ClusterStatus has the members too, for notifications.
	ClusterStatus func(context.Context) model.Status
	// Definitions are the file's. They start an empty cluster.
	Definitions []*plan.Definition
	// Reread gives the definitions that the file has now.
	Reread func() ([]*plan.Definition, error)
	Meters *metrics.Meters
	Logger *slog.Logger
}

// Source is a database: an ingest.Postgres, or a model of one.
type Source interface {
	ingest.Database
	schema.Database
}

// Term is a time for which the member leads.
type Term struct {
	Raft
	Cluster   string
	Number    uint64
	Recovered bool
	// Settle returns when the store has all that was proposed, or the term is over. Only Replace needs it.
	Settle func()
}

// Raft is a *consensus.Term.
type Raft interface {
	admin.Members
	Propose(entry []byte) (wait func() error)
	Verify() error
}

// Leader is a member's part in the work, whether or not it leads at the moment.
type Leader struct {
	setup   atomic.Pointer[setup]
	workers atomic.Pointer[Workers]
	matches health.Matches
}

// New starts nothing.
func New(config Config) *Leader {
	l := new(Leader)
	l.setup.Store(newSetup(config))
	return l
}

// Run leads until ctx ends. It fails only if the cluster is empty and cannot
// start from the file; after that, whatever goes wrong shows in Status.
func (l *Leader) Run(ctx context.Context, term Term) error {
	for ctx.Err() == nil {
		if err := l.runWith(ctx, l.setup.Load(), term); err != nil {
			return err
		}
	}
	return nil
}

// runWith leads until ctx ends or the setup is replaced.
func (l *Leader) runWith(ctx context.Context, s *setup, term Term) error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if s.current.Err() != nil {
		return nil
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.current, stop)()
	gate := &gate{Raft: term.Raft, open: working}
	term.Raft = gate
	err := l.runWorkers(working, s.Config, term)
	if ctx.Err() != nil || working.Err() == nil {
		return err
	}
	gate.settle(term)
	return nil
}

func (l *Leader) runWorkers(ctx context.Context, config Config, term Term) error {
	w := l.newWorkers(ctx, config, term)
	l.workers.Store(w)
	defer l.workers.Store(nil)
	for ctx.Err() == nil {
		state, err := w.term.Await(ctx, raftstate.Structure, func(s *raftstate.State) bool { return !s.TornDown })
		if err != nil {
			break
		}
		// Each worker starts again in a new format, so none has to watch for one.
		working, stop := w.term.Until(ctx, raftstate.Structure, func(s *raftstate.State) bool { return s.TornDown || s.Format() != state.Format() })
		err = w.work(working, config.Definitions)
		stop()
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Workers) work(ctx context.Context, definitions []*plan.Definition) error {
	w.running.Lock()
	defer w.running.Unlock()
	if err := w.Admin.Bootstrap(ctx, definitions); err != nil {
		return err
	}
	var loops sync.WaitGroup
	for _, loop := range w.loops {
		loops.Go(func() { loop(ctx) })
	}
	loops.Wait()
	return nil
}

// Call runs a command on the present term's workers, with a context that ends with the term.
func Call[Reply any](ctx context.Context, l *Leader, command func(context.Context, *Workers) (Reply, error)) (reply Reply, err error) {
	w := l.workers.Load()
	if w == nil {
		return reply, model.ErrNotLeader
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.leading, cancel)()
	reply, err = command(ctx, w)
	if err != nil && w.leading.Err() != nil {
		err = model.ErrNotLeader
	}
	return reply, err
}

// Jobs lists the work under way, if this member leads.
func (l *Leader) Jobs() []model.Job {
	if w := l.workers.Load(); w != nil {
		return w.monitor.Jobs()
	}
	return nil
}

// Status gives the sources, indexes and jobs, and their problems. leaderless is how
// long the member has known no leader.
func (l *Leader) Status(leaderless time.Duration) model.Status {
	c := l.setup.Load()
	file := health.File{Slots: map[string]string{}, Definitions: c.Definitions, Reread: c.Reread, Matches: &l.matches}
	for name, source := range c.Sources {
		file.Slots[name] = source.Slot()
	}
	var monitor *health.Monitor
	if w := l.workers.Load(); w != nil {
		monitor = w.monitor
	}
	return health.Status(c.Store.State(), file, monitor, leaderless)
}
