package databases

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestTenantsComeAndGo(t *testing.T) {
	const odd = `B|"x' é/y`
	w := prepare(t, nil, config)
	w.signUp("a", odd, "demo")
	sessionsOfTemplate := func() int {
		return testenv.Value[int](t, w.listing, "SELECT sessions FROM pg_stat_database WHERE datname = 'org_template'")
	}
	w.ok("check")
	w.run(0, []string{"preview", w.alias, "a|2"}, "org_a case 2")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", odd)

	w.step("changes stay with their tenant", func(w *world) {
		w.db("a").Exec(w, "UPDATE people SET name = 'renamed' WHERE id = 1; DELETE FROM cases WHERE id = 2")
		w.db(odd).Exec(w, "INSERT INTO cases VALUES (20, 'new', 1)")
		lsn := testenv.Value[string](w, w.listing, "SELECT pg_current_wal_lsn()::text")
		w.ok("wait", "--lsn", lsn)
		testenv.Must(w, w.equal("a", odd))
		w.awaitHealthy(2)
	})
	w.step("an idle database has one session beside its slot", func(w *world) {
		testenv.Eventually(w, func() error {
			if n := testenv.Value[int](w, w.listing, `SELECT count(*) FROM pg_stat_activity WHERE datname = 'org_a' AND application_name LIKE 'waldex%'`); n > 2 {
				return fmt.Errorf("it has %d sessions", n)
			}
			return nil
		})
	})
	w.step("a migration makes the tables one by one", func(w *world) {
		w.listing.Exec(w, "CREATE DATABASE org_c")
		w.requireEqual("a", odd)
		w.db("c").Exec(w, "CREATE TABLE cases (id int PRIMARY KEY, title text NOT NULL, owner_id int)")
		w.awaitProblem("schema_changed", "c")
		w.db("c").Exec(w, people+"ALTER TABLE cases ADD FOREIGN KEY (owner_id) REFERENCES people;"+rows)
		testenv.Eventually(w, func() error { return w.equal("a", odd, "c") })
	})
	w.step("a tenant that is behind halts alone", func(w *world) {
		w.db("c").Exec(w, "ALTER TABLE cases RENAME title TO name_of_old")
		w.db("a").Exec(w, "UPDATE cases SET title = 'meanwhile' WHERE id = 1")
		w.ok("wait", "--index", w.alias, "--tenant", "a")
		w.search.RequireEqual(w, w.aliasOf("a"), w.db("a"), expected("a"))
		w.run(1, []string{"wait", "--index", w.alias, "--tenant", "c"}, "title")
		w.db("c").Exec(w, "DELETE FROM cases WHERE id = 3; ALTER TABLE cases RENAME name_of_old TO title")
		w.requireEqual("a", odd, "c")
	})
	w.step("a closed database loses nothing", func(w *world) {
		session := w.db("c").Connect(w)
		w.listing.Exec(w, "ALTER DATABASE org_c ALLOW_CONNECTIONS false")
		status := w.awaitProblem("database_closed", "c")
		if counts := *status.Indexes[0].Tenants; counts != (model.TenantCounts{Live: 2, Halted: 1}) {
			w.Errorf("the tenants are %+v", counts)
		}
		_, err := session.Exec(w.Context(), "UPDATE cases SET title = 'unseen'")
		testenv.Must(w, err)
		w.ok("wait", "--index", w.alias, "--tenant", "a")
		w.run(1, []string{"verify", w.alias}, "Not compared: 8 documents")
		w.run(1, []string{"wait"}, "org_c", "does not allow connections")
		if n := len(w.search.Documents(w, w.aliasOf("c"))); n != 8 {
			w.Errorf("it has %d documents", n)
		}
		w.listing.Exec(w, "ALTER DATABASE org_c ALLOW_CONNECTIONS true")
		w.requireEqual("a", odd, "c")
	})
	w.step("clone", func(w *world) {
		w.run(2, []string{"release", "org_typo"}, "org_typo")
		w.run(2, []string{"release", "org_a", "--for", "2h"}, "1h")
		w.ok("release", "org_a")
		w.listing.Exec(w, "CREATE DATABASE org_clone TEMPLATE org_a") // with the publication
		w.db("a").Exec(w, "UPDATE cases SET title = 'while let go' WHERE id = 4")
		w.db("clone").Exec(w, "UPDATE cases SET title = 'in the clone' WHERE id = 4")
		w.awaitProblem("database_released", "a")
		w.ok("release", "org_a", "--for", "0")
		w.requireEqual("a", odd, "c", "clone")
	})
	w.step("rename", func(w *world) {
		w.ok("release", "org_clone")
		w.listing.Exec(w, "ALTER DATABASE org_clone RENAME TO org_d")
		w.requireEqual("a", odd, "c", "d")
	})
	w.step("drop, and make again", func(w *world) {
		if err := w.listing.Run("DROP DATABASE " + sqlName(odd)); err == nil {
			w.Fatal("Postgres dropped a database with an active slot, so this step shows nothing")
		}
		w.ok("release", "org_"+odd)
		w.listing.Exec(w, "DROP DATABASE "+sqlName(odd))
		w.requireEqual("a", "c", "d")
		w.ok("release", "org_c")
		w.listing.Exec(w, "DROP DATABASE org_c")
		w.signUp("c")
		w.db("c").Exec(w, "DELETE FROM cases WHERE id > 5")
		w.requireEqual("a", "c", "d")
	})
	w.step("two swap their names while the node is down", func(w *world) {
		w.restartAround(func() {
			for _, names := range []string{"org_c RENAME TO org_x", "org_d RENAME TO org_c", "org_x RENAME TO org_d"} {
				w.listing.Exec(w, "ALTER DATABASE "+names)
			}
		})
		w.requireEqual("a", "c", "d")
		w.awaitHealthy(3)
	})
	w.step("commands", func(w *world) {
		w.ok("verify", w.alias)
		w.run(0, []string{"explain", w.alias, "a|1"}, "meanwhile")
		w.ok("backfill", w.alias, "--tenant", "c")
		w.ok("reindex", w.alias, "--tenant", "a")
		w.db("a").Exec(w, "UPDATE people SET name = 'moved'")
		w.requireEqual("a", "c", "d")
		w.ok("rollback", w.alias, "--tenant", "a")
		w.ok("reindex", w.alias)
		w.requireEqual("a", "c", "d")
		reply, err := http.Get("http://" + w.node.HTTP + "/metrics")
		testenv.Must(w, err)
		defer reply.Body.Close()
		metrics, err := io.ReadAll(reply.Body)
		testenv.Must(w, err)
		if text := string(metrics); strings.Contains(text, "org_") || !strings.Contains(text, `waldex_slot_retained_bytes{source="source"}`) {
			w.Errorf("the metrics name a database, or lack the slots:\n%s", text)
		}
	})
	w.step("a template is left alone, and the last tenant can go", func(w *world) {
		before := sessionsOfTemplate()
		w.listing.Exec(w, "ALTER DATABASE org_d IS_TEMPLATE true")
		for _, tenant := range []string{"a", "c"} {
			w.ok("release", "org_"+tenant)
			w.listing.Exec(w, "DROP DATABASE "+sqlName(tenant))
		}
		w.requireEqual()
		w.listing.Exec(w, "CREATE DATABASE org_a TEMPLATE org_d")
		w.requireEqual("a")
		if now := sessionsOfTemplate(); now != before || now > 1 {
			w.Errorf("the template has had %d sessions, and the test opened one", now)
		}
	})
	w.step("teardown", func(w *world) {
		w.ok("teardown", "--yes")
		w.awaitSlots()
		if n := testenv.Value[int](w, w.db("a"), "SELECT count(*) FROM pg_publication"); n != 0 {
			w.Errorf("%d publications are left", n)
		}
		w.db("a").Exec(w, "DELETE FROM cases WHERE id = 1")
		w.ok("resync")
		w.requireEqual("a")
		w.node.Terminate()
		w.run(0, []string{"teardown", "--yes"}, "1 tenants' databases")
		w.awaitSlots()
	})
}
