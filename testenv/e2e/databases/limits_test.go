package databases

import (
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestWhatRunsOutIsNamed(t *testing.T) {
	w := prepare(t, map[string]string{"max_replication_slots": "2", "max_wal_senders": "3", "max_connections": "21"}, config)
	w.listing.Exec(t, "CREATE ROLE reader LOGIN REPLICATION")
	w.db("template").Exec(t, "GRANT SELECT ON cases, people TO reader")
	w.node.Env = append(w.node.Env, "DATABASE_URL="+strings.Replace(w.listing.URL, "postgres@", "reader@", 1))
	const publish = "CREATE PUBLICATION waldex_postgres FOR TABLE public.people, public.cases"
	w.signUp("a")
	w.run(1, []string{"check"}, "database org_a", publish, "leaves room for 1 more")

	// The owner's SQL in the template serves every later tenant.
	for _, tenant := range []string{"a", "template"} {
		w.db(tenant).Exec(t, publish)
	}
	w.signUp("b")
	w.ok("check")
	w.signUp("c")
	w.run(1, []string{"check"}, "3 tenants' databases need 3 replication slots",
		"ALTER SYSTEM SET max_replication_slots", "ALTER SYSTEM SET max_wal_senders", "ALTER SYSTEM SET max_connections")

	// One of them gets no slot. It holds up no other, and takes the first that is free.
	testenv.Must(t, w.node.Start())
	status := w.awaitStatus(func(s model.Status) bool {
		return len(s.Indexes) > 0 && s.Indexes[0].State == model.Serving && *s.Indexes[0].Tenants == model.TenantCounts{Live: 2, Halted: 1} &&
			len(s.Problems) == 1 && s.Problems[0].Code == "no_free_slot"
	})
	if status.Problems[0].Tenant == "" {
		t.Fatalf("the problems are %+v", status.Problems)
	}
	live := testenv.Column[string](t, w.listing, "SELECT substr(database, 5) FROM pg_replication_slots")
	w.ok("release", "org_"+live[0])
	w.listing.Exec(t, "DROP DATABASE "+sqlName(live[0]))
	w.awaitHealthy(2)
	w.requireEqual(live[1], status.Problems[0].Tenant)
}
