package main

import (
	"regexp"
	"time"

	"waldex/testenv"
)

// priceBurst changes two prices of every product.
const priceBurst = `UPDATE prices SET amount = amount + 1 WHERE region IN ('eu', 'uk')`

// change times one transaction from its commit until it is searchable.
func (b *bench) change(into *costs, node *testenv.Node, sql string) {
	b.exec(sql)
	into.work(node, func() { check(node.WaitFor(patience)) })
	progress("  waldex: %s", into.last())
	b.compare(testenv.ShopQuery)
	b.tidy()
}

// rewrite measures a transaction that changes every document.
func (b *bench) rewrite(what, sql string, goal float64) {
	raw := b.rawOfShop()
	node, _ := b.firstLoad(b.options())
	var changes costs
	for range b.runs {
		b.rest()
		raw.takeTurn()
		b.change(&changes, node, sql)
	}
	b.close(node)
	b.ofBaseline(what, changes.took(), &raw.baseline, goal)
	b.note(what, "%s", &changes)
}

func (b *bench) burst() { b.rewrite("burst of price changes", priceBurst, 0.8) }

func (b *bench) fanOut() {
	b.rawOfShop()
	b.exec(`UPDATE products SET seller_id = 1`)
	b.tidy()
	b.rewrite("fan-out from one row", `UPDATE sellers SET name = name || '.' WHERE id = 1`, noGoal)
}

// skew writes as fast as Postgres can, and mostly to a few products.
func (b *bench) skew() {
	script := regexp.MustCompile(`random\((.*)\)`).ReplaceAllString(churnScript(), "1 + 10 * (random_zipfian(1, :products / 10, 1.2) - 1)")
	transactions := b.products / 5
	node, _ := b.firstLoad(b.options())
	var work costs
	var behind []time.Duration
	var documents []float64
	for range b.runs {
		before := must(node.Metric("waldex_documents_total"))
		work.work(node, func() {
			b.pgbench(script, transactions, withoutFsync)
			behind = append(behind, timed(func() { check(node.WaitFor(patience)) }))
		})
		documents = append(documents, must(node.Metric("waldex_documents_total"))-before)
		b.compare(testenv.ShopQuery)
	}
	b.close(node)
	b.note("skewed writes", "%.0f changes/s, %.2f documents a change, searchable %.1f s after the last",
		float64(10*transactions)/work.took().Seconds(), median(documents)/float64(10*transactions), median(behind).Seconds())
	b.note("skewed writes", "%s", &work)
}
