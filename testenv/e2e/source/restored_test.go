package source

import (
	"os"
	"path/filepath"
	"testing"

	"waldex/testenv"
)

func TestARestoredDataDirectoryLeavesNothingThatItForgot(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	l.stop(t)
	backup := filepath.Join(t.TempDir(), "backup")
	testenv.Must(t, os.RemoveAll(filepath.Join(l.DataDir, "waldex.sock")))
	testenv.Must(t, os.CopyFS(backup, os.DirFS(l.DataDir)))

	l.start(t)
	l.db.Exec(t, "INSERT INTO books VALUES (50, 1, 'brief'); UPDATE books SET title = 'brief' WHERE id = 3")
	written := testenv.Value[string](t, l.db, "SELECT pg_current_wal_lsn()::text")
	l.requireEqual(t)
	await(t, l.db, "SELECT confirmed_flush_lsn >= '"+written+"' FROM pg_replication_slots WHERE slot_name = '"+l.slot+"'")
	l.stop(t)

	// The tables are now as the copy has them, and the index is not.
	l.db.Exec(t, "DELETE FROM books WHERE id = 50; UPDATE books SET title = 'book 3' WHERE id = 3")
	testenv.Must(t, l.Wipe())
	testenv.Must(t, os.CopyFS(l.DataDir, os.DirFS(backup)))
	l.start(t)
	l.requireFlowing(t)
	l.requireGeneration(t, 2)
}
