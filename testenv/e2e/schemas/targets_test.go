package schemas

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"waldex/testenv"
)

// receiver keeps the newest version of each document that a webhook target is sent, and all notifications.
type receiver struct {
	mutex     sync.Mutex
	versions  map[string]int64
	documents map[string]bool
	events    string
}

func (r *receiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	var sent struct {
		Documents []struct {
			ID       string
			Version  int64
			Document map[string]any
		}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if request.URL.Path == "/events" || json.Unmarshal(body, &sent) != nil {
		r.events += string(body)
	}
	for _, d := range sent.Documents {
		if d.Version > r.versions[d.ID] {
			r.versions[d.ID], r.documents[d.ID] = d.Version, true
			if d.Document == nil {
				delete(r.documents, d.ID)
			}
		}
	}
}

func TestASecondTargetAndNotifications(t *testing.T) {
	p := prepare(t, "a", "b")
	r := &receiver{versions: map[string]int64{}, documents: map[string]bool{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	requireSame := func() {
		t.Helper()
		p.requireEqual()
		want := slices.Sorted(maps.Keys(p.search.Documents(t, p.alias)))
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if got := slices.Sorted(maps.Keys(r.documents)); !slices.Equal(got, want) {
			t.Fatalf("the receiver has %v, not %v", got, want)
		}
	}
	p.edit("indexes:", fmt.Sprintf("targets: {feed: {webhook: {url: %q, secret: whsec_c2VjcmV0IG9mIHRoZSByZWNlaXZlciEh}}}\nnotify: {url: %q}\nindexes:", server.URL, server.URL+"/events"))
	// So many rows are set aside by a TRUNCATE, and marked later.
	p.in("a", `INSERT INTO S.posts SELECT i, 'hidden' FROM generate_series(10, 4100) i`)
	testenv.Must(t, p.node.Start())
	p.requireEqual()
	p.edit("    table: posts\n", "    table: posts\n    to: [opensearch, feed]\n")
	p.run(0, "", "apply", "--yes")
	requireSame()

	p.signUp("c")
	p.in("a", `TRUNCATE S.posts; INSERT INTO S.posts VALUES (2, 'again', 1, 1)`)
	p.in("b", `DROP SCHEMA S CASCADE`)
	delete(p.tenants, "b")
	requireSame()

	p.run(0, "", "reindex", p.alias, "--tenant", "c")
	p.in("a", `ALTER TABLE S.posts DROP title`)
	testenv.Eventually(t, func() error {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if !strings.Contains(r.events, `"tenant":"c"`) || !strings.Contains(r.events, `tenant a is halted`) {
			return fmt.Errorf("the notifications are %s", r.events)
		}
		return nil
	})
}
