package verify

import (
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

// A reload that fixes one document can break another that was right. Here an edit of the
// index stands in for that: it is made when the table is about to be read again.
func TestARepairLooksAtAllAfterAReload(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, notesSchema)
	s := newSite(t, db, connections+"indexes:\n  ~: {table: notes, columns: [body]}\n").start(t)
	s.loseChanges(t, "UPDATE notes SET body = 'lost' WHERE id = 3")
	s.run(t, "backfill ~", 0)
	s.verify(t, "~", counts{Checked: 10, Stale: 1})

	// A load waits for the transactions that are older than it.
	open, err := db.Connect(t).Begin(t.Context())
	testenv.Must(t, err)
	_, err = open.Exec(t.Context(), "UPDATE notes SET owner = 'other' WHERE id = 1")
	testenv.Must(t, err)
	finished := make(chan testenv.Result)
	go func() { finished <- s.CLI("verify", "--repair") }()
	s.await(t, func(status model.Status) bool { return hasProblem(status, "load_waiting") })
	s.tamper(t, "PUT", "/~_v1/_doc/8", `{"body": "broken"}`)
	testenv.Must(t, open.Rollback(t.Context()))

	result := <-finished
	equal(t, result.ExitCode, "1")
	contains(t, result.Stdout, "Wrong after the repair: stale 8", "1 still wrong")
	equal(t, hasProblem(s.status(t), "drift"), "true")
}

func TestASearchSeesARepairAtOnce(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, notesSchema)
	s := newSite(t, db, connections+"indexes:\n  ~: {table: notes, columns: [body], settings: {refresh_interval: 1h}}\n").start(t)
	s.tamper(t, "PUT", "/~_v1/_doc/8?refresh", `{"body": "broken"}`)
	s.verify(t, "~ --repair", counts{Checked: 10, Stale: 1, Repaired: 1})
	equal(t, s.search.Do(t, "GET", s.named("/~/_count?q=body:broken"), nil)["count"], "0")
}
