package generations

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const products = 200

// shop is the reference workload, with a config that a test edits.
type shop struct {
	*testing.T
	db     *testenv.DB
	search *testenv.OpenSearch
	alias  string
	config string
	// nodes all get each edit. Commands go to the first.
	nodes []*testenv.Node
}

func prepare(t *testing.T, edits ...string) *shop {
	t.Parallel()
	s := &shop{T: t, db: testenv.Shop(t, products), search: testenv.SharedOpenSearch(t)}
	s.alias = s.search.IndexName(t, "gen")
	var err error
	s.config, err = testenv.ShopConfig(s.alias)
	testenv.Must(t, err)
	s.edit(edits...)
	return s
}

// start runs one node, which writes to the OpenSearch at that address, and waits for the first build.
func (s *shop) start(address string) *shop {
	env := testenv.Connections(s.db, &testenv.OpenSearch{URL: address})
	s.nodes = []*testenv.Node{testenv.RunNode(s, testenv.NodeOptions{Config: s.config, Env: env})}
	s.nodes[0].Wait(s)
	return s
}

func running(t *testing.T, edits ...string) *shop {
	s := prepare(t, edits...)
	return s.start(s.search.URL)
}

// edit replaces texts of the config, given as old and new. ALIAS stands for the index's name.
func (s *shop) edit(edits ...string) {
	s.Helper()
	for pair := range slices.Chunk(edits, 2) {
		old, replacement := strings.ReplaceAll(pair[0], "ALIAS", s.alias), strings.ReplaceAll(pair[1], "ALIAS", s.alias)
		if !strings.Contains(s.config, old) {
			s.Fatalf("the config has no %q", old)
		}
		s.config = strings.Replace(s.config, old, replacement, 1)
	}
	for _, node := range s.nodes {
		testenv.Must(s, node.WriteConfig(s.config))
	}
}

// key gives the edit that adds a key to the index.
func key(line string) []string {
	return []string{"    table: products\n", "    table: products\n    " + line + "\n"}
}

var otherAnalyzer = key("mappings: {properties: {title: {type: text, analyzer: simple}}}")

// run expects a command's exit code, and texts in its output. ALIAS stands for the index's name.
func (s *shop) run(command string, code int, texts ...string) {
	s.Helper()
	result := s.nodes[0].CLI(strings.Fields(strings.ReplaceAll(command, "ALIAS", s.alias))...)
	output := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	lacks := func(text string) bool { return !strings.Contains(output, strings.ReplaceAll(text, "ALIAS", s.alias)) }
	if result.ExitCode != code || slices.ContainsFunc(texts, lacks) {
		s.Fatalf("waldex %s: want exit code %d and %q, got %d:\n%s%s", command, code, texts, result.ExitCode, result.Stdout, result.Stderr)
	}
}

func (s *shop) awaitStatus(accept func(model.Status) bool) {
	s.Helper()
	_, err := s.nodes[0].AwaitStatus(accept)
	testenv.Must(s, err)
}

func (s *shop) requireEqual(query string) {
	s.Helper()
	s.nodes[0].Wait(s)
	s.search.RequireEqual(s, s.alias, s.db, query)
}

// requireGenerationEqual looks at one that need not have the alias.
func (s *shop) requireGenerationEqual(number int, query string) {
	s.Helper()
	s.nodes[0].Wait(s)
	s.search.RequireEqual(s, fmt.Sprintf("%s_v%d", s.alias, number), s.db, query)
}

// requireAlias expects the alias of that ending at one generation alone.
func (s *shop) requireAlias(ending string, number int) {
	s.Helper()
	holders := slices.Sorted(maps.Keys(s.search.Do(s, "GET", "/_alias/"+url.PathEscape(s.alias+ending), nil)))
	if want := fmt.Sprintf("%s_v%d", s.alias, number); !slices.Equal(holders, []string{want}) {
		s.Fatalf("alias %s points at %v, not at %s", s.alias+ending, holders, want)
	}
}

func (s *shop) requireGenerations(numbers ...int) {
	s.Helper()
	var want []string
	for _, number := range numbers {
		want = append(want, fmt.Sprintf("%s_v%d", s.alias, number))
	}
	testenv.Eventually(s, func() error {
		if got := slices.Sorted(maps.Keys(s.search.Do(s, "GET", "/"+s.alias+"_v*/_alias", nil))); !slices.Equal(got, want) {
			return fmt.Errorf("the indexes are %v, not %v", got, want)
		}
		return nil
	})
}

// addProducts gives them the next ids.
func (s *shop) addProducts(count int) {
	s.db.Exec(s, `INSERT INTO products (id, seller_id, slug, title)
		SELECT last + n, 1, 'added-' || last + n, 'Added' FROM (SELECT max(id) AS last FROM products) AS p, generate_series(1, $1::int) AS n`, count)
}

// traffic writes, deletes and searches until stop. Each search must succeed, and
// find every lasting product and no product twice.
func (s *shop) traffic() (stop func()) {
	script, err := filepath.Abs("testdata/churn.pgbench")
	testenv.Must(s, err)
	churn := s.db.Churn(s, testenv.ChurnOptions{Products: products, Rate: 20, Script: script})
	ctx, cancel := context.WithCancel(s.Context())
	var reader sync.WaitGroup
	reader.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
			if err := s.searchOnce(); err != nil {
				s.Errorf("the reader: %v", err)
				return
			}
		}
	})
	s.Cleanup(reader.Wait)
	return func() {
		cancel()
		reader.Wait()
		testenv.Must(s, churn.Stop())
	}
}

func (s *shop) searchOnce() error {
	var reply struct {
		Shards       struct{ Total, Successful int } `json:"_shards"`
		Aggregations struct {
			Lasting struct {
				Count int `json:"doc_count"`
			}
			Twice struct{ Buckets []any }
		}
	}
	err := s.search.Call("POST", "/"+s.alias+"/_search?request_cache=false", fmt.Sprintf(`{"size": 0, "aggs": {
		"lasting": {"filter": {"range": {"id": {"lte": %d}}}}, "twice": {"terms": {"field": "id", "min_doc_count": 2}}}}`, products), &reply)
	if found := reply.Aggregations; err == nil && (found.Lasting.Count != products || len(found.Twice.Buckets) > 0 || reply.Shards.Successful < reply.Shards.Total) {
		return fmt.Errorf("a search gave %+v", reply)
	}
	return err
}

// gate is a proxy before OpenSearch that lets a test act at a chosen request.
type gate struct {
	*httptest.Server
	before atomic.Pointer[func(*http.Request)]
}

func (s *shop) newGate() *gate {
	address, err := url.Parse(s.search.URL)
	testenv.Must(s, err)
	proxy, g := httputil.NewSingleHostReverseProxy(address), &gate{}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	g.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before := g.before.Load(); before != nil {
			(*before)(r)
		}
		proxy.ServeHTTP(w, r)
	}))
	s.Cleanup(g.Close)
	return g
}

func (g *gate) on(before func(*http.Request)) { g.before.Store(&before) }
