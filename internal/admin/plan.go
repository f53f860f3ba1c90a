package admin

import (
	"context"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// IndexChange is what it takes to bring one index on one target to the file's definition.
type IndexChange struct {
	Name   string           `json:"name"`
	Target string           `json:"target"`
	Action raftstate.Action `json:"action"`
	// Changes are the differences, each with its own cheapest way.
	Changes []plan.Change `json:"changes"`
	// Diff has the lines of the definition that change, each after "- " or "+ ", and the keys above them.
	Diff []string `json:"diff,omitempty"`
	// Loads names the tables that must be read from Postgres first.
	Loads []string `json:"loads"`
	// Documents estimates how many are written.
	Documents int64 `json:"documents"`
	// Before is how many the index has, and After how many it will have. That is
	// nil if they could not be counted, and Uncounted then says why.
	Before    int64  `json:"documents_before"`
	After     *int64 `json:"documents_after"`
	Uncounted string `json:"uncounted,omitempty"`
	// Embeds is nil unless documents with vectors are written.
	Embeds *Texts `json:"embeds,omitempty"`
	// Digest stands for the change and for the generations that it was made against.
	Digest string `json:"digest"`

	change   raftstate.LineChange
	forecast verify.Forecast
	// tenants is nil unless they are schemas or databases.
	tenants *tenantPlans
}

// Plan compares definitions with those that the cluster runs, and changes no index.
func (a *Admin) Plan(ctx context.Context, definitions []*plan.Definition, noSwap bool) ([]IndexChange, error) {
	a.awaitUpgradedPlans(ctx)
	state, err := a.term.AwaitStarted(ctx)
	if err != nil {
		return nil, err
	}
	changes, tables, err := a.compare(ctx, state, definitions, noSwap)
	if err != nil {
		return nil, err
	}
	if err := a.count(ctx, state, changes, tables); err != nil {
		return nil, err
	}
	return changes, a.countTexts(ctx, changes)
}

// compare also gives the descriptions of the tables that the definitions use.
func (a *Admin) compare(ctx context.Context, state *raftstate.State, definitions []*plan.Definition, noSwap bool) ([]IndexChange, []*plan.Table, error) {
	if state.Format() < raftstate.Format {
		return nil, nil, worker.UpgradePending("definitions cannot be compared or changed")
	}
	compared := a.comparable(state, definitions)
	built, tables, catalogs, err := a.resolve(ctx, state, compared)
	if err != nil {
		return nil, nil, err
	}
	changes, silent := []IndexChange{}, silentTargets{}
	for i, definition := range compared {
		for _, target := range definition.Targets() {
			c, err := a.compareLine(ctx, state, raftstate.LineChange{Alias: definition.Name, Target: target, Definition: definition, Plan: built[i].Model}, noSwap)
			if err != nil {
				return nil, nil, err
			}
			if c.Action == "" {
				continue
			}
			if err := a.checkTarget(ctx, target, built[i].Model, silent); err != nil {
				return nil, nil, err
			}
			if err := a.requireEmbedders(built[i].Model); err != nil {
				return nil, nil, err
			}
			c.Loads, c.tenants = loadsFor(state, tables, built[i].Model), tenantsOf(definition, built[i], catalogs)
			c.describeTenants(state)
			changes = append(changes, c)
		}
	}
	for _, line := range state.Lines("") {
		c := raftstate.LineChange{Alias: line.Main.Alias(), Target: line.Main.Target, Action: raftstate.Prune}
		if i := slices.IndexFunc(definitions, func(d *plan.Definition) bool { return d.Name == c.Alias }); i >= 0 {
			c.Action = raftstate.Abandon
			if slices.Contains(definitions[i].Targets(), c.Target) {
				continue
			}
		}
		changes = append(changes, IndexChange{Name: c.Alias, Target: c.Target, Action: c.Action, Changes: []plan.Change{}, Loads: []string{}, change: c})
	}
	for i, c := range changes {
		changes[i].Digest = digest(c, state.Line(c.Name, c.Target))
	}
	return changes, tables, nil
}

// comparable leaves out the unchanged definitions whose sources are down, so that
// they do not hold up a change to another.
func (a *Admin) comparable(state *raftstate.State, definitions []*plan.Definition) []*plan.Definition {
	changed := func(definition *plan.Definition) bool {
		return slices.ContainsFunc(definition.Targets(), func(target string) bool {
			line := state.Line(definition.Name, target)
			return line.Main == nil || line.Main.Halt != nil || line.Busy() != nil || !model.SameJSON(line.Main.Definition, definition)
		})
	}
	if !slices.ContainsFunc(definitions, changed) {
		return definitions
	}
	return slices.DeleteFunc(slices.Clone(definitions), func(definition *plan.Definition) bool {
		sources := slices.Collect(maps.Keys(plan.Requests([]*plan.Definition{definition})))
		return !changed(definition) && slices.ContainsFunc(sources, a.down)
	})
}

// down reports whether a source's stream has failed, and is not back yet.
func (a *Admin) down(source string) bool {
	return a.term.Problems.Any(func(r worker.Report) bool { return r.Task == worker.SourceTask(source) })
}

// compareLine finds the cheapest safe action, which is none if the line has the definition.
func (a *Admin) compareLine(ctx context.Context, state *raftstate.State, change raftstate.LineChange, noSwap bool) (c IndexChange, err error) {
	c = IndexChange{Name: change.Alias, Target: change.Target, Changes: []plan.Change{}}
	line := state.Line(change.Alias, change.Target)
	has := func(g *raftstate.Generation) bool {
		return g != nil && g.Halt == nil && model.SameJSON(g.Definition, change.Definition) && !a.targets.Differ(ctx, g.Target, comparedAs(state, g, change.Plan).Plan, change.Plan)
	}
	if has(line.Main) && line.Amendment == nil {
		// A job that is left alone would move the aliases to a definition that the file no longer has.
		if g := line.Busy(); g != nil && !model.SameJSON(g.Definition, change.Definition) {
			change.Action = raftstate.InPlace
			c.Action, c.change = change.Action, change
			c.Changes = append(c.Changes, plan.Change{Way: plan.InPlace, What: g.Name() + " is about to take over with another definition"})
		}
		return c, nil
	}
	if line.Main != nil {
		if c.Changes, err = a.differences(ctx, state, line.Main, change); err != nil {
			return c, err
		}
		c.Documents = state.RootRows(line.Main)
	}
	if plan.Costliest(c.Changes) == plan.Backfill && !a.targets.WriteOnly(c.Target) {
		// A backfill shows in searches at once.
		if noSwap {
			c.Changes = append(c.Changes, plan.Change{Way: plan.Rebuild, What: "--no-swap needs a new generation, in place of a backfill"})
		} else if len(change.Plan.Validate) > 0 {
			c.Changes = append(c.Changes, plan.Change{Way: plan.Rebuild, What: "validate needs a new generation, in place of a backfill"})
		}
	}
	way := plan.Costliest(c.Changes)
	switch {
	case line.Main == nil || !line.Main.Phase.HasAliases() && !slices.ContainsFunc(state.GenerationsOf(change.Alias), line.Main.Follows):
		change.Action = raftstate.Add
	case has(line.Candidate):
		change.Action, change.Generation = raftstate.Swap, line.Candidate.ID
	case way == plan.Rebuild && has(line.Previous):
		change.Action, change.Generation = raftstate.Swap, line.Previous.ID
	case way == plan.Rebuild:
		change.Action = raftstate.Rebuild
	case way == plan.Backfill:
		change.Action = raftstate.Backfill
	default:
		change.Action = raftstate.InPlace
	}
	if change.Action == raftstate.Swap || change.Action == raftstate.InPlace {
		c.Documents = 0
	}
	c.Action, c.change = change.Action, change
	if c.Action == raftstate.Rebuild && a.targets.WriteOnly(c.Target) {
		c.change.Action = raftstate.Add // the next generation takes the main one's place at once
	}
	return c, nil
}

// differences asks the target, since only it knows what its index can take in place.
func (a *Admin) differences(ctx context.Context, state *raftstate.State, main *raftstate.Generation, change raftstate.LineChange) ([]plan.Change, error) {
	target, err := a.targets.Require(change.Target)
	if err != nil {
		return nil, err
	}
	changes, err := target.Compare(ctx, a.targets.Generation(state, comparedAs(state, main, change.Plan)), change.Plan)
	if main.Halt != nil {
		changes = append(changes, plan.Change{Way: plan.Backfill, What: "the index has been halted"})
	}
	if !slices.Equal(main.Definition.Targets(), change.Definition.Targets()) {
		changes = append(changes, plan.Change{Way: plan.InPlace, What: "the list of targets changes"})
	} else if len(changes) == 0 {
		changes = append(changes, plan.Change{Way: plan.InPlace, What: "the definition is worded otherwise, with the same documents"})
	}
	return changes, err
}

// loadsFor names the tables of which a plan needs something that the store lacks.
func loadsFor(state *raftstate.State, tables []*plan.Table, p *plan.Index) []string {
	loads, uses := []string{}, plan.Uses(p)
	for _, table := range tables {
		stored := state.Table(table.ID)
		lacking := func(column model.ColumnNum) bool { return stored == nil || !slices.Contains(stored.Columns, column) }
		if slices.ContainsFunc(uses[table.ID], lacking) {
			loads = append(loads, table.String())
		}
	}
	return loads
}
