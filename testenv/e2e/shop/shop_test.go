package shop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type shop struct {
	*testenv.Node
	db     *testenv.DB
	search *testenv.OpenSearch
	alias  string
}

func newShop(t *testing.T, products int, env ...string) shop {
	return newShopOn(t, testenv.Engine(), products, env...)
}

func newShopOn(t *testing.T, engine model.Engine, products int, env ...string) shop {
	s := shop{db: testenv.Shop(t, products), search: testenv.SharedSearch(t, engine)}
	s.alias = s.search.IndexName(t, "shop")
	config, err := testenv.ShopConfig(s.alias)
	testenv.Must(t, err)
	s.Node = testenv.NewNode(t, testenv.NodeOptions{
		Config: strings.Replace(config, "opensearch:", string(engine)+":", 1), Verbatim: true, Env: append(testenv.Connections(s.db, s.search), env...),
	})
	return s
}

func (s shop) requireEqual(t *testing.T) {
	t.Helper()
	s.Wait(t)
	s.search.RequireEqual(t, s.alias, s.db, testenv.ShopQuery)
}

func (s shop) versions(t *testing.T) map[string]int64 {
	return s.search.Versions(t, s.alias+"_v1")
}

func TestKilledDuringTheLoadAndTheBuild(t *testing.T) {
	const products = 12_000
	s := newShop(t, products, "GOMAXPROCS=8") // so that pages are shared among cores on any machine
	churn := s.db.Churn(t, testenv.ChurnOptions{Products: products, Rate: 50})
	testenv.Must(t, s.Start())
	_, err := s.AwaitStatus(func(status model.Status) bool { return len(status.Sources) > 0 && status.Sources[0].StoredLSN > 0 })
	testenv.Must(t, err)

	loaded := func(status model.Status) (rows int64, loading bool) {
		for _, job := range status.Jobs {
			if job.Kind == "load" {
				rows, loading = rows+job.Done, true
			}
		}
		return rows, loading
	}
	for range 2 {
		_, err = s.AwaitStatus(func(status model.Status) bool { rows, loading := loaded(status); return rows > 0 || !loading })
		testenv.Must(t, err)
		s.Kill()
		testenv.Must(t, s.Start())
		testenv.Must(t, s.Ready())
	}
	_, err = s.AwaitStatus(func(status model.Status) bool { _, loading := loaded(status); return !loading })
	testenv.Must(t, err)
	s.Kill()
	testenv.Must(t, s.Start())
	testenv.Must(t, s.WaitFor(3*testenv.Patience)) // the churn does not slow down with the machine
	s.Kill()
	testenv.Must(t, s.Start())
	testenv.Must(t, churn.Stop())
	s.requireEqual(t)
	if slots := strings.Count(s.Log(t), "made the slot"); slots != 1 {
		t.Errorf("the slot was made %d times", slots)
	}
	if code := s.Terminate(); code != 0 {
		t.Errorf("SIGTERM gave exit code %d", code)
	}
}

func TestASteadyFlowIsGathered(t *testing.T) {
	const commits = 600
	s := newShop(t, commits)
	testenv.Must(t, s.Start())
	s.requireEqual(t)
	counts := func() (entries, requests float64) {
		entries, err := s.Metric("waldex_raft_applied_index")
		testenv.Must(t, err)
		requests, err = s.Metric("waldex_bulk_requests_total")
		testenv.Must(t, err)
		return entries, requests
	}
	began := time.Now()
	entriesBefore, requestsBefore := counts()
	s.db.Exec(t, fmt.Sprintf(`DO $$ BEGIN FOR p IN 1..%d LOOP
		UPDATE prices SET amount = amount + 1 WHERE product_id = p; COMMIT; PERFORM pg_sleep(0.002);
	END LOOP; END $$`, commits))
	s.Wait(t)
	entries, requests := counts()
	// These bounds hold at any speed: a slower machine only gathers more. That on requests lies between
	// the leader's entriesPerSecond and its liveEpochsPerSecond.
	seconds := time.Since(began).Seconds()
	if entries, requests = entries-entriesBefore, requests-requestsBefore; requests > 20+52*seconds || entries > 40+140*seconds {
		t.Errorf("%d commits in %.1f s took %v entries and %v requests", commits, seconds, entries, requests)
	}
	s.requireEqual(t)
}

func TestEachChangeRewritesExactlyItsDocuments(t *testing.T) {
	for _, engine := range []model.Engine{model.OpenSearch, model.Elasticsearch} {
		t.Run(string(engine), func(t *testing.T) { changeEachTable(t, newShopOn(t, engine, 300)) })
	}
}

func changeEachTable(t *testing.T, s shop) {
	testenv.Must(t, s.Start())
	s.requireEqual(t)
	const documents = "SELECT id || doc::text FROM expected_products"
	for _, change := range []string{
		`UPDATE sellers SET name = 'Renamed' WHERE id = 8`,
		`UPDATE sellers SET contact_email = 'other@example.com'`,
		`UPDATE products SET cost_price = 1`,
		`UPDATE categories SET name = 'Top' WHERE id = 3`,
		`UPDATE categories SET parent_id = 5 WHERE id = 45`,
		`UPDATE products SET seller_id = 9, category_id = NULL WHERE id = 11`,
		`UPDATE products SET description = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 4000) i) WHERE id = 12`,
		`UPDATE products SET title = 'Kept its long description' WHERE id = 12`,
		`UPDATE products SET id = 1012 WHERE id = 12`,
		`INSERT INTO products (id, seller_id, slug, title) VALUES (2000, 1, 'new', 'New')`,
		`DELETE FROM products WHERE id = 13`,
		`UPDATE prices SET amount = amount + 1 WHERE product_id = 14`,
		`UPDATE stock SET product_id = 2000 WHERE product_id = 15 AND warehouse = 'east'`,
		`UPDATE tags SET name = 'sale' WHERE id = 120`,
		`DELETE FROM tags WHERE id = 130`,
		`INSERT INTO product_tags VALUES (16, 1)`,
		`TRUNCATE stock; INSERT INTO stock VALUES (17, 'north', 4)`,
	} {
		versions, before := s.versions(t), testenv.Column[string](t, s.db, documents)
		ids := testenv.Column[string](t, s.db, "SELECT id FROM expected_products")
		s.db.Exec(t, change)
		s.requireEqual(t)
		want := testenv.Column[string](t, s.db, `SELECT id FROM expected_products WHERE id || doc::text <> ALL($1)
			UNION (SELECT unnest($2::text[]) EXCEPT SELECT id FROM expected_products)`, before, ids)
		var written []string
		for id, version := range s.versions(t) {
			if version != versions[id] {
				written = append(written, id)
			}
			delete(versions, id)
		}
		for deleted := range versions {
			written = append(written, deleted)
		}
		slices.Sort(want)
		if slices.Sort(written); !slices.Equal(written, want) {
			t.Errorf("%s\nwrote %v\n want %v", change, written, want)
		}
	}
}

func TestManyChangesToADocumentAreOneWrite(t *testing.T) {
	s := newShop(t, 20)
	testenv.Must(t, s.Start())
	s.requireEqual(t)
	writes := func() (total int) {
		var stats struct {
			All struct {
				Primaries struct {
					Indexing struct {
						Total int `json:"index_total"`
					}
				}
			} `json:"_all"`
		}
		testenv.Must(t, s.search.Call("GET", "/"+s.alias+"/_stats/indexing", nil, &stats))
		return stats.All.Primaries.Indexing.Total
	}
	before := writes()
	s.db.Exec(t, strings.Repeat(`UPDATE prices SET amount = amount + 1 WHERE product_id = 7;
		UPDATE products SET title = title || '!' WHERE id = 7; UPDATE sellers SET name = name || '!' WHERE id = 8;`, 30))
	commit := testenv.Value[int64](t, s.db, `SELECT (pg_current_wal_lsn() - '0/0')::bigint`)
	s.requireEqual(t)
	if n := writes() - before; n != 1 {
		t.Errorf("%d writes", n)
	}

	var document struct {
		Version int64 `json:"_version"`
		Source  struct {
			Own struct {
				Version   int64  `json:"source_version"`
				IndexedAt string `json:"indexed_at"`
			} `json:"_waldex"`
		} `json:"_source"`
	}
	testenv.Must(t, s.search.Call("GET", "/"+s.alias+"/_doc/7", nil, &document))
	if own := document.Source.Own; own.Version != document.Version || own.IndexedAt == "" || document.Version < commit/2 {
		t.Errorf("got %+v near LSN %d", document, commit)
	}
}

func TestPrivateColumnsAreStoredNowhere(t *testing.T) {
	s := newShop(t, 20)
	// Random text survives the store's compression as it is.
	secrets, public := []string{testenv.UniqueName(""), testenv.UniqueName("")}, testenv.UniqueName("")
	s.db.Exec(t, `UPDATE sellers SET contact_email = $1`, secrets[0])
	testenv.Must(t, s.Start())
	s.requireEqual(t)
	s.db.Exec(t, `UPDATE sellers SET contact_email = $1, name = $2 WHERE id = 2`, secrets[1], public)
	s.requireEqual(t)
	s.Terminate()

	index, err := json.Marshal(s.search.Documents(t, s.alias+"_v1"))
	testenv.Must(t, err)
	var disk []byte
	testenv.Must(t, filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		disk = append(disk, bytes.TrimRight(content, "\x00")...)
		return err
	}))
	for place, content := range map[string][]byte{"index": index, "data directory": disk} {
		if !bytes.Contains(content, []byte(public)) {
			t.Errorf("the search of the %s does not even find a seller's name", place)
		}
		for _, secret := range secrets {
			if bytes.Contains(content, []byte(secret)) {
				t.Errorf("contact_email is in the %s", place)
			}
		}
	}
}
