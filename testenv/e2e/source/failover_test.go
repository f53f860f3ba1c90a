package source

import (
	"fmt"
	"strings"
	"testing"

	"waldex/testenv"
)

// failoverSlots came with Postgres 17.
var failoverSlots = testenv.PostgresVersion() >= 17

// withStandby starts a node whose URL names both servers.
func withStandby(t *testing.T, options testenv.StandbyOptions) (l *library, primary, standby *testenv.Postgres) {
	l = newLibrary(t, ownServer(t, nil))
	primary = l.db.Server
	// A standby that finds no slot to copy looks again less and less often.
	l.start(t)
	l.stop(t)
	standby = primary.NewStandby(t, options)
	l.connectTo(strings.Replace(l.db.URL, primary.Address, primary.Address+","+standby.Address, 1))
	l.start(t)
	if options.SyncSlots {
		testenv.Eventually(t, func() error {
			l.db.Exec(t, "SELECT pg_current_xact_id(), pg_log_standby_snapshot()")
			var ready int
			return standby.Open("postgres").Scan(&ready, "SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary")
		})
	}
	return l, primary, standby
}

func (l *library) promote(t *testing.T, standby *testenv.Postgres) {
	t.Helper()
	testenv.Must(t, standby.Promote())
	l.db = standby.Open(l.db.Name)
}

func TestFailover(t *testing.T) {
	t.Parallel()
	t.Run("without a failover slot", failOverWithoutSlot)
	t.Run("with lost commits", func(t *testing.T) { failOverWithLoss(t, testenv.StandbyOptions{}) })
	if failoverSlots {
		t.Run("with a failover slot", failOverWithSlot)
		t.Run("with a failover slot and lost commits", func(t *testing.T) { failOverWithLoss(t, testenv.StandbyOptions{SyncSlots: true}) })
	}
}

func failOverWithSlot(t *testing.T) {
	t.Parallel()
	l, primary, standby := withStandby(t, testenv.StandbyOptions{
		SyncSlots: true, Settings: map[string]string{"synchronized_standby_slots": "standby", "wal_receiver_status_interval": "1s"},
	})
	await(t, l.db, "SELECT catalog_xmin IS NOT NULL FROM pg_replication_slots WHERE slot_name = 'standby'")
	l.fix(t, "standby_unguarded")
	stopWriting := keepWriting(t, l.db)
	l.Wait(t)
	primary.Crash()
	stopWriting()
	l.promote(t, standby)

	// The promoted server has the primary's setting, and waits for a standby of its own.
	requireText(t, l.awaitProblem(t, "standby_absent").Fix, "synchronized_standby_slots")
	set(t, l.db, "synchronized_standby_slots", "")
	l.requireFlowing(t)
	l.requireLogged(t, "following a promoted standby", 1)

	// The old primary comes back, first in the URL, unaware that it was replaced.
	l.stop(t)
	testenv.Must(t, primary.Start())
	l.start(t)
	testenv.Must(t, standby.Stop())
	testenv.Eventually(t, func() error {
		if problem := l.awaitProblem(t, "source_unreachable"); !strings.Contains(problem.Message, "former primary") {
			return &problem
		}
		return nil
	})
	testenv.Must(t, standby.Start())
	l.requireFlowing(t)
	l.requireLogged(t, newSlot, 0)
	l.requireGeneration(t, 1)
}

func failOverWithoutSlot(t *testing.T) {
	t.Parallel()
	l, primary, standby := withStandby(t, testenv.StandbyOptions{})
	untouched, stopWriting := l.version(t, "2"), keepWriting(t, l.db)
	testenv.Must(t, primary.Stop()) // which sends the standby all of the WAL
	stopWriting()
	l.Freeze()
	l.promote(t, standby)
	l.db.Exec(t, "UPDATE books SET title = 'before the new slot' WHERE id = 1; DELETE FROM books WHERE id = 20")
	stopWriting = keepWriting(t, l.db)
	l.Thaw()
	l.Wait(t)
	stopWriting()

	l.requireFlowing(t)
	l.requireLogged(t, newSlot, 1)
	l.requireGeneration(t, 1)
	requireText(t, l.version(t, "2"), untouched)
}

// lost changes what later writes do not, and takes the versions a WAL segment ahead.
const lost = `
SELECT pg_switch_wal();
UPDATE books SET title = 'lost' WHERE id IN (1, 4); DELETE FROM books WHERE id = 20; INSERT INTO books VALUES (50, 1, 'lost');`

func failOverWithLoss(t *testing.T, options testenv.StandbyOptions) {
	t.Parallel()
	l, primary, standby := withStandby(t, options)
	requireResult(t, l.CLI("reindex", l.alias), 0) // so that there is a generation to roll back to
	stopWriting := keepWriting(t, l.db)
	testenv.Must(t, standby.Stop())
	paste(t, l.db, lost)
	l.Wait(t)
	primary.Crash()
	stopWriting()
	testenv.Must(t, standby.Start())
	l.promote(t, standby)
	stopWriting = keepWriting(t, l.db)
	l.Wait(t)
	stopWriting()

	l.requireFlowing(t)
	l.requireGeneration(t, 3)
	requireResult(t, l.CLI("rollback", l.alias), 1)
}

func TestARestoredDiskSnapshotIsAFork(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, nil))
	pg := l.db.Server
	l.start(t)

	for i, history := range []struct{ name, since string }{
		{"the server is behind", "UPDATE books SET title = 'restored' WHERE id = 3;"},
		{"other commits have overtaken", "UPDATE books SET title = 'again' WHERE id = 3;" + strings.Repeat(lost+"DELETE FROM books WHERE id = 50;", 2)},
		{"only other tables have overtaken", "SELECT pg_switch_wal(); CREATE TABLE noise (); SELECT pg_switch_wal(); DROP TABLE noise;"},
	} {
		if !t.Run(history.name, func(t *testing.T) {
			testenv.Must(t, pg.Stop())
			snapshot, err := pg.Snapshot()
			testenv.Must(t, err)
			testenv.Must(t, pg.Start())
			paste(t, l.db, lost)
			l.requireEqual(t)

			l.Freeze()
			pg.Crash()
			testenv.Must(t, pg.Restore(snapshot))
			testenv.Must(t, pg.Start())
			paste(t, l.db, history.since)
			l.Thaw()
			l.requireFlowing(t)
			l.requireGeneration(t, i+2)
		}) {
			return
		}
	}
}

func TestAStandbyOfALostHistoryIsNotRead(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, nil))
	pg := l.db.Server
	replica := pg.NewStandby(t, testenv.StandbyOptions{}).Open(l.db.Name)
	l.configure(t, fmt.Sprintf("replica_url: %q", replica.URL), libraryIndex)
	l.start(t)
	testenv.Must(t, pg.Stop())
	snapshot, err := pg.Snapshot()
	testenv.Must(t, err)
	testenv.Must(t, pg.Start())
	l.db.Exec(t, "SELECT pg_switch_wal()")
	l.db.Exec(t, "UPDATE books SET title = 'lost'")
	l.requireEqual(t)
	await(t, replica, "SELECT bool_and(title = 'lost') FROM books")

	pg.Crash()
	testenv.Must(t, pg.Restore(snapshot))
	testenv.Must(t, pg.Start())
	l.requireFlowing(t)
	l.requireGeneration(t, 2)
}
