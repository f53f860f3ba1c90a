package reconcile

import (
	"context"
	"errors"
	"sync"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// point makes the line's aliases what the log says.
func (x *index) point(ctx context.Context) error {
	if err := x.turn.LockUnless(ctx); err != nil {
		return err
	}
	defer x.turn.Unlock()
	// A deposed leader would take its successor's move for drift, and undo it.
	if err := x.term.ConfirmLeadership(); err != nil {
		return err
	}
	wanted, err := x.wantedAliases()
	if err != nil {
		return err
	}
	aliases, outcome := wanted.Aliases, *x.outcome.Load()
	others, err := x.search.Point(ctx, wanted.Generation, *aliases)
	problem, _ := errors.AsType[*model.Problem](err)
	switch {
	case problem != nil && problem.Code == sink.CodeReplaceRefused:
		// Were the cause to pass days later, the index would be deleted with nobody watching.
		x.term.Logger.Warn("the name was not taken", "index", wanted.Name(), "reason", problem.Message)
		outcome.Refused = problem
	case err != nil && !errors.Is(err, sink.ErrAliasTaken):
		return err
	default:
		outcome.Taken, outcome.OthersTaken = err != nil, others
		if aliases.Replace {
			outcome.Refused = nil
		}
	}
	x.outcome.Store(&outcome)
	if aliases.Adopt || aliases.Replace {
		return x.record(raftstate.Adopted, "")
	}
	return nil
}

// wantedAliases reads what the log says now. It gives raftstate.ErrStale unless the generation serves.
func (x *index) wantedAliases() (sink.Wanted, error) {
	state := x.term.State()
	g := state.Generation(x.id)
	if g == nil || !g.Phase.HasAliases() || g.Phase.Retired() {
		return sink.Wanted{}, raftstate.ErrStale
	}
	tenants, err := x.tenants.get(x.term, state, g)
	aliases := &sink.Aliases{Tenants: tenants, Adopt: g.Takeover.Allows(raftstate.FromWaldex), Replace: g.Takeover.Allows(raftstate.FromAnything)}
	for _, part := range state.Parts(g) {
		aliases.Existing = append(aliases.Existing, part.Tenant)
	}
	if next := state.Line(g.Alias(), g.Target).Candidate; next != nil && next.Tenants != nil {
		aliases.Next, aliases.Moved = new(x.targets.Generation(state, next)), next.Tenants
	}
	return sink.Wanted{Generation: x.targets.Generation(state, g), Aliases: aliases}, err
}

// unpoint takes the aliases from a retired generation.
func (x *index) unpoint(ctx context.Context, state *raftstate.State, g *raftstate.Generation) error {
	if x.search == nil {
		return nil
	}
	if main := state.Line(g.Alias(), g.Target).Main; main != nil && main.Phase.HasAliases() {
		return x.Sync(ctx, main.ID)
	}
	return x.search.Unpoint(ctx, x.targets.Generation(state, g))
}

// tenantCache has the tenants that the store had when a generation had written so much.
// No tenant appears without a write.
type tenantCache struct {
	mutex    sync.Mutex
	tenants  []string
	filled   bool
	revision uint64
	drained  int64
}

func (c *tenantCache) get(term *worker.Term, state *raftstate.State, g *raftstate.Generation) ([]string, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	drained := state.Work[g.ID].Drained
	if c.filled && !g.HasParts() && c.revision == g.Revision && c.drained == drained {
		return c.tenants, nil
	}
	tenants, err := term.Tenants(g)
	if err == nil {
		c.tenants, c.filled, c.revision, c.drained = tenants, true, g.Revision, drained
	}
	return tenants, err
}
