package source

import (
	"fmt"
	"net/http"
	"testing"

	"waldex/testenv"
)

func TestWaitingForAPositionAmongSources(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	archive := testenv.Database(t)
	archive.Exec(t, librarySchema+libraryRows)
	configure := func(sources ...string) {
		config := fmt.Sprintf("sources:\n  main: {url: %q}\n  archive: {url: %q}\nopensearch:\n  url: ${OPENSEARCH_URL}\nindexes:\n", l.db.URL, archive.URL)
		for _, source := range sources {
			config += fmt.Sprintf("  %s-%s: {source: %[2]s, table: books, columns: [title]}\n", l.alias, source)
		}
		testenv.Must(t, l.WriteConfig(config))
	}
	configure("archive")
	testenv.Must(t, l.Start())
	l.Wait(t)

	// With one source in use the position is its own, even if that source goes meanwhile.
	requireResult(t, l.CLI("wait", "--lsn", "FF/0", "--timeout", "1s"), 1)
	fences := "SELECT count(*) FROM pg_logical_slot_peek_changes($1, NULL, NULL) WHERE data LIKE 'message:%'"
	archive.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'test_decoding')", archive.Name)
	waited := make(chan testenv.Result, 1)
	go func() { waited <- l.CLI("wait", "--lsn", "FF/0") }()
	await(t, archive, "SELECT ("+fences+") > 0", archive.Name)

	configure("archive", "main")
	requireResult(t, l.CLI("apply", "--yes"), 0)
	requireResult(t, l.CLI("wait", "--lsn", "FF/0"), 2, "archive, main", "without")
	reply, err := http.Get("http://" + l.HTTP + "/v1/wait?lsn=FF/0")
	testenv.Must(t, err)
	defer reply.Body.Close()
	requireText(t, reply.Status, "400")

	configure("main")
	requireResult(t, l.CLI("apply", "--yes", "--prune"), 0)
	requireResult(t, <-waited, 0)
	l.Wait(t)
}

func TestWaitingForAPositionCoversSchemaChanges(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	// The look at the catalog that is due anyway may come in time for one of them.
	for range 3 {
		l.db.Exec(t, "ALTER TABLE authors ALTER name TYPE text USING md5(name)")
		requireResult(t, l.CLI("wait", "--lsn", testenv.Value[string](t, l.db, "SELECT pg_current_wal_lsn()::text")), 0)
		l.search.RequireEqual(t, l.alias, l.db, libraryQuery)
	}
}
