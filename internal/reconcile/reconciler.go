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
	pointing map[line]*sync.Mutex
}

type line struct{ alias, target string }

// New starts nothing.
func New(term *worker.Term, targets *worker.Targets) *Reconciler {
	return &Reconciler{term: term, targets: targets, indexes: map[model.GenerationID]*index{}, pointing: map[line]*sync.Mutex{}}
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
	worker.Supervise(ctx, r.term, stamped, r.runIndex)
}

// stamped leaves out the generations whose sources are not claimed yet, since an
// index is stamped with them.
func stamped(state *raftstate.State) []model.GenerationID {
	var ids []model.GenerationID
	unclaimed := func(name string) bool { return state.Sources[name].Slot == raftstate.Unclaimed }
	for _, g := range state.Generations {
		if g.Phase.Retired() || !slices.ContainsFunc(g.Sources, unclaimed) {
			ids = append(ids, g.ID)
		}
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
		r.pointing[x.line] = &sync.Mutex{}
	}
	x.turn, r.indexes[x.id] = r.pointing[x.line], x
	return func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		delete(r.indexes, x.id)
	}
}

// wakeDrifted asks a target about all of its generations at once. If that fails, each
// loop finds out for itself, and reports it as its own problem.
func (r *Reconciler) wakeDrifted(ctx context.Context, name string) {
	var asked []*index
	var wanted []sink.Wanted
	state := r.term.State()
	for _, g := range state.Generations {
		x := r.index(g.ID)
		if x == nil || g.Target != name {
			continue
		}
		if w, steady := x.wanted(state, g); steady {
			asked, wanted = append(asked, x), append(wanted, w)
		} else {
			x.wake()
		}
	}
	if asked == nil {
		return
	}
	drifted, err := asked[0].target.Drifted(ctx, wanted)
	for i, x := range asked {
		if err != nil || drifted[i] {
			x.wake()
		}
	}
}
