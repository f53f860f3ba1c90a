package main

import (
	"time"

	"waldex/testenv"
)

// The sides of each ratio take turns, so that a machine that slows down slows both.

const (
	ofRawBulk   = "raw bulk"
	memoryBound = 300 * megabyte
)

// measuredLoad is a first load whose costs are recorded.
func (b *bench) measuredLoad(into *costs, options testenv.NodeOptions) *testenv.Node {
	node, took := b.firstLoad(options)
	into.add(took, must(node.Usage()), diskUse(node.DataDir))
	return node
}

func (b *bench) load() {
	raw := b.baseline()
	filtered := b.options(`where: status == "active" && len(prices) > 0`,
		`computed: {min_price: "min(map(prices, .amount))", in_stock: "any(stock, .quantity > 0)"}`)
	const filteredQuery = `SELECT e.id, doc || jsonb_build_object(
		'min_price', (SELECT min(amount) FROM prices WHERE product_id = e.id::bigint),
		'in_stock', EXISTS (SELECT FROM stock WHERE product_id = e.id::bigint AND quantity > 0)) FROM expected_products e`
	var raws, sweeps, computeds []time.Duration
	for range b.runs {
		raws = append(raws, raw.best())
		node := b.measuredLoad(&b.loads, b.options())
		sweeps = append(sweeps, timed(func() { command(node, "verify") }))
		b.finish(testenv.ShopQuery, node)
		node, took := b.firstLoad(filtered)
		computeds = append(computeds, took)
		b.finish(filteredQuery, node)
	}
	b.note("raw bulk", "%.0f documents/s, %d at a time of %d", float64(b.products)/median(raws).Seconds(), raw.concurrency, raw.size)
	b.ofBaseline("first load", ofRawBulk, b.loads.took(), median(raws), 0.6)
	b.note("first load", "%s", &b.loads)
	b.under("first load, peak resident", b.loads.peak(), memoryBound)
	b.atLeast("with a filter and two computed fields, of a plain load", median(computeds), b.loads.took(), 0.8)
	b.atLeast("verify's sweep, of a first load", median(sweeps), b.loads.took(), 1)

	b.withPGSync(func(p *pgsync) {
		name, loads := p.loads()
		b.ofBaseline("first load by PGSync", ofRawBulk, loads.took(), median(raws), noGoal)
		b.note("first load by PGSync ("+name+")", "%s", loads)
		b.atLeast("first load, times PGSync", b.loads.took(), loads.took(), 4)
	})
}

func (b *bench) rebuild() {
	raw := b.baseline()
	node, _ := b.firstLoad(b.options())
	var raws []time.Duration
	var rebuilds costs
	for range b.runs {
		raws = append(raws, raw.best())
		rebuilds.work(node, func() { command(node, "reindex", alias) })
		b.compare(testenv.ShopQuery)
		command(node, "retire", alias, "--yes")
	}
	b.close(node)
	b.ofBaseline("rebuild", ofRawBulk, rebuilds.took(), median(raws), 0.85)
	b.note("rebuild", "%s", &rebuilds)
}

// large has documents of 4 KB, and half as many.
func (b *bench) large() {
	products := b.products / 2
	b.replaceShop("template0")
	check(b.db.LoadShop(products))
	// The same 5,000 words as in the shop, and 440 more of them.
	b.exec(`UPDATE products SET description = description || ' ' ||
		(SELECT string_agg(left(md5(floor(5000 ^ random())::text), 6), ' ') FROM generate_series(1, 440) WHERE id > 0)`)
	b.tidy()
	raw := b.newBaseline([]int{250, 1000}, []int{4})
	var raws []time.Duration
	var loads, bursts costs
	for range b.runs {
		raws = append(raws, raw.best())
		node := b.measuredLoad(&loads, b.options())
		b.compare(testenv.ShopQuery)
		b.change(&bursts, node, priceBurst)
		b.close(node)
	}
	b.note("4 KB documents, raw bulk", "%.0f documents/s of %d bytes", float64(products)/median(raws).Seconds(), len(raw.lines[0]))
	b.ofBaseline("first load, 4 KB documents", ofRawBulk, loads.took(), median(raws), noGoal)
	b.note("first load, 4 KB documents", "%s", &loads)
	b.ofBaseline("burst, 4 KB documents", ofRawBulk, bursts.took(), median(raws), noGoal)
	b.note("burst, 4 KB documents", "%s", &bursts)
}

// scale has ten times the products.
func (b *bench) scale() {
	b.baseline() // to warm up OpenSearch
	large := must(b.postgres.CreateDatabase("large"))
	check(large.LoadShop(10 * b.products))
	check(large.Run("VACUUM ANALYZE"))
	var small, loads costs
	var restarts []time.Duration
	for range b.runs {
		b.freshShop()
		b.finish(testenv.ShopQuery, b.measuredLoad(&small, b.options()))
		b.replaceShop("large")
		node := b.measuredLoad(&loads, b.options())
		node.Kill()
		restarts = append(restarts, timed(func() {
			check(node.Start())
			b.probe()
		}))
		b.finish(testenv.ShopQuery, node)
	}
	b.note("ten times the products, first load", "%s", &loads)
	b.under("ten times the products, peak resident", loads.peak(), memoryBound)
	b.atMost("ten times the products, times the time", loads.took().Seconds()/small.took().Seconds(), 12,
		"against %s", &small)
	b.atMost("ten times the products, times the disk", float64(median(loads.disk))/float64(median(small.disk)), 12,
		"against %.0f MB", float64(median(small.disk))/megabyte)
	b.within("ten times the products, from a start after kill -9 to a write", median(restarts), 5*time.Second)
}
