package reconcile

import (
	"context"
	"slices"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/internal/tick"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// driftEvery is how soon a deleted index, or an alias that was moved, is noticed.
const driftEvery = 3 * time.Second

// Reconciler looks after the generations in all of the member's targets, for one term.
type Reconciler struct {
	term    *worker.Term
	targets *worker.Targets

	mutex   sync.Mutex
	indexes map[model.GenerationID]*index
	// pointing has a lock for each line.
	pointing map[line]*worker.Mutex
}

type line struct{ alias, target string }

// New starts nothing.
func New(term *worker.Term, targets *worker.Targets) *Reconciler {
	return &Reconciler{term: term, targets: targets, indexes: map[model.GenerationID]*index{}, pointing: map[line]*worker.Mutex{}}
}

// Run works until ctx ends.
func (r *Reconciler) Run(ctx context.Context) {
	for _, name := range r.targets.Names() {
		defer worker.Start(ctx, func(ctx context.Context) {
			for worker.Sleep(ctx, tick.Next(driftEvery)) {
				r.wakeDrifted(ctx, name)
			}
		})()
	}
	worker.SuperviseIndexes(ctx, r.term, generationIDs, r.runIndex)
}

func generationIDs(state *raftstate.State, alias string) (ids []model.GenerationID) {
	for _, g := range state.GenerationsOf(alias) {
		ids = append(ids, g.ID)
	}
	return ids
}

// Sync reconciles a generation now, for a caller that cannot wait for the next round.
func (r *Reconciler) Sync(ctx context.Context, id model.GenerationID) error {
	if x := r.index(id); x != nil {
		return x.sync(ctx)
	}
	return raftstate.ErrStale
}

// Aliases gives what the last attempt to point a generation's aliases found.
func (r *Reconciler) Aliases(id model.GenerationID) worker.AliasOutcome {
	if x := r.index(id); x != nil {
		return *x.outcome.Load()
	}
	return worker.AliasOutcome{}
}

func (r *Reconciler) index(id model.GenerationID) *index {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.indexes[id]
}

// register makes a generation's loop known to other goroutines, until it is undone.
func (r *Reconciler) register(x *index) (undo func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.pointing[x.line] == nil {
		r.pointing[x.line] = &worker.Mutex{}
	}
	x.turn, r.indexes[x.id] = r.pointing[x.line], x
	return func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		delete(r.indexes, x.id)
	}
}

// wakeDrifted wakes the loops that may have work in one target.
func (r *Reconciler) wakeDrifted(ctx context.Context, target string) {
	own := slices.DeleteFunc(slices.Clone(r.term.State().Generations), func(g *raftstate.Generation) bool { return g.Target != target })
	for _, g := range r.Drifted(ctx, own) {
		if x := r.index(g.ID); x != nil {
			x.wake()
		}
	}
}

// Drifted gives those of some generations for which Sync may have work. It asks each target
// about all of its own at once. If that fails it gives them all, and Sync then says why.
func (r *Reconciler) Drifted(ctx context.Context, generations []*raftstate.Generation) (drifted []*raftstate.Generation) {
	asked, wanted := map[sink.Target][]*raftstate.Generation{}, map[sink.Target][]sink.Wanted{}
	for _, g := range generations {
		if x := r.index(g.ID); x == nil {
			drifted = append(drifted, g)
		} else if w, steady := x.wanted(); steady {
			asked[x.target], wanted[x.target] = append(asked[x.target], g), append(wanted[x.target], w)
		} else {
			drifted = append(drifted, g)
		}
	}
	for target, generations := range asked {
		differs, err := target.Drifted(ctx, wanted[target])
		for i, g := range generations {
			if err != nil || differs[i] {
				drifted = append(drifted, g)
			}
		}
	}
	return drifted
}
