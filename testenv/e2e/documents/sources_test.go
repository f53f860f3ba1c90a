package documents

import (
	"testing"

	"waldex/testenv"
)

// The marketplace loses its second source. Here the first goes, which has the root rows.
func TestFirstSourceDown(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t, testenv.PostgresOptions{})
	first, archive := server.Database(t), testenv.Database(t)
	first.Exec(t, notesSchema)
	archive.Exec(t, notesSchema+"UPDATE notes SET body = 'old ' || body")
	s := newSite(t, archive, connections+`
sources:
  archive:
    url: ${ARCHIVE_URL}
indexes:
  ~joined:
    table: notes
    columns: [id]
    embed: {was: {source: archive, table: notes, join: {id: id}, pluck: body}}
  ~queried:
    source: archive
    table: notes
    query: SELECT * FROM notes WHERE id = ANY($1)
`, map[string]string{
		"joined":  "SELECT id::text, jsonb_build_object('id', id, 'was', body) FROM generate_series(1, 2) id LEFT JOIN notes USING (id)",
		"queried": "SELECT id::text, to_jsonb(notes) FROM notes",
	}, "DATABASE_URL="+first.URL, "ARCHIVE_URL="+archive.URL)
	s.start(t)

	testenv.Must(t, server.Stop())
	s.awaitProblem(t, "source_unreachable")
	for _, sql := range []string{
		"UPDATE notes SET body = 'changed' WHERE id = 1; DELETE FROM notes WHERE id = 2",
		"ALTER TABLE notes ALTER body TYPE text USING upper(body)", // read again, with no commit in the first source
	} {
		archive.Exec(t, sql)
		s.awaitEqual(t, "joined")
		s.awaitEqual(t, "queried")
	}

	testenv.Must(t, server.Start())
	first.Exec(t, "DELETE FROM notes WHERE id = 1")
	s.expected["joined"] += " WHERE id = 2"
	s.requireEqual(t)
	s.awaitHealthy(t)

	// A teardown leaves no slot on the server that it can reach.
	testenv.Must(t, server.Stop())
	if result := s.CLI("teardown", "--yes"); result.ExitCode != 1 {
		t.Errorf("teardown with a source down: exit code %d", result.ExitCode)
	}
	var slots int
	testenv.Must(t, archive.Scan(&slots, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"))
	if slots != 0 {
		t.Errorf("%d slots are left", slots)
	}
}
