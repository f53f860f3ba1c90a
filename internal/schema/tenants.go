package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// haltedRetry is for a halt whose cause is not in the catalog, such as a target that could not be asked.
const haltedRetry = 5 * time.Minute

const codeTooManyTenants = "too_many_tenants"

// tenant is a schema or a database, as one generation sees it.
type tenant struct {
	g    *raftstate.Generation
	name string
	// identity is a schema's OID.
	identity string
	// catalogs is nil if it lacks the index's table.
	catalogs plan.Catalogs

	// It comes to a plan and what that uses, or a halt, or neither if it is no tenant yet.
	plan *plan.Index
	uses []replication.Use
	halt *model.Problem
	// unpublished is set if waldex can add what the publication lacks of those.
	unpublished bool
	// retry is when to look again although the catalog is the same.
	retry time.Time
}

// part gives the tenant's, unless that was of another schema of the same name. A major
// upgrade gives a schema a new OID, and keeps those of its tables.
func (t *tenant) part(state *raftstate.State) *raftstate.Generation {
	part := state.Part(t.g, t.name)
	if part == nil || part.Identity == t.identity {
		return part
	}
	if own := t.catalogs[t.g.Definition.SourceName()]; own != nil && own.Named[t.g.Definition.Table.TableName].ID == part.Plan.Key.Table {
		return part
	}
	return nil
}

// settleTenants plans some tenants, publishes their tables, and proposes what the layout
// lacks. What is wrong with one of them halts only that one.
func (s *source) settleTenants(ctx context.Context, read func() (*plan.Catalog, []*tenant, error)) ([]*tenant, error) {
	catalog, tenants, err := read()
	if err == nil {
		err = s.planTenants(ctx, catalog, tenants)
	}
	if err != nil {
		return nil, err
	}
	if waiting := slices.DeleteFunc(slices.Clone(tenants), func(t *tenant) bool { return !t.unpublished }); len(waiting) > 0 {
		// Publishing changes the tables' stamps, which is what has them loaded.
		if err = s.publishTenants(ctx, waiting); err == nil {
			catalog, tenants, err = read()
		}
		if err == nil {
			err = s.planTenants(ctx, catalog, tenants)
		}
		if err != nil {
			return nil, err
		}
	}
	return tenants, s.defineTenants(s.tenantChanges(catalog, tenants))
}

func (s *source) planTenants(ctx context.Context, catalog *plan.Catalog, tenants []*tenant) error {
	state, planned := s.term.State(), map[model.GenerationID]int{}
	var uses []replication.Use
	for _, t := range tenants {
		if _, counted := planned[t.g.ID]; !counted {
			planned[t.g.ID] = countPlanned(state, t.g)
		}
		part := t.part(state)
		isNew := part == nil || part.Plan.Edges == nil
		switch noun := t.g.Definition.Tenant.Noun(); {
		case t.catalogs == nil && part == nil:
		case t.catalogs == nil:
			// A migration may be replacing the table, so only the end of the schema deletes documents.
			t.halt = model.Problemf("schema_changed", fmt.Sprintf("Bring the table back. If the tenant is gone, drop its %s or list it under except.", noun),
				"its %s has no table %s", noun, t.g.Definition.Table.TableName)
		case isNew && planned[t.g.ID] >= plan.MaxTenants:
			t.halt = model.Problemf(codeTooManyTenants, "Divide the tenants among several clusters, each with its own template or except.",
				"an index may have %d tenants", plan.MaxTenants)
		default:
			var err error
			if t.plan, err = plan.ReplanTenant(t.g.Definition, t.name, t.g.Plan, t.g.Tables, t.catalogs, s.targets.Fit(t.g.Target)); err != nil {
				t.halt = tenantHalt(err)
				break
			}
			t.uses = replication.UsesOf(s.name, catalog, t.plan)
			if uses = append(uses, t.uses...); isNew {
				planned[t.g.ID]++
			}
		}
	}
	lacks, err := s.db.Unpublished(ctx, uses)
	for _, t := range tenants {
		t.judge(lacks)
	}
	return err
}

// countPlanned counts the tenants that plan.MaxTenants is the limit of.
func countPlanned(state *raftstate.State, g *raftstate.Generation) int {
	return len(slices.DeleteFunc(state.Parts(g), func(part *raftstate.Generation) bool { return part.Plan.Edges == nil }))
}

// judge halts a tenant whose tables the publication lacks, and says when to look at it again.
func (t *tenant) judge(lacks map[model.OID]*replication.Lack) {
	var owners []*replication.Lack
	for _, use := range t.uses {
		if lack := lacks[use.Table.ID.OID]; lack != nil && lack.Repairable {
			t.unpublished = true
		} else if lack != nil {
			owners = append(owners, lack)
		}
		// What such a column's values are printed as may be in any schema.
		if slices.ContainsFunc(use.Columns, func(num model.ColumnNum) bool { return use.Table.Column(num).Names != "" }) {
			t.retry = time.Now()
		}
	}
	switch {
	case owners != nil:
		t.plan, t.unpublished, t.halt = nil, false, replication.JoinLacks(owners)
	case t.unpublished:
		t.plan, t.retry = nil, time.Now()
		t.halt = model.Problemf(worker.CodeTenantLocked, "Let that end. The tenant then goes on by itself.", "its tables cannot be published yet: %v", replication.ErrLocked)
	}
	if t.halt != nil && t.retry.IsZero() {
		t.retry = time.Now().Add(haltedRetry)
	}
}

func tenantHalt(err error) *model.Problem {
	if problem, ok := errors.AsType[*model.Problem](err); ok {
		return problem
	}
	if mistake, ok := errors.AsType[*plan.Error](err); ok {
		err = errors.New(mistake.Message)
	}
	return model.Problemf("schema_changed", "Finish or undo this tenant's migration, or change the file to fit and run `waldex apply`. "+
		"It keeps its documents as they were, and comes back by itself.", "the definition does not fit its tables: %v", err)
}

// publishTenants leaves out those that have a locked table.
func (s *source) publishTenants(ctx context.Context, tenants []*tenant) error {
	_, err := unlessLocked(tenants, func(some []*tenant) error {
		var uses []replication.Use
		for _, t := range some {
			uses = append(uses, t.uses...)
		}
		return s.db.PublishAtOnce(ctx, uses)
	})
	return err
}

// unlessLocked changes the publication for as many at a time as it can, and gives those that a lock kept it from.
func unlessLocked[T any](all []T, change func(some []T) error) (locked []T, err error) {
	if err := change(all); !errors.Is(err, replication.ErrLocked) {
		return nil, err
	} else if len(all) == 1 {
		return all, nil
	}
	first, err := unlessLocked(all[:len(all)/2], change)
	if err != nil {
		return nil, err
	}
	second, err := unlessLocked(all[len(all)/2:], change)
	return slices.Concat(first, second), err
}

// tenantChanges gives what the layout lacks of some tenants and their tables.
func (s *source) tenantChanges(catalog *plan.Catalog, tenants []*tenant) *raftstate.Define {
	state, change, seen := s.term.State(), &raftstate.Define{}, map[model.TableID]bool{}
	describe := func(p *plan.Index) {
		for _, edge := range p.Edges {
			if stored := state.Table(edge.Table); stored != nil && !seen[edge.Table] && edge.Table.Source == s.name {
				describeTable(change, stored, catalog)
			} else if stored == nil && !seen[edge.Table] {
				change.Tables = append(change.Tables, catalog.Tables[edge.Table.OID])
			}
			seen[edge.Table] = true
		}
	}
	for _, t := range tenants {
		part := t.part(state)
		if earlier := state.Part(t.g, t.name); earlier != nil {
			describe(earlier.Plan)
			if part == nil {
				change.Tenants = append(change.Tenants, raftstate.TenantChange{Generation: t.g.ID, Revision: t.g.Revision, Tenant: t.name, Gone: true})
			}
		}
		if t.plan != nil {
			describe(t.plan)
		}
		same := part != nil && part.Identity == t.identity && model.SameJSON(t.halt, part.Halt) && (t.plan == nil || model.SameJSON(t.plan, part.Plan))
		if !same && (t.plan != nil || t.halt != nil) {
			change.Tenants = append(change.Tenants, raftstate.TenantChange{Generation: t.g.ID, Revision: t.g.Revision, Tenant: t.name, Identity: t.identity, Plan: t.plan, Halt: t.halt})
		}
	}
	return change
}

// defineTenants proposes a change, unless it is none.
func (s *source) defineTenants(change *raftstate.Define) error {
	if change.Tables == nil && change.Lost == nil && change.Tenants == nil && change.Surveyed == nil {
		return nil
	}
	before := s.term.State()
	if err := s.term.Propose(change); err != nil {
		return err
	}
	for _, t := range change.Tenants {
		switch g := before.Generation(t.Generation); {
		case g == nil:
		case t.Halt != nil:
			s.term.Logger.Error("a tenant is halted: "+t.Halt.Message, "index", g.Name(), "tenant", t.Tenant, "code", t.Halt.Code, "fix", t.Halt.Fix)
		case t.Gone:
			s.term.Logger.Info("a tenant is gone, so its documents are deleted", "index", g.Name(), "tenant", t.Tenant)
		case g.Surveyed:
			s.term.Logger.Info("the definition holds for a tenant", "index", g.Name(), "tenant", t.Tenant)
		}
	}
	return nil
}
