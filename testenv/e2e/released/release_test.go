package released

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"waldex/testenv"
)

func TestMain(m *testing.M) {
	// What was recorded was written to OpenSearch.
	if err := os.Setenv("WALDEX_TEST_ENGINE", "opensearch"); err != nil {
		panic(err)
	}
	testenv.Main(m)
}

// release is a directory in testdata.
type release string

func releaseOf(format int) release { return release(fmt.Sprint("format-", format)) }

const (
	dataFile    = "data.zip"
	indexesFile = "indexes.json"
)

func (r release) path(name string) string { return filepath.Join("testdata", string(r), name) }

func (r release) read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(r.path(name))
	if err != nil {
		t.Fatalf("%v\nSee `go doc ./testenv/e2e/released`.", err)
	}
	return string(content)
}

// newNode prepares a node with the release's config and no data.
func (r release) newNode(t *testing.T, databaseURL, searchURL string) *testenv.Node {
	return testenv.NewNode(t, testenv.NodeOptions{
		Config: r.read(t, "waldex.yaml"), Env: []string{"DATABASE_URL=" + databaseURL, "OPENSEARCH_URL=" + searchURL},
	})
}

// restoreNode is newNode with the recorded data directory.
func (r release) restoreNode(t *testing.T, databaseURL, searchURL string) *testenv.Node {
	node := r.newNode(t, databaseURL, searchURL)
	r.restoreData(t, dataFile, node)
	return node
}

func (r release) restoreData(t *testing.T, file string, node *testenv.Node) {
	archive, err := zip.OpenReader(r.path(file))
	testenv.Must(t, err)
	defer archive.Close()
	testenv.Must(t, os.CopyFS(node.DataDir, archive))
}

// succeed runs a command that must exit with 0, and gives its output.
func succeed(t *testing.T, node *testenv.Node, args ...string) string {
	t.Helper()
	result := node.CLI(args...)
	testenv.Must(t, result.Err())
	return result.Stdout
}
