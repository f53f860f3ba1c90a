package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/raftstate"
)

// tenantPlans is what a definition comes to for each schema or database.
type tenantPlans struct {
	plan.Built
	tables map[model.TableID]*plan.Table
}

// tenantsOf gives nil unless the definition discovers its tenants.
func tenantsOf(definition *plan.Definition, built plan.Built, catalogs plan.Catalogs) *tenantPlans {
	if built.Tenants == nil {
		return nil
	}
	found := &tenantPlans{Built: built, tables: map[model.TableID]*plan.Table{}}
	for tenant, own := range plan.TenantCatalogs(definition, catalogs[definition.SourceName()]) {
		if p := built.Tenants[tenant]; p != nil {
			for _, edge := range p.Edges {
				found.tables[edge.Table] = own[edge.Table.Source].Tables[edge.Table.OID]
			}
		}
	}
	return found
}

// everyPlan gives each definition's model, and the plans of all its schemas.
func everyPlan(definitions []*plan.Definition, built []plan.Built) (all []*plan.Index) {
	for i, definition := range definitions {
		if all = append(all, built[i].Model); definition.Tenant.BySchema() {
			all = slices.AppendSeq(all, maps.Values(built[i].Tenants))
		}
	}
	return all
}

// comparedAs gives a generation with the plan that stands beside a new one. Two tenants'
// plans differ in their tables and ids, so a model is compared with the same tenant's.
func comparedAs(state *raftstate.State, g *raftstate.Generation, next *plan.Index) *raftstate.Generation {
	if part := state.Part(g, next.TenantName()); part != nil && part.Plan.Edges != nil {
		same := *g
		same.Plan = part.Plan
		return &same
	}
	return g
}

// describeTenants says which tenants a change halts or removes.
func (c *IndexChange) describeTenants(state *raftstate.State) {
	if c.tenants == nil {
		return
	}
	if unfit := slices.Sorted(maps.Keys(c.tenants.Mistakes)); len(unfit) > 0 {
		c.Changes = append(c.Changes, plan.Change{Way: plan.InPlace, What: fmt.Sprintf("%d of %d tenants do not fit, such as %s, and are halted until they do",
			len(unfit), len(unfit)+len(c.tenants.Tenants), plan.Show(unfit[0]))})
	}
	if leaving := c.leaving(state); len(leaving) > 0 {
		c.Changes = append(c.Changes, plan.Change{Way: plan.InPlace, What: fmt.Sprintf("the documents of %d tenants are deleted, such as those of %s",
			len(leaving), plan.Show(leaving[0].Tenant))})
	}
}

// keeps reports whether the change's definition has a part's tenant, under the same name.
func (c *IndexChange) keeps(main, part *raftstate.Generation) bool {
	return c.change.Definition.Tenant.Successor(main.Definition.Tenant, part.Tenant) == part.Tenant
}

// leaving lists the parts whose tenants the change's definition leaves out or renames.
func (c *IndexChange) leaving(state *raftstate.State) []*raftstate.Generation {
	main := state.Line(c.Name, c.Target).Main
	if c.tenants == nil || main == nil {
		return nil
	}
	return slices.DeleteFunc(state.Parts(main), func(part *raftstate.Generation) bool { return c.keeps(main, part) })
}

// foresee asks Postgres what a change's plan gives, or the plans of all its tenants.
func (a *Admin) foresee(ctx context.Context, c *IndexChange, tables map[model.TableID]*plan.Table) (sum verify.Forecast, err error) {
	if c.tenants == nil {
		return a.workers.Forecaster.Foresee(ctx, c.change.Plan, tables)
	}
	var each []verify.Forecast
	for _, tenant := range slices.Sorted(maps.Keys(c.tenants.Tenants)) {
		forecast, err := a.workers.Forecaster.Foresee(ctx, c.tenants.Tenants[tenant], c.tenants.tables)
		if err != nil {
			return sum, fmt.Errorf("tenant %s: %w", plan.Show(tenant), err)
		}
		sum.Documents, sum.Failed = sum.Documents+forecast.Documents, sum.Failed+forecast.Failed
		if len(forecast.Sample) > len(sum.Sample) {
			sum.Sample = forecast.Sample
		}
		each = append(each, verify.Forecast{Bodies: forecast.Bodies})
	}
	sum.Bodies = func(ctx context.Context, visit func([][]byte) error) (err error) {
		for i := 0; i < len(each) && err == nil; i++ {
			err = each[i].Bodies(ctx, visit)
		}
		return err
	}
	return sum, nil
}

// keptByHalts estimates the documents that a backfill leaves as they are, since their tenants do not fit.
func (c *IndexChange) keptByHalts(state *raftstate.State) (documents int64) {
	if c.tenants == nil || c.Action != raftstate.Backfill {
		return 0
	}
	main := state.Line(c.Name, c.Target).Main
	for _, part := range state.Parts(main) {
		if c.keeps(main, part) && c.tenants.Tenants[part.Tenant] == nil {
			documents += state.RootRows(part)
		}
	}
	return documents
}
