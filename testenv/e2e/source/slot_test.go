package source

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"waldex/testenv"
)

func TestSlotCreationWaitsBehindATransaction(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, map[string]string{"max_prepared_transactions": "1"}))
	blocker := l.db.Server.Database(t).Connect(t)
	execute(t, blocker, "BEGIN; CREATE TABLE elsewhere ()")
	pid := fmt.Sprintf("pid %d", blocker.PgConn().PID())

	for _, giveUp := range []func(){l.Kill, func() { l.Terminate() }} {
		testenv.Must(t, l.Start())
		requireText(t, l.awaitProblem(t, "slot_waiting").Message, pid)
		giveUp()
		await(t, l.db, "SELECT count(*) = 0 FROM pg_replication_slots")
	}
	await(t, l.db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE xact_start < now() - interval '5s' AND backend_xid IS NOT NULL)")
	requireText(t, l.finding(t, "open_transaction").Message, pid)

	execute(t, blocker, "PREPARE TRANSACTION 'forgotten'")
	testenv.Must(t, l.Start())
	requireText(t, l.awaitProblem(t, "slot_waiting").Message, "prepared")
	requireResult(t, l.CLI("teardown", "--yes"), 0)
	l.requireFootprint(t, "0 slots, 0 publications")

	requireResult(t, l.CLI("resync", "--no-wait"), 0)
	l.awaitProblem(t, "slot_waiting")
	execute(t, blocker, "COMMIT PREPARED 'forgotten'")
	l.requireFlowing(t)
	l.requireFootprint(t, "1 slots, 1 publications")
}

func TestChangesThatTheSlotCannotGiveAreLoaded(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, nil))
	l.start(t)
	untouched := l.version(t, "2")

	const missed = `
		UPDATE books SET title = md5(random()::text) WHERE id = 3; DELETE FROM books WHERE id = (SELECT max(id) FROM books);
		INSERT INTO books SELECT min(id) - 1, 1, 'missed' FROM books;`
	for i, loss := range []struct{ name, sql string }{
		{"the slot is dropped", "SELECT pg_drop_replication_slot('%[1]s');" + missed},
		{"the slot is moved on", missed + "SELECT pg_replication_slot_advance('%[1]s', pg_current_wal_lsn());"},
		{"the slot is made again", "SELECT pg_drop_replication_slot('%[1]s');" + missed + "SELECT pg_create_logical_replication_slot('%[1]s', 'pgoutput');"},
		{"the slot is invalidated", missed + `
			SELECT pg_switch_wal(); CHECKPOINT; SELECT pg_switch_wal(); CHECKPOINT;
			SELECT 1 / count(*) FROM pg_replication_slots WHERE slot_name = '%[1]s' AND wal_status = 'lost';`},
		{"the publication is dropped", "DROP PUBLICATION %[1]s;" + missed},
		{"the publication is made again", "DROP PUBLICATION %[1]s;" + missed + "CREATE PUBLICATION %[1]s FOR TABLE books, authors;"},
	} {
		if !t.Run(loss.name, func(t *testing.T) {
			l.stop(t)
			set(t, l.db, "max_slot_wal_keep_size", "0") // which only a checkpoint acts on
			paste(t, l.db, fmt.Sprintf(loss.sql, l.slot))
			set(t, l.db, "max_slot_wal_keep_size", "-1")
			l.start(t)
			l.requireFlowing(t)
			l.requireLogged(t, newSlot, i+1)
			l.requireGeneration(t, 1)
			requireText(t, l.version(t, "2"), untouched)
			l.requireFootprint(t, "1 slots, 1 publications")
		}) {
			return
		}
	}

	t.Run("the publication is dropped under writes", func(t *testing.T) {
		stopWriting := keepWriting(t, l.db)
		paste(t, l.db, "DROP PUBLICATION "+l.slot+";"+missed)
		l.Wait(t)
		stopWriting()
		l.requireFlowing(t)
	})
}

func TestRepeatedLossesOfTheSlotAreNamed(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	lose := func() {
		l.stop(t)
		l.db.Exec(t, "SELECT pg_drop_replication_slot($1)", l.slot)
		l.start(t)
	}
	requireResult(t, l.CLI("teardown", "--yes", "--slot-only"), 0) // which is no loss
	requireResult(t, l.CLI("resync"), 0)
	lose()
	l.requireFlowing(t)

	lose()
	problem := l.awaitProblem(t, "slot_keeps_being_lost")
	requireText(t, problem.Message+problem.Fix, "2 times", "Patroni", "ignore_slots: [{name: "+l.slot+"}]")
	requireResult(t, l.CLI("resync", "authors"), 0)
	l.requireFlowing(t)
}

func TestTheSlotIsInvalidatedUnderANode(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, map[string]string{"max_slot_wal_keep_size": "32MB"}))
	l.start(t)
	// An open transaction keeps the slot's WAL, however fast waldex is.
	holder := l.db.Connect(t)
	execute(t, holder, "BEGIN; UPDATE books SET title = 'held' WHERE id = 1")
	paste(t, l.db, strings.Repeat("SELECT pg_switch_wal(); UPDATE books SET title = title || '!' WHERE id = 3;", 4))
	requireText(t, l.awaitProblem(t, "slot_nearly_lost").Fix, "max_slot_wal_keep_size")

	paste(t, l.db, "CHECKPOINT;")
	l.awaitProblem(t, "slot_waiting")
	execute(t, holder, "COMMIT")
	l.requireFlowing(t)
	l.requireLogged(t, newSlot, 1)
}

func TestASlotInUseIsLeftToItsReader(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	pid := l.walsender(t)
	other := *l
	other.Node = testenv.NewNode(t, testenv.NodeOptions{Env: l.Env})
	other.configure(t, "", libraryIndex)
	testenv.Must(t, other.Start())
	other.awaitProblem(t, "slot_not_ours")
	requireResult(t, other.CLI("resync", "--adopt", "--yes"), 1, "in use")
	requireResult(t, other.CLI("teardown", "--yes"), 1, "did not make it")
	l.requireFootprint(t, "1 slots, 1 publications")
	if l.walsender(t) != pid {
		t.Error("another cluster ended the stream")
	}

	l.stop(t)
	reader, err := pgconn.Connect(t.Context(), l.db.URL+"&replication=database&application_name=stranger")
	testenv.Must(t, err)
	testenv.Must(t, pglogrepl.StartReplication(t.Context(), reader, l.slot, 0,
		pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names '" + l.slot + "'"}}))
	await(t, l.db, "SELECT active FROM pg_replication_slots WHERE slot_name = $1", l.slot)
	requireText(t, l.finding(t, "slot_in_use").Message, "stranger")
	testenv.Must(t, l.Start())
	requireText(t, l.awaitProblem(t, "slot_in_use").Message, "stranger")
	testenv.Must(t, reader.Close(t.Context()))
	await(t, l.db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'waldex:%')")
	l.requireFlowing(t)
}

func TestResyncFindsWhatTheStreamNeverCarried(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	untouched := l.version(t, "2")

	// Passing the tables off as unlogged for one transaction hides it from both the stream and the catalog watch.
	l.db.Exec(t, `
		UPDATE pg_class SET relpersistence = 'u' WHERE oid IN ('books'::regclass, 'authors'::regclass);
		UPDATE books SET title = 'unseen' WHERE id = 3; DELETE FROM books WHERE id = 20; UPDATE authors SET name = 'unseen' WHERE id = 2;
		UPDATE pg_class SET relpersistence = 'p' WHERE oid IN ('books'::regclass, 'authors'::regclass)`)
	l.Wait(t)
	if l.search.Compare(l.alias, l.db, libraryQuery) == nil {
		t.Fatal("the changes were streamed, so there is nothing to find")
	}
	requireResult(t, l.CLI("resync", "authors"), 0)
	documents := l.search.Documents(t, l.alias)
	requireText(t, fmt.Sprint(documents["1"]["author"], documents["3"]["title"]), "unseen", "book 3")
	requireResult(t, l.CLI("resync"), 0)
	l.search.RequireEqual(t, l.alias, l.db, libraryQuery)
	requireText(t, l.version(t, "2"), untouched)
}

func TestTeardownLeavesAnIndexAndNothingElse(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	l.db.Exec(t, "DELETE FROM books WHERE id > 15")
	l.requireEqual(t)

	requireResult(t, l.CLI("teardown", "--yes"), 0)
	l.requireFootprint(t, "0 slots, 0 publications")
	l.search.RequireEqual(t, l.alias+"_v1", l.db, libraryQuery) // past the alias's filter, so with any tombstones

	l.stop(t)
	l.db.Exec(t, "UPDATE books SET title = 'meanwhile' WHERE id = 1; DELETE FROM books WHERE id = 15")
	testenv.Must(t, l.Start())
	l.awaitProblem(t, "torn_down")
	l.requireFootprint(t, "0 slots, 0 publications")
	requireResult(t, l.CLI("resync"), 0)
	l.requireFlowing(t)
	l.requireGeneration(t, 1)
}

func TestALockedTableHoldsUpOnlyItsOwnPublishing(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, nil))
	l.start(t)
	l.db.Exec(t, "CREATE TABLE shelves (id int PRIMARY KEY); INSERT INTO shelves VALUES (1)")
	vacuum := l.db.Connect(t)
	_, err := vacuum.Exec(t.Context(), "BEGIN; LOCK shelves IN SHARE UPDATE EXCLUSIVE MODE")
	testenv.Must(t, err)
	l.configure(t, "", libraryIndex+"\n  "+l.alias+"-shelves: {table: shelves, columns: [id]}\n")
	testenv.Must(t, l.CLI("apply", "--yes", "--no-wait").Err())
	l.awaitProblem(t, "publication_locked")

	l.db.Exec(t, "UPDATE books SET title = 'under the lock'")
	var written string
	testenv.Must(t, l.db.Scan(&written, "SELECT pg_current_wal_lsn()::text"))
	await(t, l.db, "SELECT bool_and(confirmed_flush_lsn >= '"+written+"') FROM pg_replication_slots")

	_, err = vacuum.Exec(t.Context(), "COMMIT; INSERT INTO shelves VALUES (2)")
	testenv.Must(t, err)
	l.requireFlowing(t)
	l.search.RequireEqual(t, l.alias+"-shelves", l.db, "SELECT id::text, to_jsonb(shelves) FROM shelves")
}
