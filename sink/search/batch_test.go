package search

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

func TestTheHighestVersionWins(t *testing.T) {
	f := newIndex(t)
	f.send(20, sinktest.Write("a", 2), sinktest.Write("b", 2), sinktest.Remove("c"))
	f.send(10, sinktest.Write("a", 1), sinktest.Remove("b"), sinktest.Write("c", 1), sinktest.Write("d", 1))
	f.send(20, sinktest.Write("a", 2))
	f.want("a=2", "b=2", "c†", "d=1")

	// Beyond what a float holds exactly.
	const high = 1<<60 + 1
	f.send(high, sinktest.Write("c", 3))
	got := f.search.Do(t, http.MethodGet, f.gen.Name()+"/_doc/c", nil)
	own := got["_source"].(map[string]any)["_waldex"].(map[string]any)
	if want := fmt.Sprint(int64(high)); fmt.Sprint(got["_version"]) != want || fmt.Sprint(own["source_version"]) != want {
		t.Errorf("got %v, want version %s", got, want)
	}
	if _, err := time.Parse(time.RFC3339, own["indexed_at"].(string)); err != nil {
		t.Error(err)
	}
}

func TestABadDocumentIsARejectAndTheRestGoOn(t *testing.T) {
	f := newIndex(t)
	f.send(10, sinktest.Write("misfit", 1))
	keys := map[string]int{}
	for i := range 2000 {
		keys[fmt.Sprint("key", i)] = i
	}
	wide, _ := json.Marshal(keys)
	body := func(id, body string) model.Document {
		return model.Document{Action: model.Write, ID: model.DocumentID(id), Body: []byte(body)}
	}
	long := strings.Repeat("é", 257)
	rejects, err := f.try(20,
		sinktest.Write("first", 2), sinktest.Write(long, 2), sinktest.Remove(long+"gone"), sinktest.Write("", 2), sinktest.Write("\xff", 2), body("misfit", `{"n":"seven"}`),
		body("wide", string(wide)), body("list", `[1]`), body("broken", `{"n":}`), body("twice", `{"n":1,"n":2}`),
		body("reserved", `{"_id":"x"}`), body("digits", `{"n":`+strings.Repeat("9", 1100)+`}`),
		body("deep", `{"x":`+strings.Repeat("[", 1100)+strings.Repeat("]", 1100)+`}`), sinktest.Write("last", 2))
	testenv.Must(t, err)
	sinktest.WantRejects(t, rejects, map[model.DocumentID]string{
		model.DocumentID(long): "514 bytes", "": "empty", "\xff": "UTF-8", "misfit": "failed to parse field [n]",
		"wide": "Limit of total fields", "list": "not a JSON object", "broken": "parse", "twice": "Duplicate field",
		"reserved": "_id", "digits": "parse", "deep": "parse",
	})
	f.want("first=2", "last=2", "misfit=1")
	f.send(30, sinktest.Write("misfit", 3))
	f.want("first=2", "last=2", "misfit=3")
}

func TestWhatAPipelineRefusesIsAReject(t *testing.T) {
	f := newFixtureOn(t, testenv.FullEngine)
	f.create()
	transforms := func() bool {
		pipelines, err := f.cluster.Pipelines(t.Context(), f.gen)
		testenv.Must(t, err)
		return pipelines != nil
	}
	f.set(`{"index.default_pipeline": "_none"}`)
	if transforms() {
		t.Error("an index without a pipeline is said to have one")
	}
	f.search.Do(t, http.MethodPut, "/_ingest/pipeline/"+f.gen.Alias, `{"processors": [
		{"drop": {"if": "ctx.n == 2"}}, {"dissect": {"if": "ctx.n == 3", "field": "_id", "pattern": "%{a}=%{b}"}}]}`)
	f.set(fmt.Sprintf(`{"index.default_pipeline": %q}`, f.gen.Alias))
	if !transforms() {
		t.Error("the pipeline was not noticed")
	}
	rejects, err := f.try(10, sinktest.Write("kept", 1), sinktest.Write("dropped", 2), sinktest.Write("misfit", 3))
	testenv.Must(t, err)
	sinktest.WantRejects(t, rejects, map[model.DocumentID]string{"dropped": "pipeline dropped", "misfit": "find_match"})
	f.want("kept=1")
}

func TestAScrollIsNotContinuedPastALostPage(t *testing.T) {
	f := newIndex(t)
	f.send(10, sinktest.Padded(scrollPage+1, 1, 10)...)
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path == "/_search/scroll" {
			f.gateway.Follow(nil)
			server.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		server.ServeHTTP(w, r)
	})
	visited := 0
	err := connect(t, Config{URLs: []string{f.gateway.URL, f.gateway.URL}}).EachWritten(t.Context(), f.gen, sink.Written{UpTo: 10},
		func(model.DocumentID, string) error { visited++; return nil })
	if err == nil {
		t.Errorf("it visited %d of %d documents, and gave no error", visited, scrollPage+1)
	}
}

func TestBlocksAreWaitedOut(t *testing.T) {
	f := newIndex(t)
	for i, c := range []struct{ code, setting, on, off string }{
		{"opensearch_write_block", "index.blocks.write", "true", "false"},
		{"opensearch_write_block", "index.blocks.read_only", "true", "false"},
		{"opensearch_pipeline_missing", "index.default_pipeline", `"` + f.gen.Alias + `"`, "null"},
	} {
		f.set(fmt.Sprintf(`{%q:%s}`, c.setting, c.on))
		f.sendThrough(c.code, func() { f.set(fmt.Sprintf(`{%q:%s}`, c.setting, c.off)) }, model.Version(10+i), sinktest.Write("a", i), sinktest.Remove("b"))
		f.want(fmt.Sprint("a=", i), "b†")
	}

	// The block of a full disk. The server lifts it by itself when it finds room, so it is set again and again.
	full := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		_ = f.search.Call(http.MethodPut, f.gen.Name()+"/_settings", `{"index.blocks.read_only_allow_delete":true}`, nil)
		server.ServeHTTP(w, r)
	}
	f.gateway.Follow(full)
	f.sendThrough("opensearch_disk_full", func() {
		f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			_ = f.search.Call(http.MethodPut, f.gen.Name()+"/_settings", `{"index.blocks.read_only_allow_delete":null}`, nil)
			server.ServeHTTP(w, r)
		})
	}, 20, sinktest.Write("a", 20))
	f.gateway.Follow(nil)

	f.search.Do(t, http.MethodPost, f.gen.Name()+"/_close", nil)
	f.sendThrough("opensearch_index_closed", func() { f.search.Do(t, http.MethodPost, f.gen.Name()+"/_open", nil) }, 30, sinktest.Write("c", 30))
	f.want("a=20", "b†", "c=30")
}

func TestALateWriteBringsNoDocumentBack(t *testing.T) {
	f := newIndex(t)
	f.set(`{"index.gc_deletes":"0s"}`)
	hard := *f.gen.Plan
	hard.HardDeletes = true
	plain := f.in(t)
	plain.gen.Plan = &hard

	f.send(10, sinktest.Write("tombstone", 1), sinktest.Write("hard", 1))
	f.send(30, sinktest.Remove("tombstone"))
	plain.send(30, sinktest.Remove("hard"), sinktest.Remove("never written"))
	f.want("tombstone†")
	// That the server has forgotten the plain delete shows that the tombstone is what helps.
	testenv.Eventually(t, func() error {
		if f.send(20, sinktest.Write("tombstone", 2), sinktest.Write("hard", 2)); len(f.holds()) < 2 {
			return fmt.Errorf("the server still remembers the delete")
		}
		return nil
	})
	f.want("tombstone†", "hard=2")
}

func TestARoutingChangeKeepsOneCopy(t *testing.T) {
	for _, shards := range []int{1, 3} {
		for _, hard := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d shards, hard deletes %t", shards, hard), func(t *testing.T) {
				f := newFixture(t)
				f.gen.Plan.Settings, f.gen.Plan.HardDeletes = fmt.Appendf(nil, `{"number_of_shards":%d}`, shards), hard
				f.create()
				var before, moves []model.Document
				var want []string
				for i := range 24 {
					id, from, to := fmt.Sprint(i), fmt.Sprint("from", i), fmt.Sprint("to", i)
					vacate, moved := model.Document{Action: model.Vacate, ID: model.DocumentID(id), Routing: from}, sinktest.Routed(sinktest.Write(id, 2), to)
					before, want = append(before, sinktest.Routed(sinktest.Write(id, 1), from)), append(want, id+"=2")
					if moves = append(moves, vacate, moved); i%2 == 1 { // requests may arrive in any order
						moves[2*i], moves[2*i+1] = moved, vacate
					}
				}
				f.send(10, before...)
				f.send(20, moves...)
				f.send(10, before...)
				if left := len(f.holds()) - len(want); !hard && shards > 1 && (left == 0 || left == len(want)) {
					t.Fatalf("%d of the moves changed the shard; the test needs both kinds", left)
				}
				_, err := f.cluster.Purge(t.Context(), f.gen, 0)
				testenv.Must(t, err)
				f.want(want...)
			})
		}
	}
}

func TestPurge(t *testing.T) {
	f := newIndex(t)
	purge := func(olderThan time.Duration, want int) {
		t.Helper()
		f.search.Refresh(t, f.gen.Name())
		if purged, err := f.cluster.Purge(t.Context(), f.gen, olderThan); err != nil || purged != want {
			t.Fatalf("purged %d (%v), want %d", purged, err, want)
		}
	}
	docs := []model.Document{sinktest.Write("kept", 1), sinktest.Remove("revived")}
	for i := range scrollPage + 5 {
		docs = append(docs, sinktest.Remove(fmt.Sprint(i)))
	}
	f.send(10, docs...)
	purge(time.Hour, 0)

	// The document comes back between the search and the delete.
	direct := f.in(t)
	direct.cluster = connect(t, Config{URLs: []string{f.search.URL}})
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/_bulk") {
			_, _ = direct.try(20, sinktest.Write("revived", 2))
		}
		server.ServeHTTP(w, r)
	})
	purge(0, scrollPage+5)
	f.gateway.Follow(nil)
	f.want("kept=1", "revived=2")

	f.send(30, sinktest.Remove("kept"))
	for want, cluster := range []string{"another", "ours"} {
		if removed, err := f.cluster.RemoveTombstones(t.Context(), f.gen.Alias, func(s sink.Stamp) bool { return s.Cluster == cluster }); err != nil || removed != want {
			t.Fatalf("a teardown of the cluster %s removed %d (%v), want %d", cluster, removed, err, want)
		}
	}
	f.want("revived=2")
}
