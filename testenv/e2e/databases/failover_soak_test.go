//go:build soak

package databases

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

// receiver is a webhook target that keeps the highest version of each id, and the receiver of notify.
type receiver struct {
	mutex    sync.Mutex
	versions map[string]uint64
	titles   map[string]string
	moved    []string
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var body struct {
		Type, Tenant string
		Documents    []struct {
			ID       string
			Version  uint64
			Document struct{ Title string }
		}
	}
	if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if body.Type == string(model.AliasMoved) && body.Tenant != "" {
		r.moved = append(r.moved, body.Tenant)
	}
	for _, d := range body.Documents {
		if d.Version > r.versions[d.ID] {
			r.versions[d.ID], r.titles[d.ID] = d.Version, d.Document.Title
		}
	}
}

func TestDatabasesAcrossLeadersAndTargets(t *testing.T) {
	r := &receiver{versions: map[string]uint64{}, titles: map[string]string{}}
	hook := httptest.NewServer(r)
	defer hook.Close()
	w := prepare(t, nil, config)
	w.signUp("a", "b")
	address := fmt.Sprintf(`{url: %q, secret: "whsec_%s"}`, hook.URL, strings.Repeat("abcd", 8))
	cluster := testenv.RunCluster(t, testenv.NodeOptions{
		Env:    w.node.Env,
		Config: w.named(config) + "    to: [opensearch, feed]\ntargets:\n  feed: {webhook: " + address + "}\nnotify: " + address,
	})
	requireTitles := func(want map[string]string) {
		t.Helper()
		r.mutex.Lock()
		defer r.mutex.Unlock()
		for id, title := range want {
			if r.versions[id] == 0 || r.titles[id] != title {
				t.Fatalf("the receiver has %q for %s at version %d, want %q", r.titles[id], id, r.versions[id], title)
			}
		}
	}
	w.node = cluster.Leader(t)
	w.requireEqual("a", "b")
	requireTitles(map[string]string{"a|1": "org_a case 1", "b|1": "org_b case 1"})

	// The next leader stays out too.
	w.ok("release", "org_b", "--for", "10m")
	w.node.Kill()
	w.node = cluster.Leader(t)
	w.ok("wait", "--tenant", "a")
	w.awaitProblem("database_released", "b")
	w.listing.Exec(t, "DROP DATABASE org_b")
	w.requireEqual("a")
	requireTitles(map[string]string{"a|1": "org_a case 1", "b|1": "", "b|2": ""})

	// This receiver never forgets a delete, so the new tenant's versions must be above it.
	w.signUp("b")
	w.db("b").Exec(t, "DELETE FROM cases WHERE id = 2")
	w.requireEqual("a", "b")
	requireTitles(map[string]string{"b|1": "org_b case 1", "b|2": ""})

	w.ok("reindex", w.alias, "--tenant", "b")
	testenv.Eventually(t, func() error {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if len(r.moved) == 0 || r.moved[0] != "b" {
			return fmt.Errorf("notify has told of the aliases of %q", r.moved)
		}
		return nil
	})
}

func TestDatabasesPastTheLimitAreNamed(t *testing.T) {
	w := prepare(t, nil, config)
	w.signUp("a")
	testenv.Must(t, w.node.Start())
	w.requireEqual("a")
	for i := range model.MaxDatabases {
		w.listing.Exec(t, fmt.Sprintf("CREATE DATABASE org_%d", i))
	}
	w.awaitProblem("too_many_databases", "")
	w.run(1, []string{"check"}, "101 databases fit", "org_99")
	w.requireEqual("a")
	w.listing.Exec(t, "DROP DATABASE org_0")
	w.awaitHealthy(1)
}
