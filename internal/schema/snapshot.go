package schema

import (
	"context"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
)

// snapshot is one source's catalog and publication, as they were last read.
type snapshot struct {
	// definitions are those whose tables the catalog was asked for.
	definitions []*plan.Definition
	catalog     *plan.Catalog
	// format is the cluster's, and catalog has nothing of a later one.
	format model.Format
	// lacks is what its publication leaves out.
	lacks map[model.OID]*replication.Lack
}

// takeSnapshot reads the catalog, and the publication as far as the definitions would use it.
func (s *source) takeSnapshot(ctx context.Context) (found snapshot, uses []replication.Use, err error) {
	state := s.term.State()
	for _, g := range state.Current() {
		found.definitions = append(found.definitions, g.Definition)
	}
	request := plan.Requests(found.definitions)[s.name]
	for _, t := range state.TablesOf(s.name) {
		request.OIDs = append(request.OIDs, t.Schema.ID.OID)
	}
	if found.catalog, err = s.db.Catalog(ctx, request); err != nil {
		return found, nil, err
	}
	found.format = state.Format()
	if found.format < raftstate.Format {
		found.catalog = model.InFormat(found.format, found.catalog)
	}

	s.mutex.Lock()
	snapshots := maps.Clone(s.snapshots)
	s.mutex.Unlock()
	snapshots[s.name] = found
	var plans []*plan.Index
	for _, g := range state.Current() {
		if p, err := replan(found.format, g, snapshots); err == nil {
			plans = append(plans, p)
		}
	}
	uses = usesOf(s.name, found.catalog, plans)
	found.lacks, err = s.db.Unpublished(ctx, uses)
	return found, uses, err
}

// covered reports whether each of a generation's sources has been asked about its
// definition in this term. A snapshot from before an apply lacks the tables that it added.
func covered(format model.Format, g *raftstate.Generation, snapshots map[string]snapshot) bool {
	same := func(definition *plan.Definition) bool {
		return definition == g.Definition || model.SameJSON(definition, g.Definition)
	}
	return !slices.ContainsFunc(g.Plan.Sources(), func(name string) bool {
		return snapshots[name].format != format || !slices.ContainsFunc(snapshots[name].definitions, same)
	})
}

// replan gives what a generation's definition comes to now. Without all of its
// catalogs, that is the plan that it has.
func replan(format model.Format, g *raftstate.Generation, snapshots map[string]snapshot) (*plan.Index, error) {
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
	return replanIn(format, g, earlier, catalogs)
}

// replanIn is plan.Replan for a cluster that may not have the newest format yet.
func replanIn(format model.Format, g *raftstate.Generation, tables map[model.TableID]*plan.Table, catalogs plan.Catalogs) (*plan.Index, error) {
	if format == raftstate.Format {
		return plan.Replan(g.Definition, g.Plan, tables, catalogs)
	}
	earlier := *g.Plan
	earlier.Inherited = true
	p, err := plan.Replan(g.Definition, &earlier, tables, catalogs)
	if err == nil && !model.SameJSON(p.Mappings, earlier.Mappings) {
		return plan.Replan(g.Definition, g.Plan, tables, catalogs) // which says what no longer fits
	}
	return model.InFormat(format, p), err
}
