package leader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/tick"
	"waldex/raftstate"
	"waldex/sink"
)

// tendEvery is how soon a deleted index, or an alias that was moved, is noticed.
const tendEvery = 3 * time.Second

// keeper keeps a generation's index, and its aliases, as the log says they should be.
type keeper struct {
	*tenure
	id model.GenerationID
	// target is nil for a webhook.
	target *sink.Cluster
	tends  *shared
	// aliasTaken is set while something that is not ours has the alias's name.
	aliasTaken atomic.Bool
	// namesTaken counts the further aliases, and those of tenants, that it has.
	namesTaken atomic.Int64
	// refused is set if OpenSearch refused the last attempt to take those names.
	refused atomic.Pointer[model.Problem]

	// tenants are those that the store had when the generation had drained so much.
	tenants   []string
	tenantsAt [2]int64
}

// keptGenerations leaves out those whose sources are not claimed yet, since an
// index is stamped with them.
func keptGenerations(state *raftstate.State) []model.GenerationID {
	var kept []model.GenerationID
	unclaimed := func(name string) bool { return state.Sources[name].Slot == raftstate.Unclaimed }
	for _, g := range state.Generations {
		if g.Retired || !slices.ContainsFunc(g.Sources, unclaimed) {
			kept = append(kept, g.ID)
		}
	}
	return kept
}

func nameOf(g *raftstate.Generation) string {
	return sink.Generation{Alias: g.Alias(), Number: g.Number}.Name()
}

// subjectOf starts a message about a generation.
func subjectOf(g *raftstate.Generation) string {
	subject := "index " + g.Alias()
	if g.Role == raftstate.Candidate || g.Role == raftstate.Previous || g.Retired {
		subject = "index " + nameOf(g)
	}
	if g.Target != model.DefaultTarget {
		subject += " on " + g.Target
	}
	return subject
}

func (t *tenure) keep(ctx context.Context, id model.GenerationID) {
	g := t.Store.State().Generation(id)
	if g == nil {
		return
	}
	failed := t.targetTrouble(subjectOf(g), g)
	k := &keeper{tenure: t, id: id, tends: newShared()}
	if !t.isWebhook(g.Target) {
		t.retry(ctx, failed, func(context.Context) (err error) {
			k.target, err = t.target(g.Target)
			return err
		})
		if k.target == nil {
			return
		}
		defer start(ctx, k.purge)()
	}
	t.keepers.Store(id, k)
	defer t.keepers.Delete(id)
	defer func() {
		if t.Store.State().Generation(id) == nil {
			t.fences.Delete(id)
		}
	}()

	for ctx.Err() == nil {
		operations := t.Store.State().Operations
		t.retry(ctx, failed, k.tend)
		changed, stop := t.until(ctx, func(s *raftstate.State) bool { return s.Operations != operations })
		sleep(changed, tick.Next(tendEvery))
		stop()
	}
}

func (k *keeper) step(step raftstate.Step, identity string) error {
	return k.propose(&raftstate.Progress{Generation: k.id, Step: step, Identity: identity})
}

// tendNow is for a caller that cannot wait for the keeper's next round.
func (t *tenure) tendNow(ctx context.Context, id model.GenerationID) error {
	if k, kept := t.keepers.Load(id); kept {
		return k.(*keeper).tend(ctx)
	}
	return raftstate.ErrStale
}

// tend makes, amends, examines, points at or drops the index, whichever is due.
func (k *keeper) tend(ctx context.Context) error {
	return k.tends.do(ctx, func() error {
		state := k.Store.State()
		g := state.Generation(k.id)
		switch {
		case g == nil:
			return raftstate.ErrStale
		case k.isWebhook(g.Target):
			return k.tendWebhook(ctx, state, g)
		case g.Retired:
			return k.drop(ctx, state, g)
		case g.Role == raftstate.Amendment:
			return k.amend(ctx, state, g)
		case g.Identity == "":
			return k.create(ctx, k.sinkIndex(state, g))
		}
		found, err := k.target.Examine(ctx, k.sinkIndex(state, g))
		switch {
		case err != nil:
			return err
		case !found.Ours || found.Identity != g.Identity:
			k.Logger.Warn("the index was deleted or restored, so it is given up", "index", nameOf(g), "target", g.Target)
			return k.step(raftstate.Replace, "")
		case g.Serving:
			return k.point(ctx)
		}
		return nil
	})
}

func (k *keeper) create(ctx context.Context, index sink.Generation) error {
	if err := k.target.Check(ctx); err != nil {
		return err
	}
	identity, err := k.target.Create(ctx, index)
	if errors.Is(err, sink.ErrTaken) {
		return k.step(raftstate.NameTaken, "")
	} else if err != nil {
		return err
	}
	k.Logger.Info("made the index", "index", index.Name())
	return k.step(raftstate.Created, identity)
}

// amend gives the main index the mappings and settings of its next definition,
// before any document of that is written.
func (k *keeper) amend(ctx context.Context, state *raftstate.State, g *raftstate.Generation) error {
	main := state.Line(g.Alias(), g.Target).Main
	if g.Identity != "" || main.Identity == "" {
		return nil
	}
	index := k.sinkIndex(state, main)
	index.Plan = g.Plan
	if err := k.target.Configure(ctx, index, main.Plan); err != nil {
		return err
	}
	// The aliases must hide tombstones before the first is written.
	if main.NoTombstones && !g.Plan.HardDeletes {
		if err := k.tendNow(ctx, main.ID); err != nil {
			return err
		}
	}
	return k.step(raftstate.Created, main.Identity)
}

// point makes the line's aliases what the log says. Two keepers never do so at
// once, or the later call could be from the earlier state.
func (k *keeper) point(ctx context.Context) error {
	state := k.Store.State()
	g := state.Generation(k.id)
	if g == nil {
		return raftstate.ErrStale
	}
	turn, _ := k.pointing.LoadOrStore(g.Target+"/"+g.Alias(), &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	view, err := k.Store.View()
	if err != nil {
		return err
	}
	state = view.State
	if g = state.Generation(k.id); g != nil && g.Serving && !g.Retired {
		err = k.listTenants(view, g)
	} else {
		err = raftstate.ErrStale
	}
	if view.Close(); err != nil {
		return err
	}

	aliases := sink.Aliases{Tenants: k.tenants, Adopt: g.Adopts, Replace: g.Replaces}
	if next := state.Line(g.Alias(), g.Target).Candidate; next != nil && next.Tenants != nil {
		aliases.Next, aliases.Moved = new(k.sinkIndex(state, next)), next.Tenants
	}
	further, err := k.target.Point(ctx, k.sinkIndex(state, g), aliases)
	if problem, is := errors.AsType[*model.Problem](err); is && problem.Code == sink.CodeReplaceRefused {
		// Were the cause to pass days later, the index would be deleted with nobody watching.
		k.Logger.Warn("the name was not taken", "index", nameOf(g), "reason", problem.Message)
		k.refused.Store(problem)
		return k.step(raftstate.Adopted, "")
	} else if g.Replaces {
		k.refused.Store(nil)
	}
	taken := errors.Is(err, sink.ErrAliasTaken)
	if err != nil && !taken {
		return err
	}
	k.namesTaken.Store(int64(further))
	if k.aliasTaken.Store(taken); g.Adopts || g.Replaces {
		return k.step(raftstate.Adopted, "")
	}
	return nil
}

// listTenants looks again only after a write: no tenant appears without one.
func (k *keeper) listTenants(view *raftstate.View, g *raftstate.Generation) error {
	at := [2]int64{int64(g.Revision), view.Work[g.ID].Drained + 1}
	if at == k.tenantsAt {
		return nil
	}
	if k.tenants = nil; g.Plan.Tenant != nil {
		if err := view.Tenants(g.Plan, func(tenant string) { k.tenants = append(k.tenants, tenant) }); err != nil {
			return err
		}
	}
	k.tenantsAt = at
	return nil
}

func dropTrouble(g *raftstate.Generation) trouble {
	return searchTrouble("dropping "+subjectOf(g), model.Degraded).of(g)
}

// drop waits until the aliases have left a retired generation. A leftover holds
// nothing up, so a failure is only shown.
func (k *keeper) drop(ctx context.Context, state *raftstate.State, g *raftstate.Generation) (err error) {
	if g.Serving {
		return nil
	}
	index, at := k.sinkIndex(state, g), dropTrouble(g)
	if main := state.Line(g.Alias(), g.Target).Main; main != nil && main.Serving {
		err = k.tendNow(ctx, main.ID)
	} else {
		err = k.target.Unpoint(ctx, index)
	}
	if err == nil {
		err = k.target.Drop(ctx, index)
	}
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, raftstate.ErrStale) {
			k.troubles.fail(at, time.Now(), err)
		}
		return nil
	}
	k.troubles.clear(at)
	k.Logger.Info("dropped the index", "index", index.Name(), "target", g.Target)
	return k.step(raftstate.Dropped, "")
}

// purge removes old tombstones. Under hard deletes that is a remover's work, where there is one.
func (k *keeper) purge(ctx context.Context) {
	for {
		g := k.Store.State().Generation(k.id)
		if g == nil || g.Retired || g.Role == raftstate.Amendment {
			return
		}
		amended, stop := k.until(ctx, func(s *raftstate.State) bool {
			now := s.Generation(k.id)
			return now == nil || now.Revision != g.Revision
		})
		age := cmp.Or(g.Plan.PurgeAfter, plan.DefaultPurgeAfter)
		if g.Plan.HardDeletes && k.Store.State().Format() >= fencedFormat {
			<-amended.Done()
		}
		for amended.Err() == nil && sleep(amended, min(age/2, time.Minute)) {
			k.retry(amended, searchTrouble("purging the tombstones of "+subjectOf(g), model.Degraded).of(g), func(ctx context.Context) (err error) {
				state := k.Store.State()
				if now := state.Generation(k.id); now != nil && now.Writable() {
					_, err = k.target.Purge(ctx, k.sinkIndex(state, now), age)
				}
				return err
			})
		}
		if stop(); ctx.Err() != nil {
			return
		}
	}
}
