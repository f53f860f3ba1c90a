package verify

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"waldex/testenv"
)

const (
	products = 300
	// farAhead is a version that no test's LSN reaches.
	farAhead = "?version_type=external&version=9000000000000000"
)

func TestShop(t *testing.T) {
	t.Parallel()
	s := newShop(t, products, "    settings: {number_of_shards: 2}\n").start(t)
	t.Run("a clean index", s.clean)
	t.Run("drift in the index", s.driftInTheIndex)
	t.Run("versions that were raised by hand", s.raisedVersions)
	t.Run("drift that the store shares", s.driftInTheStore)
	t.Run("a change that waits is no drift", s.pendingChange)
	t.Run("wrong calls", s.wrongCalls)
}

func (s *site) requireShop(t *testing.T) {
	t.Helper()
	s.Wait(t)
	s.search.RequireEqual(t, s.name, s.db, testenv.ShopQuery)
}

func (s *site) clean(t *testing.T) {
	s.run(t, "verify", 0, "~_v1 equals Postgres: 300 documents checked.")
	s.verify(t, "~ --sample 25", counts{Checked: 25})
	s.verify(t, "~ --sample 1000", counts{Checked: products})
	s.run(t, "explain ~ 7", 0, "equal", "a document at version", "Pending nothing", `public.sellers {"id":8,"name":"Seller 8"`, "public.product_tags")
	s.run(t, "explain ~ seven", 0, "no row of public.products has this id", "nothing under this id")
}

func (s *site) driftInTheIndex(t *testing.T) {
	s.tamper(t, "DELETE", "/~_v1/_doc/1", nil)
	s.tamper(t, "PUT", "/~_v1/_doc/2", `{"_waldex": {"deleted": true}}`)
	s.tamper(t, "POST", "/~_v1/_update/3", `{"doc": {"title": "edited\u001b[2J", "status": "gone"}}`)
	s.tamper(t, "POST", "/~_v1/_update/4", `{"doc": {"seller": {"name": "edited"}, "note": 1}}`)
	s.tamper(t, "POST", "/~_v1/_update/5", `{"doc": {"title": "edited"}}`)
	for _, id := range []string{"9001", "007", "no-number", "99999999999999999999"} {
		s.tamper(t, "PUT", "/~_v1/_doc/"+id, `{"status": "stray"}`)
	}
	drift := counts{Checked: products, Missing: 2, Stale: 3, Extra: 4}
	result := s.verify(t, "~ --count-by status", drift)
	equal(t, fieldsOf(result), "[title:2/0/0 note:0/0/1 seller.name:1/0/0 status:1/0/0]")
	equal(t, result.Groups, "[{active 300 297 5} {stray 0 4 4} {gone 0 1 1}]")
	s.run(t, "verify ~", 1, "2 missing, 3 stale, 4 extra", `stale 4 note Postgres: (no such field) ~_v1: 1 seller.name Postgres: "Seller 5"`, `\u001b`)
	s.verify(t, "~ --sample 1000", drift)
	s.run(t, "explain ~ 4", 1, "stale", `seller.name Postgres: "Seller 5" index: "edited"`)
	s.run(t, "explain ~ 2 --json", 1, `"verdict": "missing"`, `"tombstone": true`)
	s.run(t, "explain ~ 9001", 1, "extra")
	s.run(t, "status", 1, "9 of its documents")

	drift.Repaired = 9
	equal(t, s.verify(t, "~ --repair", drift).Reloaded, "[]")
	s.requireShop(t)
	s.AwaitHealthy(t)
}

func (s *site) raisedVersions(t *testing.T) {
	document := testenv.Value[string](t, s.db, "SELECT doc::text FROM expected_products WHERE id = '11'")
	s.tamper(t, "PUT", "/~_v1/_doc/11"+farAhead, document)
	s.tamper(t, "PUT", "/~_v1/_doc/12"+farAhead, `{"title": "edited"}`)
	s.tamper(t, "DELETE", "/~_v1/_doc/13"+farAhead, nil)
	s.tamper(t, "PUT", "/~_v1/_doc/9002"+farAhead, `{}`)
	s.run(t, "explain ~ 11", 1, "changes to it are lost")
	equal(t, s.verify(t, "~ --repair", counts{Checked: products, Missing: 1, Stale: 2, Extra: 1, Repaired: 4}).Reloaded, "[]")
	s.requireShop(t)

	t.Log("later changes arrive, and the index has its settings back")
	s.db.Exec(t, "UPDATE products SET title = 'later' WHERE id BETWEEN 11 AND 13")
	s.requireShop(t)
	equal(t, s.search.Do(t, "GET", "/"+s.name+"_v1/_settings/index.gc_deletes", nil), "map[]")
}

// storeLogger keeps Pebble's notes out of the output of a test that passes.
type storeLogger struct{ *testing.T }

func (l storeLogger) Infof(format string, args ...any) { l.Logf(format, args...) }

// withStore lends the database of the stopped node.
func (s *site) withStore(t *testing.T, use func(*pebble.DB)) {
	t.Helper()
	s.Wait(t)
	s.Terminate()
	store, err := pebble.Open(filepath.Join(s.DataDir, "store"), &pebble.Options{DisableWAL: true, ErrorIfNotExists: true, Logger: storeLogger{t}})
	testenv.Must(t, err)
	use(store)
	testenv.Must(t, store.Flush())
	testenv.Must(t, store.Close())
	s.start(t)
}

// loseChanges puts the store's rows and join indexes back as they were before the SQL.
func (s *site) loseChanges(t *testing.T, sql string) {
	t.Helper()
	areas, before := [][2][]byte{{{'i'}, {'j'}}, {{'r'}, {'s'}}}, map[string][]byte{}
	s.withStore(t, func(store *pebble.DB) {
		for _, area := range areas {
			iter, err := store.NewIter(&pebble.IterOptions{LowerBound: area[0], UpperBound: area[1]})
			testenv.Must(t, err)
			for more := iter.First(); more; more = iter.Next() {
				before[string(iter.Key())] = bytes.Clone(iter.Value())
			}
			testenv.Must(t, iter.Close())
		}
	})
	s.db.Exec(t, sql)
	s.withStore(t, func(store *pebble.DB) {
		for _, area := range areas {
			testenv.Must(t, store.DeleteRange(area[0], area[1], pebble.NoSync))
		}
		for key, value := range before {
			testenv.Must(t, store.Set([]byte(key), value, pebble.NoSync))
		}
	})
}

// explainDrift asks again after "pending", which is the verdict on a store that differs if explain has run out of time.
func (s *site) explainDrift(t *testing.T, id string, parts ...string) {
	t.Helper()
	var output string
	testenv.Eventually(t, func() error {
		if output = s.run(t, "explain ~ "+id, 1).Stdout; strings.Contains(output, "pending") {
			return errors.New(output)
		}
		return nil
	})
	contains(t, output, parts...)
}

func (s *site) driftInTheStore(t *testing.T) {
	s.loseChanges(t, `UPDATE sellers SET name = 'renamed' WHERE id = 22; UPDATE products SET seller_id = 1 WHERE id = 25;
		DELETE FROM product_tags WHERE product_id = 23; DELETE FROM products WHERE id = 24;
		INSERT INTO products (id, seller_id, slug, title) VALUES (9003, 1, 'new', 'new')`)
	s.run(t, "backfill ~", 0)
	s.run(t, "backfill ~ --id 9003", 0)

	s.explainDrift(t, "21", "stale", `waldex's copy of this row differs: name Postgres: "renamed" waldex: "Seller 22"`)
	s.explainDrift(t, "24", "extra", "only waldex has this row")
	s.explainDrift(t, "9003", "missing", "waldex has no copy of this row")
	result := s.verify(t, "~ --repair", counts{Checked: products, Missing: 1, Stale: 3, Extra: 1, Repaired: 5})
	equal(t, result.Reloaded, "[public.product_tags public.products public.sellers public.tags]")
	s.requireShop(t)

	t.Log("the table that the field points to is not the one at fault")
	s.loseChanges(t, "UPDATE products SET seller_id = 2 WHERE id = 25")
	s.run(t, "backfill ~ --id 25", 0)
	s.verify(t, "~ --repair", counts{Checked: products, Stale: 1, Repaired: 1})
	s.run(t, "backfill ~", 0)
	s.requireShop(t)
	if strings.Contains(s.Log(t), "renamed") {
		t.Error("row data is in the log")
	}
}

func (s *site) pendingChange(t *testing.T) {
	s.run(t, "pause ~", 0)
	s.db.Exec(t, "UPDATE sellers SET name = 'waits' WHERE id = 31")
	testenv.Eventually(t, func() error {
		if result := s.CLI("explain", s.name, "30"); !strings.Contains(result.Stdout, "a write waits in the live lane") {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})
	s.run(t, "explain ~ 30 --json", 1, `"verdict": "pending"`)
	s.run(t, "explain ~ 40", 0, "Pending nothing")
	s.run(t, "verify ~", 1, "is paused", "waldex resume")
	s.run(t, "resume ~", 0)
	s.verify(t, "~", counts{Checked: products})
}

func (s *site) wrongCalls(t *testing.T) {
	s.run(t, "verify ~x", 2, "did you mean ~")
	s.run(t, "explain ~x 1", 2, "did you mean ~")
	s.run(t, "verify ~ --count-by seller.nmae", 2, "did you mean seller.name")
	s.run(t, "verify --sample 0", 2, "--sample must be")
	s.run(t, "verify ~ --against other --repair", 2, "does not go with")
	s.run(t, "verify ~ --against ~_none", 1, "there is no index or alias")
	s.run(t, "verify ~ --against ~", 1, "is ~_v1 itself")
}
