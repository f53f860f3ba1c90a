package audit

import (
	"context"
	"sync"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Reconciler looks into an index that seems to have been replaced.
type Reconciler interface {
	Sync(context.Context, model.GenerationID) error
}

// Postgres answers what the store cannot.
type Postgres interface {
	Foresee(context.Context, *plan.Index, map[model.TableID]*plan.Table) (verify.Forecast, error)
	EstimateMissing(context.Context, *raftstate.State, *raftstate.Generation) (int64, error)
}

// Auditor checks all generations, for one term.
type Auditor struct {
	term       *worker.Term
	targets    *worker.Targets
	reconciler Reconciler
	postgres   Postgres
	// watches has one for each target that can be read back.
	watches map[string]*targetWatch
	// rests has the time.Time before which each model.GenerationID is not counted again.
	rests sync.Map
}

// New starts nothing.
func New(term *worker.Term, targets *worker.Targets, reconciler Reconciler, postgres Postgres) *Auditor {
	a := &Auditor{term: term, targets: targets, reconciler: reconciler, postgres: postgres, watches: map[string]*targetWatch{}}
	for _, name := range targets.Names() {
		if !targets.WriteOnly(name) {
			a.watches[name] = newTargetWatch()
		}
	}
	return a
}

// Run works until ctx ends.
func (a *Auditor) Run(ctx context.Context) {
	var loops sync.WaitGroup
	for name := range a.watches {
		loops.Go(func() { a.watchTarget(ctx, name) })
	}
	loops.Go(func() { worker.SuperviseIndexes(ctx, a.term, openJobs, a.followJob) })
	loops.Go(func() { worker.Supervise(ctx, a.term, uncounted, a.recount) })
	loops.Wait()
}
