package leader

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/raftstate/consensus"
	"waldex/replication"
	"waldex/sink"
)

var (
	// ErrUnknown says that a call names an index or a table that the cluster lacks.
	ErrUnknown = errors.New("unknown")
)

// Config is what a member brings to leading.
type Config struct {
	Store   *raftstate.Store
	Sources map[string]*replication.Source
	// Targets are the OpenSearch clusters, and Webhooks the other destinations.
	Targets  map[string]*sink.Cluster
	Webhooks map[string]*sink.Webhook
	// Notifier is nil if the file has no notify.
	Notifier *sink.Notifier
	// Health gives the cluster's status, members included, for notifications.
	Health func(context.Context) model.Status
	// Definitions are the file's. They start an empty cluster.
	Definitions []*plan.Definition
	// Reread gives the definitions that the file has now.
	Reread func() ([]*plan.Definition, error)
	Meters *metrics.Meters
	Logger *slog.Logger
}

// Leader is a member's part in the work, whether or not it leads at the moment.
type Leader struct {
	config Config
	tenure atomic.Pointer[tenure]
}

// New starts nothing.
func New(config Config) *Leader { return &Leader{config: config} }

// tenure is the work of one term.
type tenure struct {
	Config
	term *consensus.Term
	// over is closed when the term has ended.
	over     <-chan struct{}
	troubles *troubles
	sources  map[string]*source
	// keepers has a *keeper for each model.GenerationID that is being kept.
	keepers sync.Map
	// fences has a *sink.Fence for each model.GenerationID.
	fences sync.Map
	// pointing has a *sync.Mutex for each target and alias.
	pointing sync.Map
	// estimates has the rows that each model.TableID under load is thought to have.
	estimates sync.Map
	// operating is held while an operator's command is judged and proposed.
	operating  sync.Mutex
	paces      paces
	verifier   *verifier
	shards     *shardWatch
	spareCores spareCores
	// working is held while any loop runs.
	working sync.Mutex

	// planning is held to compare catalogs with the layout and to propose the difference.
	planning sync.Mutex
	surveys  map[string]survey
}

// Run leads until ctx ends. It fails only if the cluster is empty and cannot
// start from the file; after that, whatever goes wrong shows in Status.
func (l *Leader) Run(ctx context.Context, term *consensus.Term) error {
	t := &tenure{
		Config: l.config, term: term, over: ctx.Done(), troubles: newTroubles(l.config.Logger),
		sources: map[string]*source{}, surveys: map[string]survey{}, verifier: newVerifier(), spareCores: newSpareCores(),
		shards: newShardWatch(l.config.Targets),
	}
	for name, db := range t.Sources {
		t.sources[name] = newSource(t, name, db)
	}
	l.tenure.Store(t)
	defer l.tenure.Store(nil)

	for ctx.Err() == nil {
		state, err := t.await(ctx, func(s *raftstate.State) bool { return !s.TornDown })
		if err != nil {
			break
		}
		// Each loop starts again in a new format, so none has to watch for one.
		working, stop := t.until(ctx, func(s *raftstate.State) bool { return s.TornDown || s.Format() != state.Format() })
		err = t.work(working)
		stop()
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tenure) work(ctx context.Context) error {
	t.working.Lock()
	defer t.working.Unlock()
	if err := t.begin(ctx); err != nil {
		return err
	}
	var loops sync.WaitGroup
	loops.Go(func() { t.raise(ctx) })
	loops.Go(func() { supervise(ctx, t.Store, followedSources, t.follow) })
	loops.Go(func() { supervise(ctx, t.Store, keptGenerations, t.keep) })
	loops.Go(func() { supervise(ctx, t.Store, writableGenerations, t.feed) })
	loops.Go(func() { supervise(ctx, t.Store, openJobs, t.conclude) })
	loops.Go(func() { supervise(ctx, t.Store, openSearches, t.findWritten) })
	loops.Go(func() { supervise(ctx, t.Store, nextRefreshes, t.refreshWhenDue) })
	loops.Go(func() { t.trim(ctx) })
	loops.Go(func() { t.notify(ctx) })
	loops.Go(func() { t.verify(ctx) })
	loops.Go(func() { t.watchShards(ctx) })
	loops.Wait()
	return nil
}

// leading runs do in the present tenure, with a context that ends with it.
func (l *Leader) leading(ctx context.Context, do func(context.Context, *tenure) error) error {
	t := l.tenure.Load()
	if t == nil {
		return consensus.ErrNotLeader
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-t.over:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := do(ctx, t)
	select {
	case <-t.over:
		if err != nil {
			return consensus.ErrNotLeader
		}
	default:
	}
	return err
}

// submit proposes a command, in order, and gives a function that waits until it
// is applied here.
func (t *tenure) submit(command raftstate.Command) (wait func() error) {
	return t.term.Propose(raftstate.EncodeIn(t.Store.State().Format(), command, time.Now()))
}

func (t *tenure) propose(command raftstate.Command) error { return t.submit(command)() }
