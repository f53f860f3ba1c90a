package admin

import (
	"context"
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// No command takes away over half of the documents unless it is forced. A new
// generation is judged by what it holds once it is built. A backfill leaves
// nothing to go back to, so it is judged beforehand, from the rows in Postgres.

func lossRefused(format string, args ...any) *model.Problem {
	return model.Problemf("force_needed", "Nothing was changed. If that is meant, give the command --force.", format, args...)
}

// LosesMost reports whether a change is expected to take away over half of the documents that stay indexed.
func (c IndexChange) LosesMost() bool {
	return c.Action != raftstate.Prune && c.After != nil && worker.LosesMost(c.Before, *c.After)
}

// refuseLoss judges a change that no validation will.
func (c IndexChange) refuseLoss() error {
	switch {
	case !slices.Contains([]raftstate.Action{raftstate.InPlace, raftstate.Backfill, raftstate.Add}, c.change.Action) || c.Before == 0:
		return nil
	case c.After == nil:
		return lossRefused("it is not known how many of its %d documents index %s would keep: %s", c.Before, c.Name, c.Uncounted)
	case c.LosesMost():
		return lossRefused("index %s would go from %d documents to %d, a loss of over half", c.Name, c.Before, *c.After)
	}
	return nil
}

// count gives each change its numbers of documents.
func (a *Admin) count(ctx context.Context, state *raftstate.State, changes []IndexChange, described []*plan.Table) error {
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
			if c.Before, err = a.workers.Counter.Indexed(ctx, state, main, ""); err != nil {
				c.Before = state.RootRows(main)
			}
			c.After = new(int64)
			if c.Action != raftstate.Prune {
				*c.After = c.Before
			}
			for _, part := range c.leaving(state) {
				*c.After = max(0, *c.After-state.RootRows(part))
			}
			continue
		case raftstate.Backfill, raftstate.Rebuild, raftstate.Swap:
			c.Before = a.workers.Counter.Served(ctx, state, main)
		}
		if c.change.Plan != foreseen {
			foreseen = c.change.Plan
			forecast, unread = a.foresee(ctx, c, tables)
		}
		c.forecast.Bodies = forecast.Bodies
		rejects, err := 0, unread
		if err == nil {
			rejects, err = a.rejectsAmong(ctx, state, c.change, forecast.Sample)
		}
		if err != nil {
			c.Uncounted = err.Error()
		} else {
			c.After = new(forecast.Without(rejects) + c.keptByHalts(state))
		}
	}
	return context.Cause(ctx)
}

// rejectsAmong counts the documents of a sample that a line would not hold after a change.
func (a *Admin) rejectsAmong(ctx context.Context, state *raftstate.State, change raftstate.LineChange, sample []model.Document) (rejects int, err error) {
	target := a.targets.Searchable(change.Target)
	if target == nil {
		for _, document := range sample {
			if document.Reject != "" {
				rejects++
			}
		}
		return rejects, nil
	}
	answering, cancel := context.WithTimeout(ctx, worker.CountTimeout)
	defer cancel()
	if err := target.Check(answering); err != nil {
		return 0, err
	}
	var amends *sink.Generation
	if main := state.Line(change.Alias, change.Target).Main; change.Action == raftstate.Backfill && main.Identity != "" {
		amends = new(a.targets.Generation(state, main))
	}
	misfits, err := target.Try(ctx, change.Plan, amends, sample)
	return len(misfits), err
}

// refuseReplacing compares an index with whatever `swap --replace` would take its names from.
func (a *Admin) refuseReplacing(ctx context.Context, alias string) error {
	state := a.term.State()
	for _, line := range a.targets.Lines(state, alias, true) {
		g, target := line.Main, a.targets.Searchable(line.Main.Target)
		if !g.Phase.HasAliases() || target == nil {
			continue
		}
		tenants, err := a.term.Tenants(g)
		if err != nil {
			return err
		}
		displaced, err := target.WouldDisplace(ctx, a.targets.Generation(state, g), tenants)
		if err != nil {
			return fmt.Errorf("%w; --force leaves out the count", err)
		}
		for _, other := range displaced {
			ours, err := a.workers.Counter.Indexed(ctx, state, g, other.Tenant)
			if err != nil {
				return err
			} else if worker.LosesMost(other.Documents, ours) {
				return lossRefused("%s would go from %d documents to %d, a loss of over half", other.Name, other.Documents, ours)
			}
		}
	}
	return nil
}
