//go:build soak

package databases

import (
	"fmt"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestASlotThatCannotBeReadIsDropped(t *testing.T) {
	w := prepare(t, map[string]string{"max_wal_size": "32MB", "min_wal_size": "32MB"}, config)
	w.signUp("a", "b")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "b")
	session := w.db("b").Connect(t)
	w.listing.Exec(t, "ALTER DATABASE org_b ALLOW_CONNECTIONS false")
	w.awaitProblem("database_closed", "b")
	_, err := session.Exec(t.Context(), "DELETE FROM cases WHERE id = 1")
	testenv.Must(t, err)
	for range 4 {
		w.listing.Exec(t, "SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal()")
	}
	w.awaitSlots("a")
	if n := len(w.search.Documents(t, w.aliasOf("b"))); n != 9 {
		t.Errorf("it has %d documents", n)
	}
	w.listing.Exec(t, "ALTER DATABASE org_b ALLOW_CONNECTIONS true")
	w.requireEqual("a", "b")
}

func TestAnotherServerDeletesNothingUntilItIsAdopted(t *testing.T) {
	w := prepare(t, nil, config)
	w.signUp("a", "b")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "b")

	moved := prepare(t, nil, config)
	moved.signUp("c", "a")
	moved.db("a").Exec(t, "DELETE FROM cases WHERE id = 1")
	w.restartAround(func() { w.node.Env = moved.node.Env })
	w.awaitProblem("source_foreign", "")
	w.run(1, []string{"wait"}, "resync --adopt")
	testenv.Must(t, w.equal("a", "b"))
	w.ok("resync", "--adopt", "--yes")
	w.postgres, w.listing = moved.postgres, moved.listing
	w.requireEqual("a", "c")
}

func TestANewDataDirectoryAdoptsTheSlots(t *testing.T) {
	w := prepare(t, nil, config)
	w.signUp("a", "b")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "b")
	w.restartAround(func() {
		testenv.Must(t, w.node.Wipe())
		w.db("a").Exec(t, "DELETE FROM cases WHERE id = 1")
	})
	w.awaitProblem("slot_not_ours", "a")
	w.awaitProblem("slot_not_ours", "b")
	w.ok("resync", "--adopt", "--yes")
	w.requireEqual("a", "b")
}

func TestDefinitionsChangeOverDatabases(t *testing.T) {
	w := prepare(t, nil, config)
	w.signUp("a", "b", "demo")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "b")
	apply := func(config string) {
		t.Helper()
		testenv.Must(t, w.node.WriteConfig(w.named(config)))
		w.ok("apply", "--yes")
	}

	// Another tenant is left out. Its slot goes with the last generation that has it.
	changed := strings.Replace(config, "[demo]", "[b]", 1)
	apply(changed)
	w.node.Wait(t)
	testenv.Must(t, w.equal("a", "demo"))
	w.node.CLI("retire", w.alias, "--yes") // if that was a rebuild
	w.awaitSlots("a", "demo")
	testenv.Eventually(t, func() error {
		if testenv.Value[bool](t, w.db("b"), "SELECT EXISTS (SELECT FROM pg_publication)") {
			return fmt.Errorf("the former tenant still has a publication")
		}
		return nil
	})

	// A second index shares the slots, and follows the time with no commit.
	for _, tenant := range []string{"a", "demo"} {
		w.db(tenant).Exec(t, "ALTER TABLE cases ADD due timestamptz")
	}
	apply(changed + `
  ALIASdue:
    table: cases
    columns: [id]
    where: due <= now()
    tenant: {database: "org_{tenant}", except: [b]}
`)
	w.db("demo").Exec(t, "UPDATE cases SET due = now() + interval '2s' WHERE id = 1")
	w.search.AwaitEqual(t, w.alias+"due", w.db("demo"), `SELECT 'demo|1', '{"id": 1, "tenant": "demo"}'::jsonb`)
	w.requireEqual("a", "demo")

	w.postgres.Crash()
	w.awaitStatus(func(s model.Status) bool { return s.Health == model.Stalled })
	testenv.Must(t, w.postgres.Start())
	w.db("a").Exec(t, "DELETE FROM cases WHERE id = 2")
	w.requireEqual("a", "demo")
}
