package audit

import (
	"context"
	"errors"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

var errNoIndex = errors.New("the generation has no index that serves")

// Indexed counts what a generation's index holds, of a tenant or of all.
func (a *Auditor) Indexed(ctx context.Context, state *raftstate.State, g *raftstate.Generation, tenant string) (int64, error) {
	target := a.targets.Searchable(g.Target)
	if target == nil || g.Identity == "" || g.Phase.Role() == lifecycle.Main && !g.Phase.HasAliases() {
		return 0, errNoIndex
	}
	ctx, cancel := context.WithTimeout(ctx, worker.CountTimeout)
	defer cancel()
	index := a.targets.Generation(state, g)
	if err := target.Refresh(ctx, index); err != nil {
		return 0, err
	}
	return target.Count(ctx, index, tenant, nil)
}

// Served counts a main generation's documents. Where its index cannot say, as
// for a webhook or one that is being replaced, it counts those that it should have.
func (a *Auditor) Served(ctx context.Context, state *raftstate.State, g *raftstate.Generation) int64 {
	if indexed, err := a.Indexed(ctx, state, g, ""); err == nil {
		return indexed
	}
	if g.Halt != nil || g.HasParts() {
		return state.RootRows(g)
	}
	tables := map[model.TableID]*plan.Table{}
	for _, edge := range g.Plan.Edges {
		tables[edge.Table] = state.Table(edge.Table).Schema
	}
	forecast, err := a.postgres.Foresee(ctx, g.Plan, tables)
	if err != nil {
		return state.RootRows(g)
	}
	return max(0, forecast.Documents+forecast.Failed-state.Work[g.ID].Unindexed())
}

// loss compares a generation that is about to take aliases with the one that has them.
func (a *Auditor) loss(ctx context.Context, g *raftstate.Generation) (*model.Problem, error) {
	job := g.Job
	if g.Phase.Role() == lifecycle.Main || !job.Swap || job.Shrinks {
		return nil, nil
	}
	for second := false; ; second = true {
		state := a.term.State()
		main := state.Line(g.Alias(), g.Target).Main
		if main == nil {
			return nil, raftstate.ErrStale
		}
		var before int64
		var err error
		if job.Tenant == "" {
			before = a.Served(ctx, state, main)
		} else if before, err = a.Indexed(ctx, state, main, job.Tenant); err != nil {
			return nil, err
		}
		after, err := a.Indexed(ctx, state, g, job.Tenant)
		if err != nil || !worker.LosesMost(before, after) {
			return nil, err
		}
		if second {
			return lossInvalid(main, job.Tenant, before, after), nil
		}
		// Either may only be behind on a large change. One that is stuck is counted as it is.
		limited, cancel := context.WithTimeout(ctx, worker.CountTimeout)
		_ = a.term.AwaitWritten(limited, main.ID)
		cancel()
		if err := a.term.AwaitWritten(ctx, g.ID); err != nil {
			return nil, err
		}
	}
}

func lossInvalid(main *raftstate.Generation, tenant string, before, after int64) *model.Problem {
	documents := "documents"
	if tenant != "" {
		documents = "of the tenant's documents"
	}
	problem := invalid("it has %d %s where %s has %d, a loss of over half", after, documents, main.Name(), before)
	problem.Fix = "If that is meant, give the command --force. Otherwise correct the definition and run `waldex apply`, or drop the build with `waldex reindex --cancel`."
	return problem
}
