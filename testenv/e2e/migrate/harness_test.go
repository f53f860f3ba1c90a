package migrate

import (
	"encoding/json"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// draft runs a command that prints a config. It gives that, and the notes with their lines joined.
func draft(t *testing.T, databaseURL string, args ...string) (config, notes string) {
	t.Helper()
	result := testenv.Command{Args: args, Env: []string{"DATABASE_URL=" + databaseURL}}.Run()
	testenv.Must(t, result.Err())
	return result.Stdout, strings.Join(strings.Fields(result.Stderr), " ")
}

// renamed gives a config's index a name that no other test has, as OpenSearch is shared.
func renamed(t *testing.T, search *testenv.OpenSearch, config, index string) (_, alias string) {
	t.Helper()
	line := "\n  " + index + ":\n"
	if !strings.Contains(config, line) {
		t.Fatalf("there is no index %s in:\n%s", index, config)
	}
	alias = search.IndexName(t, "migrate")
	return strings.Replace(config, line, "\n  "+alias+":\n", 1), alias
}

// run checks a config, and returns once its node has indexed everything.
func run(t *testing.T, config string, db *testenv.DB, search *testenv.OpenSearch) *testenv.Node {
	t.Helper()
	node := testenv.NewNode(t, testenv.NodeOptions{Config: config, Env: testenv.Connections(db, search)})
	if err := node.CLI("check").Err(); err != nil {
		t.Fatalf("%v\n%s", err, config)
	}
	testenv.Must(t, node.Start())
	node.Wait(t)
	return node
}

func wantTexts(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func wantDocument(t *testing.T, id string, got map[string]any, want any) {
	t.Helper()
	gotJSON, err := json.Marshal(got)
	testenv.Must(t, err)
	wantJSON, err := json.Marshal(want)
	testenv.Must(t, err)
	if difference := testenv.DiffDocuments(gotJSON, wantJSON); difference != "" {
		t.Errorf("document %s: %s\ngot %s", id, difference, gotJSON)
	}
}

func wantHits(t *testing.T, search *testenv.OpenSearch, alias, query string, want int) {
	t.Helper()
	var reply struct{ Count int }
	testenv.Must(t, search.Call("POST", "/"+alias+"/_count", `{"query": `+query+`}`, &reply))
	if reply.Count != want {
		t.Errorf("%s finds %d documents, want %d", query, reply.Count, want)
	}
}
