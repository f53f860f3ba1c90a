package schema

import (
	"context"
	"errors"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
)

// Catalog reads what a request asks of one source.
func (p *Planner) Catalog(ctx context.Context, name string, request plan.Request) (*plan.Catalog, error) {
	return p.databases[name].Catalog(ctx, request)
}

// Plan builds each definition and describes the tables that their models use, or else every mistake.
func (p *Planner) Plan(definitions []*plan.Definition, catalogs plan.Catalogs) (all []plan.Built, tables []*plan.Table, err error) {
	var plans []*plan.Index
	for _, definition := range definitions {
		built, mistake := plan.BuildAll(definition, catalogs)
		if mistake != nil {
			built.Model = planDespiteObjections(p.term.State(), definition)
		}
		if built.Model == nil {
			err = errors.Join(err, mistake)
		}
		all, plans = append(all, built), append(plans, built.Model)
	}
	if err != nil {
		return nil, nil, err
	}
	catalogs = plan.WithDatabases(catalogs)
	for _, name := range slices.Sorted(maps.Keys(catalogs)) {
		for _, use := range replication.UsesOf(name, catalogs[name], plans...) {
			tables = append(tables, use.Table)
		}
	}
	return all, tables, nil
}

// planDespiteObjections gives the plan of a definition that runs although a new one
// would be refused, or nil. While it is unchanged, it must not hold up the others' apply.
func planDespiteObjections(state *raftstate.State, definition *plan.Definition) *plan.Index {
	for _, line := range state.Lines(definition.Name) {
		if g := line.Main; g.Halt == nil && g.Plan.Objections != nil && model.SameJSON(g.Definition, definition) {
			return g.Plan
		}
	}
	return nil
}
