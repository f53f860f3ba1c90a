//go:build soak

package databases

import (
	"slices"
	"strings"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func (w *world) useURL(url string) { w.node.Env = append(w.node.Env, "DATABASE_URL="+url) }

func TestAFormerPrimaryListsNoTenants(t *testing.T) {
	w := prepare(t, nil, config)
	w.signUp("a", "b")
	former, standby := w.postgres, w.postgres.NewStandby(t, testenv.StandbyOptions{})
	w.useURL(strings.Replace(w.listing.URL, former.Address, former.Address+","+standby.Address, 1))
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "b")

	// The failover loses a commit that was searchable.
	testenv.Must(t, standby.CatchUp(former))
	testenv.Must(t, standby.Promote())
	w.db("a").Exec(t, "DELETE FROM cases WHERE id = 1; INSERT INTO cases VALUES (20, 'lost', 1)")
	w.requireEqual("a", "b")
	former.Crash()
	w.postgres, w.listing = standby, standby.Open("postgres")
	w.signUp("c")
	w.requireEqual("a", "b", "c")

	w.restartAround(func() { testenv.Must(t, former.Start()) })
	w.signUp("d")
	w.requireEqual("a", "b", "c", "d")
}

func TestDatabasesFollowARestoredServer(t *testing.T) {
	w := prepare(t, nil, config)
	w.signUp("a", "b")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "b")
	testenv.Must(t, w.postgres.Stop())
	snapshot, err := w.postgres.Snapshot()
	testenv.Must(t, err)
	testenv.Must(t, w.postgres.Start())

	// Versions get far ahead of the position that the server goes back to.
	w.listing.Exec(t, "SELECT pg_switch_wal()")
	w.signUp("c")
	w.db("a").Exec(t, "DELETE FROM cases WHERE id = 1; INSERT INTO cases VALUES (20, 'lost', 1); UPDATE people SET name = 'lost'")
	w.ok("reindex", w.alias)
	w.requireEqual("a", "b", "c")
	w.postgres.Crash()
	testenv.Must(t, w.postgres.Restore(snapshot))
	testenv.Must(t, w.postgres.Start())
	w.db("b").Exec(t, "UPDATE people SET name = 'at a lower position'")
	w.ok("wait", "--lsn", testenv.Value[string](t, w.listing, "SELECT pg_current_wal_lsn()::text"))
	testenv.Must(t, w.equal("a", "b"))
	w.ok("rollback", w.alias)
	w.requireEqual("a", "b")
}

func TestTheListingDatabaseIsNoTenant(t *testing.T) {
	w := prepare(t, nil, strings.Replace(config, `"${DATABASE_URL}"`, `"${DATABASE_URL}", slot: waldex`, 1))
	w.signUp("a", "b")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "b")

	w.restartAround(func() { w.useURL(w.db("b").URL) })
	w.run(1, []string{"wait"}, "org_b", "such as postgres")
	w.awaitProblem("listing_is_tenant", "b")
	w.run(0, []string{"check"}, "org_b", "such as postgres")
	testenv.Must(t, w.equal("a", "b"))

	w.db("b").Exec(t, "DELETE FROM cases WHERE id = 1")
	w.restartAround(func() { w.useURL(w.listing.URL) })
	w.requireEqual("a", "b")
}

func TestAnOutageOfTheServerCostsNoSlot(t *testing.T) {
	w := prepare(t, map[string]string{"max_wal_size": "32MB", "min_wal_size": "32MB"}, config)
	w.signUp("a", "b")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "b")
	// This stands for a stream that is slower to come back than the listing.
	w.ok("release", "org_b", "--for", "10m")
	for range 4 {
		w.listing.Exec(t, "SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal()")
	}
	// A stray is reported by the loop that drops slots, so it shows that this has run.
	const stray = "SELECT pg_create_logical_replication_slot(left(slot_name, -10) || '0123456789', 'pgoutput') FROM pg_replication_slots WHERE database = 'org_b'"
	w.listing.Exec(t, stray)
	w.awaitProblem("slot_left_behind", "")
	testenv.Must(t, w.postgres.Stop())
	time.Sleep(31 * time.Second)
	testenv.Must(t, w.postgres.Start())
	w.listing.Exec(t, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = 'postgres'")
	w.awaitNoProblem("slot_left_behind")
	if !testenv.Value[bool](t, w.listing, "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE database = 'org_b')") {
		t.Error("the slot was dropped as soon as the server was back")
	}
}

func TestAReplicaAndARoleThatIsKeptOut(t *testing.T) {
	w := prepare(t, nil, strings.Replace(config, `"${DATABASE_URL}"`, `"${DATABASE_URL}", replica_url: "${REPLICA_URL}"`, 1))
	w.listing.Exec(t, "CREATE ROLE reader LOGIN REPLICATION CONNECTION LIMIT 17")
	w.db("template").Exec(t, "GRANT SELECT ON cases, people TO reader; CREATE PUBLICATION waldex_postgres FOR TABLE people, cases")
	w.signUp("a", "b")
	w.listing.Exec(t, "REVOKE CONNECT ON DATABASE org_b FROM public")
	asReader := strings.NewReplacer("postgres@", "reader@")
	w.node.Env = append(w.node.Env, "REPLICA_URL="+asReader.Replace(w.postgres.NewStandby(t, testenv.StandbyOptions{}).URL("postgres")))
	w.useURL(asReader.Replace(w.listing.URL))
	w.run(1, []string{"check"}, "org_b", `ALTER ROLE`, "CONNECTION LIMIT 28")

	w.listing.Exec(t, "ALTER ROLE reader CONNECTION LIMIT 19")
	testenv.Must(t, w.node.Start())
	w.ok("wait", "--tenant", "a")
	w.run(1, []string{"wait"}, "org_b")
	testenv.Must(t, w.equal("a"))
	w.listing.Exec(t, "GRANT CONNECT ON DATABASE org_b TO reader")
	w.signUp("c")
	w.requireEqual("a", "b", "c")
	w.ok("verify", w.alias)
}

func TestAPrunedIndexLeavesNoSlot(t *testing.T) {
	w := prepare(t, nil, config)
	w.signUp("a", "closed", "released")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a", "closed", "released")
	w.listing.Exec(t, "ALTER DATABASE org_closed ALLOW_CONNECTIONS false")
	w.awaitProblem("database_closed", "closed")
	w.ok("release", "org_released", "--for", "10m")

	w.listing.Exec(t, people)
	servers, _, _ := strings.Cut(config, "indexes:")
	testenv.Must(t, w.node.WriteConfig(w.named(servers+"indexes:\n  ALIASpeople: {table: people, columns: [name]}\n")))
	w.ok("apply", "--prune", "--yes")
	w.awaitSlots("postgres")
	w.awaitStatus(func(s model.Status) bool { return s.Health == model.Healthy && len(s.Sources) == 1 })
}

func (w *world) awaitNoProblem(code string) {
	w.Helper()
	w.awaitStatus(func(s model.Status) bool {
		return !slices.ContainsFunc(s.Problems, func(p model.Problem) bool { return p.Code == code })
	})
}

func TestADatabaseIsReleasedBeforeItIsNoticed(t *testing.T) {
	w := prepare(t, nil, config)
	w.signUp("a")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a")
	w.listing.Exec(t, "CREATE DATABASE org_b TEMPLATE org_template")
	w.ok("release", "org_b")
	w.ok("wait", "--tenant", "a")
	w.awaitProblem("database_released", "b")
	w.listing.Exec(t, "DROP DATABASE org_b")
	w.requireEqual("a")
}
