package search

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

// requests counts those that work makes.
func (f *fixture) requests(work func()) int32 {
	var count atomic.Int32
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		count.Add(1)
		server.ServeHTTP(w, r)
	})
	defer f.gateway.Follow(nil)
	work()
	return count.Load()
}

func (f *fixture) drifted(wanted ...sink.Wanted) []bool {
	f.Helper()
	drifted, err := f.cluster.Drifted(f.Context(), wanted)
	testenv.Must(f, err)
	return drifted
}

func TestDriftIsWhatExamineOrPointWouldPutRight(t *testing.T) {
	f := newFixture(t)
	f.gen.Plan.Aliases = []string{f.gen.Alias + "-too"}
	f.gen.Identity = f.create()
	testenv.Must(t, f.point())
	name, wanted := f.gen.Name(), sink.Wanted{Generation: f.gen, Aliases: &sink.Aliases{}}
	for _, c := range []struct {
		method, path, body string
		drifts             bool
	}{
		{"PUT", name + "/_alias/" + f.gen.Alias + "-of-a-user", "{}", false},
		{"PUT", name + "_backup", "{}", false},
		{"DELETE", name + "/_alias/" + f.gen.Alias, "", true},
		{"DELETE", name + "/_alias/" + f.gen.Alias + "-too", "", true},
		{"PUT", name + "/_alias/" + f.gen.Alias, `{"filter": {"term": {"n": 1}}}`, true},
		{"DELETE", name + "/_alias/" + writeAlias(f.gen), "", true},
		{"PUT", f.gen.Alias + "_restored", fmt.Sprintf(`{"aliases": {%q: {}}}`, writeAlias(f.gen)), true},
		{"PUT", deleteAlias(f.gen), "{}", true},
		{"PUT", name + "/_settings", `{"gc_deletes": "0s"}`, true},
	} {
		var body any
		if c.body != "" {
			body = c.body
		}
		f.search.Do(t, c.method, c.path, body)
		before := f.drifted(wanted)[0]
		f.examine()
		testenv.Must(t, f.point())
		if after := f.drifted(wanted)[0]; before != c.drifts || after {
			t.Errorf("%s %s: drifted is %v, and %v once it is put right", c.method, c.path, before, after)
		}
	}
	for _, step := range []string{"_close", "_open"} {
		if f.search.Do(t, "POST", name+"/"+step, nil); f.drifted(wanted)[0] != (step == "_close") {
			t.Errorf("it is wrong after %s", step)
		}
	}
	f.search.Do(t, "DELETE", name, nil)
	f.search.Do(t, "PUT", writeAlias(f.gen), "{}")
	f.create()
	if testenv.Must(t, f.point()); !f.drifted(wanted)[0] {
		t.Error("an index that was made again has not drifted")
	}
}

func TestRequestsDoNotGrowWithTheIndexes(t *testing.T) {
	f := newIndex(t)
	f.gen.Number++
	if n := f.requests(func() { f.gen.Identity = f.create() }); n != 2 {
		t.Errorf("a further index took %d requests", n)
	}
	testenv.Must(t, f.point())
	wanted, names := []sink.Wanted{{Generation: f.gen, Aliases: &sink.Aliases{}}}, []string{f.gen.Name()}
	for i := range 300 {
		gone := wanted[0]
		gone.Alias = fmt.Sprint(f.gen.Alias, "-", i)
		wanted, names = append(wanted, gone), append(names, gone.Name())
	}
	ask := func() {
		if drifted := f.drifted(wanted...); drifted[0] || slices.Contains(drifted[1:], false) {
			t.Errorf("drifted is %v", drifted)
		}
		if shards, err := f.cluster.Shards(t.Context(), names); err != nil || len(shards) != 1 || len(shards[names[0]]) != 1 {
			t.Errorf("the shards are %v, %v", shards, err)
		}
	}
	if n := f.requests(ask); n != 3 {
		t.Errorf("drift and shards took %d requests", n)
	}

	// This role may see only the indexes that waldex names.
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !strings.Contains(r.URL.Path, "_v") {
			sinktest.Answer(http.StatusForbidden, "")(w, r, server)
			return
		}
		server.ServeHTTP(w, r)
	})
	ask()
}
