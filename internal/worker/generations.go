package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/sink"
)

// MarksPerEntry keeps an entry of ids well below the log's limit.
const MarksPerEntry = 500

// Revision is a generation under one plan. Work on it starts again at the next.
type Revision struct {
	ID     model.GenerationID
	Alias  string
	Number uint64
}

// RevisionOf gives a generation's present one.
func RevisionOf(g *raftstate.Generation) Revision {
	return Revision{ID: g.ID, Alias: g.Alias(), Number: g.Revision}
}

// In finds the generation, unless the state no longer has it written under this plan.
func (r Revision) In(state *raftstate.State) *raftstate.Generation {
	if g := r.Fed(state); g != nil && g.Writable() {
		return g
	}
	return nil
}

// Fed is In that also finds a generation whose build trails its loads.
func (r Revision) Fed(state *raftstate.State) *raftstate.Generation {
	if g := state.Generation(r.ID); g != nil && g.Fed() && g.Revision == r.Number {
		return g
	}
	return nil
}

// Topic changes with the generation and its work.
func (r Revision) Topic() raftstate.Topic { return raftstate.Index(r.Alias) }

// AwaitRevision gives a state that has the revision. A loop must not end where it does not find
// its own: the supervisor may miss a short pause, and would then not start it again.
func (t *Term) AwaitRevision(ctx context.Context, r Revision) (*raftstate.State, error) {
	return t.Await(ctx, r.Topic(), func(s *raftstate.State) bool { return r.In(s) != nil })
}

// MarksOf gives the marks that have these addresses written again.
func MarksOf(addresses []sink.Address) (marks []model.Mark) {
	for _, at := range addresses {
		marks = append(marks, model.IDMark(at.ID, at.Routing))
	}
	return marks
}

// Rewrite has the documents at some addresses written again.
func (t *Term) Rewrite(id model.GenerationID, addresses []sink.Address) error {
	for marks := range slices.Chunk(MarksOf(addresses), MarksPerEntry) {
		if err := t.Propose(&raftstate.Rewrite{Generation: id, Marks: marks}); err != nil {
			return err
		}
	}
	return nil
}

// AwaitGeneration is Await for one generation and its work. It gives raftstate.ErrStale
// if that is gone or retired.
func (t *Term) AwaitGeneration(ctx context.Context, id model.GenerationID, accept func(*raftstate.State, *raftstate.Generation) bool) (*raftstate.State, error) {
	g := t.State().Generation(id)
	if g == nil {
		return nil, raftstate.ErrStale
	}
	gone := false
	state, err := t.Await(ctx, raftstate.Index(g.Alias()), func(s *raftstate.State) bool {
		g := s.Generation(id)
		gone = g == nil || g.Phase.Retired()
		return gone || accept(s, g)
	})
	if gone {
		return nil, raftstate.ErrStale
	}
	return state, err
}

// extraRounds are for marks that a drain makes: a fan-out that moves to the bulk
// lane, a document that a later page has overtaken, and the second try of a reject.
const extraRounds = 3

// AwaitWritten returns once a generation's tables are loaded and all that is marked
// has been written, as has all whose moment now() had reached at the call. A change can move a row out from under an older mark and
// leave the work to a newer one, so it takes a round for each level of joins.
func (t *Term) AwaitWritten(ctx context.Context, id model.GenerationID) error {
	return t.AwaitTenantWritten(ctx, id, "")
}

// loading is State.Loading, for one of a generation's parts if a tenant is given.
func loading(s *raftstate.State, g *raftstate.Generation, tenant string) bool {
	if tenant == "" || !g.HasParts() {
		return s.Loading(g)
	}
	part := s.Part(g, tenant)
	return part != nil && part.Halt == nil && (part.Held() || s.Loading(part))
}

// AwaitTenantWritten is AwaitWritten that the loads of other tenants do not hold up. Neither waits for a tenant that is halted.
func (t *Term) AwaitTenantWritten(ctx context.Context, id model.GenerationID, tenant string) error {
	var horizons [model.Lanes]raftstate.Epoch
	called := t.State()
	for round := 0; ; round++ {
		state, err := t.AwaitGeneration(ctx, id, func(s *raftstate.State, g *raftstate.Generation) bool {
			if g.Halt != nil || g.Paused {
				return true
			}
			if !g.Writable() || loading(s, g, tenant) || g.Since != nil {
				round, horizons = 0, [model.Lanes]raftstate.Epoch{}
				return false
			}
			for lane, horizon := range horizons {
				if !s.Work[id].Lanes[lane].Reached(horizon) {
					return false
				}
			}
			return !s.Work[id].Due.Reached(called.Now(g.Plan.Key.Table.Source))
		})
		if err != nil {
			return err
		}
		g := state.Generation(id)
		switch {
		case g.Halt != nil:
			return Blocked{Problem: Halted(g)}
		case g.Paused:
			return Blocked{Problem: Paused(g)}
		case round > g.Plan.Depth()+extraRounds:
			return nil
		}
		for lane := range horizons {
			horizons[lane] = state.Work[id].Lanes[lane].Horizon()
		}
	}
}

// FindLines gives the lines of an index, or of each for "".
func FindLines(state *raftstate.State, index string) ([]raftstate.Line, error) {
	lines := state.Lines(index)
	if index != "" && lines == nil {
		var known []string
		for _, line := range state.Lines("") {
			known = append(known, line.Main.Alias())
		}
		return nil, fmt.Errorf("%w index %s%s", ErrUnknown, plan.Show(index), plan.Suggest(index, slices.Compact(known)))
	}
	return lines, nil
}

// Tenants lists those that the store has of a generation, which may be none.
func (t *Term) Tenants(g *raftstate.Generation) (tenants []string, err error) {
	if g.Plan.Tenant == nil {
		return nil, nil
	}
	view, err := t.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	g = view.Generation(g.ID)
	if g == nil || g.Phase.Retired() || g.Plan.Tenant == nil {
		return nil, raftstate.ErrStale
	}
	if g.HasParts() {
		for _, part := range view.Parts(g) {
			if part.Phase.Tracked() {
				tenants = append(tenants, part.Tenant)
			}
		}
		return tenants, nil
	}
	err = view.Tenants(g.Plan, func(tenant string) { tenants = append(tenants, tenant) })
	return tenants, err
}

// AliasOutcome is what came of the last attempt to point a generation's aliases.
type AliasOutcome struct {
	// Taken is set while something that is not ours has the main alias's name.
	Taken bool
	// OthersTaken counts the further aliases, and those of tenants, whose names it has.
	OthersTaken int
	// Refused is set if the target refused the last attempt to take those names.
	Refused *model.Problem
}

// CountTimeout is how long a count waits for a target, which may be the one that is being left because it is down.
const CountTimeout = 10 * time.Second

// LosesMost reports whether a change of an index's documents needs --force.
func LosesMost(before, after int64) bool { return 2*after < before }
