package released

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/testenv"
)

var record = flag.Bool("record", false, "write the test data of the present format, unless it has some")

func TestPresentFormatIsRecorded(t *testing.T) {
	present := releaseOf(raftstate.Format)
	_, err := os.Stat(present.path(dataFile))
	switch {
	case *record && err == nil:
		t.Fatalf("%s is there already, and a released format's data never changes", present.path(dataFile))
	case *record:
		present.record(t)
	case err != nil:
		t.Fatalf("%v\nSee `go doc ./testenv/e2e/released`.", err)
	}
}

// record leaves a node in the middle of its work, and keeps its files and its indexes.
func (r release) record(t *testing.T) {
	db, search := r.sameDatabase(t), emptySearch(t)
	node := r.newNode(t, db.URL, search.URL)

	testenv.Must(t, node.Start())
	node.Wait(t)
	succeed(t, node, "reindex", books)
	db.Exec(t, r.read(t, "written.sql"))
	node.Wait(t)
	succeed(t, node, "reindex", authors, "--rate", "10", "--no-wait")
	awaitBuild(t, node)
	succeed(t, node, "pause")
	db.Exec(t, r.read(t, "in-store.sql"))
	awaitStored(t, node, db)
	// A clean stop writes the store's files. A kill leaves what came later in the log alone.
	node.Terminate()
	testenv.Must(t, node.Start())
	db.Exec(t, r.read(t, "in-log.sql"))
	r.skipWAL(t, db, storeAt)
	awaitStored(t, node, db)
	requireUnfinishedWork(t, node)
	node.Kill()
	r.keepIndexes(t, search)
	r.keepData(t, dataFile, node)
}

func await(t *testing.T, node *testenv.Node, accept func(model.Status) bool) {
	t.Helper()
	_, err := node.AwaitStatus(accept)
	testenv.Must(t, err)
}

func awaitStored(t *testing.T, node *testenv.Node, db *testenv.DB) {
	end, err := model.ParseLSN(testenv.Value[string](t, db, `SELECT pg_current_wal_lsn()::text`))
	testenv.Must(t, err)
	await(t, node, func(s model.Status) bool { return len(s.Sources) == 1 && s.Sources[0].StoredLSN >= end })
}

// awaitBuild returns when one is under way.
func awaitBuild(t *testing.T, node *testenv.Node) {
	await(t, node, func(s model.Status) bool {
		return slices.ContainsFunc(s.Jobs, func(job model.Job) bool { return job.Kind == "build" && job.Done > 0 && job.Done < job.Total })
	})
}

func (r release) keepIndexes(t *testing.T, search *testenv.OpenSearch) {
	indexes, err := json.MarshalIndent(dumpIndexes(t, search), "", " ")
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(r.path(indexesFile), append(indexes, '\n'), 0o644))
}

func (r release) keepData(t *testing.T, file string, node *testenv.Node) {
	testenv.Must(t, os.Remove(filepath.Join(node.DataDir, "waldex.sock")))
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	testenv.Must(t, errors.Join(archive.AddFS(os.DirFS(node.DataDir)), archive.Close()))
	testenv.Must(t, os.WriteFile(r.path(file), data.Bytes(), 0o644))
}
