package reconcile

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// index is the loop of one generation.
type index struct {
	*Reconciler
	id model.GenerationID
	line
	target sink.Target
	// search is nil if the target has no aliases.
	search sink.Searchable
	syncs  *worker.Coalescer
	woken  chan struct{}

	// turn is the line's. Without it, the later of two calls could point the aliases as an earlier state says.
	turn    *worker.Mutex
	outcome atomic.Pointer[worker.AliasOutcome]
	tenants tenantCache
}

func (r *Reconciler) runIndex(ctx context.Context, id model.GenerationID) {
	// An index is stamped with its sources, so it waits until they are claimed.
	var g *raftstate.Generation
	_, err := r.term.Await(ctx, raftstate.Structure, func(s *raftstate.State) bool {
		g = s.Generation(id)
		return g == nil || g.Phase.Retired() || !slices.ContainsFunc(g.Sources, func(name string) bool { return s.Sources[name].Slot == raftstate.Unclaimed })
	})
	if err != nil || g == nil {
		return
	}
	task := r.targets.Task(worker.Subject(g), g)
	x := &index{
		Reconciler: r, id: id, line: line{g.Alias(), g.Target}, search: r.targets.Searchable(g.Target),
		syncs: worker.NewCoalescer(), woken: make(chan struct{}, 1),
	}
	r.term.Retry(ctx, task, func(context.Context) (err error) {
		x.target, err = r.targets.Require(g.Target)
		return err
	})
	if x.target == nil {
		return
	}
	x.outcome.Store(&worker.AliasOutcome{})
	defer r.register(x)()
	if x.search != nil {
		defer worker.Start(ctx, x.purge)()
	}
	for ctx.Err() == nil {
		changed := r.term.Changed(raftstate.Generations(x.alias))
		r.term.Retry(ctx, task, x.sync)
		select {
		case <-changed:
		case <-x.woken:
		case <-ctx.Done():
		}
	}
	if r.term.State().Generation(id) == nil {
		r.targets.Forget(id)
	}
}

func (x *index) wake() {
	select {
	case x.woken <- struct{}{}:
	default:
	}
}

func (x *index) record(step raftstate.Step, identity string) error {
	return x.term.Propose(&raftstate.Progress{Generation: x.id, Step: step, Identity: identity})
}

// sync does whichever step is due.
func (x *index) sync(ctx context.Context) error {
	return x.syncs.Do(ctx, func() error {
		state := x.term.State()
		switch g := state.Generation(x.id); {
		case g == nil:
			return raftstate.ErrStale
		case g.Phase.Retired():
			return x.drop(ctx, state, g)
		case g.Phase.Role() == lifecycle.Amendment:
			return x.amend(ctx, state, g)
		case g.Identity == "":
			return x.create(ctx, state, g)
		default:
			return x.examine(ctx, state, g)
		}
	})
}

// wanted says how a generation should stand in its target. steady is false while
// sync has another step due than to examine it.
func (x *index) wanted() (wanted sink.Wanted, steady bool) {
	state := x.term.State()
	g := state.Generation(x.id)
	if g == nil || g.Phase.Retired() || g.Phase.Role() == lifecycle.Amendment || g.Identity == "" {
		return wanted, false
	}
	if !g.Phase.HasAliases() || x.search == nil {
		return sink.Wanted{Generation: x.targets.Generation(state, g)}, true
	}
	wanted, err := x.wantedAliases()
	outcome := x.outcome.Load()
	return wanted, err == nil && !wanted.Aliases.Adopt && !wanted.Aliases.Replace && !outcome.Taken && outcome.OthersTaken == 0
}

func (x *index) create(ctx context.Context, state *raftstate.State, g *raftstate.Generation) error {
	identity, err := x.target.Create(ctx, x.targets.Generation(state, g))
	if errors.Is(err, sink.ErrTaken) {
		return x.record(raftstate.NameTaken, "")
	} else if err != nil {
		return err
	}
	x.term.Logger.Info("made the index", "index", g.Name(), "target", g.Target)
	return x.record(raftstate.Created, identity)
}

func (x *index) examine(ctx context.Context, state *raftstate.State, g *raftstate.Generation) error {
	found, err := x.target.Examine(ctx, x.targets.Generation(state, g))
	switch {
	case err != nil:
		return err
	case !found.Ours || found.Identity != g.Identity:
		x.term.Logger.Warn("the index was deleted or restored, so it is given up", "index", g.Name(), "target", g.Target)
		return x.record(raftstate.Replace, "")
	case g.Phase.HasAliases() && x.search != nil:
		return x.point(ctx)
	}
	return nil
}

// amend gives the main index the mappings and settings of its next definition,
// before any document of that is written.
func (x *index) amend(ctx context.Context, state *raftstate.State, g *raftstate.Generation) error {
	main := state.Line(g.Alias(), g.Target).Main
	if g.Identity != "" || main.Identity == "" {
		return nil
	}
	gen := x.targets.Generation(state, main)
	gen.Plan = g.Plan
	if err := x.target.Configure(ctx, gen, main.Plan); err != nil {
		return err
	}
	// The aliases must hide tombstones before the first is written.
	if main.NoTombstones && !g.Plan.HardDeletes {
		if err := x.Sync(ctx, main.ID); err != nil {
			return err
		}
	}
	return x.record(raftstate.Created, main.Identity)
}

// drop waits until the aliases have left a retired generation. A leftover holds
// nothing up, so a failure is only shown.
func (x *index) drop(ctx context.Context, state *raftstate.State, g *raftstate.Generation) error {
	if g.Phase.HasAliases() && x.search != nil {
		return nil
	}
	err := x.unpoint(ctx, state, g)
	if err == nil {
		err = x.target.Drop(ctx, x.targets.Generation(state, g))
	}
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, raftstate.ErrStale) {
			x.term.Problems.Fail(worker.DropTask(g), time.Now(), err)
		}
		return nil
	}
	x.term.Problems.Clear(worker.DropTask(g))
	x.term.Logger.Info("dropped the index", "index", g.Name(), "target", g.Target)
	return x.record(raftstate.Dropped, "")
}
