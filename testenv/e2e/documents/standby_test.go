package documents

import (
	"maps"
	"strings"
	"testing"

	"waldex/testenv"
)

const notesSchema = `
CREATE TABLE notes (id int PRIMARY KEY, body text);
INSERT INTO notes VALUES (1, 'first'), (2, 'second');`

const notesIndexes = `
indexes:
  ~stored: {table: notes, columns: all}
  ~queried:
    table: notes
    query: SELECT id, body, pg_is_in_recovery() AS from_standby FROM notes WHERE id = ANY($1)
`

var withReplica = strings.Replace(connections, "source:\n", "source:\n  replica_url: ${REPLICA_URL}\n", 1)

func notesExpected(fromStandby string) map[string]string {
	return map[string]string{
		"stored":  "SELECT id::text, to_jsonb(notes) FROM notes",
		"queried": `SELECT id::text, to_jsonb(notes) || '{"from_standby": ` + fromStandby + `}' FROM notes`,
	}
}

type pair struct{ primary, standby *testenv.Postgres }

func TestStandby(t *testing.T) {
	t.Parallel()
	primary := testenv.NewPostgres(t, testenv.PostgresOptions{})
	servers := pair{primary, primary.NewStandby(t, testenv.StandbyOptions{})}
	t.Run("a lagging replica yields nothing stale", servers.laggingReplica)
	t.Run("a query waits for a commit that is streamed but not visible", servers.stalledSynchronousStandby)
	t.Run("a replica that was promoted is not read", servers.promotedReplica)
}

func pauseReplay(t *testing.T, replica *testenv.DB) {
	replica.Exec(t, "SELECT pg_wal_replay_pause()")
	testenv.Eventually(t, func() error {
		return replica.Scan(new(int), "SELECT 1 WHERE pg_get_wal_replay_pause_state() = 'paused'")
	})
}

func (p pair) laggingReplica(t *testing.T) {
	db := p.primary.Database(t)
	db.Exec(t, notesSchema)
	testenv.Must(t, p.standby.CatchUp(p.primary))
	replica := p.standby.Open(db.Name)
	s := newSite(t, db, withReplica+notesIndexes, notesExpected("true"), "REPLICA_URL="+replica.URL)

	t.Log("the first load; no stream will bring this change, which is older than the slot")
	pauseReplay(t, replica)
	db.Exec(t, "UPDATE notes SET body = 'before the slot'")
	testenv.Must(t, s.Start())
	s.awaitProblem(t, "the replica to replay")
	replica.Exec(t, "SELECT pg_wal_replay_resume()")
	s.requireEqual(t)

	t.Log("queries")
	before := s.versions(t, "queried")
	pauseReplay(t, replica)
	db.Exec(t, "UPDATE notes SET body = 'changed' WHERE id = 1; INSERT INTO notes VALUES (3, 'new')")
	s.awaitProblem(t, "query_waiting", s.prefix+"queried", "the replica to replay")
	s.awaitEqual(t, "stored")
	if after := s.versions(t, "queried"); !maps.Equal(before, after) {
		t.Errorf("documents were written from a lagging replica: versions %v, then %v", before, after)
	}
	replica.Exec(t, "SELECT pg_wal_replay_resume()")
	s.requireEqual(t)
	s.awaitHealthy(t)

	t.Log("the replica is down")
	p.standby.Crash()
	db.Exec(t, "UPDATE notes SET body = 'while down' WHERE id = 2")
	s.awaitProblem(t, s.prefix+"queried", "replica_url")
	s.awaitEqual(t, "stored")
	testenv.Must(t, p.standby.Start())
	s.requireEqual(t)
	s.awaitHealthy(t)
}

// A promoted standby has a history of its own, in which positions mean nothing.
func (p pair) promotedReplica(t *testing.T) {
	db := p.primary.Database(t)
	db.Exec(t, notesSchema)
	testenv.Must(t, p.standby.CatchUp(p.primary))
	testenv.Must(t, p.standby.Promote())
	replica := p.standby.Open(db.Name)
	replica.Exec(t, "UPDATE notes SET body = 'another history'")
	s := newSite(t, db, withReplica+notesIndexes, notesExpected("false"), "REPLICA_URL="+replica.URL)
	s.start(t)
	s.change(t, db, "UPDATE notes SET body = 'changed' WHERE id = 1")
}

func (p pair) stalledSynchronousStandby(t *testing.T) {
	db := p.primary.Database(t)
	db.Exec(t, notesSchema)
	db.Exec(t, "ALTER SYSTEM SET synchronous_standby_names = 'standby'")
	db.Exec(t, "SELECT pg_reload_conf()")
	t.Cleanup(func() {
		db.Exec(t, "ALTER SYSTEM RESET synchronous_standby_names")
		db.Exec(t, "SELECT pg_reload_conf()")
	})
	s := newSite(t, db, connections+notesIndexes, notesExpected("false"))
	s.start(t)

	testenv.Must(t, p.standby.Stop())
	committed := make(chan error, 1)
	go func() {
		committed <- db.Run("SET synchronous_commit = on; UPDATE notes SET body = 'held back' WHERE id = 1")
	}()
	s.awaitProblem(t, "commit_waiting", "of pid")
	_, reply := s.get(t, "stored", "1")
	testenv.Must(t, missing(reply, []string{"first"}))
	if body := testenv.Value[string](t, db, "SELECT body FROM notes WHERE id = 1"); body != "first" {
		t.Fatalf("the commit is visible already: %s", body)
	}

	testenv.Must(t, p.standby.Start())
	testenv.Must(t, <-committed)
	s.requireEqual(t)
	s.awaitHealthy(t)
}
