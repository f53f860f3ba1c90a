//go:build soak

package schemas

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

func TestTenantsComeAndGoAcrossLeaders(t *testing.T) {
	p := prepare(t, "a", "large")
	p.in("large", `INSERT INTO S.posts SELECT i, CASE WHEN i % 100 = 0 THEN 'shown' ELSE 'hidden' END FROM generate_series(10, 60000) i`)
	cluster := testenv.RunCluster(t, testenv.NodeOptions{Config: p.config, Env: testenv.Connections(p.db, p.search)})
	p.node = cluster.Leader(t)
	p.requireEqual()
	failOverAt := func(live, building int) {
		_, err := p.node.AwaitStatus(func(s model.Status) bool {
			return *s.Indexes[0].Tenants == model.TenantCounts{Live: live, Building: building}
		})
		testenv.Must(t, err)
		old := p.node
		old.Kill()
		p.node = cluster.Leader(t)
		testenv.Must(t, old.Start())
	}

	// An open transaction keeps the load from ending under the first leader, and changes a row of it.
	open := p.db.Connect(t)
	_, err := open.Exec(context.Background(), inTenant("new", "CREATE SCHEMA S; "+strings.Join(migration, "; ")+"; COMMIT; BEGIN; UPDATE S.posts SET title = 'late' WHERE id = 1"))
	testenv.Must(t, err)
	failOverAt(2, 1)
	_, err = open.Exec(context.Background(), "COMMIT")
	testenv.Must(t, err)
	p.tenants["new"] = shape{}
	p.requireEqual()

	// A pause keeps the deletes for the next leader.
	p.run(0, "", "pause", p.alias)
	p.in("large", `DROP SCHEMA S CASCADE`)
	delete(p.tenants, "large")
	failOverAt(2, 0)
	p.run(0, "", "resume", p.alias)
	p.requireEqual()

	p.node.Kill()
	p.in("a", `DROP SCHEMA S CASCADE`)
	delete(p.tenants, "a")
	p.signUp("large")
	p.node = cluster.Leader(t)
	p.requireEqual()
}

func TestTenantsMoveToAnotherCluster(t *testing.T) {
	p := prepare(t, "a", "b", odd)
	blue, green := p.search, testenv.NewOpenSearch(t, testenv.OpenSearchOptions{HeapMB: 512}).OpenSearch
	p.edit("indexes:", fmt.Sprintf("targets: {green: {opensearch: {url: %q}}}\nindexes:", green.URL))
	testenv.Must(t, p.node.Start())
	p.requireEqual()
	p.edit("    table: posts\n", "    table: posts\n    to: [opensearch, green]\n")
	p.run(0, "", "apply", "--yes")
	onBoth := func(check func()) {
		for _, p.search = range []*testenv.OpenSearch{blue, green} {
			check()
		}
	}
	for tenant := range p.tenants {
		p.in(tenant, `UPDATE S.users SET name = 'moving'; DELETE FROM S.posts WHERE id = 1`)
		onBoth(func() { p.requireTenantEqual(tenant) })
	}
	p.signUp("c")
	p.in("b", `DROP SCHEMA S CASCADE`)
	delete(p.tenants, "b")
	p.run(0, "", "reindex", p.alias, "--tenant", "a")
	onBoth(func() {
		p.requireEqual()
		p.requireGeneration("a", 2)
		p.requireGeneration("c", 1)
	})
	p.run(0, "", "swap", p.alias)
	p.run(0, "", "verify")

	p.edit("[opensearch, green]", "[green]")
	p.run(0, "stop feeding it", "apply", "--yes")
	p.signUp("d")
	p.requireEqual()
}

func TestTenantsPastTheLimitWaitForRoom(t *testing.T) {
	p := prepare(t)
	p.config, _, _ = strings.Cut(p.config, "    embed:")
	p.edit("[id, title]", "[id]")
	create := func(from, to int) {
		var script strings.Builder
		for i := from; i < to; i++ {
			fmt.Fprintf(&script, "BEGIN; CREATE SCHEMA shop_%d; CREATE TABLE shop_%[1]d.posts (id int PRIMARY KEY, title varchar(9)); COMMIT;", i)
		}
		p.db.Exec(t, script.String())
	}
	last := fmt.Sprint(plan.MaxTenants)
	create(0, plan.MaxTenants+1)
	p.run(2, "2001 schemas fit, and an index may have 2000", "check")
	p.in(last, `DROP SCHEMA S CASCADE`)
	testenv.Must(t, p.node.Start())
	p.node.Wait(t)

	create(plan.MaxTenants, plan.MaxTenants+1)
	p.in(last, `INSERT INTO S.posts VALUES (1, 'last')`)
	p.run(1, "an index may have 2000 tenants", "wait", "--tenant", last)
	if code := p.awaitHalted(last).Problems[0].Code; code != "too_many_tenants" {
		t.Fatalf("the problem is %s", code)
	}
	p.run(0, "", "wait", "--tenant", "7")
	p.in("7", `DROP SCHEMA S CASCADE`)
	p.node.Wait(t)
	p.search.RequireEqual(t, p.aliasOf(last), p.db, fmt.Sprintf(`SELECT '%s|1' AS id, '{"id": 1, "tenant": "%[1]s"}'::jsonb AS doc`, last))
}
