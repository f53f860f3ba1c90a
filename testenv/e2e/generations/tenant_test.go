package generations

import (
	"fmt"
	"testing"

	"waldex/testenv"
)

func TestTenantsMoveOneAtATime(t *testing.T) {
	// Each tenant's value, and the end of its alias.
	tenants := map[string]string{
		"acme": "-acme", "Acme": "-Acme", "a,b": "-a~2cb", ` x"*/%`: "-~20x~22~2a~2f~25", "größe": "-größe", "later": "-later",
	}
	s := prepare(t, key("tenant: {column: status, alias: \"ALIAS-{tenant}\"}\n    settings: {number_of_shards: 3}")...)
	s.db.Exec(t, `UPDATE products SET status = (ARRAY['acme', 'Acme', 'a,b', ' x"*/%', 'größe'])[1 + id % 5]`)
	s.start(s.search.URL)
	requireEachEqual := func() {
		t.Helper()
		s.requireEqual(testenv.ShopQuery)
		for tenant, ending := range tenants {
			s.search.RequireEqual(t, s.alias+ending, s.db, fmt.Sprintf("%s WHERE doc->>'status' = '%s'", testenv.ShopQuery, tenant))
		}
	}
	s.db.Exec(t, `UPDATE products SET status = 'later' WHERE id = 5`)
	requireEachEqual()

	s.run("reindex ALIAS --tenant acme", 0, "1 tenant")
	s.run("reindex ALIAS --tenant a,b", 0, "2 tenants")
	s.requireAlias("-acme", 2)
	s.requireAlias("-a~2cb", 2)
	s.requireAlias("-Acme", 1)
	s.requireAlias("", 1)
	s.db.Exec(t, `DELETE FROM products WHERE id IN (5, 10, 11); UPDATE products SET status = 'Acme' WHERE id = 15;
		UPDATE products SET status = 'acme' WHERE id = 16; UPDATE sellers SET name = 'Renamed'`)
	requireEachEqual()

	s.run("rollback ALIAS --tenant acme", 0)
	s.requireAlias("-acme", 1)
	s.requireAlias("-a~2cb", 2)
	requireEachEqual()

	s.run("swap ALIAS", 0)
	for _, ending := range tenants {
		s.requireAlias(ending, 2)
	}
	requireEachEqual()
	s.run("rollback ALIAS", 0)
	s.requireAlias("-a~2cb", 1)
	requireEachEqual()
}
