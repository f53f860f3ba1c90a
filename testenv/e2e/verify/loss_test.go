package verify

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

const (
	itemsSchema = `CREATE TABLE items (id int PRIMARY KEY, name text);
		INSERT INTO items SELECT n, 'item ' || n FROM generate_series(1, 300) AS n`
	allItems  = "SELECT id::text, jsonb_build_object('name', name) FROM items"
	someItems = allItems + " WHERE id > 100"

	lossIndexes = `
indexes:
  ~empty: {table: items, columns: [name], verify: false, settings: {number_of_shards: 3, number_of_replicas: 0}}
  ~stale: {table: items, columns: [name], settings: {number_of_replicas: 0}}
  ~filtered: {table: items, columns: [name], where: id > 100}
  ~queried: {table: items, query: "SELECT id, name FROM items WHERE id = ANY($1) AND id > 100"}
  ~sound: {table: items, columns: [name], settings: {number_of_replicas: 0}}
`
	queriedItems = "SELECT id::text, to_jsonb(items) FROM items WHERE id > 100"
)

// reallocate takes an index's first shard from its node, and puts it back by a command of
// _cluster/reroute. Without one, the node reads it from its disk as after a restart.
func (s *site) reallocate(t *testing.T, index, command string) {
	t.Helper()
	// Not _cat/nodes, which Elasticsearch may fail while shards come and go.
	var cluster struct{ Nodes map[string]any }
	testenv.Must(t, s.search.Call("GET", "/_cluster/state/nodes", nil, &cluster))
	shard := fmt.Sprintf(`"index": %q, "shard": 0, "node": %q`, s.named(index), slices.Collect(maps.Keys(cluster.Nodes))[0])
	commands := `{"cancel": {` + shard + `, "allow_primary": true}}`
	if command != "" {
		commands += `, {"` + command + `": {` + shard + `, "accept_data_loss": true}}`
	}
	s.tamper(t, "POST", "/_cluster/reroute?metric=none", `{"commands": [`+commands+`]}`)
	s.tamper(t, "GET", "/_cluster/health/"+index+"?wait_for_active_shards=all&timeout=60s", nil)
}

func (s *site) deleteByQuery(t *testing.T, index, query string) {
	t.Helper()
	s.tamper(t, "POST", "/"+index+"/_refresh", nil)
	// What _delete_by_query does, which the test build of Elasticsearch lacks.
	var found struct{ Hits struct{ Hits []testenv.Hit } }
	testenv.Must(t, s.search.Call("POST", s.named(index)+"/_search", `{"size": 10000, "_source": false, "query": `+query+`}`, &found))
	var deletes strings.Builder
	for _, hit := range found.Hits.Hits {
		fmt.Fprintf(&deletes, `{"delete": {"_id": %q}}`+"\n", hit.ID)
	}
	s.tamper(t, "POST", "/"+index+"/_bulk?refresh=true", deletes.String())
}

// awaitRefills waits until the log has told of so many refills of each index, and they have ended.
func (s *site) awaitRefills(t *testing.T, n int, indexes ...string) {
	t.Helper()
	for _, index := range indexes {
		testenv.Eventually(t, func() error {
			if got := s.refills(t, index); got != n {
				return fmt.Errorf("%s was refilled %d times, want %d", index, got, n)
			}
			return nil
		})
	}
	s.Wait(t)
	s.await(t, func(status model.Status) bool { return status.Health == model.Healthy })
}

func (s *site) refills(t *testing.T, index string) (n int) {
	for line := range strings.Lines(s.Log(t)) {
		if strings.Contains(line, "written again") && strings.Contains(line, s.named(index)) {
			n++
		}
	}
	return n
}

func TestLostDocumentsAreRefilled(t *testing.T) {
	t.Parallel()
	db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
	db.Exec(t, itemsSchema)
	gateway := testenv.NewGateway(t, search.URL, nil)
	s := newSite(t, db, connections+lossIndexes, "OPENSEARCH_URL="+gateway.URL)
	requireEqual := func() {
		t.Helper()
		for index, query := range map[string]string{"~empty": allItems, "~stale": allItems, "~filtered": someItems, "~queried": queriedItems, "~sound": allItems} {
			search.RequireEqual(t, s.named(index), db, query)
		}
	}

	t.Log("a first build that ends short is refilled before it gets the alias")
	var once sync.Once
	var forbidden atomic.Bool
	gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && r.URL.Path == s.named("/~filtered_v1/_settings") {
			once.Do(func() { _, _, _ = search.Request("DELETE", s.named("/~filtered_v1/_doc/200"), nil) })
		}
		if forbidden.Load() && strings.HasSuffix(r.URL.Path, "/_recovery") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server.ServeHTTP(w, r)
	})
	s.start(t)
	requireEqual()
	equal(t, s.refills(t, "~filtered_v1"), "1")

	t.Log("losses under a running leader, beside a restart and deletes of its own")
	db.Exec(t, "DELETE FROM items WHERE id > 250")
	s.Wait(t)
	s.reallocate(t, "~sound_v1", "")
	s.reallocate(t, "~empty_v1", "allocate_empty_primary")
	// As a stale copy would have it, which missed the delete of this row.
	s.tamper(t, "PUT", "/~stale_v1/_doc/999?version_type=external&version=5", `{"name": "deleted", "_waldex": {"source_version": 5}}`)
	s.reallocate(t, "~stale_v1", "allocate_stale_primary")
	s.deleteByQuery(t, "~filtered_v1", `{"match_all": {}}`)
	s.deleteByQuery(t, "~queried_v1", `{"range": {"id": {"lte": 120}}}`)
	s.awaitRefills(t, 2, "~filtered_v1")
	s.awaitRefills(t, 1, "~empty_v1", "~stale_v1", "~queried_v1")
	requireEqual()

	t.Log("losses while no leader runs, one of them in the previous generation")
	s.run(t, "reindex ~stale", 0)
	s.Kill()
	s.reallocate(t, "~empty_v1", "allocate_empty_primary")
	s.deleteByQuery(t, "~stale_v1", `{"match_all": {}}`)
	s.reallocate(t, "~stale_v1", "") // which forgets how many deletes there were
	testenv.Must(t, s.Start())
	s.awaitRefills(t, 2, "~empty_v1", "~stale_v1")
	s.run(t, "rollback ~stale", 0)
	requireEqual()
	equal(t, s.refills(t, "~sound_v1"), "0")

	t.Log("a role that may not look is reported")
	forbidden.Store(true)
	s.await(t, func(status model.Status) bool { return hasProblem(status, "opensearch_forbidden") })
}

func TestABuildThatLosesAShardIsRefilledBeforeItIsSearched(t *testing.T) {
	t.Parallel()
	db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
	db.Exec(t, itemsSchema)
	gateway := testenv.NewGateway(t, search.URL, nil)
	s := newSite(t, db, connections+`indexes:
  ~filtered: {table: items, columns: [name], where: id > 100, settings: {number_of_shards: 3, number_of_replicas: 0}}
  ~queried: {table: items, query: "SELECT id, name FROM items WHERE id = ANY($1) AND id > 100", settings: {number_of_shards: 3, number_of_replicas: 0}}
`, "OPENSEARCH_URL="+gateway.URL)

	// A build's settings are restored when all its documents are written.
	var built, searched sync.Map
	gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if index, is := strings.CutSuffix(r.URL.Path[1:], "/_settings"); is && r.Method == http.MethodPut {
			if _, again := built.LoadOrStore(index, true); !again {
				s.reallocate(t, index, "allocate_empty_primary")
			}
		}
		server.ServeHTTP(w, r)
		for _, alias := range []string{"~filtered", "~queried"} {
			var reply struct{ Count int }
			if r.URL.Path == "/_aliases" && search.Call("GET", s.named("/"+alias+"/_count"), nil, &reply) == nil {
				searched.LoadOrStore(alias, reply.Count)
			}
		}
	})
	s.start(t)
	for alias, query := range map[string]string{"~filtered": someItems, "~queried": queriedItems} {
		first, _ := searched.Load(alias)
		equal(t, []any{first, s.refills(t, alias+"_v1") > 0}, "[200 true]")
		search.RequireEqual(t, s.named(alias), db, query)
	}
}

func TestOneDeletedDocumentIsNoticed(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, itemsSchema)
	s := newSite(t, db, connections+`indexes:
  ~default: {table: items, columns: [name]}
  ~sourceless: {table: items, columns: [name], mappings: {_source: {enabled: false}}}
`).start(t)
	s.tamper(t, "DELETE", "/~default_v1/_doc/7", nil)
	s.tamper(t, "DELETE", "/~sourceless_v1/_doc/7", nil)
	s.await(t, func(status model.Status) bool {
		return hasProblem(status, "drift") && s.refills(t, "~sourceless_v1") == 1
	})
	s.verify(t, "~default --repair", counts{Checked: 300, Missing: 1, Repaired: 1})
	s.awaitRefills(t, 1, "~sourceless_v1")
	s.tamper(t, "GET", "/~sourceless/_doc/7", nil)
	s.search.RequireEqual(t, s.named("~default"), db, allItems)
}

func TestWaitGoesOnWhileARefreshMissesAShard(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, itemsSchema)
	gateway := testenv.NewGateway(t, testenv.SharedOpenSearch(t).URL, nil)
	s := newSite(t, db, connections+"indexes:\n  ~items: {table: items, columns: [name]}\n", "OPENSEARCH_URL="+gateway.URL).start(t)
	var refreshes atomic.Int32
	gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/_refresh") && refreshes.Add(1) <= 3 {
			fmt.Fprint(w, `{"_shards": {"total": 3, "successful": 2, "failed": 1}}`)
			return
		}
		server.ServeHTTP(w, r)
	})
	s.Wait(t)
	equal(t, refreshes.Load() > 3, "true")
}
