package schemas

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

const odd = `A"b|c'd\`

func TestTenantsComeAndGo(t *testing.T) {
	p := prepare(t, "acme", "Acme", odd, "größe", "demo")
	delete(p.tenants, "demo")
	p.db.Exec(t, `CREATE SCHEMA other; CREATE TABLE other.posts (id int PRIMARY KEY); CREATE SCHEMA shop_unmigrated`)
	// Columns have other numbers here.
	p.in("Acme", `ALTER TABLE S.posts RENAME title TO old; ALTER TABLE S.posts ADD title text; UPDATE S.posts SET title = old; ALTER TABLE S.posts DROP old`)
	p.run(0, "", "check")
	p.run(0, `"größe one"`, "preview", p.alias, "größe|2")
	p.run(0, `"routing": "Acme"`, "preview", p.alias, "--sample", "24")
	p.run(1, "TENANT|KEY", "preview", p.alias, "demo|2")
	testenv.Must(t, p.node.Start())
	p.requireEqual()
	if counts := p.awaitHalted().Indexes[0].Tenants; *counts != (model.TenantCounts{Live: 4}) {
		t.Fatalf("status counts %+v", counts)
	}

	p.step("changes stay with their tenant, and a shared table's reach all", func() {
		p.in("acme", `UPDATE S.users SET name = 'renamed' WHERE id = 1; DELETE FROM S.posts WHERE id = 3; UPDATE S.posts SET title = 'hidden' WHERE id = 4`)
		p.in(odd, `UPDATE S.posts SET id = 9 WHERE id = 1; TRUNCATE S.comments`)
		p.db.Exec(t, `UPDATE plans SET name = 'gratis' WHERE id = 1`)
		p.requireEqual()
	})
	p.step("a migration makes the tables one by one, and nobody waits for it", func() {
		p.in("new", "CREATE SCHEMA S; "+migration[0])
		p.awaitHalted("new")
		p.in("new", migration[1]+"; "+migration[2])
		p.tenants["new"] = shape{}
		testenv.Eventually(t, func() error { return p.search.Compare(p.aliasOf("new"), p.db, p.documents("new")) })
	})
	p.step("a tenant whose table is locked holds up no other", func() {
		p.signUp("free")
		locker := p.db.Connect(t)
		_, err := locker.Exec(context.Background(), inTenant("locked", "CREATE SCHEMA S; "+strings.Join(migration, "; ")+"; COMMIT; BEGIN; LOCK S.users IN SHARE MODE"))
		testenv.Must(t, err)
		p.requireTenantEqual("free")
		testenv.Must(t, locker.Close(context.Background()))
		p.tenants["locked"] = shape{}
		p.requireEqual()
	})
	p.step("a tenant without a table uses the search path's, until it has its own", func() {
		p.db.Exec(t, `CREATE TABLE users (id int PRIMARY KEY, name text); INSERT INTO users VALUES (1, 'staff')`)
		p.in("new", `DROP TABLE S.users`)
		p.tenants["new"] = shape{users: "public.users"}
		p.requireEqual()
		p.in("new", migration[2])
		p.tenants["new"] = shape{}
		p.requireEqual()
	})
	p.step("dropped, renamed, swapped and made again, in part while the node is down", func() {
		p.in(odd, `DROP SCHEMA S CASCADE`)
		p.db.Exec(t, `ALTER SCHEMA "shop_größe" RENAME TO "shop_a|1"`)
		delete(p.tenants, odd)
		delete(p.tenants, "größe")
		p.tenants["a|1"] = shape{}
		p.requireEqual()
		p.node.Kill()
		p.db.Exec(t, `ALTER SCHEMA shop_acme RENAME TO x; ALTER SCHEMA "shop_Acme" RENAME TO shop_acme; ALTER SCHEMA x RENAME TO "shop_Acme";
			DROP SCHEMA shop_new CASCADE`)
		p.signUp("new")
		p.in("new", `DELETE FROM S.posts WHERE id > 2`)
		testenv.Must(t, p.node.Start())
		p.requireEqual()
		p.run(2, "unknown tenant", "wait", "--tenant", odd)
		p.run(2, "unknown index", "wait", "--index", "nothing")
	})
	p.step("whoever takes over a name finds nothing of the last, also while halted", func() {
		p.in("locked", "DROP SCHEMA S CASCADE; CREATE SCHEMA S; "+migration[0])
		p.awaitHalted("locked")
		p.requireTenantEqual("free")
		p.search.RequireEqual(t, p.aliasOf("locked"), p.db, p.documents())
		p.in("locked", migration[1]+"; "+migration[2])
	})
	p.step("except takes a tenant out, and puts one in", func() {
		p.node.Wait(t)
		p.edit("except: [demo]", "except: [free]")
		p.run(0, "documents of 1 tenants are deleted", "apply", "--yes")
		delete(p.tenants, "free")
		p.tenants["demo"] = shape{}
		p.requireEqual()
		p.requireGeneration("demo", 1)
	})
	p.step("verify finds and repairs each tenant's, and what is no tenant's", func() {
		p.run(0, "", "verify")
		for id, routing := range map[string]string{"acme|1": "acme", "acme|77": "acme", "ghost|1": "ghost"} {
			p.search.Do(t, "PUT", fmt.Sprintf("/%s_v1/_doc/%s?refresh=true&routing=%s", p.alias, url.PathEscape(id), routing), `{"title": "wrong"}`)
		}
		p.run(1, `"stale": 1, "extra": 2`, "verify", "--json")
		p.run(1, "wrong", "explain", p.alias, "acme|1")
		p.run(0, "", "verify", "--repair")
		p.run(0, "", "verify", "--sample", "5")
		p.requireEqual()
	})
}

func TestAMigrationRunsTenantByTenant(t *testing.T) {
	p := prepare(t, "a", "b", "c")
	testenv.Must(t, p.node.Start())
	p.requireEqual()

	p.step("a wider key and a new column halt nobody", func() {
		p.in("a", `ALTER TABLE S.posts ALTER id TYPE bigint, ADD extra text; INSERT INTO S.posts VALUES (5000000000, 'large', 1, 1)`)
		p.requireEqual()
	})
	p.step("a tenant that is ahead halts alone, keeps its documents, and comes back", func() {
		before := fmt.Sprint(p.search.Documents(t, p.aliasOf("b")))
		p.in("b", `ALTER TABLE S.users RENAME name TO full_name`)
		p.run(1, "tenant b is halted", "wait")
		p.in("b", `DELETE FROM S.posts WHERE id = 1; UPDATE S.posts SET title = 'meanwhile' WHERE id = 2`)
		p.in("c", `UPDATE S.posts SET title = 'flows'`)
		p.db.Exec(t, `UPDATE plans SET name = name || '!'`)
		p.requireTenantEqual("c")
		p.awaitHalted("b")
		for tenant, flows := range map[string]bool{"b": false, "c": true} {
			reply, err := http.Get("http://" + p.node.HTTP + "/v1/wait?timeout=2m&index=" + p.alias + "&tenant=" + tenant)
			testenv.Must(t, err)
			if reply.Body.Close(); (reply.StatusCode == http.StatusOK) != flows {
				t.Fatalf("/v1/wait for %s gives %s", tenant, reply.Status)
			}
		}
		if now := fmt.Sprint(p.search.Documents(t, p.aliasOf("b"))); now != before {
			t.Fatalf("the halted tenant's documents changed from\n%s\nto\n%s", before, now)
		}
		p.run(1, "tenant b is halted", "reindex", p.alias)
		p.run(0, "", "reindex", p.alias, "--cancel", "--yes")
		p.node.Kill()
		testenv.Must(t, p.node.Start())
		p.in("b", `ALTER TABLE S.users RENAME full_name TO name`)
		p.requireEqual()
	})
	p.step("after an apply, it is those that are behind", func() {
		rename := func(tenant string) {
			p.in(tenant, `ALTER TABLE S.posts RENAME title TO headline; UPDATE S.posts SET headline = 'migrated' WHERE id = 2`)
			p.tenants[tenant] = shape{title: "headline"}
		}
		rename("b")
		rename("c")
		p.awaitHalted("b", "c")
		p.edit(`[id, title]`, `[id, {title: headline}]`)
		p.edit(`where: title`, `where: headline`)
		p.run(0, "tenant a, one of 1", "check")
		p.run(0, "1 of 3 tenants do not fit", "apply", "--yes")
		p.requireTenantEqual("b")
		p.awaitHalted("a")
		p.in("a", `DELETE FROM S.posts WHERE id = 3`)
		rename("a")
		p.requireEqual()
		p.requireGeneration("a", 1)
	})
	p.step("tenants move to a new generation one at a time", func() {
		p.run(2, "unknown tenant", "reindex", p.alias, "--tenant", "nobody")
		p.run(0, "1 tenant", "reindex", p.alias, "--tenant", "a")
		p.run(0, "2 tenants", "reindex", p.alias, "--tenant", "b")
		p.requireGeneration("a", 3)
		p.requireGeneration("c", 1)
		p.in("a", `DELETE FROM S.posts WHERE id = 4`)
		p.in("b", `DROP SCHEMA S CASCADE`)
		delete(p.tenants, "b")
		p.requireEqual()
		p.run(0, "", "rollback", p.alias, "--tenant", "a")
		p.requireGeneration("a", 1)
		p.run(0, "", "swap", p.alias)
		p.requireGeneration("c", 3)
		p.requireEqual()
		p.run(0, "", "rollback", p.alias)
		p.requireEqual()
	})
	p.step("a backfill writes one tenant", func() {
		untouched := fmt.Sprint(p.search.Documents(t, p.aliasOf("a")))
		for _, selection := range [][]string{{"--tenant", "c"}, {"--id", "c|2"}} {
			before := fmt.Sprint(p.search.Documents(t, p.aliasOf("c")))
			p.run(0, "", append([]string{"backfill", p.alias}, selection...)...)
			p.requireEqual()
			if before == fmt.Sprint(p.search.Documents(t, p.aliasOf("c"))) || untouched != fmt.Sprint(p.search.Documents(t, p.aliasOf("a"))) {
				t.Fatalf("backfill %v wrote other documents than it should", selection)
			}
		}
	})
}

func TestTheOwnerPublishesWhatTheRoleMayNot(t *testing.T) {
	p := prepare(t, "a", "b")
	role := testenv.UniqueName("reader")
	p.db.Exec(t, "CREATE ROLE "+role+" LOGIN REPLICATION IN ROLE pg_read_all_data")
	address, err := url.Parse(p.db.URL)
	testenv.Must(t, err)
	address.User = url.User(role)
	p.node.Env = append(p.node.Env, "DATABASE_URL="+address.String())

	sql := regexp.MustCompile(`(CREATE|ALTER) PUBLICATION .*;`)
	output := p.run(1, `ADD TABLE "shop_TENANT"."comments"`, "check")
	p.db.Exec(t, regexp.MustCompile(`CREATE PUBLICATION .*;`).FindString(output))
	testenv.Must(t, p.node.Start())
	p.requireEqual()

	p.signUp("c")
	problems := p.awaitHalted("c").Problems
	problem := problems[slices.IndexFunc(problems, func(problem model.Problem) bool { return problem.Tenant == "c" })]
	p.requireTenantEqual("a")
	p.db.Exec(t, strings.Join(sql.FindAllString(problem.Fix, -1), " "))
	p.requireEqual()
}
