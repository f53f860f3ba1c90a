package schema

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
)

// snapshot is one source's catalog and publication, as they were last read.
type snapshot struct {
	// state has the definitions whose tables the catalog was asked for.
	state   *raftstate.State
	catalog *plan.Catalog
	// format is the cluster's, and catalog has nothing of a later one.
	format model.Format
	// uses is what the definitions read, and lacks what the publication leaves out of that.
	uses  []replication.Use
	lacks map[model.OID]*replication.Lack
	// agrees is set if it called for no change of the publication, or of that state.
	agrees bool
}

func (s snapshot) agreesWith(state *raftstate.State) bool {
	return s.agrees && sameLayout(s.state, state)
}

// takeSnapshot reads the catalog, and the publication as far as the definitions would use it.
// Most often nothing has changed since the last one, and then nothing is planned again.
func (s *source) takeSnapshot(ctx context.Context) (found snapshot, err error) {
	state := s.term.State()
	found.state, found.format = state, state.Format()
	var definitions []*plan.Definition
	for _, g := range withoutParts(state) {
		definitions = append(definitions, g.Definition)
	}
	request := plan.Requests(definitions)[s.name]
	for _, t := range state.TablesOf(s.name) {
		if !t.TenantsOnly() {
			request.OIDs = append(request.OIDs, t.Schema.ID.OID)
		}
	}
	if found.catalog, err = s.db.Catalog(ctx, request); err != nil {
		return found, err
	}
	if found.format < raftstate.Format {
		found.catalog = model.InFormat(found.format, found.catalog)
	}

	s.mutex.Lock()
	snapshots := maps.Clone(s.snapshots)
	s.mutex.Unlock()
	if last := snapshots[s.name]; last.agreesWith(state) && reflect.DeepEqual(last.catalog, found.catalog) {
		found.uses = last.uses
		found.lacks, err = s.db.Unpublished(ctx, found.uses)
		found.agrees = reflect.DeepEqual(last.lacks, found.lacks)
		return found, err
	}
	snapshots[s.name] = found
	var plans []*plan.Index
	for _, g := range withoutParts(state) {
		if p, err := s.replan(found.format, g, snapshots); err == nil {
			plans = append(plans, p)
		}
	}
	found.uses = replication.UsesOf(s.name, found.catalog, plans...)
	found.lacks, err = s.db.Unpublished(ctx, found.uses)
	return found, err
}

// sameLayout compares what a review reads, and so not how far builds and loads have come.
// It goes by pointers, since whatever changes is copied.
func sameLayout(a, b *raftstate.State) bool {
	sameGeneration := func(a, b *raftstate.Generation) bool {
		return a.ID == b.ID && a.Definition == b.Definition && a.Plan == b.Plan && a.Halt == b.Halt &&
			a.Phase.Retired() == b.Phase.Retired() && slices.Equal(a.Tables, b.Tables)
	}
	sameTable := func(a, b *raftstate.Table) bool { return a.Schema == b.Schema && a.Lost == b.Lost }
	return a.Format() == b.Format() && slices.EqualFunc(a.Generations, b.Generations, sameGeneration) && slices.EqualFunc(a.Tables, b.Tables, sameTable)
}

// repairable gives the uses for which waldex itself can add what the publication lacks.
func (s snapshot) repairable() []replication.Use {
	return slices.DeleteFunc(slices.Clone(s.uses), func(use replication.Use) bool {
		lack := s.lacks[use.Table.ID.OID]
		return lack == nil || !lack.Repairable
	})
}

// covered reports whether each of a generation's sources has been asked about its
// definition in this term. A snapshot from before an apply lacks the tables that it added.
func covered(format model.Format, g *raftstate.Generation, snapshots map[string]snapshot) bool {
	same := func(asked *raftstate.Generation) bool {
		return !asked.Phase.Retired() && (asked.Definition == g.Definition || model.SameJSON(asked.Definition, g.Definition))
	}
	return !slices.ContainsFunc(g.Plan.Sources(), func(name string) bool {
		return snapshots[name].format != format || !slices.ContainsFunc(snapshots[name].state.GenerationsOf(g.Alias()), same)
	})
}

// replan gives what a generation's definition comes to now. Without all of its
// catalogs, that is the plan that it has.
func (s *source) replan(format model.Format, g *raftstate.Generation, snapshots map[string]snapshot) (*plan.Index, error) {
	if !covered(format, g, snapshots) {
		return g.Plan, nil
	}
	catalogs, earlier := plan.Catalogs{}, map[model.TableID]*plan.Table{}
	for name, found := range snapshots {
		catalogs[name] = found.catalog
	}
	for _, table := range g.Tables {
		earlier[table.ID] = table
	}
	return replanIn(format, g, earlier, catalogs, s.targets.Fit(g.Target))
}

// replanIn is plan.Replan for a cluster that may not have the newest format yet.
func replanIn(format model.Format, g *raftstate.Generation, tables map[model.TableID]*plan.Table, catalogs plan.Catalogs, fit plan.Fit) (*plan.Index, error) {
	if format == raftstate.Format {
		return plan.Replan(g.Definition, g.Plan, tables, catalogs, fit)
	}
	earlier := *g.Plan
	earlier.Inherited = true
	p, err := plan.Replan(g.Definition, &earlier, tables, catalogs, fit)
	if err == nil && !p.SameMappings(&earlier) {
		return plan.Replan(g.Definition, g.Plan, tables, catalogs, fit) // which says what no longer fits
	}
	return model.InFormat(format, p), err
}
