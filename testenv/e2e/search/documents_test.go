package search

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestRoutingChangesLeaveOneCopy(t *testing.T) {
	f := newFixture(t)
	config, suffixes := "opensearch: {url: '${OPENSEARCH_URL}'}\nindexes:\n", []string(nil)
	for _, shards := range []int{1, 3} {
		for i, deletes := range []string{"purge_after: 4s", "deletes: hard"} {
			suffix := fmt.Sprintf("_%d_%d", shards, i)
			config += fmt.Sprintf("  NAME%s: %s, routing: owner, %s, settings: {number_of_shards: %d}}\n", suffix, itemsIndex, deletes, shards)
			suffixes = append(suffixes, suffix)
		}
	}
	f.start(t, config)
	f.node.Wait(t)
	for _, transactions := range [][]string{
		{"UPDATE items SET owner = 'new' || id"},
		{"UPDATE items SET owner = 'a' || id", "UPDATE items SET owner = 'b' || id", "UPDATE items SET owner = 'a' || id"},
		{"UPDATE items SET owner = CASE id % 2 WHEN 0 THEN NULL ELSE '' END"},
		{"UPDATE items SET owner = 'c,' || id; DELETE FROM items WHERE id <= 10; INSERT INTO items VALUES (1, 'back', 'again')"},
	} {
		for _, sql := range transactions {
			f.db.Exec(t, sql)
		}
		f.node.Wait(t)
		for _, suffix := range suffixes {
			f.search.RequireEqual(t, f.name+suffix, f.db, itemsQuery)
		}
	}

	// Once the tombstones are purged, the index itself is equal too, and not only its alias.
	for _, suffix := range suffixes {
		f.search.AwaitEqual(t, f.name+suffix+"_v1", f.db, itemsQuery)
		f.search.Do(t, http.MethodGet, f.name+suffix+"/_doc/1?routing=back", nil)
	}
}

func TestRejectsAndTombstones(t *testing.T) {
	f := newFixture(t)
	f.db.Exec(t, `CREATE TABLE notes (id int PRIMARY KEY, slug text, size text, extra jsonb);
		INSERT INTO notes VALUES (1, 'one', '1', '{}'), (2, 'two', '2', '{}'), (3, 'three', '3', '{}'), (4, 'four', 'private words', '{}')`)
	f.start(t, `opensearch: {url: '${OPENSEARCH_URL}'}
indexes:
  NAME: {table: notes, id: slug, deletes: tombstone, columns: [size, extra], mappings: {properties: {size: {type: integer}, extra: {type: object}}}}
`)
	const documents = "SELECT slug, jsonb_build_object('size', size, 'extra', extra) FROM notes"
	wantRejects := func(reasons ...string) {
		t.Helper()
		f.node.Wait(t)
		status, err := f.node.Status()
		testenv.Must(t, err)
		if got := status.Indexes[0].Rejected; got != int64(len(reasons)) {
			t.Fatalf("%d rejects, want %d:\n%s", got, len(reasons), f.node.CLI("rejects", "list").Stdout)
		}
		listed := f.node.CLI("rejects", "list", "--json").Stdout
		for _, reason := range reasons {
			if !strings.Contains(listed, reason) {
				t.Errorf("no reject says %q:\n%s", reason, listed)
			}
		}
		wantSilence(t, "status", fmt.Sprint(status), "private words")
	}
	wantRejects("failed to parse field [size]")

	f.db.Exec(t, `INSERT INTO notes VALUES (5, repeat('x', 513), '5', '{}'), (6, '', '6', '{}'), (7, 'seven', '7', '{}'),
		(8, 'wide', '8', (SELECT jsonb_object_agg('key' || i, i) FROM generate_series(1, 1200) i))`)
	wantRejects("failed to parse field [size]", "513 bytes", "has no id", "Limit of total fields")
	f.search.RequireEqual(t, f.name, f.db, documents+" WHERE id IN (1, 2, 3, 7)")
	f.awaitProblem(t, "documents_rejected")

	// A good write clears a reject, and so does the end of its id.
	f.db.Exec(t, "UPDATE notes SET size = '4' WHERE id = 4; UPDATE notes SET slug = 'five' WHERE id = 5; DELETE FROM notes WHERE id IN (2, 6)")
	wantRejects("Limit of total fields")
	f.search.Do(t, http.MethodPut, f.name+"/_settings", `{"index.mapping.total_fields.limit":2000}`)
	f.run(t, "rejects", "retry")
	wantRejects()
	f.search.RequireEqual(t, f.name, f.db, documents)
	f.awaitHealthy(t)
	wantSilence(t, "the log", f.node.Log(t), "private words")

	if got := f.search.Do(t, http.MethodGet, f.name+"/_source/two", nil); len(got) != 1 || got["_waldex"].(map[string]any)["deleted"] != true {
		t.Errorf("a GET of a deleted id gives %v, want its tombstone", got)
	}
}
