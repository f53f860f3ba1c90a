package vectors

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	apiKey     = "sk-of-the-tests"
	dimensions = 16
	// Each title is there twice, in the same category.
	shopSQL = `
		CREATE TABLE categories (id int PRIMARY KEY, name text);
		CREATE TABLE products (id int PRIMARY KEY, category_id int REFERENCES categories, title text, price int, description text);
		INSERT INTO categories VALUES (0, 'kitchen'), (1, 'garden'), (2, 'office');
		INSERT INTO products SELECT i, i % 3, 'ware' || i % 150, i FROM generate_series(1, 300) i;
		INSERT INTO products VALUES (301, 0, NULL, 1), (302, 0, ' ', 1)`
	head = `
source: {url: "${DATABASE_URL}"}
opensearch: {url: "${OPENSEARCH_URL}"}
embedders:
  main: {url: "${EMBEDDER_URL}", api_key: ` + apiKey + `}
`
	shopIndexes = `
indexes:
  NAME:
    table: products
    columns: [title, price]
    routing: category_id
    verify: false
    embed: {category: {table: categories, pluck: name}}
    vectors:
      embedding: {embedder: main, model: small, dimensions: 16, text: 'trim(title ?? "") == "" ? nil : title + " " + category'}
`
	shopTexts = `SELECT p.id::text AS id, title || ' ' || name AS text FROM products p JOIN categories c ON c.id = category_id WHERE trim(title) <> ''`
)

// shop is a database, an embedder, and a node that joins them.
type shop struct {
	*testing.T
	db       *testenv.DB
	search   *testenv.OpenSearch
	embedder *testenv.Embedder
	node     *testenv.Node
	name     string
}

func newShop(t *testing.T, sql string) *shop {
	t.Parallel()
	s := &shop{T: t, db: testenv.Database(t), search: testenv.SharedOpenSearch(t), embedder: testenv.NewEmbedder(t)}
	s.name = s.search.IndexName(t, "vectors")
	s.db.Exec(t, sql)
	return s
}

func (s *shop) options(indexes string) testenv.NodeOptions {
	return testenv.NodeOptions{
		Config: head + strings.ReplaceAll(indexes, "NAME", s.name),
		Env:    append(testenv.Connections(s.db, s.search), "EMBEDDER_URL="+s.embedder.URL),
	}
}

func (s *shop) configure(indexes string) {
	testenv.Must(s, s.node.WriteConfig(s.options(indexes).Config))
}

// run wants an exit code, and some texts in the output.
func (s *shop) run(code int, command string, texts ...string) string {
	s.Helper()
	result := s.node.CLI(strings.Fields(strings.ReplaceAll(command, "NAME", s.name))...)
	output := result.Stdout + result.Stderr
	if result.ExitCode != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) }) {
		s.Fatalf("waldex %s exits %d, want %d and %q:\n%s", command, result.ExitCode, code, texts, output)
	}
	return result.Stdout
}

func (s *shop) change(sql string) {
	s.Helper()
	s.db.Exec(s, sql)
	s.node.Wait(s)
}

// changeAndWaitForLSN does not wait for vectors.
func (s *shop) changeAndWaitForLSN(sql string) {
	s.Helper()
	s.db.Exec(s, sql)
	s.run(0, "wait --lsn "+testenv.Value[string](s, s.db, "SELECT pg_current_wal_lsn()::text"))
}

// texts gives, each once, those of the shop that meet a condition.
func (s *shop) texts(where string) []string {
	return slices.Sorted(slices.Values(testenv.Column[string](s, s.db, "SELECT DISTINCT text FROM ("+shopTexts+") t WHERE "+where)))
}

func (s *shop) wantPaid(texts ...string) {
	s.Helper()
	if paid := s.embedder.Paid(); !slices.Equal(paid, texts) {
		s.Fatalf("the embedder was sent %d texts, want %d:\n%q\n%q", len(paid), len(texts), paid, texts)
	}
}

type document struct {
	Title     string
	Price     int
	Embedding []float32
	Passages  []struct {
		Text   string
		Vector []float32
	}
}

func (s *shop) documents(index string) map[string]document {
	s.Helper()
	documents := map[string]document{}
	testenv.Must(s, s.search.EachDocument(index, func(hit testenv.Hit) error {
		var doc document
		defer func() { documents[hit.ID] = doc }()
		return json.Unmarshal(hit.Source, &doc)
	}))
	return documents
}

// wantVectors holds each document's against that of the text which SQL gives. One that it gives none has none.
func (s *shop) wantVectors(modelName, textsSQL string) {
	s.Helper()
	want, got := map[string][]float32{}, map[string][]float32{}
	for id, text := range testenv.Value[map[string]string](s, s.db, "SELECT jsonb_object_agg(id, text) FROM ("+textsSQL+") t") {
		want[id] = testenv.VectorOf(modelName, text, dimensions)
	}
	for id, doc := range s.documents(s.name) {
		if doc.Embedding != nil {
			got[id] = doc.Embedding
		}
	}
	if !maps.EqualFunc(got, want, slices.Equal) {
		maps.DeleteFunc(got, func(id string, vector []float32) bool { return slices.Equal(vector, want[id]) })
		s.Fatalf("%d documents should have a vector, and these have a wrong one: %v", len(want), got)
	}
}

func (s *shop) wantNearest(field string, vector []float32, ids ...string) {
	s.Helper()
	hits, err := s.search.Nearest(testenv.Engine(), s.name, field, vector, 5)
	testenv.Must(s, err)
	if len(hits) == 0 || !slices.Contains(ids, hits[0].ID) {
		s.Fatalf("the nearest by %s is none of %v: %s", field, ids, fmt.Sprint(hits))
	}
}

func (s *shop) awaitProblem(code string) model.Status {
	s.Helper()
	status, err := s.node.AwaitStatus(func(status model.Status) bool {
		return slices.ContainsFunc(status.Problems, func(p model.Problem) bool { return p.Code == code })
	})
	testenv.Must(s, err)
	return status
}

func unavailable(w http.ResponseWriter, _ *testenv.EmbeddingCall) bool {
	w.WriteHeader(http.StatusServiceUnavailable)
	return true
}
