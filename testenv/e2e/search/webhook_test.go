package search

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

const secret = "whsec_dGhlIHNlY3JldCBvZiB0aGUgd2FyZWhvdXNl"

// runWarehouse builds and runs examples/warehouse, which keeps its tables in db, and gives its URL.
func runWarehouse(t *testing.T, db *testenv.DB) string {
	program, address := filepath.Join(t.TempDir(), "warehouse"), testenv.FreeAddress(t)
	if output, err := exec.Command("go", "build", "-o", program, "waldex/examples/warehouse").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	ctx, stop := context.WithCancel(context.Background())
	process := exec.CommandContext(ctx, program, "-listen", address)
	process.Env, process.Stderr = append(os.Environ(), "WAREHOUSE_URL="+db.URL, "WEBHOOK_SECRET="+secret), t.Output()
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testenv.Must(t, process.Start())
	t.Cleanup(func() {
		stop()
		_ = process.Wait() // it was killed
	})
	testenv.Eventually(t, func() error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	return "http://" + address
}

func wantSame(t *testing.T, warehouse, source *testenv.DB, query string) {
	t.Helper()
	const lines = "SELECT id || ' ' || document::text FROM (%s) AS d (id, document) ORDER BY 1"
	got := testenv.Column[string](t, warehouse, fmt.Sprintf(lines, "SELECT id, document FROM documents"))
	want := testenv.Column[string](t, source, fmt.Sprintf(lines, query))
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("the warehouse holds\n%s\nwant\n%s", got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("the warehouse holds %d documents, want %d", len(got), len(want))
	}
}

func TestTheShopReachesAnUnreliableWarehouse(t *testing.T) {
	t.Parallel()
	const products = 1500
	shop, warehouse := testenv.Shop(t, products), testenv.Database(t)
	gateway := testenv.NewGateway(t, runWarehouse(t, warehouse), nil)
	var requests atomic.Int32
	gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch requests.Add(1) % 5 {
		case 1: // stored, but the answer is lost
			server.ServeHTTP(httptest.NewRecorder(), r)
			testenv.HangUp(w, r, server)
		case 3:
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			server.ServeHTTP(w, r)
		}
	})
	config, err := testenv.ShopConfig("products")
	testenv.Must(t, err)
	config = strings.Replace(config, "\n  products:\n", "\n  products:\n    to: feed\n", 1) +
		fmt.Sprintf("targets: {feed: {webhook: {url: %q, secret: %q}}}\n", gateway.URL, secret)

	churn := shop.Churn(t, testenv.ChurnOptions{Products: products, Rate: 20})
	node := testenv.RunNode(t, testenv.NodeOptions{Config: config, Env: testenv.Connections(shop, testenv.SharedOpenSearch(t))})
	node.Wait(t)
	node.Kill()
	testenv.Must(t, node.Start())
	node.Wait(t)
	testenv.Must(t, churn.Stop())
	node.Wait(t)
	wantSame(t, warehouse, shop, testenv.ShopQuery)
}

func TestAWarehouseIsKeptEqual(t *testing.T) {
	f := newFixture(t)
	warehouse := testenv.Database(t)
	gateway := testenv.NewGateway(t, runWarehouse(t, warehouse), nil)
	config := func(changes ...string) string {
		return strings.NewReplacer(changes...).Replace(`opensearch: {url: '${OPENSEARCH_URL}'}
targets:
  feed: {webhook: {url: '` + gateway.URL + `/url-token', secret: '${SECRET}'}}
indexes:
  NAME: ` + itemsIndex + `, routing: owner, to: [opensearch, feed]}
`)
	}
	f.prepare(t, config(), "SECRET="+secret)
	apply := func(t *testing.T, changes ...string) {
		testenv.Must(t, f.node.WriteConfig(f.config(config(changes...))))
		f.run(t, "apply", "--yes")
	}
	query := itemsQuery
	wantWarehouse := func(t *testing.T, generation int32) {
		t.Helper()
		f.node.Wait(t)
		wantSame(t, warehouse, f.db, query)
		if got := testenv.Column[int32](t, warehouse, "SELECT DISTINCT generation FROM received"); !slices.Equal(got, []int32{generation}) {
			t.Fatalf("the warehouse holds the generations %v, want %d", got, generation)
		}
	}
	step := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}

	step("check tries the secret", func(t *testing.T) {
		f.run(t, "check")
		wrong := f.node.Command("check")
		wrong.Env = append(slices.Clone(wrong.Env), "SECRET=whsec_d3Jvbmc=")
		if result := wrong.Run(); result.ExitCode != 1 || !strings.Contains(result.Stdout, "401") {
			t.Errorf("with a wrong secret: %+v", result)
		}
	})

	step("a receiver that is dead from the start holds nothing back", func(t *testing.T) {
		gateway.Follow(testenv.HangUp)
		testenv.Must(t, f.node.Start())
		f.awaitProblem(t, "webhook_failed")
		f.run(t, "wait", "--lsn", testenv.Value[string](t, f.db, "SELECT pg_current_wal_lsn()::text"))
		f.search.RequireEqual(t, f.name, f.db, itemsQuery)
		f.run(t, "reindex", f.name)
		gateway.Follow(nil)
		wantWarehouse(t, 1)
	})

	step("changes, deletes and routing", func(t *testing.T) {
		f.db.Exec(t, `UPDATE items SET name = E'"new"\n' WHERE id < 10; DELETE FROM items WHERE id IN (10, 11);
			UPDATE items SET owner = 'moved' WHERE id > 30; UPDATE items SET id = 100 WHERE id = 12`)
		wantWarehouse(t, 1)
	})

	step("a receiver that hangs grows no WAL, and a crash loses nothing", func(t *testing.T) {
		gateway.Follow(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		})
		for i := range 3 {
			f.db.Exec(t, fmt.Sprintf("UPDATE items SET name = name || '.'; DELETE FROM items WHERE id = %d", 13+i))
		}
		f.awaitConfirmed(t)
		f.search.AwaitEqual(t, f.name, f.db, itemsQuery)
		if result := f.node.CLI("wait", "--timeout", "1s"); result.ExitCode != 1 {
			t.Errorf("wait while the receiver lacks changes: %+v", result)
		}
		f.node.Kill()
		gateway.Follow(nil)
		testenv.Must(t, f.node.Start())
		wantWarehouse(t, 1)
	})

	step("backfill replays", func(t *testing.T) {
		warehouse.Exec(t, "UPDATE received SET document = '{}' WHERE id IN ('1', '10')")
		f.run(t, "backfill", f.name, "--id", "1", "--id", "10")
		wantWarehouse(t, 1)
		for _, selection := range [][]string{{"--since", "1h"}, {"--to", "feed"}} {
			warehouse.Exec(t, "TRUNCATE received")
			f.run(t, append([]string{"backfill", f.name}, selection...)...)
			wantWarehouse(t, 1)
		}
	})

	step("what concerns only OpenSearch sends nothing", func(t *testing.T) {
		const newest = "SELECT max(version) FROM received"
		before := testenv.Value[int64](t, warehouse, newest)
		apply(t, "to: [", "settings: {number_of_shards: 2}, to: [")
		f.run(t, "rollback", f.name)
		if wantWarehouse(t, 1); testenv.Value[int64](t, warehouse, newest) != before {
			t.Error("documents were sent again")
		}
	})

	step("a new filter sends deletes", func(t *testing.T) {
		apply(t, "to: [", "where: id > 5, to: [")
		query += " WHERE id > 5"
		wantWarehouse(t, 1)
	})

	step("new ids are a new generation, which replaces the old one", func(t *testing.T) {
		apply(t, "to: [", "id: 'item-{id}', to: [")
		query = "SELECT 'item-' || id, to_jsonb(items) FROM items"
		wantWarehouse(t, 2)
	})

	step("a new cluster goes on above the receiver's generation", func(t *testing.T) {
		f.run(t, "teardown", "--yes")
		wantSilence(t, "the log", f.node.Log(t), secret, "url-token")
		testenv.Must(t, f.node.Wipe())
		f.db.Exec(t, "DELETE FROM items WHERE id < 20")
		testenv.Must(t, f.node.WriteConfig(f.config(config("opensearch: {url: '${OPENSEARCH_URL}'}\n", "", "opensearch, ", ""))))
		testenv.Must(t, f.node.Start())
		query = itemsQuery
		wantWarehouse(t, 3)
		if index := f.awaitHealthy(t).Indexes[0]; index.State != model.Serving {
			t.Errorf("with a webhook alone: %+v", index)
		}
	})
}
