package check

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// namedTenants is how many of an index's unfit tenants get a warning of their own.
const namedTenants = 10

// tenants warns of the schemas or databases that will be halted, and gives the plans of all schemas.
func (r *Report) tenants(ctx context.Context, definition *plan.Definition, built plan.Built, catalogs plan.Catalogs, source *replication.Source) []*plan.Index {
	unfit := slices.Sorted(maps.Keys(built.Mistakes))
	for _, tenant := range unfit[:min(len(unfit), namedTenants)] {
		r.warn(model.Problem{
			Code: "tenants_halted", Tenant: tenant,
			Message: fmt.Sprintf("tenant %s, one of %d that do not fit: %v", plan.Show(tenant), len(unfit), built.Mistakes[tenant]),
			Fix:     "Such a tenant is halted until it fits, and the others go on. To leave it out, list it under except.",
		})
	}
	if !definition.Tenant.BySchema() {
		return nil
	}
	var own []*plan.Table
	schema := definition.Tenant.NameOf(built.Model.TenantName())
	for id := range plan.Uses(built.Model) {
		if table := catalogs[id.Source].Tables[id.OID]; table.Schema == schema {
			own = append(own, table)
		}
	}
	// The check of the publication reports a failure to read it.
	if sql, _ := source.SQLForNewTables(ctx, definition.Tenant.NameOf("TENANT"), own); sql != "" {
		r.warn(model.Problem{
			Code: "tenants_need_owner", Message: fmt.Sprintf("index %s: the role may not publish the tables of a new tenant, which is halted until their owner has", definition.Name),
			Fix: "Have the migration that makes a tenant end with: " + sql,
		})
	}
	return slices.Collect(maps.Values(built.Tenants))
}
