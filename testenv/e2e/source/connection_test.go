package source

import (
	"strconv"
	"testing"
	"time"

	"waldex/testenv"
)

func TestTheSlotMovesWhileOnlyOtherTablesAreWritten(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, nil))
	other := l.db.Server.Database(t)
	fillSegments := func() {
		for _, db := range []*testenv.DB{l.db, other, other} {
			// A checkpoint logs a point that the slot could restart from.
			paste(t, db, "CHECKPOINT; CREATE TABLE IF NOT EXISTS noise (n int); INSERT INTO noise VALUES (1); SELECT pg_switch_wal();")
		}
	}
	const confirmed = "SELECT confirmed_flush_lsn >= $1::text::pg_lsn FROM pg_replication_slots"
	l.start(t)
	fillSegments()
	await(t, l.db, confirmed, testenv.Value[string](t, l.db, "SELECT pg_current_wal_flush_lsn()::text"))

	// Of the restart points in a backlog Postgres takes only the first, and an idle server logs no more.
	l.stop(t)
	fillSegments()
	paste(t, l.db, "CHECKPOINT;")
	testenv.Must(t, l.Start())
	await(t, l.db, "SELECT pg_current_wal_lsn() - restart_lsn < 2 * 16 * 1024 * 1024 FROM pg_replication_slots")
	l.requireFlowing(t)
}

func TestASlowConsumerKeepsItsConnection(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.db.Exec(t, "ALTER DATABASE "+l.db.Name+" SET wal_sender_timeout = '1s'")
	network := l.connectThroughLink(t)
	l.start(t)
	pid := l.walsender(t)

	l.Freeze()
	time.Sleep(2 * time.Second)
	l.Thaw()

	// This takes longer to arrive than waldex's own wal_sender_timeout of 20 s.
	network.pause.Store(int64(10 * time.Millisecond))
	l.db.Exec(t, "UPDATE books SET title = repeat('long ', 24000)")
	time.Sleep(22 * time.Second)
	network.pause.Store(0)
	l.requireFlowing(t)
	if now := l.walsender(t); now != pid {
		t.Errorf("walsender %d was replaced by %d", pid, now)
	}
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	network := l.connectThroughLink(t)
	l.start(t)
	pid, stopWriting := l.walsender(t), keepWriting(t, l.db)

	network.era.Add(1)
	await(t, l.db, "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active_pid <> $2)", l.slot, pid)
	// Postgres would give up on its side only after 20 s, and for another reason.
	requireText(t, l.Log(t), "silent for 1")
	stopWriting()
	l.requireFlowing(t)
	l.requireLogged(t, newSlot, 0)
}

func TestPostgresIsDownCrashesAndRestarts(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, nil))
	pg := l.db.Server
	role, address := addRole(t, l.db, "SUPERUSER")
	l.connectTo(address)

	testenv.Must(t, pg.Stop())
	testenv.Must(t, l.Start())
	requireText(t, l.awaitProblem(t, "source_unreachable").Message, pg.Address, role)
	requireResult(t, l.CLI("status"), 1, "stalled")
	requireResult(t, l.WaitInVain(t, pg.Address), 1)
	testenv.Must(t, pg.Start())
	l.requireFlowing(t)

	// Postgres saves the slot only now and then, so a crash mostly takes it back.
	const confirmed = "SELECT confirmed_flush_lsn - '0/0' >= $1::text::numeric FROM pg_replication_slots"
	for id, repeated := 30, false; !repeated; id += 2 {
		// Applied twice, the move would take the second title in place of the long one, which the stream omits.
		l.db.Exec(t, "INSERT INTO books SELECT $1, 2, string_agg(md5(i::text), ' ') FROM generate_series(1, 500) i", id+1)
		l.requireEqual(t)
		l.db.Exec(t, "UPDATE books SET id = $1 WHERE id = $2", id, id+1)
		l.db.Exec(t, "INSERT INTO books VALUES ($1, 2, 'another')", id+1)
		l.requireEqual(t)
		version := l.version(t, strconv.Itoa(id))
		await(t, l.db, confirmed, version)
		l.Freeze()
		pg.Crash()
		testenv.Must(t, pg.Start())
		repeated = !testenv.Value[bool](t, l.db, confirmed, version)
		l.Thaw()
		l.requireEqual(t)
		requireText(t, l.version(t, strconv.Itoa(id)), version)
	}

	// A connected node does not keep Postgres from shutting down.
	for _, end := range []func(){pg.Crash, func() { testenv.Must(t, pg.Stop()) }} {
		stopWriting := keepWriting(t, l.db)
		end()
		stopWriting()
		l.awaitProblem(t, "source_unreachable")
		testenv.Must(t, pg.Start())
		l.requireFlowing(t)
	}
	l.requireLogged(t, newSlot, 0)
	l.requireLogged(t, "hush", 0)
}
