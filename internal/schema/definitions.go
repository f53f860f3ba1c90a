package schema

import (
	"context"
	"errors"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// Catalog reads what a request asks of one source.
func (p *Planner) Catalog(ctx context.Context, name string, request plan.Request) (*plan.Catalog, error) {
	return p.databases[name].Catalog(ctx, request)
}

// Plan gives a plan for each definition and describes the tables that they use, or else every mistake.
func (p *Planner) Plan(definitions []*plan.Definition, catalogs plan.Catalogs) (plans []*plan.Index, tables []*plan.Table, err error) {
	for _, definition := range definitions {
		index, mistake := plan.Build(definition, catalogs)
		if mistake != nil {
			index = planDespiteObjections(p.term.State(), definition)
		}
		if index == nil {
			err = errors.Join(err, mistake)
		}
		plans = append(plans, index)
	}
	if err != nil {
		return nil, nil, err
	}
	catalogs = plan.WithDatabases(catalogs)
	for _, name := range slices.Sorted(maps.Keys(catalogs)) {
		for _, use := range usesOf(name, catalogs[name], plans) {
			tables = append(tables, use.Table)
		}
	}
	return plans, tables, nil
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
