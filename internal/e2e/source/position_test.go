package source

import (
	"testing"

	"waldex/testenv"
)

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
