package cluster

import (
	"fmt"
	"testing"

	"waldex/testenv"
)

func TestFailoverWhilePartitionsAreLoaded(t *testing.T) {
	t.Parallel()
	// An open transaction delays every new slot on its server.
	db, search := testenv.NewPostgres(t, testenv.PostgresOptions{}).Database(t), testenv.SharedOpenSearch(t)
	db.Exec(t, `
		CREATE TABLE events (id int, day int, note text, body text, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
		ALTER TABLE events ALTER body SET STORAGE EXTERNAL;
		CREATE TABLE kept PARTITION OF events FOR VALUES IN (1); CREATE TABLE old PARTITION OF events FOR VALUES IN (2);
		CREATE TABLE brief PARTITION OF events FOR VALUES IN (3); CREATE TABLE late PARTITION OF events FOR VALUES IN (4);
		INSERT INTO events SELECT n, 1 + n % 4, '', repeat('x', 3000) FROM generate_series(1, 40) n;
		ALTER TABLE events DETACH PARTITION brief; ALTER TABLE events DETACH PARTITION late`)
	alias := search.IndexName(t, "partitions")
	config := fmt.Sprintf("source: {url: %q}\nopensearch: {url: %q}\nindexes:\n  %s: {table: events, id: id, columns: [note, body]}\n", db.URL, search.URL, alias)
	cluster := testenv.RunCluster(t, testenv.NodeOptions{Config: config})
	cluster.Wait(t)

	holder := db.Connect(t)
	_, err := holder.Exec(t.Context(), "BEGIN; SELECT pg_current_xact_id()")
	testenv.Must(t, err)
	db.Exec(t, "ALTER TABLE events ATTACH PARTITION brief FOR VALUES IN (3); TRUNCATE old")
	leader := cluster.Leader(t)
	awaitProblem(t, leader, "load_waiting", "events")
	// The load now owes these rows their bodies, and will never find them.
	db.Exec(t, "UPDATE events SET note = 'touched' WHERE day IN (1, 3)")
	db.Exec(t, "DROP TABLE brief; ALTER TABLE events ATTACH PARTITION late FOR VALUES IN (4)")
	leader.Kill()
	successor := cluster.Leader(t)
	awaitProblem(t, successor, "load_waiting", "events")
	testenv.Must(t, holder.Close(t.Context()))

	successor.Wait(t)
	search.RequireEqual(t, alias, db, "SELECT id::text, jsonb_build_object('note', note, 'body', body) FROM events")
	rows, _, err := successor.Work()
	if testenv.Must(t, err); rows != 10 {
		t.Errorf("%v rows were read, and the partition that was attached has 10", rows)
	}
}
