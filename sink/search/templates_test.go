package search

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

// template puts a template that matches the fixture's generations.
func (f *fixture) template(kind, ending, members string) {
	f.Helper()
	path := "/" + kind + "/" + f.gen.Alias + ending
	f.search.Do(f, http.MethodPut, path, fmt.Sprintf(`{"index_patterns": ["%s_v*"], %s}`, f.gen.Alias, members))
	f.Cleanup(func() { f.search.Do(f, http.MethodDelete, path, nil) })
}

func (f *fixture) wantSettings(wanted ...string) {
	f.Helper()
	got := fmt.Sprint(f.search.Do(f, http.MethodGet, "/"+f.gen.Name()+"/_settings?flat_settings", nil))
	for _, setting := range wanted {
		if !strings.Contains(got, setting) {
			f.Errorf("the settings lack %s: %s", setting, got)
		}
	}
}

func (f *fixture) next() {
	f.gen.Number++
	f.gen.Stamp.Nonce = fmt.Sprint(f.gen.Number)
	f.create()
}

func TestABuildEndsWithTheSettingsOfLegacyTemplates(t *testing.T) {
	f := newFixture(t)
	f.template("_template", "-low", `"order": 1, "settings": {"number_of_replicas": 3, "refresh_interval": "7s"}`)
	f.template("_template", "-high", `"order": 2, "settings": {"number_of_replicas": 2}`)
	f.create()
	f.wantSettings("number_of_replicas:0", "refresh_interval:-1")
	testenv.Must(t, f.cluster.Finish(t.Context(), f.gen))
	f.wantSettings("number_of_replicas:2", "refresh_interval:7s")

	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Path, "_template") {
			sinktest.Answer(http.StatusForbidden, "")(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	f.cluster = connect(t, Config{URLs: []string{f.gateway.URL}})
	f.next()
	testenv.Must(t, f.cluster.Finish(t.Context(), f.gen))
	f.wantSettings("number_of_replicas:2", "refresh_interval:7s")

	// An index template that matches takes the place of all legacy ones.
	f.gateway.Follow(nil)
	f.template("_index_template", "", `"template": {}`)
	f.next()
	testenv.Must(t, f.cluster.Finish(t.Context(), f.gen))
	f.wantSettings("number_of_replicas:1")
}

func TestOnlyTheLiveGenerationHasATemplatesAliases(t *testing.T) {
	f := newFixture(t)
	given := f.gen.Alias + "-big.ones"
	f.template("_index_template", "", fmt.Sprintf(`"template": {"aliases": {%q: {"filter": {"range": {"n": {"gt": 5}}}}}}`, given))
	wantAt := func(holders ...string) {
		t.Helper()
		found := f.search.Do(t, http.MethodGet, "/_alias/"+given+"*", nil)
		if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, holders) || holders != nil && !strings.Contains(fmt.Sprint(found), "gt:5") {
			t.Fatalf("the alias is %v, want it at %v with its filter", found, holders)
		}
	}
	point := func(gen sink.Generation) {
		t.Helper()
		_, err := f.cluster.Point(t.Context(), gen, sink.Aliases{})
		testenv.Must(t, err)
	}

	f.create()
	first := f.gen
	wantAt()
	point(first)
	f.next()
	f.create()
	testenv.Must(t, f.cluster.Configure(t.Context(), f.gen, f.gen.Plan))
	point(first)
	wantAt(first.Name())
	point(f.gen)
	wantAt(f.gen.Name())
	point(first)
	wantAt(first.Name())
	testenv.Must(t, f.cluster.Drop(t.Context(), f.gen))
	testenv.Must(t, f.cluster.Unpoint(t.Context(), first))
	testenv.Must(t, f.cluster.Drop(t.Context(), first))
}
