package schema

import (
	"context"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
)

// database gives a source of the file, or a tenant's database on its server.
func (p *Planner) database(name string) Database {
	db := p.databases[model.FileSource(name)]
	if server, ok := db.(interface {
		Database(string) *replication.Source
	}); ok && model.DatabaseOf(name) != "" {
		return server.Database(model.DatabaseOf(name))
	}
	return db
}

// covering lists the generations that have, or would have, a tenant in a database.
func covering(state *raftstate.State, source string) []*raftstate.Generation {
	return slices.DeleteFunc(state.Current(), func(g *raftstate.Generation) bool { return !g.Definition.Covers(source) })
}

func tenantIn(g *raftstate.Generation, source string) string {
	tenant, _ := g.Definition.Tenant.TenantOf(model.DatabaseOf(source))
	return tenant
}

// reviewDatabase is Review for a tenant's database. Its survey has no stamps, since there is only one thing to read.
func (s *source) reviewDatabase(ctx context.Context) error {
	found := survey{of: covering(s.term.State(), s.name)}
	var empty []raftstate.TenantChange
	tenants, err := s.settleTenants(ctx, func() (catalog *plan.Catalog, tenants []*tenant, err error) {
		state := s.term.State()
		var definitions []*plan.Definition
		for _, g := range found.of {
			definitions = append(definitions, g.Definition)
		}
		request, _ := plan.RequestOf(s.name, definitions)
		for _, t := range state.TablesOf(s.name) {
			request.OIDs = append(request.OIDs, t.Schema.ID.OID)
		}
		if catalog, err = s.db.Catalog(ctx, request); err != nil {
			return nil, nil, err
		}
		server := &plan.Catalog{Databases: map[string]*plan.Catalog{model.DatabaseOf(s.name): catalog}}
		empty = nil
		for _, g := range found.of {
			t := &tenant{g: g, name: tenantIn(g, s.name)}
			t.catalogs = plan.TenantCatalogs(g.Definition, server)[t.name]
			// It was halted for what it might have held.
			if part := state.Part(g, t.name); t.catalogs == nil && part != nil && part.Plan.Edges == nil {
				empty = append(empty, raftstate.TenantChange{Generation: g.ID, Revision: g.Revision, Tenant: t.name, Gone: true})
			} else {
				tenants = append(tenants, t)
			}
		}
		return catalog, tenants, nil
	})
	if err == nil {
		err = s.defineTenants(&raftstate.Define{Tenants: empty})
	}
	if err != nil {
		return err
	}
	found.whole = !slices.ContainsFunc(tenants, func(t *tenant) bool { return !t.retry.IsZero() && !time.Now().Before(t.retry) })
	s.mutex.Lock()
	s.surveys[s.name] = found
	s.mutex.Unlock()
	return s.release(ctx)
}

// databaseAgrees is Agrees for a tenant's database. The caller holds the mutex.
func (p *Planner) databaseAgrees(name string) bool {
	last, state := p.surveys[name], p.term.State()
	// The server's review halts a tenant whose database cannot be read, and only the database's own ends that.
	halted := func(g *raftstate.Generation) bool {
		part := state.Part(g, tenantIn(g, name))
		return part != nil && part.Halt != nil
	}
	return last.whole && last.holdsFor(covering(state, name)) && !slices.ContainsFunc(last.of, halted)
}

// Knows reports whether every generation that covers a database has a part for it, or was found to need none.
func (p *Planner) Knows(name string) bool {
	state := p.term.State()
	return !slices.ContainsFunc(covering(state, name), func(g *raftstate.Generation) bool { return !p.knows(state, g, name) })
}

func (p *Planner) knows(state *raftstate.State, g *raftstate.Generation, name string) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return state.Part(g, tenantIn(g, name)) != nil || slices.ContainsFunc(p.surveys[name].of, func(seen *raftstate.Generation) bool {
		return seen.ID == g.ID && seen.Definition == g.Definition
	})
}

// ReviewServer ends the tenants whose databases are not among those given, which are all that the
// definitions of an earlier state cover. One that cannot be read, and has no rows in the store
// yet, is halted, so that no build waits for it. more is set if others are about to join them.
func (p *Planner) ReviewServer(server string, earlier *raftstate.State, databases map[string]*model.Problem, more bool) error {
	state, change := p.term.State(), &raftstate.Define{}
	for _, g := range state.Current() {
		was := earlier.Generation(g.ID)
		if !g.Definition.Tenant.ByDatabase() || model.ServerSource(g.Definition.SourceName()) != server || was == nil || was.Definition != g.Definition {
			continue
		}
		for _, part := range state.Parts(g) {
			name := g.Definition.Tenant.NameOf(part.Tenant)
			if _, present := databases[name]; !present || !g.Definition.Covers(model.DatabaseSource(server, name)) {
				change.Tenants = append(change.Tenants, raftstate.TenantChange{Generation: g.ID, Revision: g.Revision, Tenant: part.Tenant, Gone: true})
			}
		}
		surveyed := !more
		for name, unread := range databases {
			source := model.DatabaseSource(server, name)
			switch part := state.Part(g, tenantIn(g, source)); {
			case !g.Definition.Covers(source):
			case unread != nil && (part == nil || part.Halt == nil && part.Held() && !part.Phase.Tracked()):
				change.Tenants = append(change.Tenants, raftstate.TenantChange{Generation: g.ID, Revision: g.Revision, Tenant: tenantIn(g, source), Halt: unread})
			case !p.knows(state, g, source):
				surveyed = false
			}
		}
		if surveyed && !g.Surveyed {
			change.Surveyed = append(change.Surveyed, g.ID)
		}
	}
	p.mutex.Lock()
	for name := range p.surveys {
		if _, present := databases[model.DatabaseOf(name)]; !present && model.VersionSource(name) == server {
			delete(p.surveys, name)
		}
	}
	p.mutex.Unlock()
	return p.source(server).defineTenants(change)
}
