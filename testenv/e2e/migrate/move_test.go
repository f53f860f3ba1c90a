package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/internal/verify"
	"waldex/testenv"
)

const products = 40

// oldPipeline stands for the tool that is being replaced: it writes every product to a name, with a field of its own.
func oldPipeline(db *testenv.DB, search *testenv.OpenSearch, name string) error {
	var bulk string
	err := db.Scan(&bulk, `SELECT string_agg(format(E'{"index": {"_id": "%s"}}\n%s\n', id, doc || '{"_meta": {"by": "old"}}'), '')
		FROM expected_products WHERE set_config('TimeZone', 'UTC', true) IS NOT NULL`)
	if err != nil {
		return err
	}
	status, reply, err := search.Request("POST", "/"+name+"/_bulk?refresh=true", bulk)
	if err == nil && (status != 200 || !bytes.Contains(reply, []byte(`"errors":false`))) {
		err = fmt.Errorf("the old pipeline's write gave %d: %.300s", status, reply)
	}
	return err
}

// repeat calls work until the returned function is called, or the test ends.
func repeat(t *testing.T, pause time.Duration, work func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			work()
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// searchAll fails unless a search finds every product, once.
func searchAll(search *testenv.OpenSearch, name string) error {
	var reply struct {
		Shards struct{ Failed int } `json:"_shards"`
		Hits   struct{ Total struct{ Value int } }
	}
	err := search.Call("GET", "/"+name+"/_search?size=1", nil, &reply)
	if err == nil && (reply.Shards.Failed > 0 || reply.Hits.Total.Value != products) {
		err = fmt.Errorf("a search gave %+v", reply)
	}
	return err
}

var goneForAMoment = regexp.MustCompile(`status (404|503)`)

func awaitState(t *testing.T, node *testenv.Node, state string) {
	t.Helper()
	_, err := node.AwaitStatus(func(s model.Status) bool { return len(s.Indexes) == 1 && string(s.Indexes[0].State) == state })
	testenv.Must(t, err)
}

// wantDifferences counts, for each top-level field, the documents in which verify found it to differ.
func wantDifferences(t *testing.T, result testenv.Result, want map[string]int64) {
	t.Helper()
	var report struct{ Indexes []verify.Result }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.ExitCode != 1 {
		t.Fatalf("verify gave %+v", result)
	}
	got := map[string]int64{}
	for _, field := range report.Indexes[0].Fields {
		top, _, _ := strings.Cut(field.Field, ".")
		got[top] += field.Differs + field.Missing + field.Extra
	}
	if !maps.Equal(got, want) {
		t.Errorf("the fields differ in %v documents, want %v", got, want)
	}
}

// wayBack is the body of the _aliases call in the manual, for these names.
func wayBack(t *testing.T, name, old string) json.RawMessage {
	manual, err := os.ReadFile("../../../docs/migrating.md")
	testenv.Must(t, err)
	_, body, _ := strings.Cut(string(manual), "/_aliases\" -d '")
	body, _, _ = strings.Cut(body, "'")
	return json.RawMessage(strings.NewReplacer("products_before_waldex", old, "products", name).Replace(body))
}

func TestMoveAndTheWayBack(t *testing.T) {
	t.Parallel()
	for _, holder := range []string{"index", "alias"} {
		t.Run("from an "+holder, func(t *testing.T) {
			t.Parallel()
			db, search := testenv.Shop(t, products), testenv.SharedOpenSearch(t)
			schema, err := testenv.ShopFile("pgsync.json")
			testenv.Must(t, err)
			config, _ := draft(t, "", "import", "pgsync", schema)
			config, name := renamed(t, search, config, "products")
			old := name + "_before_waldex"
			if holder == "alias" {
				old = name + "-2024"
				search.Do(t, "PUT", "/"+old, `{"settings": {"number_of_replicas": 0}, "aliases": {"`+name+`": {}}}`)
			} else {
				search.Do(t, "PUT", "/"+name, `{"settings": {"number_of_replicas": 0}}`)
			}
			testenv.Must(t, oldPipeline(db, search, name))
			// OpenSearch closes a deleted index's shards before it shows the alias that took its name, and
			// refuses searches in between. So for that one step the reader tries again, as clients do.
			var deleting atomic.Bool
			stopReader := repeat(t, 20*time.Millisecond, func() {
				during := deleting.Load()
				err := searchAll(search, name)
				for err != nil && (during || deleting.Load()) && goneForAMoment.MatchString(err.Error()) {
					during, err = deleting.Load(), searchAll(search, name)
				}
				if err != nil {
					t.Error(err)
				}
			})
			churn := db.Churn(t, testenv.ChurnOptions{Products: products, Rate: 10})

			node := run(t, config, db, search)
			awaitState(t, node, "ready")
			wantHits(t, search, name, `{"exists": {"field": "_meta.by"}}`, products)

			testenv.Must(t, node.CLI("verify", name).Err())
			testenv.Must(t, churn.Stop())
			testenv.Must(t, oldPipeline(db, search, name))
			db.Exec(t, "UPDATE products SET status = 'lost by the old pipeline' WHERE id = 7")
			node.Wait(t)
			wantDifferences(t, node.CLI("verify", name, "--against", name, "--json"), map[string]int64{"_meta": products, "status": 1})
			churn = db.Churn(t, testenv.ChurnOptions{Products: products, Rate: 10})

			// The old pipeline is still writing, as if someone had forgotten to stop it.
			stopPipeline := repeat(t, 200*time.Millisecond, func() { _ = oldPipeline(db, search, name) })
			deleting.Store(holder == "index")
			testenv.Must(t, node.CLI("swap", name, "--replace", "--yes").Err())
			deleting.Store(false)
			stopPipeline()
			awaitState(t, node, "live")
			if oldPipeline(db, search, name) == nil {
				t.Error("the old pipeline can write to waldex's index")
			}
			testenv.Must(t, churn.Stop())
			node.Wait(t)
			search.RequireEqual(t, name, db, testenv.ShopQuery)
			wantHits(t, search, old, `{"exists": {"field": "_meta.by"}}`, products)

			search.Do(t, "POST", "/_aliases", wayBack(t, name, old))
			db.Exec(t, "UPDATE products SET title = 'after the way back'")
			testenv.Must(t, oldPipeline(db, search, name))
			awaitState(t, node, "ready")
			node.Wait(t)
			wantHits(t, search, name, `{"bool": {"filter": [{"exists": {"field": "_meta.by"}}, {"match": {"title": "back"}}]}}`, products)

			testenv.Must(t, node.CLI("swap", name, "--replace", "--yes").Err())
			node.Wait(t)
			search.RequireEqual(t, name, db, testenv.ShopQuery)
			stopReader()
		})
	}
}

func TestARefusedMoveLeavesTheOldIndexToItsWriter(t *testing.T) {
	t.Parallel()
	db, search := testenv.Shop(t, products), testenv.SharedOpenSearch(t)
	name := search.IndexName(t, "migrate")
	config, err := testenv.ShopConfig(name)
	testenv.Must(t, err)
	search.Do(t, "PUT", "/"+name, `{"settings": {"number_of_replicas": 0}}`)
	// No clone can have the name of an alias.
	search.Do(t, "PUT", "/"+name+"-obstacle", `{"settings": {"number_of_replicas": 0}, "aliases": {"`+name+`_before_waldex": {}}}`)
	node := run(t, config, db, search)

	result := node.CLI("swap", name, "--replace", "--yes")
	if result.ExitCode != 1 {
		t.Errorf("the refused swap gave %+v", result)
	}
	wantTexts(t, result.Stderr, "already exists as alias")
	testenv.Must(t, oldPipeline(db, search, name))

	search.Do(t, "DELETE", "/"+name+"-obstacle", nil)
	search.Do(t, "PUT", "/"+name+"_before_waldex", `{"settings": {"number_of_replicas": 0}}`)
	wantTexts(t, node.CLI("swap", name, "--replace", "--yes").Stderr, "no current copy")
	search.Do(t, "DELETE", "/"+name+"_before_waldex", nil)
	node.Wait(t) // tends the aliases
	testenv.Must(t, oldPipeline(db, search, name))

	testenv.Must(t, node.CLI("swap", name, "--replace", "--yes").Err())
	search.RequireEqual(t, name, db, testenv.ShopQuery)
}
