package search

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

const direct = "opensearch: {url: '${OPENSEARCH_URL}'}\nindexes:\n  NAME: " + itemsIndex

// finds reports whether a GET through the alias finds anything under an id.
func (f *fixture) finds(t *testing.T, id int) bool {
	t.Helper()
	reply := f.search.Do(t, http.MethodPost, f.name+"/_mget", fmt.Sprintf(`{"ids":["%d"]}`, id))
	return reply["docs"].([]any)[0].(map[string]any)["found"] == true
}

func (f *fixture) awaitGone(t *testing.T, id int) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if f.finds(t, id) {
			return fmt.Errorf("a GET still finds %d", id)
		}
		return nil
	})
}

func (f *fixture) filtered(t *testing.T, alias string) bool {
	t.Helper()
	return strings.Contains(fmt.Sprint(f.search.Do(t, http.MethodGet, "/_alias/"+alias, nil)), "_waldex.deleted")
}

func (f *fixture) awaitRejects(t *testing.T, want int64) {
	t.Helper()
	_, err := f.node.AwaitStatus(func(s model.Status) bool { return len(s.Indexes) > 0 && s.Indexes[0].Rejected == want })
	testenv.Must(t, err)
}

// failIf has the index's pipeline fail on the documents for which a condition in Painless holds.
func (f *fixture) failIf(t *testing.T, condition string) {
	t.Helper()
	f.search.Do(t, http.MethodPut, "/_ingest/pipeline/"+f.name,
		fmt.Sprintf(`{"processors": [{"dissect": {"if": %q, "field": "name", "pattern": "%%{a}=%%{b}"}}]}`, condition))
}

func TestADeletedRowIsGoneForEveryReader(t *testing.T) {
	f := newFixture(t)
	apply := func(more string) {
		t.Helper()
		testenv.Must(t, f.node.WriteConfig(f.config(direct+more+"}")))
		f.run(t, "apply", "--yes")
	}
	remove := func(id int) {
		t.Helper()
		f.db.Exec(t, fmt.Sprint("DELETE FROM items WHERE id = ", id))
		f.wantEqual(t, f.name)
	}
	f.start(t, direct+"}")
	f.node.Wait(t)
	remove(7)
	all := f.search.Do(t, http.MethodPost, f.name+"/_search?size=0", `{"aggs":{"all":{"global":{}}}}`)["aggregations"]
	if f.finds(t, 7) || f.filtered(t, f.name) || fmt.Sprint(all) != "map[all:map[doc_count:39]]" {
		t.Fatalf("a GET finds it: %v; the alias has a filter: %v; a global aggregation gives %v", f.finds(t, 7), f.filtered(t, f.name), all)
	}

	apply(", deletes: tombstone, aliases: [NAME-also]")
	if remove(8); !f.finds(t, 8) {
		t.Fatal("no tombstone was written")
	}

	apply(", aliases: [NAME-also]")
	f.awaitGone(t, 8)
	testenv.Eventually(t, func() error {
		if f.filtered(t, f.name+"*") {
			return errors.New("an alias still hides tombstones")
		}
		return nil
	})
	f.wantEqual(t, f.name)

	// Without the filter, an alias is still known as waldex's own.
	apply("")
	if f.node.Wait(t); f.search.Call(http.MethodGet, "/_alias/"+f.name+"-also", nil, nil) == nil {
		t.Error("an alias that left the definition is still there")
	}
}

func TestALateWriteBringsNothingBack(t *testing.T) {
	f := newFixture(t)
	gateway := testenv.NewGateway(t, f.search.URL, nil)
	f.start(t, strings.Replace(direct, "${OPENSEARCH_URL}", gateway.URL, 1)+", settings: {gc_deletes: 0s}}")
	f.node.Wait(t)

	for id, leaderDies := range map[int]bool{7: false, 8: true} {
		var taken atomic.Bool
		kept := make(chan func(), 1)
		gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if !strings.HasSuffix(r.URL.Path, "/_bulk") || taken.Swap(true) {
				server.ServeHTTP(w, r)
				return
			}
			body, err := io.ReadAll(r.Body)
			if err != nil {
				t.Error(err)
			}
			late := r.Clone(t.Context())
			late.Body = io.NopCloser(bytes.NewReader(body))
			kept <- func() { server.ServeHTTP(httptest.NewRecorder(), late) }
			if leaderDies {
				<-r.Context().Done()
			}
			testenv.HangUp(w, r, server)
		})
		f.db.Exec(t, fmt.Sprint("UPDATE items SET name = 'late' WHERE id = ", id))
		arrive := <-kept
		if leaderDies {
			f.node.Kill()
			testenv.Must(t, f.node.Start())
		}
		f.db.Exec(t, fmt.Sprint("DELETE FROM items WHERE id = ", id))
		f.wantEqual(t, f.name)
		time.Sleep(time.Second) // OpenSearch forgets the delete by a coarse clock
		if arrive(); f.finds(t, id) {
			t.Fatalf("a late write has brought back %d; its leader died: %v", id, leaderDies)
		}
	}
}

func TestARejectIsNotFoundAsItWas(t *testing.T) {
	f := newFixture(t)
	f.db.Exec(t, "UPDATE items SET owner = '1', name = '1'")
	f.start(t, direct+", computed: {number: int(name)}, mappings: {properties: {owner: {type: integer}}}}")
	f.node.Wait(t)
	f.db.Exec(t, "UPDATE items SET owner = 'no number' WHERE id = 1; UPDATE items SET name = 'no number' WHERE id = 2")
	f.node.Wait(t)
	if f.awaitRejects(t, 2); f.finds(t, 1) || f.finds(t, 2) {
		t.Fatalf("what the mapping refuses is found: %v; what cannot be computed is: %v", f.finds(t, 1), f.finds(t, 2))
	}
	f.db.Exec(t, "UPDATE items SET owner = '2', name = '2'")
	f.node.Wait(t)
	f.search.RequireEqual(t, f.name, f.db, `SELECT id::text, to_jsonb(items) || '{"number": 2}' FROM items`)
}

func TestWhatAPipelineFailedOnIsSentAgainUnasked(t *testing.T) {
	testenv.OnFullEngine(t)
	f := newFixture(t)
	f.failIf(t, "false")
	f.start(t, direct+", settings: {default_pipeline: NAME}}")
	f.node.Wait(t)
	f.failIf(t, "true")
	f.db.Exec(t, "UPDATE items SET name = 'new' WHERE id <= 3")
	if f.awaitRejects(t, 3); !f.finds(t, 1) {
		t.Error("a pipeline's outage has taken a document away")
	}
	f.node.Kill()
	testenv.Must(t, f.node.Start())
	f.node.Wait(t) // until it has replayed its log, it counts no rejects
	f.awaitRejects(t, 3)
	f.failIf(t, "false")
	f.awaitRejects(t, 0)
	f.wantEqual(t, f.name)
}

func TestARepairThatIsCutShortIsPutRight(t *testing.T) {
	f := newFixture(t)
	gateway := testenv.NewGateway(t, f.search.URL, nil)
	f.start(t, strings.Replace(direct, "${OPENSEARCH_URL}", gateway.URL, 1)+"}")
	f.node.Wait(t)
	gcDeletes := func(want string) func() error {
		return func() error {
			reply := f.search.Do(t, http.MethodGet, f.name+"_v1/_settings/index.gc_deletes?include_defaults", nil)
			if !strings.Contains(fmt.Sprint(reply), "gc_deletes:"+want) {
				return fmt.Errorf("got %v, want %s", reply, want)
			}
			return nil
		}
	}

	for id, cutShort := range []func(){
		func() { f.run(t, "verify", "--cancel"); gateway.Follow(nil) },
		func() {
			f.node.Kill()
			// The next leader cannot tell whose the delete was. It counts while the document is away.
			var counted atomic.Bool
			gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if strings.HasSuffix(r.URL.Path, "/_mget") && !counted.Load() {
					testenv.HangUp(w, r, server)
				}
				server.ServeHTTP(w, r)
				if strings.HasSuffix(r.URL.Path, "/_count") {
					counted.Store(true)
				}
			})
			testenv.Must(t, f.node.Start())
		},
	} {
		f.search.Do(t, http.MethodPut, fmt.Sprintf("%s_v1/_doc/%d?version_type=external&version=999999999999999&refresh", f.name, id+1), `{"name":"edited"}`)
		var lowered atomic.Bool
		gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if lowered.Load() {
				testenv.HangUp(w, r, server)
			} else if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/_settings") {
				lowered.Store(true)
			}
			server.ServeHTTP(w, r)
		})
		f.run(t, "verify", "--repair", "--no-wait")
		testenv.Eventually(t, gcDeletes("0s"))
		_, err := f.node.AwaitStatus(func(s model.Status) bool { return strings.Contains(fmt.Sprint(s.Problems), "repairing versions") })
		testenv.Must(t, err)
		cutShort()
		f.search.AwaitEqual(t, f.name, f.db, itemsQuery)
		testenv.Eventually(t, gcDeletes("60s"))
		f.awaitHealthy(t)
	}
	if announced := strings.Count(f.node.Log(t), "repairing documents"); announced != 2 {
		t.Errorf("the log tells of %d repairs, want 2", announced)
	}
}
