package verify

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"waldex/internal/verify"
	"waldex/testenv"
)

// restless never lets a few documents be: a counter, a flip between two values, a row that
// comes and goes, and a child that moves between parents.
const restless = `
UPDATE stock SET quantity = quantity + 1 WHERE product_id = 1;
UPDATE products SET status = CASE status WHEN 'active' THEN 'sold' ELSE 'active' END, seller_id = 3 - least(seller_id, 2) WHERE id = 2;
WITH gone AS (DELETE FROM products WHERE id = 900000 RETURNING 1)
  INSERT INTO products (id, seller_id, slug, title, created_at) SELECT 900000, 1, 'flap', 'flap', '2025-01-01' WHERE NOT EXISTS (TABLE gone);
UPDATE sellers SET rating = 5.5 - rating WHERE id = 1;
`

// churn starts the shop's writes, at so many changes a second, and the restless ones.
func (s *site) churn(t *testing.T, products, changes int) (stop func()) {
	script := filepath.Join(t.TempDir(), "restless.pgbench")
	testenv.Must(t, os.WriteFile(script, []byte(restless), 0o644))
	shop := s.db.Churn(t, testenv.ChurnOptions{Products: products, Rate: changes / 10})
	hot := s.db.Churn(t, testenv.ChurnOptions{Products: products, Rate: changes / 20, Script: script})
	return func() {
		testenv.Must(t, shop.Stop())
		testenv.Must(t, hot.Stop())
	}
}

func (s *site) requireNoAlarm(t *testing.T, products int64, times int) {
	for range times {
		var report struct{ Indexes []verify.Result }
		testenv.Must(t, json.Unmarshal([]byte(s.run(t, "verify --json", 0).Stdout), &report))
		for _, result := range report.Indexes {
			if result.Checked < products || result.Checked > products+1 {
				t.Errorf("%s: %d documents were checked", result.Name, result.Checked)
			}
		}
	}
}

const hardIndex = "  ~hard: {table: products, columns: [status], deletes: hard, routing: seller_id}\n"

func TestWritesRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	s := newShop(t, 100, hardIndex).start(t)
	s.loseChanges(t, "UPDATE products SET description = 'lost' WHERE id = 1")
	stop := s.churn(t, 100, 400)

	t.Log("drift is found in a document that keeps changing")
	testenv.Eventually(t, func() error {
		return s.search.Call("GET", "/"+s.name+"/_source/900000", nil, nil)
	})
	s.run(t, "verify ~ --repair", 0, "0 missing, 1 stale, 0 extra", `description Postgres: "lost"`, "Repaired 1 document.")
	s.requireNoAlarm(t, 100, 3)
	stop()
	s.requireShop(t)
}
