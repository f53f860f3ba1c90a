package source

import (
	"fmt"
	"testing"

	"waldex/testenv"
)

func TestAdopt(t *testing.T) {
	t.Parallel()
	moved, last := ownServer(t, nil), testenv.Database(t)
	l := newLibrary(t, ownServer(t, nil))
	l.start(t)
	adopt := func(t *testing.T, code string, generation int) {
		t.Helper()
		testenv.Must(t, l.Start())
		requireText(t, l.awaitProblem(t, code).Fix, "resync --adopt")
		requireResult(t, l.CLI("wait"), 1, "resync --adopt")
		requireResult(t, l.CLI("resync"), 1, "resync --adopt")
		requireResult(t, l.CLI("resync", "--adopt", "--yes"), 0)
		l.search.RequireEqual(t, l.alias, l.db, libraryQuery)
		l.requireFlowing(t)
		requireText(t, fmt.Sprint(l.search.Do(t, "GET", "/_alias/"+l.alias, nil)), fmt.Sprintf("_v%d", generation))
		l.requireFootprint(t, "1 slots, 1 publications")
	}

	// The data moves, as in an upgrade by dump and restore.
	requireResult(t, l.CLI("teardown", "--slot-only", "--yes"), 0)
	l.stop(t)
	// Each table has the number that the other had, and its columns in another order.
	moved.Exec(t, `
			CREATE TABLE books (title text, id int PRIMARY KEY, author_id int);
			CREATE TABLE authors (name text, id int PRIMARY KEY);
			ALTER TABLE books ADD FOREIGN KEY (author_id) REFERENCES authors;
			INSERT INTO authors VALUES ('moved', 1); INSERT INTO books SELECT 'moved', i, 1 FROM generate_series(10, 30) i`)
	l.db = moved
	l.connectTo(moved.URL)
	testenv.Must(t, l.Start())
	testenv.Must(t, l.Ready())
	requireResult(t, l.CLI("resync"), 1, "resync --adopt")
	l.requireFootprint(t, "0 slots, 0 publications")
	requireResult(t, l.CLI("resync", "--adopt", "--yes"), 0)
	l.requireFlowing(t)
	l.requireGeneration(t, 2)

	// The same without a teardown, as when a URL is wrong.
	l.stop(t)
	l.db = last
	l.db.Exec(t, librarySchema+libraryRows)
	l.connectTo(l.db.URL)
	adopt(t, "source_foreign", 3)

	// The node loses its disk, and finds a slot and an alias that it does not know.
	testenv.Must(t, l.Wipe())
	await(t, l.db, "SELECT NOT active FROM pg_replication_slots WHERE database = current_database()")
	l.db.Exec(t, "DELETE FROM books WHERE id = 20")
	adopt(t, "slot_not_ours", 1)
}

func TestARenamedSlotIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	l.stop(t)
	l.configure(t, "slot: "+l.slot+"_2\n  publication: "+l.slot, libraryIndex)
	testenv.Must(t, l.Start())
	l.awaitProblem(t, "slot_renamed")
	drop := "SELECT pg_drop_replication_slot('" + l.slot + "');"
	requireResult(t, l.CLI("resync", "--adopt", "--yes"), 1, drop)
	paste(t, l.db, drop)
	requireResult(t, l.CLI("resync", "--adopt", "--yes"), 0)
	l.requireFlowing(t)
	l.requireFootprint(t, "1 slots, 1 publications")
}
