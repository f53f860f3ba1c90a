package vectors

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"waldex/internal/embedding"
	"waldex/internal/model"
	"waldex/testenv"
)

func TestEachTextIsPaidForOnce(t *testing.T) {
	s := newShop(t, shopSQL)
	cluster := testenv.RunCluster(t, s.options(shopIndexes))
	cluster.Wait(t)
	s.node = cluster.Leader(t)
	s.wantPaid(s.texts("true")...)
	s.wantVectors("small", shopTexts)
	s.wantNearest("embedding", testenv.VectorOf("small", "ware7 garden", dimensions), "7", "157")

	t.Log("other fields, a text that is known, a rebuild, a second target and a failover")
	s.change("UPDATE products SET price = price + 1; UPDATE products SET title = 'ware4' WHERE id = 1")
	s.run(0, "reindex NAME")
	s.node.Kill()
	s.node = cluster.Others(s.node)[0]
	s.change("UPDATE products SET price = price + 1")
	var received atomic.Int64
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // What is cut short is sent again.
		received.Add(int64(bytes.Count(body, []byte(`"embedding":[`))))
	}))
	defer hook.Close()
	s.configure(shopIndexes + fmt.Sprintf("    to: [opensearch, hook]\ntargets: {hook: {webhook: {url: %q, secret: whsec_%s}}}", hook.URL, strings.Repeat("A", 32)))
	for _, node := range cluster.Nodes {
		if node.Running() {
			config, err := os.ReadFile(s.node.ConfigFile)
			testenv.Must(t, errors.Join(err, os.WriteFile(node.ConfigFile, config, 0o600), node.CLI("reload").Err()))
		}
	}
	s.run(0, "apply --yes", "to embed: 0 texts")
	if s.node.Wait(t); received.Load() < 300 {
		t.Errorf("the second target got %d vectors", received.Load())
	}
	s.run(0, "verify")
	s.run(0, "preview NAME 7", "ware7")
	s.wantPaid()
	s.wantVectors("small", shopTexts)
	s.configure(shopIndexes)
	s.run(0, "apply --yes")

	t.Log("a renamed category")
	s.change("UPDATE categories SET name = 'patio' WHERE name = 'garden'")
	s.wantPaid(s.texts("text LIKE '% patio'")...)
	s.wantVectors("small", shopTexts)

	t.Log("another model, and back")
	s.configure(strings.Replace(shopIndexes, "model: small", "model: large", 1))
	all := s.texts("true")
	s.run(1, "plan", "rebuild it", "the model of vector embedding changes", fmt.Sprintf("to embed: %d texts, 1,%03d characters", len(all), len(strings.Join(all, ""))-1000))
	s.wantPaid()
	s.embedder.Follow(unavailable)
	s.run(0, "apply --yes --no-wait")
	s.awaitProblem("embedder_failed")
	s.run(1, "status", "embed ", "VECTORS")
	s.change("UPDATE products SET price = 0")
	s.wantVectors("small", shopTexts)
	s.embedder.Follow(nil)
	_, err := s.node.AwaitStatus(func(status model.Status) bool { return len(status.Jobs) == 0 })
	testenv.Must(t, err)
	s.node.Wait(t)
	s.wantPaid(all...)
	s.wantVectors("large", shopTexts)
	s.embedder.Follow(unavailable)
	s.changeAndWaitForLSN("UPDATE products SET title = 'teapot' WHERE id = 1")
	s.run(0, "rollback NAME")
	s.wantVectors("small", shopTexts+" AND p.id <> 1")
	s.wantPaid()
}

func TestABuildWaitsForItsVectorsAndNothingElseDoes(t *testing.T) {
	s := newShop(t, shopSQL)
	const plain = "\nindexes:\n  NAME: {table: products, columns: [title], verify: false}\n"
	const embedding = plain + `  NAME_new:
    table: categories
    columns: []
    verify: false
    vectors: {embedding: {embedder: main, model: small, dimensions: 16, text: name}}
`
	s.node = testenv.RunNode(t, s.options(plain))
	s.node.Wait(t)

	t.Log("a first build holds up no wait for a position")
	s.embedder.Follow(unavailable)
	s.configure(embedding)
	s.run(0, "apply --yes --no-wait")
	s.awaitProblem("embedder_failed")
	s.db.Exec(t, "UPDATE products SET title = 'teapot' WHERE id = 1")
	s.run(0, "wait --lsn "+testenv.Value[string](t, s.db, "SELECT pg_current_wal_lsn()::text"))
	if title := s.documents(s.name)["1"].Title; title != "teapot" {
		t.Errorf("the title is %q", title)
	}
	s.embedder.Follow(nil)
	s.node.Wait(t)

	t.Log("a rebuild gets no further than its vectors")
	s.embedder.Follow(unavailable)
	s.configure(strings.Replace(embedding, "small", "medium", 1))
	s.run(0, "apply --yes --no-wait")
	s.awaitProblem("embedder_failed")
	s.change("UPDATE products SET title = 'tray' WHERE id = 1")
	if strings.Contains(s.node.Log(t), "the build is short") || len(s.documents(s.name+"_new_v2")) > 0 {
		t.Error("the rebuild went on without its vectors")
	}
	s.embedder.Follow(nil)
	_, err := s.node.AwaitStatus(func(status model.Status) bool { return len(status.Jobs) == 0 })
	testenv.Must(t, err)

	t.Log("a refused text fails no validation, but most of them do")
	s.embedder.Follow(func(w http.ResponseWriter, call *testenv.EmbeddingCall) bool {
		refused := slices.Contains(call.Input, "garden") || call.Model == "tiny" && slices.Contains(call.Input, "office")
		if refused {
			http.Error(w, "the input is too long", http.StatusBadRequest)
		}
		return refused
	})
	s.configure(strings.Replace(embedding, "small", "large", 1))
	s.run(0, "apply --yes")
	s.run(0, "rejects list", "too long")
	if found := s.documents(s.name + "_new"); len(found) != 3 || found["1"].Embedding != nil ||
		!slices.Equal(found["0"].Embedding, testenv.VectorOf("large", "kitchen", dimensions)) {
		t.Errorf("the alias has %v", found)
	}
	s.db.Exec(t, "INSERT INTO categories VALUES (3, 'office'), (4, 'office')")
	s.node.Wait(t)
	s.configure(strings.Replace(embedding, "small", "tiny", 1))
	s.run(1, "apply --yes", "refuses the texts of 4 of its 5 documents")
}

func TestAFailingEmbedderHoldsUpNothingElse(t *testing.T) {
	s := newShop(t, shopSQL)
	s.node = testenv.RunNode(t, s.options(shopIndexes))
	s.node.Wait(t)
	s.embedder.Paid()

	t.Log("while it is down")
	s.embedder.Follow(unavailable)
	s.changeAndWaitForLSN("UPDATE products SET title = 'superseded' WHERE id IN (1, 2)")
	s.changeAndWaitForLSN("UPDATE products SET title = 'teapot' WHERE id = 1; DELETE FROM products WHERE id = 2; UPDATE products SET price = -1 WHERE id = 3")
	if found := s.documents(s.name); found["1"].Title != "teapot" || found["3"].Price != -1 || len(found) != 301 {
		t.Errorf("the changes did not flow: %+v, %+v, %d documents", found["1"], found["3"], len(found))
	}
	s.wantVectors("small", shopTexts+" AND p.id <> 1")
	testenv.Eventually(t, func() error {
		if status := s.awaitProblem("embedder_failed"); *status.Indexes[0].VectorsPending != 1 || status.Health != model.Degraded {
			return fmt.Errorf("%d vectors are pending, and the health is %s", *status.Indexes[0].VectorsPending, status.Health)
		}
		return nil
	})
	s.node.WaitInVain(t, "503")
	s.node.WaitInVain(t, "waits for 1 vector")
	s.run(0, "verify")
	s.run(1, "check", "503")

	t.Log("a lost index is replaced without the vectors that are missing")
	s.search.Do(t, http.MethodDelete, "/"+s.name+"_v1", nil)
	s.changeAndWaitForLSN("UPDATE products SET price = -2 WHERE id = 3")
	s.wantVectors("small", shopTexts+" AND p.id <> 1")

	t.Log("what waits outlasts a crash")
	s.node.Kill()
	s.embedder.Follow(nil)
	testenv.Must(t, s.node.Start())
	s.node.Wait(t)
	s.wantPaid("teapot garden")
	s.wantVectors("small", shopTexts)

	t.Log("429, and a text that breaks the server")
	s.embedder.Follow(func(w http.ResponseWriter, _ *testenv.EmbeddingCall) bool {
		w.Header().Set("Retry-After", "0.2")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	s.db.Exec(t, "UPDATE products SET title = 'odd' || id WHERE id BETWEEN 50 AND 60")
	s.awaitProblem("embedder_throttled")
	s.embedder.Follow(func(w http.ResponseWriter, call *testenv.EmbeddingCall) bool {
		breaks := slices.Contains(call.Input, "odd51 kitchen")
		if breaks {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return breaks
	})
	s.node.Wait(t)
	s.wantVectors("small", shopTexts+" AND p.id <> 51")
	s.change("DELETE FROM products WHERE id = 51")
	s.embedder.Paid()

	t.Log("a text that the model refuses")
	s.embedder.Follow(func(w http.ResponseWriter, call *testenv.EmbeddingCall) bool {
		if call.Request.Header.Get("Authorization") != "Bearer "+apiKey {
			t.Error("a call lacks the key")
		}
		refused := slices.Contains(call.Input, "novel21 kitchen")
		if refused {
			http.Error(w, `{"error": {"message": "novel21 exceeds the context length"}}`, http.StatusBadRequest)
		}
		return refused
	})
	s.change("UPDATE products SET title = 'novel' || id WHERE id BETWEEN 10 AND 40")
	s.wantPaid(s.texts("text LIKE 'novel%' AND id <> '21'")...)
	s.wantVectors("small", shopTexts+" AND p.id <> 21")
	s.run(0, "rejects list", "21", "vector embedding", "exceeds the context length")
	if title := s.documents(s.name)["21"].Title; title != "novel21" {
		t.Errorf("the refused document has the title %q", title)
	}
	s.embedder.Follow(nil)
	s.change("UPDATE products SET price = 5 WHERE id = 21")
	s.wantPaid()
	s.run(0, "rejects retry")
	s.node.Wait(t)
	s.wantPaid("novel21 kitchen")
	s.wantVectors("small", shopTexts)
	s.node.AwaitHealthy(t)

	t.Log("verify finds a wrong vector, and repairs it with no call")
	wrong := map[string]any{"title": "ware6", "price": 6, "category": "kitchen", "embedding": testenv.VectorOf("small", "other", dimensions)}
	s.search.Do(t, http.MethodPut, "/"+s.name+"_v2/_doc/6?routing=0&refresh=true", wrong)
	s.run(1, "verify", "embedding")
	s.node.CLI("verify", "--repair")
	s.node.Wait(t)
	s.wantVectors("small", shopTexts)
	s.wantPaid()

	t.Log("preview and check call when asked")
	s.run(0, "preview NAME 6 --vectors", `"embedding"`)
	s.run(0, "check", "embedder main")
	s.wantPaid(embedding.Probe, "ware6 kitchen")

	t.Log("a reload takes another embedder, unless that fails")
	other := testenv.NewEmbedder(t)
	other.Follow(unavailable)
	testenv.Must(t, s.node.WriteConfig(strings.Replace(s.options(shopIndexes).Config, "${EMBEDDER_URL}", other.URL, 1)))
	if result := s.node.CLI("reload"); result.ExitCode == 0 || !strings.Contains(result.Stderr, "embedder main does not work") {
		t.Errorf("reload gave %+v", result)
	}
	other.Follow(nil)
	s.run(0, "reload")
	s.embedder = other
	other.Paid()
	s.change("UPDATE products SET title = 'tray' WHERE id = 3")
	s.wantPaid("tray kitchen")

	for _, secret := range []string{apiKey, "teapot", "novel"} {
		if strings.Contains(s.node.Log(t), secret) {
			t.Errorf("the log shows %q", secret)
		}
	}
}

func TestAForkedIndexIsReplacedWhileTheEmbedderIsDown(t *testing.T) {
	s, pg := newShop(t, "SELECT"), testenv.NewPostgres(t, testenv.PostgresOptions{})
	s.db = pg.Database(t)
	s.db.Exec(t, shopSQL)
	s.node = testenv.RunNode(t, s.options(shopIndexes))
	s.node.Wait(t)
	testenv.Must(t, pg.Stop())
	snapshot, err := pg.Snapshot()
	testenv.Must(t, errors.Join(err, pg.Start()))
	s.change("UPDATE products SET title = 'lost' WHERE id = 1")

	s.node.Kill()
	pg.Crash()
	s.embedder.Follow(unavailable)
	testenv.Must(t, errors.Join(pg.Restore(snapshot), pg.Start()))
	s.db.Exec(t, "UPDATE products SET title = 'restored' WHERE id = 2")
	testenv.Must(t, s.node.Start())
	s.changeAndWaitForLSN("UPDATE products SET price = 0 WHERE id = 3")
	s.wantVectors("small", shopTexts+" AND p.id <> 2")
	if title := s.documents(s.name)["2"].Title; title != "restored" {
		t.Errorf("the document that waits has the title %q", title)
	}
}

func TestChunksQueriesAndPgvectorColumns(t *testing.T) {
	s := newShop(t, shopSQL+`;
		DELETE FROM products WHERE id > 3;
		CREATE EXTENSION vector;
		ALTER TABLE products ADD own vector(3);
		UPDATE products SET own = ARRAY[1, id, 0.1234567], description = 'Boil the water. Warm the pot' || id || '. Add the leaves. Wait.' WHERE id < 3`)
	const indexes = `
indexes:
  NAME:
    table: products
    columns: [own, {own as it is: own}]
    verify: false
    vectors:
      passages: {embedder: main, model: small, dimensions: 16, text: description, chunk: {size: 20}}
  NAME_lists:
    table: categories
    columns: []
    verify: false
    embed: {products: {columns: [own]}}
  NAME_query:
    table: categories
    query: SELECT id, upper(name) AS name FROM categories WHERE id = ANY($1)
    verify: false
    vectors:
      embedding: {embedder: main, model: small, dimensions: 16, text: '"in " + name'}
`
	s.node = testenv.RunNode(t, s.options(indexes))
	s.node.Wait(t)
	s.wantPaid("Add the leaves.", "Boil the water.", "Wait.", "Warm the pot1.", "Warm the pot2.", "in GARDEN", "in KITCHEN", "in OFFICE")
	s.wantNearest("passages.vector", testenv.VectorOf("small", "Warm the pot2.", dimensions), "2")
	s.wantNearest("own", []float32{1, 2, 0}, "2")
	misnamed := s.node.Command("plan")
	misnamed.Args = append(misnamed.Args, "-c", "-")
	misnamed.Stdin = s.options(strings.Replace(indexes, "passages:", "my passages:", 1)).Config
	if result := misnamed.Run(); result.ExitCode == 0 || !strings.Contains(result.Stderr, "may have no space") {
		t.Errorf("a vector with a space in its name: %+v", result)
	}
	if got := s.documents(s.name + "_query")["1"].Embedding; !slices.Equal(got, testenv.VectorOf("small", "in GARDEN", dimensions)) {
		t.Errorf("the query's document has the vector %v", got)
	}

	s.embedder.Follow(unavailable)
	s.changeAndWaitForLSN("UPDATE products SET description = description || ' Pour.' WHERE id = 1")
	if chunks := s.documents(s.name)["1"].Passages; len(chunks) != 4 || chunks[2].Vector == nil || chunks[3].Text != "Wait. Pour." || chunks[3].Vector != nil {
		t.Errorf("while the last waits, the chunks are %v", chunks)
	}
	s.embedder.Follow(nil)
	s.node.Wait(t)
	s.wantPaid("Wait. Pour.")
	s.wantNearest("passages.vector", testenv.VectorOf("small", "Wait. Pour.", dimensions), "1")
	s.run(0, "verify")
	s.run(0, "reindex NAME")
	s.wantPaid()

	for mistake, want := range map[[2]string]string{
		{"text: description", "text: price"}:      "text of vector passages must be a string",
		{"text: description", "text: descriptio"}: "text of vector passages",
		{"passages:", "own:"}:                     "two fields are named own",
		{"{embedder: main", "{embedder: mian"}:    "no embedder is named mian",
		{"size: 20", "size: 20, overlap: 20"}:     "overlap may be half",
	} {
		s.configure(strings.Replace(indexes, mistake[0], mistake[1], 1))
		s.run(2, "preview NAME --mapping", want)
	}
}
