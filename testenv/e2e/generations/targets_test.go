package generations

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMoveToAnotherCluster(t *testing.T) {
	s := prepare(t)
	green := testenv.NewOpenSearch(t, testenv.OpenSearchOptions{HeapMB: 512})
	s.edit("indexes:\n", fmt.Sprintf("targets: {green: {opensearch: {url: %q}}}\nindexes:\n", green.URL))
	s.start(s.search.URL)
	stop := s.traffic()
	s.edit(key("to: [opensearch, green]")...)
	s.run("apply --yes", 0, "ALIAS on green: build it")
	stop()
	s.requireEqual(testenv.ShopQuery)
	green.RequireEqual(t, s.alias, s.db, testenv.ShopQuery)

	green.Freeze()
	s.db.Exec(t, `UPDATE sellers SET name = 'Green is away'; DELETE FROM products WHERE id = 9`)
	s.search.AwaitEqual(t, s.alias, s.db, testenv.ShopQuery)
	s.nodes[0].WaitInVain(t, "documents to write")
	green.Thaw()

	s.edit("to: [opensearch, green]", "to: [green]")
	s.run("apply --yes", 0, "stop feeding it")
	versions := s.versions()
	s.db.Exec(t, `UPDATE products SET title = 'Only on green'`)
	s.nodes[0].Wait(t)
	green.RequireEqual(t, s.alias, s.db, testenv.ShopQuery)
	s.search.Refresh(t, s.alias)
	s.requireWritten(versions)
}

func TestNotificationsAreSignedAndRetried(t *testing.T) {
	secret := []byte("twenty-four bytes of key")
	var mutex sync.Mutex
	var events []string
	refused := map[string]bool{}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		body, _ := io.ReadAll(r.Body)
		id, mac := r.Header.Get("webhook-id"), hmac.New(sha256.New, secret)
		fmt.Fprintf(mac, "%s.%s.%s", id, r.Header.Get("webhook-timestamp"), body)
		var event model.Event
		if err := json.Unmarshal(body, &event); err != nil || r.Header.Get("webhook-signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Errorf("a bad body or signature: %s", body)
		}
		if !refused[id] {
			refused[id] = true
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		events = append(events, fmt.Sprint(event.Type, " ", event.Generation, event.Health))
	}))
	t.Cleanup(receiver.Close)
	s := running(t, "indexes:\n", fmt.Sprintf("notify: {url: %q, secret: whsec_%s}\nindexes:\n", receiver.URL, base64.StdEncoding.EncodeToString(secret)))
	s.run("reindex ALIAS", 0)
	s.run("pause", 0)
	want := []string{"build.ended " + s.alias + "_v1", "alias.moved " + s.alias + "_v1", "build.ended " + s.alias + "_v2", "alias.moved " + s.alias + "_v2"}
	testenv.Eventually(t, func() error {
		mutex.Lock()
		defer mutex.Unlock()
		// The receiver's own refusals, or a slot that waits for another test, may change the health before.
		got := slices.DeleteFunc(slices.Clone(events), func(event string) bool { return !slices.Contains(want, event) })
		if !slices.Equal(got, want) || !slices.Contains(events, "health.changed stalled") {
			return fmt.Errorf("got %q", events)
		}
		return nil
	})
}
