package search

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

const plainConfig = "opensearch: {url: '${OPENSEARCH_URL}'}\nindexes:\n  NAME: " + itemsIndex + "}\n"

func TestTheSlotMovesDuringAnOutage(t *testing.T) {
	f := newFixture(t)
	gateway := testenv.NewGateway(t, f.search.URL, nil)
	gateway.Follow(testenv.HangUp)
	f.start(t, plainConfig, "OPENSEARCH_URL="+gateway.URL)
	f.awaitProblem(t, "opensearch_unreachable")
	f.db.Exec(t, "UPDATE items SET name = 'before the first answer' WHERE id < 5")
	f.awaitConfirmed(t)
	gateway.Follow(nil)
	f.wantEqual(t, f.name)

	gateway.Follow(testenv.HangUp)
	for i := range 5 {
		f.db.Exec(t, fmt.Sprintf("UPDATE items SET name = name || '.'; DELETE FROM items WHERE id = %d; INSERT INTO items VALUES (%d)", i+1, i+100))
	}
	f.awaitConfirmed(t)
	f.awaitProblem(t, "opensearch_unreachable")
	f.node.WaitInVain(t, testenv.ForEngine("no answer from OpenSearch"))
	// Postgres will not send these changes again, so only the marks on disk stand for them.
	f.node.Kill()
	testenv.Must(t, f.node.Start())
	if status, err := f.node.AwaitStatus(func(s model.Status) bool { return len(s.Indexes) > 0 && s.Indexes[0].Pending > 0 }); err != nil {
		t.Fatal(status, err)
	}
	gateway.Follow(nil)
	f.wantEqual(t, f.name)

	block := func(on bool) {
		f.search.Do(t, http.MethodPut, f.name+"/_settings", map[string]bool{"index.blocks.write": on})
	}
	block(true)
	f.db.Exec(t, "UPDATE items SET name = 'blocked'")
	f.awaitProblem(t, "opensearch_write_block")
	f.awaitConfirmed(t)
	block(false)
	f.wantEqual(t, f.name)
	if index := f.awaitHealthy(t).Indexes[0]; index.Rejected != 0 || index.Generation != f.name+"_v1" {
		t.Errorf("after it all: %+v", index)
	}
}

func TestLagCountsOnlyWhatIsNotIndexed(t *testing.T) {
	f := newFixture(t)
	gateway := testenv.NewGateway(t, f.search.URL, nil)
	f.start(t, plainConfig, "OPENSEARCH_URL="+gateway.URL)
	f.wantEqual(t, f.name)
	awaitLag := func(ofIndex func(seconds float64) bool) {
		t.Helper()
		_, err := f.node.AwaitStatus(func(s model.Status) bool { return s.Sources[0].LagSeconds < 1 && ofIndex(s.Indexes[0].LagSeconds) })
		testenv.Must(t, err)
	}

	// The database is idle after this commit, so only the waiting document may count.
	gateway.Follow(testenv.HangUp)
	f.db.Exec(t, "UPDATE items SET name = 'waiting' WHERE id = 1")
	awaitLag(func(seconds float64) bool { return seconds > 3 })
	gateway.Follow(nil)
	awaitLag(func(seconds float64) bool { return seconds < 1 })
	f.wantEqual(t, f.name)
}

func (f *fixture) awaitIndexes(t *testing.T, suffixes ...string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		var got []string
		for name := range maps.Keys(f.search.Do(t, http.MethodGet, f.name+"*/_alias", nil)) {
			got = append(got, strings.TrimPrefix(name, f.name))
		}
		if slices.Sort(got); !slices.Equal(got, suffixes) {
			return fmt.Errorf("the indexes are %q, want %q", got, suffixes)
		}
		return nil
	})
}

func TestALostIndexIsBuiltAgain(t *testing.T) {
	f := newFixture(t)
	// Hard deletes are what can make an index where the write alias was.
	f.start(t, strings.Replace(plainConfig, "name]", "name], deletes: hard", 1))
	f.wantEqual(t, f.name)

	t.Log("deleted, and then written to")
	f.search.Do(t, http.MethodDelete, f.name+"_v1", nil)
	f.db.Exec(t, "DELETE FROM items WHERE id = 1; UPDATE items SET name = 'new' WHERE id = 2")
	f.wantEqual(t, f.name)
	f.awaitIndexes(t, "_v2")

	t.Log("restored from a snapshot over the closed index, which keeps its name and stamp")
	var nodes struct {
		Nodes map[string]struct {
			Settings struct{ Path struct{ Repo []string } }
		}
	}
	testenv.Must(t, f.search.Call(http.MethodGet, "_nodes/settings?filter_path=nodes.*.settings.path.repo", nil, &nodes))
	repository := "_snapshot/" + f.name
	location := slices.Collect(maps.Values(nodes.Nodes))[0].Settings.Path.Repo[0] + "/" + f.name
	f.search.Do(t, http.MethodPut, repository, map[string]any{"type": "fs", "settings": map[string]string{"location": location}})
	t.Cleanup(func() { f.search.Do(t, http.MethodDelete, repository, nil) })
	snapshot := func(name string) (restore func()) {
		only := map[string]any{"indices": f.name + name, "include_global_state": false}
		f.search.Do(t, http.MethodPut, repository+"/s"+name+"?wait_for_completion=true", only)
		return func() {
			f.search.Do(t, http.MethodPost, repository+"/s"+name+"/_restore?wait_for_completion=true", only)
		}
	}
	restore := snapshot("_v2")
	f.db.Exec(t, "DELETE FROM items WHERE id = 3; UPDATE items SET name = 'after the snapshot' WHERE id = 4")
	f.wantEqual(t, f.name)
	f.search.Do(t, http.MethodPost, f.name+"_v2/_close", nil)
	restore()
	f.awaitIndexes(t, "_v3") // with no write and no command to prompt it
	f.wantEqual(t, f.name)

	t.Log("deleted and restored while waldex was stopped")
	restore = snapshot("_v3")
	f.db.Exec(t, "DELETE FROM items WHERE id = 5")
	f.wantEqual(t, f.name)
	f.node.Kill()
	f.search.Do(t, http.MethodDelete, f.name+"_v3", nil)
	restore()
	testenv.Must(t, f.node.Start())
	f.wantEqual(t, f.name)
	f.awaitIndexes(t, "_v4")
	f.awaitHealthy(t)
}

func TestIndexesOfOthersAreLeftAlone(t *testing.T) {
	f := newFixture(t)
	plant := func(suffix string) {
		f.search.Do(t, http.MethodPut, f.name+suffix+"/_doc/1?refresh=true", `{"name":"theirs"}`)
	}
	plant("")
	plant("_v1")
	f.start(t, plainConfig)
	f.wantEqual(t, f.name+"_v2")
	if status, err := f.node.Status(); err != nil || status.Indexes[0].State != model.Ready {
		t.Errorf("with its name taken: %+v, %v", status, err)
	}
	f.awaitProblem(t, "alias_taken")

	// Another index takes the place of ours.
	f.node.Freeze()
	f.search.Do(t, http.MethodDelete, f.name+"_v2", nil)
	plant("_v2")
	f.db.Exec(t, "UPDATE items SET name = 'ours'")
	f.node.Thaw()
	f.wantEqual(t, f.name+"_v3")
	f.run(t, "teardown", "--yes")

	f.awaitIndexes(t, "", "_v1", "_v2", "_v3")
	for _, suffix := range []string{"", "_v1", "_v2"} {
		f.search.Refresh(t, f.name+suffix)
		if got := fmt.Sprint(f.search.Documents(t, f.name+suffix)); got != "map[1:map[name:theirs]]" {
			t.Errorf("index %s holds %s", f.name+suffix, got)
		}
	}
}
