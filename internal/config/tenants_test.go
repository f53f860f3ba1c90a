package config

import "testing"

func TestMistakesAboutTenants(t *testing.T) {
	const bySchema = "tenant: {schema: 's_{tenant}'}\n"
	expectRefused(t, []mistake{
		{inIndex("columns: []\n»tenant: {alias: 'a-{tenant}'}"), "one of column, schema and database"},
		{inIndex("columns: []\n»tenant: {column: c, schema: 's_{tenant}'}"), "one of column, schema and database"},
		{inIndex("columns: []\n»tenant: {column: c, except: [demo]}"), "except goes with schema or database"},
		{inIndex("columns: []\n»tenant: {schema: shop}"), "must hold {tenant} once"},
		{inIndex("columns: []\n»tenant: {database: '{tenant}_{tenant}'}"), "must hold {tenant} once"},
		{inIndex("columns: []\n" + bySchema + "»routing: region"), "remove routing"},
		{inIndex(bySchema + "»query: SELECT 1"), "query does not go with a schema"},
		{aSource + aSearch + "indexes:\n  a:\n" + indented("columns: []\n"+bySchema+"»table: s_a.posts", "    "), "name it without one"},
	})
}
