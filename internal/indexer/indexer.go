package indexer

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/time/rate"

	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// Sources are the member's databases.
type Sources interface {
	Clock(source string) model.Moment
	Fence(ctx context.Context, source string) error
	Ask(ctx context.Context, source string, asking replication.Asking) error
}

// Reconciler looks into an index that has gone missing.
type Reconciler interface {
	Sync(context.Context, model.GenerationID) error
}

// Indexer writes all generations, for one term.
type Indexer struct {
	term       *worker.Term
	targets    *worker.Targets
	sources    Sources
	reconciler Reconciler
	meters     *metrics.Meters
	helpers    helpers
	recent     *recent
}

// New starts nothing.
func New(term *worker.Term, targets *worker.Targets, sources Sources, reconciler Reconciler, meters *metrics.Meters) *Indexer {
	return &Indexer{term: term, targets: targets, sources: sources, reconciler: reconciler, meters: meters, helpers: newHelpers(), recent: newRecent(mostRecent)}
}

// Run works until ctx ends.
func (x *Indexer) Run(ctx context.Context) {
	defer worker.Start(ctx, func(ctx context.Context) { worker.Supervise(ctx, x.term, openSearches, x.findWritten) })()
	worker.SuperviseIndexes(ctx, x.term, fed, x.feed)
}

func fed(state *raftstate.State, alias string) (revisions []worker.Revision) {
	for _, g := range state.GenerationsOf(alias) {
		if g.Fed() {
			revisions = append(revisions, worker.RevisionOf(g))
		}
	}
	return revisions
}

// feed runs the loops of one generation.
func (x *Indexer) feed(ctx context.Context, revision worker.Revision) {
	state, err := x.term.Await(ctx, revision.Topic(), func(s *raftstate.State) bool { return revision.Fed(s) != nil })
	if err != nil {
		return
	}
	g := revision.Fed(state)
	if x.targets.Of(g) == nil {
		return // the reconciler says so
	}
	var loops sync.WaitGroup
	common := drain{
		Indexer: x, revision: revision, target: x.targets.Of(g), index: x.targets.Generation(state, g),
		pipeline: &pipeline{}, pageSize: largestPage,
	}
	for lane := range model.Lane(model.Lanes) {
		d := new(common)
		d.lane, d.laneMeters = lane, x.meters.Lane(g.Alias(), g.Target, lane)
		if lane == model.Live {
			d.epochs = rate.NewLimiter(liveEpochsPerSecond, epochBurst)
		}
		d.failed = worker.Task{
			Subject: fmt.Sprintf("%s, %s lane", worker.Subject(g), lane), Code: "write_failed", Health: model.Stalled,
			Fix: "waldex keeps trying, and the changes wait on its disk. The other indexes are not held up.",
		}.Of(g)
		loops.Go(func() { x.term.Retry(ctx, d.failed, d.run) })
	}
	if search := common.target.Searchable(); search != nil && common.index.Fence != nil {
		loops.Go(func() { (&remover{Indexer: x, revision: revision, search: search, index: common.index}).run(ctx, g) })
		r := &retrier{drain: new(common), search: search}
		r.lane, r.failed = model.Live, worker.SearchTask("retrying the rejects of "+worker.Subject(g), model.Degraded).Of(g)
		loops.Go(func() { x.term.Retry(ctx, r.failed, r.run) })
	}
	// The moments of an earlier plan are seen to until they are gone.
	if g.Plan.Timed || state.Work[g.ID].Due != 0 {
		loops.Go(func() { x.keepTime(ctx, revision, g) })
	}
	if state.Work[g.ID].Listing.From != nil {
		loops.Go(func() { x.listRows(ctx, revision) })
	}
	if g.Plan.Refresh > 0 {
		loops.Go(func() { x.refresh(ctx, revision) })
	}
	loops.Wait()
}
