//go:build soak

package rows

import (
	"testing"

	"waldex/testenv"
)

func TestLargeTranscripts(t *testing.T) { runTranscripts(t, "testdata/soak") }

func TestHugeTransactionIsNeverHalfVisible(t *testing.T) {
	accounts := 10_000
	if testing.Short() {
		accounts = 100
	}
	neverHalfVisible(t, accounts, 500, 1)
}

// A row just within the limits makes the largest entry that the raft log is given.
func TestLargestRowReachesEveryMember(t *testing.T) {
	const query = "SELECT id::text, to_jsonb(things) FROM things"
	db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
	alias := search.IndexName(t, "rows")
	db.Exec(t, `CREATE TABLE things (id int PRIMARY KEY, n int, body text); INSERT INTO things VALUES (1, 0, repeat(E'\x01', 2790000))`)
	cluster := testenv.RunCluster(t, testenv.NodeOptions{
		Config: connections + "  " + alias + ": {table: things, columns: all}\n", Env: testenv.Connections(db, search),
	})
	cluster.Wait(t)
	db.Exec(t, "INSERT INTO things SELECT 2, n, body FROM things")
	cluster.Wait(t)
	search.RequireEqual(t, alias, db, query)

	// The stream leaves the long values out, so the next leader must have its own.
	cluster.Leader(t).Kill()
	db.Exec(t, "UPDATE things SET n = 1")
	cluster.Wait(t)
	search.RequireEqual(t, alias, db, query)
}
