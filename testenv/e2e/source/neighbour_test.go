package source

import (
	"testing"

	"waldex/testenv"
)

func TestAnotherSlotsPublicationIsNotDropped(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	// Later releases know their publication by this text.
	if comment := testenv.Value[string](t, l.db, "SELECT obj_description(oid, 'pg_publication') FROM pg_publication"); comment != "Made by waldex for slot "+l.slot {
		t.Errorf("the publication's comment is %q", comment)
	}
	other := *l
	other.Node, other.alias = testenv.NewNode(t, testenv.NodeOptions{Env: l.Env}), l.search.IndexName(t, "source")
	other.configure(t, "slot: "+l.slot+"_too\n  publication: "+l.slot, libraryIndex)
	other.start(t)
	requireResult(t, other.CLI("teardown", "--yes"), 0)
	l.requireFootprint(t, "1 slots, 1 publications")
	l.requireFlowing(t)
}

// A staging copy has the slot's and the index's names of production, and may share its OpenSearch.
func TestATeardownLeavesTheTombstonesOfAnotherDatabase(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	index := "{deletes: tombstone, " + libraryIndex[1:]
	l.configure(t, "", index)
	l.start(t)
	l.db.Exec(t, "DELETE FROM books WHERE id = 3")
	l.requireEqual(t)
	requireTombstone := func(want int) {
		t.Helper()
		if status, _, err := l.search.Request("GET", "/"+l.alias+"_v1/_doc/3", nil); err != nil || status != want {
			t.Fatalf("the tombstone gave %d (%v), want %d", status, err, want)
		}
	}

	staging := newLibrary(t, ownServer(t, nil))
	staging.alias = l.alias
	staging.configure(t, "slot: "+l.slot, index)
	testenv.Must(t, staging.Start())
	staging.awaitProblem(t, "alias_taken")
	requireResult(t, staging.CLI("teardown", "--yes"), 0, "halted")
	requireTombstone(200)
	staging.stop(t)
	requireResult(t, staging.CLI("teardown", "--yes"), 0, "There was no slot "+l.slot)
	requireTombstone(200)

	l.stop(t)
	requireResult(t, l.CLI("teardown", "--yes"), 0, "Dropped the replication slot "+l.slot)
	requireTombstone(404)
}
