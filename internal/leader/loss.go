package leader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/raftstate"
	"waldex/sink"
)

// No command takes away over half of the documents unless it is forced. A new
// generation is judged by what it holds once it is built. A backfill leaves
// nothing to go back to, so it is judged beforehand, from the rows in Postgres.

// countPatience is how long a count waits for a target, which may be the one that is being left because it is down.
const countPatience = 10 * time.Second

func losesMost(before, after int64) bool { return 2*after < before }

func lossRefused(format string, args ...any) *model.Problem {
	return refusal("force_needed", "Nothing was changed. If that is meant, give the command --force.", format, args...)
}

// LosesMost reports whether a change is expected to take away over half of the documents that stay indexed.
func (c IndexChange) LosesMost() bool {
	return c.Action != raftstate.Prune && c.After != nil && losesMost(c.Before, *c.After)
}

// refuseLoss judges a change that no validation will.
func (c IndexChange) refuseLoss() error {
	switch {
	case c.change.Action != raftstate.Backfill && c.change.Action != raftstate.Add || c.Before == 0:
		return nil
	case c.After == nil:
		return lossRefused("it is not known how many of its %d documents index %s would keep: %s", c.Before, c.Name, c.Uncounted)
	case c.LosesMost():
		return lossRefused("index %s would go from %d documents to %d, a loss of over half", c.Name, c.Before, *c.After)
	}
	return nil
}

// count gives each change its numbers of documents.
func (t *tenure) count(ctx context.Context, state *raftstate.State, changes []IndexChange, described []*plan.Table) error {
	tables := map[model.TableID]*plan.Table{}
	for _, table := range described {
		tables[table.ID] = table
	}
	// An index's targets are next to each other, and share one reading.
	var foreseen *plan.Index
	var forecast verify.Forecast
	var unread error
	for i := range changes {
		c := &changes[i]
		main := state.Line(c.Name, c.Target).Main
		switch c.Action {
		case raftstate.InPlace, raftstate.Abandon, raftstate.Prune:
			var err error
			if c.Before, err = t.indexed(ctx, state, main, ""); err != nil {
				c.Before = rootRows(state, main)
			}
			if c.After = new(int64); c.Action != raftstate.Prune {
				*c.After = c.Before
			}
			continue
		case raftstate.Backfill, raftstate.Rebuild, raftstate.Swap:
			c.Before = t.served(ctx, state, main)
		}
		if c.change.Plan != foreseen {
			foreseen = c.change.Plan
			forecast, unread = verify.Foresee(ctx, foreseen, tables, t.Sources, 0)
		}
		rejects, err := 0, unread
		if err == nil {
			rejects, err = t.rejectsAmong(ctx, state, c.change, forecast.Sample)
		}
		if err != nil {
			c.Uncounted = err.Error()
		} else {
			c.After = new(forecast.Without(rejects))
		}
	}
	return context.Cause(ctx)
}

// rejectsAmong counts the documents of a sample that a line would not hold after a change.
func (t *tenure) rejectsAmong(ctx context.Context, state *raftstate.State, change raftstate.LineChange, sample []model.Document) (rejects int, err error) {
	target := t.Targets[change.Target]
	if target == nil {
		for _, document := range sample {
			if document.Reject != "" {
				rejects++
			}
		}
		return rejects, nil
	}
	answering, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	if err := target.Check(answering); err != nil {
		return 0, err
	}
	var amends *sink.Generation
	if main := state.Line(change.Alias, change.Target).Main; change.Action == raftstate.Backfill && main.Identity != "" {
		amends = new(t.sinkIndex(state, main))
	}
	misfits, err := target.Try(ctx, change.Plan, amends, sample)
	return len(misfits), err
}

var errNoIndex = errors.New("the generation has no index that serves")

// indexed counts what a generation's index holds, of a tenant or of all.
func (t *tenure) indexed(ctx context.Context, state *raftstate.State, g *raftstate.Generation, tenant string) (int64, error) {
	target := t.Targets[g.Target]
	if target == nil || g.Identity == "" || g.Role == raftstate.Main && !g.Serving {
		return 0, errNoIndex
	}
	ctx, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	index := t.sinkIndex(state, g)
	if err := target.Refresh(ctx, index); err != nil {
		return 0, err
	}
	return target.Count(ctx, index, tenant, nil)
}

// served counts a main generation's documents. Where its index cannot say, as
// for a webhook or one that is being replaced, it counts those that it should have.
func (t *tenure) served(ctx context.Context, state *raftstate.State, g *raftstate.Generation) int64 {
	if count, err := t.indexed(ctx, state, g, ""); err == nil {
		return count
	}
	tables := map[model.TableID]*plan.Table{}
	for _, edge := range g.Plan.Edges {
		if t.Sources[edge.Table.Source] == nil || g.Halt != nil {
			return rootRows(state, g)
		}
		tables[edge.Table] = state.Table(edge.Table).Schema
	}
	forecast, err := verify.Foresee(ctx, g.Plan, tables, t.Sources, 0)
	if err != nil {
		return rootRows(state, g)
	}
	return max(0, forecast.Documents+forecast.Failed-state.Work[g.ID].Notes[raftstate.Rejected])
}

func rootRows(state *raftstate.State, g *raftstate.Generation) int64 {
	return state.Contents[state.Table(g.Plan.Key.Table).Space].Rows
}

// loss compares a generation that is about to take aliases with the one that has them.
func (t *tenure) loss(ctx context.Context, g *raftstate.Generation) (*model.Problem, error) {
	job := g.Job
	if g.Role == raftstate.Main || !job.Swap || job.Shrinks {
		return nil, nil
	}
	for second := false; ; second = true {
		state := t.Store.State()
		main := state.Line(g.Alias(), g.Target).Main
		if main == nil {
			return nil, raftstate.ErrStale
		}
		var before int64
		var err error
		if job.Tenant == "" {
			before = t.served(ctx, state, main)
		} else if before, err = t.indexed(ctx, state, main, job.Tenant); err != nil {
			return nil, err
		}
		after, err := t.indexed(ctx, state, g, job.Tenant)
		if err != nil || !losesMost(before, after) {
			return nil, err
		}
		if second {
			return lossInvalid(main, job.Tenant, before, after), nil
		}
		// Either may only be behind on a large change. One that is stuck is counted as it is.
		patient, cancel := context.WithTimeout(ctx, countPatience)
		_ = t.settle(patient, main.ID)
		cancel()
		if err := t.settle(ctx, g.ID); err != nil {
			return nil, err
		}
	}
}

func lossInvalid(main *raftstate.Generation, tenant string, before, after int64) *model.Problem {
	documents := "documents"
	if tenant != "" {
		documents = "of the tenant's documents"
	}
	problem := invalid("it has %d %s where %s has %d, a loss of over half", after, documents, nameOf(main), before)
	problem.Fix = "If that is meant, give the command --force. Otherwise mend the definition and run `waldex apply`, or drop the build with `waldex reindex --cancel`."
	return problem
}

// refuseReplacing compares an index with whatever `swap --replace` would take its names from.
func (t *tenure) refuseReplacing(ctx context.Context, alias string) error {
	state := t.Store.State()
	for _, line := range t.lines(state, alias, true) {
		g, target := line.Main, t.Targets[line.Main.Target]
		if !g.Serving || target == nil {
			continue
		}
		tenants, err := t.tenantsOf(g)
		if err != nil {
			return err
		}
		displaced, err := target.WouldDisplace(ctx, t.sinkIndex(state, g), tenants)
		if err != nil {
			return fmt.Errorf("%w; --force leaves out the count", err)
		}
		for _, other := range displaced {
			ours, err := t.indexed(ctx, state, g, other.Tenant)
			if err != nil {
				return err
			} else if losesMost(other.Documents, ours) {
				return lossRefused("%s would go from %d documents to %d, a loss of over half", other.Name, other.Documents, ours)
			}
		}
	}
	return nil
}

func (t *tenure) tenantsOf(g *raftstate.Generation) (tenants []string, err error) {
	if g.Plan.Tenant == nil {
		return nil, nil
	}
	view, err := t.Store.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	if g = view.Generation(g.ID); g == nil || g.Retired || g.Plan.Tenant == nil {
		return nil, raftstate.ErrStale
	}
	err = view.Tenants(g.Plan, func(tenant string) { tenants = append(tenants, tenant) })
	return tenants, err
}
