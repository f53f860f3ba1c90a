package cluster

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"waldex/testenv"
)

func TestReloadTakesKeysFromTheirFiles(t *testing.T) {
	t.Parallel()
	var shown sync.Map
	embedder := testenv.NewEmbedder(t)
	embedder.Follow(func(w http.ResponseWriter, call *testenv.EmbeddingCall) bool {
		key := call.Request.Header.Get("Authorization")
		if shown.Store(key+" for "+call.Input[0], true); key != "Bearer wrong" {
			return false
		}
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	// Neither needs a server behind it: one takes every request, and the other is down.
	receiver, elastic := testenv.NewGateway(t, embedder.URL, nil), testenv.NewGateway(t, embedder.URL, nil)
	receiver.Follow(func(http.ResponseWriter, *http.Request, http.Handler) {})
	elastic.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		shown.Store(r.Header.Get("Authorization"), true)
		testenv.HangUp(w, r, server)
	})
	db, keyFile := testenv.Database(t), filepath.Join(t.TempDir(), "key")
	db.Exec(t, "CREATE TABLE notes (id int PRIMARY KEY, body text)")
	setKey := func(key string) { testenv.Must(t, os.WriteFile(keyFile, []byte(key+"\n"), 0o600)) }
	setKey("first")
	node := testenv.RunNode(t, testenv.NodeOptions{Verbatim: true, Config: fmt.Sprintf(`
source: {url: %q}
elasticsearch: {url: %q, api_key_file: %q}
embedders: {main: {url: %q, api_key_file: %[3]q}}
targets: {feed: {webhook: {url: %[5]q, secret: whsec_%s}}}
indexes:
  notes: {table: notes, columns: [id]}
  embedded: {table: notes, columns: [id, body], to: feed, vectors: {v: {embedder: main, model: m, dimensions: 4, text: body}}}
`, db.URL, elastic.URL, keyFile, embedder.URL, receiver.URL, strings.Repeat("c2VjcmV0", 4))})
	awaitKey := func(key string, id int) {
		t.Helper()
		body := fmt.Sprint("note ", id)
		db.Exec(t, "INSERT INTO notes VALUES ($1, $2)", id, body)
		for _, want := range []string{"ApiKey " + key, "Bearer " + key + " for " + body} {
			testenv.Eventually(t, func() error {
				if _, seen := shown.Load(want); !seen {
					return fmt.Errorf("no request had %s", want)
				}
				return nil
			})
		}
	}
	awaitKey("first", 1)
	setKey("wrong")
	expect(t, node.CLI("reload"), 1, "embedder main does not work")
	setKey("second")
	expect(t, node.CLI("reload"), 0, "Reloaded")
	awaitKey("second", 2)

	expect(t, node.CLI("show", "embedded"), 0, "vectors: v: embedder: main model: m dimensions: 4 text: body")
}
