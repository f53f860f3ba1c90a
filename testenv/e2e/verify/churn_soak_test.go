//go:build soak

package verify

import (
	"testing"

	"waldex/testenv"
)

func TestTwentySweepsUnderAThousandChangesASecond(t *testing.T) {
	const products = 5000
	s := newShop(t, products, hardIndex).start(t)
	stop := s.churn(t, products, 1000)
	s.requireNoAlarm(t, products, 20)
	stop()
	s.requireShop(t)
}

// More wrong documents than a repair remembers, so that it sweeps a second time.
func TestRepairOfAStoreThatIsWrongThroughout(t *testing.T) {
	const products = 12_000
	db := testenv.Database(t)
	db.Exec(t, "CREATE TABLE items (id int PRIMARY KEY, n int)")
	db.Exec(t, "INSERT INTO items SELECT n, 0 FROM generate_series(1, $1::int) AS n", products)
	s := newSite(t, db, connections+"indexes:\n  ~: {table: items, columns: [n]}\n").start(t)
	s.loseChanges(t, "UPDATE items SET n = 1")
	s.run(t, "backfill ~", 0)
	s.verify(t, "~ --repair", counts{Checked: products, Stale: products, Repaired: products})
	s.Wait(t)
	s.search.RequireEqual(t, s.name, db, `SELECT id::text, '{"n": 1}'::jsonb FROM items`)
}
