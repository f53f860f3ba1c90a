package search

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

func (f *fixture) point() error {
	_, err := f.cluster.Point(f.Context(), f.gen, sink.Aliases{})
	return err
}

func (f *fixture) examine() sink.Found {
	f.Helper()
	found, err := f.cluster.Examine(f.Context(), f.gen)
	testenv.Must(f, err)
	return found
}

func (f *fixture) wantIndexes(names ...string) {
	f.Helper()
	if got := slices.Sorted(maps.Keys(f.search.Do(f, http.MethodGet, f.gen.Alias+"*/_alias", nil))); !slices.Equal(got, names) {
		f.Fatalf("the indexes are %q, want %q", got, names)
	}
}

func (f *fixture) setting(name string) any {
	reply := f.search.Do(f, http.MethodGet, f.gen.Name()+"/_settings?flat_settings", nil)
	return reply[f.gen.Name()].(map[string]any)["settings"].(map[string]any)[name]
}

func TestAGenerationFromBuildToDrop(t *testing.T) {
	f := newFixture(t)
	f.gen.Plan.Settings = json.RawMessage(`{"index":{"number_of_replicas":2}}`)
	if first, again := f.create(), f.create(); first != again || first == "" {
		t.Errorf("Create gave %q and then %q", first, again)
	}
	if f.setting(refreshInterval) != "-1" || f.setting(replicas) != "0" {
		t.Errorf("a build has refresh %v and %v replicas", f.setting(refreshInterval), f.setting(replicas))
	}
	f.send(10, sinktest.Write("a", 1), sinktest.Remove("b"))
	testenv.Must(t, errors.Join(f.cluster.Finish(t.Context(), f.gen), f.point(), f.point()))
	if f.setting(refreshInterval) != nil || f.setting(replicas) != "2" {
		t.Errorf("after the build it has refresh %v and %v replicas", f.setting(refreshInterval), f.setting(replicas))
	}

	if found := f.search.Documents(t, f.gen.Alias); len(found) != 1 || found["a"] == nil {
		t.Errorf("a search of the alias finds %v", found)
	}
	// As docs/opensearch.md warns, a GET ignores the alias's filter.
	tombstone := f.search.Do(t, http.MethodGet, f.gen.Alias+"/_source/b", nil)
	if len(tombstone) != 1 || tombstone["_waldex"].(map[string]any)["deleted"] != true {
		t.Errorf("a GET of a deleted id gives %v", tombstone)
	}
	if f.search.Call(http.MethodPut, f.gen.Alias+"/_doc/c", "{}", nil) == nil {
		t.Error("an application can write through the search alias")
	}

	testenv.Must(t, sinktest.HasCode(f.cluster.Drop(t.Context(), f.gen), "generation_in_use"))
	next := f.in(t)
	next.gen.Number, next.gen.Stamp.Nonce = 2, "2"
	next.create()
	testenv.Must(t, errors.Join(next.point(), f.cluster.Drop(t.Context(), f.gen), f.cluster.Drop(t.Context(), f.gen)))
	f.wantIndexes(next.gen.Name())
}

func TestWritesCannotMakeADeletedIndexAgain(t *testing.T) {
	f := newFixture(t)
	f.gen.Plan.HardDeletes = true
	identity := f.create()
	wantMissing := func(doc model.Document) {
		t.Helper()
		if rejects, err := f.try(10, doc); !errors.Is(err, sink.ErrIndexMissing) {
			t.Fatalf("got %v and the rejects %v, want ErrIndexMissing", err, rejects)
		}
	}

	// With only the write alias gone, a delete makes an index of its name, and succeeds there.
	f.send(5, sinktest.Write("a", 1), sinktest.Write("b", 1))
	f.search.Do(t, http.MethodDelete, f.gen.Name()+"/_alias/"+writeAlias(f.gen), nil)
	wantMissing(sinktest.Write("b", 2))
	wantMissing(sinktest.Remove("a"))
	wantMissing(sinktest.Write("b", 2))
	if found := f.examine(); found.Identity != identity {
		t.Fatalf("found %+v, want %s", found, identity)
	}
	f.wantIndexes(f.gen.Name())
	f.send(10, sinktest.Remove("a"), sinktest.Write("b", 2))
	f.want("b=2")

	f.search.Do(t, http.MethodDelete, f.gen.Name(), nil)
	wantMissing(sinktest.Write("a", 1))
	f.wantIndexes()
	wantMissing(sinktest.Remove("a"))
	if found := f.examine(); found.Exists {
		t.Errorf("found %+v", found)
	}
	f.wantIndexes()
	if f.create() == identity {
		t.Error("an index that was made again has its old identity")
	}
}

func TestAnIndexOfOthersIsLeftAlone(t *testing.T) {
	for name, mappings := range map[string]string{
		"made by hand":       `{}`,
		"another cluster's":  `{"_meta":{"waldex":{"cluster":"theirs","nonce":"1"}}}`,
		"unknown to the log": `{"_meta":{"waldex":{"cluster":"ours","nonce":"0"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.search.Do(t, http.MethodPut, f.gen.Name(), fmt.Sprintf(`{"mappings":%s,"aliases":{%q:{}}}`, mappings, f.gen.Alias))
			f.search.Do(t, http.MethodPut, f.gen.Name()+"/_doc/a", `{"n":9}`)
			f.search.Do(t, http.MethodPut, f.gen.Name()+"/_doc/b", `{"_waldex":{"deleted":true,"indexed_at":"2020-01-01"}}`)
			before := f.search.Do(t, http.MethodGet, f.gen.Name(), nil)

			if _, err := f.cluster.Create(t.Context(), f.gen); !errors.Is(err, sink.ErrTaken) {
				t.Errorf("Create: got %v, want ErrTaken", err)
			}
			f.gen.Plan.HardDeletes = true
			_, errWrite := f.try(10, sinktest.Write("a", 1))
			_, errDelete := f.try(10, sinktest.Remove("a"))
			_, errPurge := f.cluster.Purge(t.Context(), f.gen, 0)
			for i, err := range []error{errWrite, errDelete, errPurge, f.cluster.Finish(t.Context(), f.gen), f.point()} {
				if !errors.Is(err, sink.ErrIndexMissing) {
					t.Errorf("call %d: got %v, want ErrIndexMissing", i, err)
				}
			}
			testenv.Must(t, f.cluster.Drop(t.Context(), f.gen))
			f.wantIndexes(f.gen.Name())
			f.want("a=9", "b†")
			if after := f.search.Do(t, http.MethodGet, f.gen.Name(), nil); !reflect.DeepEqual(before, after) {
				t.Errorf("it was %v, and is %v", before, after)
			}
		})
	}
}

func TestAnIndexOfANewerFormatIsLeftAlone(t *testing.T) {
	f := newIndex(t)
	f.send(10, sinktest.Remove("gone"))
	_, err := f.cluster.Point(t.Context(), f.gen, sink.Aliases{})
	testenv.Must(t, err)
	f.search.Do(t, "PUT", "/"+f.gen.Name()+"/_mapping", object{"_meta": object{"waldex": meta{Stamp: f.gen.Stamp, Format: indexFormat + 1, Alias: f.gen.Alias, Generation: 1}}})

	if _, err := f.cluster.RemoveTombstones(t.Context(), f.gen.Alias, func(sink.Stamp) bool { return true }); err == nil || !strings.Contains(err.Error(), "has format 3") {
		t.Errorf("a teardown gave %v", err)
	}
	f.want("gone†")
	f.gen.Number, f.gen.Stamp.Cluster = 2, "an older release"
	f.create()
	if _, err := f.cluster.Point(t.Context(), f.gen, sink.Aliases{Adopt: true}); !errors.Is(err, sink.ErrAliasTaken) {
		t.Errorf("adopting its alias gave %v", err)
	}
}
