package schema

import (
	"context"
	"maps"
	"slices"
	"time"

	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
)

// partsPerEntry keeps an entry of plans and tables well below the log's limit.
const partsPerEntry = 100

// survey is what is known of the schemas of one source. Only those that differ from it are read.
type survey struct {
	// shared stamps all that is not one tenant's own.
	shared map[string]string
	// of has the generations that it holds for.
	of []*raftstate.Generation
	// stamps has the schemas whose tenants the log is true of, and retries when some are read again regardless.
	stamps  map[string]string
	retries map[string]time.Time
	// whole is set if no schema was left to read.
	whole bool
}

func (v *survey) holdsFor(generations []*raftstate.Generation) bool {
	return slices.EqualFunc(v.of, generations, func(a, b *raftstate.Generation) bool {
		return a.ID == b.ID && a.Definition == b.Definition && a.Plan == b.Plan
	})
}

func (v *survey) due(schema string) bool {
	at, has := v.retries[schema]
	return has && !time.Now().Before(at)
}

// bySchema lists the generations whose tenants are schemas of a source.
func bySchema(state *raftstate.State, source string) []*raftstate.Generation {
	return slices.DeleteFunc(state.Current(), func(g *raftstate.Generation) bool {
		return !g.Definition.Tenant.BySchema() || g.Definition.SourceName() != source
	})
}

// surveyed reports whether a review would find nothing to do for a source's schemas. The caller holds the mutex.
func (p *Planner) surveyed(name string) bool {
	generations, v := bySchema(p.term.State(), name), p.surveys[name]
	return len(generations) == 0 || v.whole && v.holdsFor(generations) && !slices.ContainsFunc(slices.Collect(maps.Keys(v.retries)), v.due)
}

// schemaReview is one look at the schemas of a source.
type schemaReview struct {
	*source
	generations   []*raftstate.Generation
	tables, roots []string
	// qualified are the schemas that definitions name.
	qualified []string
	survey
}

// reviewSchemas brings the parts of the generations that have a schema for each tenant up to date.
func (s *source) reviewSchemas(ctx context.Context) error {
	r := &schemaReview{source: s, generations: bySchema(s.term.State(), s.name)}
	if len(r.generations) == 0 {
		return nil
	}
	for _, g := range r.generations {
		r.roots = append(r.roots, g.Definition.Table.Name)
		for _, name := range g.Definition.TableNames() {
			r.tables, r.qualified = append(r.tables, name.Name), append(r.qualified, name.Schema)
		}
	}
	s.mutex.Lock()
	r.survey = s.surveys[s.name]
	s.mutex.Unlock()
	r.stamps, r.retries, r.whole = maps.Clone(r.stamps), maps.Clone(r.retries), false
	// What was done stays done if the review is cut short, as it is when its own entries restart the stream.
	defer func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.surveys[s.name] = r.survey
	}()

	changed, gone, err := r.compare(ctx)
	if err != nil {
		return err
	}
	size := max(1, partsPerEntry/len(r.generations))
	for schemas := range slices.Chunk(changed, size) {
		if err := r.read(ctx, schemas); err != nil {
			return err
		}
	}
	// These come last, so that the tables of a renamed schema stay in use and are not loaded again.
	for tenants := range slices.Chunk(gone, partsPerEntry) {
		if err := s.defineTenants(&raftstate.Define{Tenants: tenants}); err != nil {
			return err
		}
	}
	for schemas := range slices.Chunk(r.admissible(), size) {
		if err := r.read(ctx, schemas); err != nil {
			return err
		}
	}
	last := &raftstate.Define{}
	for _, g := range r.generations {
		if !g.Surveyed {
			last.Surveyed = append(last.Surveyed, g.ID)
		}
	}
	err = s.defineTenants(last)
	r.whole = err == nil
	return err
}

// admissible lists the schemas of tenants that were past the limit, and for which others have made room.
func (r *schemaReview) admissible() (schemas []string) {
	state := r.term.State()
	for _, g := range r.generations {
		room := plan.MaxTenants - countPlanned(state, g)
		for _, part := range state.Parts(g) {
			if room > 0 && part.Halt != nil && part.Halt.Code == codeTooManyTenants {
				schemas, room = append(schemas, g.Definition.Tenant.NameOf(part.Tenant)), room-1
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(schemas)))
}

func (r *schemaReview) fits(schema string) bool {
	return slices.ContainsFunc(r.generations, func(g *raftstate.Generation) bool {
		_, fits := g.Definition.Tenant.TenantOf(schema)
		return fits
	})
}

// compare gives the schemas that must be read, and the tenants that are no more.
func (r *schemaReview) compare(ctx context.Context) (changed []string, gone []raftstate.TenantChange, err error) {
	stamps, common, err := r.db.SchemaStamps(ctx, r.tables, r.roots, nil)
	if err != nil {
		return nil, nil, err
	}
	shared, exists := map[string]string{"": common}, make(map[string]bool, len(stamps))
	for _, found := range stamps {
		exists[found.Name] = true
		// One that has a root and does not fit is another cluster's tenant. Any other may hold types or partitions.
		if found.OnSearchPath || slices.Contains(r.qualified, found.Name) || !found.Empty && !found.HasRoot && !r.fits(found.Name) {
			shared[found.Name] = found.Stamp
		}
	}
	if !maps.Equal(shared, r.shared) || !r.holdsFor(r.generations) {
		r.survey = survey{shared: shared, of: r.generations, stamps: map[string]string{}, retries: map[string]time.Time{}}
	}
	maps.DeleteFunc(r.stamps, func(schema, _ string) bool { return !exists[schema] })
	maps.DeleteFunc(r.retries, func(schema string, _ time.Time) bool { return !exists[schema] })
	for _, found := range stamps {
		if (r.stamps[found.Name] != found.Stamp || r.due(found.Name)) && r.fits(found.Name) {
			changed = append(changed, found.Name)
		}
	}
	slices.Sort(changed)
	state := r.term.State()
	for _, g := range r.generations {
		for _, part := range state.Parts(g) {
			schema := g.Definition.Tenant.NameOf(part.Tenant)
			if _, fits := g.Definition.Tenant.TenantOf(schema); !fits || !exists[schema] {
				gone = append(gone, raftstate.TenantChange{Generation: g.ID, Revision: g.Revision, Tenant: part.Tenant, Gone: true})
			}
		}
	}
	return changed, gone, nil
}

// read plans the tenants of some schemas.
func (r *schemaReview) read(ctx context.Context, schemas []string) error {
	var stamps []replication.SchemaStamp
	tenants, err := r.settleTenants(ctx, func() (catalog *plan.Catalog, tenants []*tenant, err error) {
		// The stamps come first, so that a change between the two is read again.
		if stamps, _, err = r.db.SchemaStamps(ctx, r.tables, r.roots, schemas); err != nil {
			return nil, nil, err
		}
		if catalog, err = r.db.Catalog(ctx, r.request(schemas)); err != nil {
			return nil, nil, err
		}
		for _, g := range r.generations {
			catalogs := plan.TenantCatalogs(g.Definition, catalog)
			for _, found := range stamps {
				if name, fits := g.Definition.Tenant.TenantOf(found.Name); fits {
					tenants = append(tenants, &tenant{g: g, name: name, identity: found.OID, catalogs: catalogs[name]})
				}
			}
		}
		return catalog, tenants, nil
	})
	if err != nil {
		return err
	}
	for _, found := range stamps {
		r.stamps[found.Name] = found.Stamp
		delete(r.retries, found.Name)
	}
	for _, t := range tenants {
		if schema := t.g.Definition.Tenant.NameOf(t.name); !t.retry.IsZero() && (r.retries[schema].IsZero() || t.retry.Before(r.retries[schema])) {
			r.retries[schema] = t.retry
		}
	}
	return nil
}

// request asks for all that the definitions' names could mean in some schemas, and for the tables that their tenants had.
func (r *schemaReview) request(schemas []string) plan.Request {
	state, request, names := r.term.State(), plan.Request{Quietly: true}, map[plan.TableName]bool{}
	// Whether a schema on the search path is a tenant's decides whether its tables are shared.
	schemas = slices.Concat(schemas, slices.DeleteFunc(slices.Collect(maps.Keys(r.shared)), func(schema string) bool { return !r.fits(schema) }))
	for _, g := range r.generations {
		for _, name := range g.Definition.TableNames() {
			names[name] = true
			for _, schema := range schemas {
				if name.Schema == "" {
					names[plan.TableName{Schema: schema, Name: name.Name}] = true
				}
			}
		}
		for _, schema := range schemas {
			tenant, fits := g.Definition.Tenant.TenantOf(schema)
			if part := state.Part(g, tenant); fits && part != nil {
				for _, edge := range part.Plan.Edges {
					request.OIDs = append(request.OIDs, edge.Table.OID)
				}
			}
		}
	}
	request.Names = slices.Collect(maps.Keys(names))
	return request
}
