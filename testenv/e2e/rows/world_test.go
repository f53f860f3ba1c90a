package rows

import (
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"waldex/testenv"
)

// world is a database, a node that follows it, and what its indexes should hold.
type world struct {
	t      *testing.T
	db     *testenv.DB
	search *testenv.OpenSearch
	node   *testenv.Node
	// prefix makes the names of the indexes this test's own.
	prefix string
	// queries are by alias.
	queries map[string]string
	// lastEqual has each alias's documents when they were last compared.
	lastEqual map[string]map[string]map[string]any
	// fix is that of the last halt.
	fix    string
	holder *pgx.Conn
}

func newWorld(t *testing.T, db *testenv.DB) *world {
	search := testenv.SharedOpenSearch(t)
	prefix := search.IndexName(t, "rows") + "-"
	return &world{
		t: t, db: db, search: search, prefix: prefix,
		node:    testenv.NewNode(t, testenv.NodeOptions{Env: testenv.Connections(db, search)}),
		queries: map[string]string{}, lastEqual: map[string]map[string]map[string]any{},
	}
}

func (w *world) role() string { return w.db.Name + "_role" }

func (w *world) exec(sql string) {
	w.db.Exec(w.t, strings.NewReplacer("$db", w.db.Name, "$role", w.role()).Replace(sql))
}

func (w *world) connectAsRole() {
	w.exec("CREATE ROLE $role LOGIN REPLICATION")
	w.node.Env = append(w.node.Env, "DATABASE_URL="+w.db.URL+"&user="+w.role())
}

var (
	indexName = regexp.MustCompile(`(?m)^\w+:`)
	lineStart = regexp.MustCompile(`(?m)^`)
)

const connections = "source:\n  url: ${DATABASE_URL}\nopensearch:\n  url: ${OPENSEARCH_URL}\nindexes:\n"

func (w *world) define(indexes string) {
	indexes = indexName.ReplaceAllString(strings.TrimSpace(indexes), w.prefix+"$0")
	testenv.Must(w.t, w.node.WriteConfig(connections+lineStart.ReplaceAllString(indexes, "  ")+"\n"))
}

func (w *world) expect(index, rows string) {
	w.queries[w.prefix+index] = `SELECT coalesce(doc->>'_id', doc->>'id'), regexp_replace((doc - '_id')::text, '<([0-9A-F]{4})>', '\\u\1', 'g')
		FROM (SELECT to_jsonb(expected) AS doc FROM (` + rows + `) AS expected) AS documents`
}

func (w *world) start() {
	testenv.Must(w.t, w.node.Start())
	w.requireEqual()
}

func (w *world) change(sql string) {
	w.exec(sql)
	w.requireEqual()
}

// hold needs a server of the test's own: the open transaction delays every load and new slot on it.
func (w *world) hold() {
	w.holder = w.db.Connect(w.t)
	_, err := w.holder.Exec(w.t.Context(), "BEGIN; SELECT pg_current_xact_id()")
	testenv.Must(w.t, err)
}

func (w *world) release() {
	testenv.Must(w.t, w.holder.Close(w.t.Context()))
	w.requireEqual()
}
