package source

import (
	"fmt"
	"strings"
	"testing"

	"waldex/testenv"
)

// Before 14.18, 15.13, 16.9 and 17.5, a transaction that is open while the catalog
// changes can leave the walsender with the old catalog.
func TestTablesArePublishedUnderOpenTransactions(t *testing.T) {
	t.Parallel()
	pg := testenv.NewPostgres(t, testenv.PostgresOptions{Version: 16, Minor: 4, Settings: map[string]string{"shared_buffers": "16MB"}})
	l := newLibrary(t, pg.Database(t))
	l.db.Exec(t, `
		CREATE TYPE wood AS ENUM ('oak', 'pine');
		CREATE TABLE shelves (id int PRIMARY KEY, label text, wood wood DEFAULT 'oak') PARTITION BY RANGE (id);
		CREATE TABLE low_shelves PARTITION OF shelves FOR VALUES FROM (0) TO (10);
		CREATE TABLE high_shelves (LIKE shelves INCLUDING ALL);
		INSERT INTO shelves VALUES (1), (2); INSERT INTO high_shelves VALUES (11)`)
	l.start(t)
	shelves := l.alias + "-shelves"
	l.configure(t, "", libraryIndex+"\n  "+shelves+": {table: shelves, columns: [label, wood]}\n")
	requireShelves := func(t *testing.T) {
		t.Helper()
		for range 2 {
			l.db.Exec(t, "UPDATE shelves SET label = md5(random()::text) WHERE id > 1")
			l.Wait(t)
			l.search.RequireEqual(t, shelves, l.db, "SELECT id::text, to_jsonb(shelves) - 'id' FROM shelves")
		}
	}
	sql := func(sql string) func(*testing.T) {
		return func(t *testing.T) { l.db.Exec(t, strings.ReplaceAll(sql, "OURS", l.slot)) }
	}
	nothing := func(*testing.T) {}

	application := l.db.Connect(t)
	for _, way := range []struct {
		name string
		// The transaction writes between the two.
		before, publish func(*testing.T)
	}{
		{"by an apply", nothing, func(t *testing.T) { requireResult(t, l.CLI("apply", "--yes", "--no-wait"), 0) }},
		{"as a new partition", nothing, sql("ALTER TABLE shelves ATTACH PARTITION high_shelves FOR VALUES FROM (10) TO (20)")},
		{"with a new label", nothing, sql("ALTER TYPE wood RENAME VALUE 'oak' TO 'ash'")},
		{"by fixing", func(t *testing.T) {
			l.stop(t)
			sql("ALTER PUBLICATION OURS DROP TABLE shelves")(t)
		}, func(t *testing.T) { testenv.Must(t, l.Start()) }},
		{"by the publication's owner", func(t *testing.T) {
			sql("COMMENT ON PUBLICATION OURS IS NULL; ALTER PUBLICATION OURS SET (publish = 'insert')")(t)
			l.awaitProblem(t, "publication_incomplete")
		}, sql("ALTER PUBLICATION OURS SET (publish = 'insert, update, delete, truncate')")},
	} {
		if !t.Run(way.name, func(t *testing.T) {
			way.before(t)
			execute(t, application, "BEGIN; UPDATE shelves SET label = md5(random()::text) WHERE id = 1")
			way.publish(t)
			requireText(t, l.awaitProblem(t, "load_waiting").Message, fmt.Sprintf("pid %d", application.PgConn().PID()))
			// Were this committed, decoding it would fill the walsender's caches in time.
			l.db.Exec(t, "BEGIN; SET lock_timeout = 1; UPDATE shelves SET label = 'not blocked' WHERE id = 2; ROLLBACK")
			execute(t, application, "UPDATE shelves SET label = label || '!' WHERE id = 1; COMMIT")
			l.Wait(t)
			requireShelves(t)
		}) {
			return
		}
	}

	t.Run("and Postgres sends that transaction again", func(t *testing.T) {
		l.stop(t)
		sql("SELECT pg_copy_logical_replication_slot('OURS', 'earlier')")(t)
		sql("ALTER PUBLICATION OURS DROP TABLE shelves")(t)
		execute(t, application, "BEGIN; UPDATE shelves SET label = 'again' WHERE id = 1")
		sql("ALTER PUBLICATION OURS ADD TABLE shelves")(t)
		execute(t, application, "COMMIT")
		l.start(t)
		requireShelves(t)

		// A crash sets a slot back in this way.
		l.stop(t)
		paste(t, l.db, fmt.Sprintf("SELECT pg_drop_replication_slot('%s'); SELECT pg_copy_logical_replication_slot('earlier', '%[1]s');", l.slot))
		l.start(t)
		requireShelves(t)
		l.requireLogged(t, newSlot, 0)
	})
}
