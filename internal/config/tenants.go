package config

import (
	"cmp"
	"slices"
	"strings"

	"waldex/internal/plan"
)

// longestName is that of a schema or a database, in bytes.
const longestName = 63

// readTenantKind reads what makes a tenant: a column's value, a schema or a database.
func readTenantKind(f field, tenancy *plan.Tenancy) {
	kinds := slices.DeleteFunc([]string{"column", "schema", "database"}, func(key string) bool { return !f.get(key).given() })
	if len(kinds) != 1 {
		f.failf("tenant needs one of column, schema and database, as in {column: shop_id} or {schema: \"shop_%s\"}", plan.TenantPlaceholder)
		tenancy.Column.Text = "?" // so that no further mistake follows from this one
		return
	}
	kind := f.get(kinds[0])
	if kinds[0] == "column" {
		kind.required()
		tenancy.Column = kind.word()
		for _, key := range []string{"field", "except"} {
			if unwanted := f.get(key); unwanted.given() {
				unwanted.failf("%s goes with schema or database; with column, use columns and where", key)
			}
		}
		return
	}
	if kind.is(mapping) {
		kind.failf("a template that starts with { needs quotes, as in %s: \"%s\"", kinds[0], plan.TenantPlaceholder)
	}
	template := kind.word()
	if strings.Count(template.Text, plan.TenantPlaceholder) != 1 || len(template.Text)-len(plan.TenantPlaceholder) >= longestName {
		kind.failf("%s must hold %s once, as in \"shop_%[2]s\", and leave room for it in a name of %d bytes", kinds[0], plan.TenantPlaceholder, longestName)
	}
	if kinds[0] == "schema" {
		tenancy.Schema = template
	} else {
		tenancy.Database = template
	}
	tenancy.Field = cmp.Or(f.get("field").word(), plan.Word{Text: "tenant", At: f.at()})
	for _, tenant := range f.get("except").words() {
		tenancy.Except = append(tenancy.Except, tenant.Text)
	}
	tenancy.Except = slices.Compact(slices.Sorted(slices.Values(tenancy.Except)))
}

// refuseWithTemplate reports the keys of an index that do not go with tenants that are schemas or databases.
func refuseWithTemplate(f field, def *plan.Definition) {
	if !def.Tenant.Discovers() {
		return
	}
	switch noun := def.Tenant.Noun(); {
	case !def.Routing.IsZero():
		f.get("routing").failf("documents are routed by their tenant; remove routing")
	case !def.Query.IsZero():
		f.get("query").failf("query does not go with a %s for each tenant; write the document with columns and embed", noun)
	case def.Tenant.BySchema() && def.Table.Schema != "":
		f.get("table").failf("the table is looked for in each tenant's schema; name it without one")
	case len(plan.Requests([]*plan.Definition{def})) > 1:
		f.get("tenant").failf("with a %s for each tenant, all of an index's tables are in one source; remove source from its embeds", noun)
	}
}
