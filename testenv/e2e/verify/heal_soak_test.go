//go:build soak

package verify

import (
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestACrashLosesUnsyncedWrites(t *testing.T) {
	t.Parallel()
	db, server := testenv.Database(t), testenv.NewOpenSearch(t, testenv.OpenSearchOptions{HeapMB: 512})
	db.Exec(t, itemsSchema)
	s := newSite(t, db, connections+`indexes:
  ~async: {table: items, columns: [name], settings: {translog: {durability: async, sync_interval: 1h}}}
  ~synced: {table: items, columns: [name]}
`, "OPENSEARCH_URL="+server.URL)
	s.search = server.OpenSearch
	s.start(t)
	s.tamper(t, "POST", "/~async_v1/_flush", nil)
	// The number of documents stays the same.
	db.Exec(t, "UPDATE items SET name = 'changed' WHERE id < 5; DELETE FROM items WHERE id = 5; INSERT INTO items VALUES (301, 'new')")
	s.Wait(t)
	server.Crash()
	testenv.Must(t, server.Start())
	s.awaitRefills(t, 1, "~async_v1")
	s.search.RequireEqual(t, s.named("~async"), db, allItems)
	s.search.RequireEqual(t, s.named("~synced"), db, allItems)
	equal(t, s.refills(t, "~synced_v1"), "0")
}

// This takes the five minutes after which the default schedule first looks.
func TestAnIndexHealsUnasked(t *testing.T) {
	testenv.OnFullEngine(t) // for _update_by_query
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, itemsSchema)
	s := newSite(t, db, connections+`indexes:
  ~default: {table: items, columns: [name]}
  ~off: {table: items, columns: [name], verify: false}
  ~sourceless: {table: items, columns: [name], mappings: {_source: {enabled: false}}}
`).start(t)
	for _, index := range []string{"~default_v1", "~off_v1"} {
		s.tamper(t, "POST", "/"+index+"/_update_by_query?refresh=true", `{"script": {"source": "ctx._source.name = 'edited'"}}`)
	}
	time.Sleep(4 * time.Minute)
	equal(t, s.status(t).Indexes[0].Verification, "<nil>")
	time.Sleep(time.Minute)

	status := s.awaitRecord(t, func(v model.Verification) bool { return !v.LastSweep.IsZero() })
	equal(t, status.Indexes[0].Verification.Totals.Repaired, "300")
	equal(t, status.Indexes[0].Verification.Last.Stale, "200")
	equal(t, []any{status.Health, status.Indexes[1].Verification, status.Indexes[2].Verification}, "[ok <nil> <nil>]")
	s.Wait(t)
	s.search.RequireEqual(t, s.named("~default"), db, allItems)
}
