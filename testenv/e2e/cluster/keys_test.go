package cluster

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"waldex/internal/certs"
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
	if terms := strings.Count(node.Log(t), `msg="this member leads"`); terms != 1 {
		t.Errorf("reloads led to %d terms", terms)
	}

	expect(t, node.CLI("show", "embedded"), 0, "vectors: v: embedder: main model: m dimensions: 4 text: body")

	alone := filepath.Join(t.TempDir(), "indexes.yaml")
	testenv.Must(t, os.WriteFile(alone, []byte("indexes: {notes: {table: notes, columns: [id]}}"), 0o600))
	planned := testenv.Command{Args: []string{"plan", "-c", alone, "--data-dir", node.DataDir}}.Run()
	if expect(t, planned, 1, "embedded"); strings.Count(planned.Stdout, "notes") != strings.Count(planned.Stdout, "table: notes") {
		t.Errorf("an index without to does not go to the top-level elasticsearch:\n%s", planned.Stdout)
	}
}

func TestReloadTriesWhatTheFileOnlyPointsTo(t *testing.T) {
	t.Parallel()
	db, search, dir := testenv.Database(t), testenv.SharedOpenSearch(t), t.TempDir()
	db.Exec(t, "CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (1)")
	upstream, err := url.Parse(search.URL)
	testenv.Must(t, err)
	secure := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(upstream))
	t.Cleanup(secure.Close)
	ca, right := filepath.Join(dir, "trusted.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	testenv.Must(t, os.WriteFile(ca, right, 0o600))
	source, err := url.Parse(db.URL)
	testenv.Must(t, err)
	alias := search.IndexName(t, "pointed")
	servers := fmt.Sprintf("source: {url: %q}\n%s: {url: %q, tls: {ca: %q}}\n", withUser(t, db.URL, nil), testenv.Engine(), secure.URL, ca)
	node := testenv.RunNode(t, testenv.NodeOptions{
		Verbatim: true, Env: []string{"PGUSER=" + source.User.Username()},
		Config: servers + "indexes: {" + alias + ": {table: notes, columns: [id]}}\n",
	})
	node.Wait(t)

	_, err = certs.Write(dir, map[string]string{"a": "127.0.0.1:7300"})
	testenv.Must(t, errors.Join(err, os.Rename(filepath.Join(dir, "ca.crt"), ca)))
	expect(t, node.CLI("reload"), 1, "does not work")
	testenv.Must(t, os.WriteFile(ca, right, 0o600))

	env := node.Env
	node.Env = append(slices.Clone(env), "PGUSER=nobody")
	expect(t, node.CLI("reload", "--env"), 1, "the source does not work")
	node.Env = env

	// A file without indexes is no wish to have none.
	testenv.Must(t, node.WriteConfig(servers))
	expect(t, node.CLI("reload", "--env"), 0, "Reloaded")
	expect(t, node.CLI("apply", "--prune", "--force", "--yes"), 2, "indexes is required")
	node.Terminate()
	testenv.Must(t, node.Start())
	db.Exec(t, "INSERT INTO notes VALUES (2)")
	node.Wait(t)
	if _, reply, err := search.Request("GET", "/"+alias+"/_count", nil); err != nil || !strings.Contains(string(reply), `"count":2`) {
		t.Errorf("the index has %s (%v)", reply, err)
	}
}
