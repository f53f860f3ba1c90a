package source

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"waldex/testenv"
)

func execute(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), sql)
	testenv.Must(t, err)
}

func TestVersionsFollowCommitsNotRows(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)

	// Both change book 4's document, and the one that wrote first commits last.
	first := l.db.Connect(t)
	execute(t, first, "BEGIN; UPDATE authors SET name = 'written first' WHERE id = 1")
	l.db.Exec(t, "UPDATE books SET title = 'committed first' WHERE id = 4")
	l.requireEqual(t)
	before := testenv.Value[string](t, l.db, "SELECT pg_current_wal_insert_lsn()::text")
	execute(t, first, "COMMIT")
	l.requireEqual(t)
	if !testenv.Value[bool](t, l.db, "SELECT $1::text::numeric > $2::text::pg_lsn - '0/0'", l.version(t, "4"), before) {
		t.Errorf("version %s is not after the start of the commit, %s", l.version(t, "4"), before)
	}

	// The rows of a COPY share one WAL record.
	_, err := first.PgConn().CopyFrom(t.Context(), strings.NewReader("21\t1\ta\n22\t2\tb\n23\t2\tc\n"), "COPY books FROM STDIN")
	testenv.Must(t, err)
	l.requireFlowing(t)
}

func TestSynchronousReplication(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, map[string]string{"synchronous_commit": "local"}))

	t.Run("waldex is never a synchronous standby", func(t *testing.T) {
		for _, names := range []string{"*", `ANY 1 (standby, "*")`} {
			set(t, l.db, "synchronous_standby_names", names)
			requireResult(t, l.CLI("check"), 1, "synchronous_standby_names")
			requireResult(t, l.CLI("run", "--http", l.HTTP, "--node", l.Name), 1, "synchronous_standby_names")
		}
		l.requireFootprint(t, "0 slots, 0 publications")
		l.fix(t, "synchronous_standby", "<the real standbys, by name>", "absent")
		l.start(t)

		set(t, l.db, "synchronous_standby_names", "*")
		requireText(t, l.awaitProblem(t, "synchronous_standby").Message, "synchronous_standby_names")
		await(t, l.db, "SELECT count(*) = 0 FROM pg_stat_replication")
		set(t, l.db, "synchronous_standby_names", "absent")
		l.requireFlowing(t)
	})

	t.Run("a commit that waits for its standby is not searchable", func(t *testing.T) {
		writer, committed := l.db.Connect(t), make(chan error, 1)
		pid := writer.PgConn().PID()
		go func() {
			_, err := writer.Exec(context.Background(), "SET synchronous_commit = on; UPDATE books SET title = 'hidden' WHERE id = 1")
			committed <- err
		}()
		await(t, l.db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')")
		requireResult(t, l.CLI("wait", "--timeout", "2s"), 1)
		requireText(t, l.awaitProblem(t, "commit_waiting").Message, fmt.Sprintf("pid %d", pid))
		requireText(t, fmt.Sprint(l.search.Do(t, "GET", "/"+l.alias+"/_doc/1", nil)), "book 1")

		l.db.Exec(t, "SELECT pg_cancel_backend($1)", pid) // ends the wait, not the commit
		testenv.Must(t, <-committed)
		l.requireFlowing(t)
	})
}

func TestALoadWaitsForTheReplica(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, nil))
	replica := l.db.Server.NewStandby(t, testenv.StandbyOptions{}).Open(l.db.Name)
	l.configure(t, fmt.Sprintf("replica_url: %q", replica.URL), libraryIndex)
	replica.Exec(t, "SELECT pg_wal_replay_pause()")
	await(t, replica, "SELECT pg_get_wal_replay_pause_state() = 'paused'")
	l.db.Exec(t, "UPDATE books SET title = 'not replayed'")

	testenv.Must(t, l.Start())
	requireText(t, l.awaitProblem(t, "load_waiting").Message, "replica")
	replica.Exec(t, "SELECT pg_wal_replay_resume()")
	l.requireFlowing(t)

	l.connectTo(replica.URL)
	requireText(t, l.finding(t, "source_is_standby").Fix, "replica_url")
	l.connectTo(l.db.URL)
	l.configure(t, fmt.Sprintf("replica_url: %q", replica.Server.URL("postgres")), libraryIndex)
	l.finding(t, "replica_foreign")
	// That holds up loads, but never the slot.
	l.stop(t)
	l.db.Exec(t, "UPDATE books SET title = 'streamed' WHERE id = 1")
	l.start(t)
	l.configure(t, fmt.Sprintf("replica_url: %q", l.db.URL), libraryIndex)
	l.finding(t, "replica_astray")
	l.configure(t, "replica_url: postgres://"+testenv.FreeAddress(t), libraryIndex)
	l.finding(t, "replica_unreachable")
}
