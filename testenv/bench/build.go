package main

import (
	"fmt"
	"slices"
	"time"

	"waldex/testenv"
)

// The sides of each ratio take turns, so that a machine that slows down slows both.

const (
	memoryBound = 300 * megabyte
	restartGoal = 5 * time.Second
	// In a load of so many products, the time that OpenSearch takes to warm up no longer shows.
	warmsUpItself = 500_000
)

// measuredLoad is a first load whose costs are recorded.
func (b *bench) measuredLoad(into *costs, options testenv.NodeOptions) *testenv.Node {
	node, took := b.firstLoad(options)
	into.add(took, must(node.Usage()), diskUse(node.DataDir))
	progress("  waldex: %s", into.last())
	return node
}

func (b *bench) warmUp() {
	if b.products < warmsUpItself {
		b.rawOfShop()
	}
}

// checkedLoad is one more of b.loads. The first gives raw bulk its documents, if it has none.
func (b *bench) checkedLoad(want testenv.Fingerprint) *testenv.Node {
	node := b.measuredLoad(&b.loads, b.options())
	b.requireEqual(b.indexed(), want)
	if b.raw == nil {
		b.raw = b.rawOfIndex()
	}
	return node
}

// judgeLoads holds b.loads against raw bulk, and against the CPU that Postgres needs for the join.
func (b *bench) judgeLoads(what string, joinCPU time.Duration) {
	b.ofBaseline(what, b.loads.took(), &b.raw.baseline, 0.8)
	b.note(what, "%s", &b.loads)
	b.note(what+": raw bulk", "%s", b.raw)
	b.atMost(what+", CPU, times Postgres's for the join", median(b.loads.cpu).Seconds()/joinCPU.Seconds(), 1,
		"%.1f s against %.1f s", median(b.loads.cpu).Seconds(), joinCPU.Seconds())
	b.under(what+", peak resident", b.loads.peak(), memoryBound)
}

func (b *bench) load() {
	b.warmUp()
	want, joinCPU := b.joined()
	var plain costs
	for range b.runs {
		b.close(b.checkedLoad(want))
		b.raw.takeTurn()
		b.plainLoad(&plain)
	}
	b.judgeLoads("first load", min(joinCPU, slices.Min(plain.cpu)))
	b.ofBaseline("first load by a plain loader", plain.took(), &b.raw.baseline, noGoal)
	b.atLeast("first load, times a plain loader", b.loads.took(), plain.fastest(), 1.2)

	b.withPGSync(func(p *pgsync) {
		name, loads := p.loads()
		b.ofBaseline("first load by PGSync", loads.took(), &b.raw.baseline, noGoal)
		b.note("first load by PGSync ("+name+")", "%s", loads)
		b.atLeast("first load, times PGSync", b.loads.took(), loads.fastest(), 4)
	})
}

// scale is load with ten times the products, and without the other loaders.
func (b *bench) scale() {
	b.ownShop(10 * b.products)
	b.warmUp()
	want, joinCPU := b.joined()
	var restarts []time.Duration
	for run := range b.runs {
		node := b.checkedLoad(want)
		// A probe changes the shop, so all of them follow the last load.
		for run == b.runs-1 && len(restarts) < b.runs {
			restarts = append(restarts, b.restart(node, (*testenv.Node).Start))
		}
		b.close(node)
		b.raw.takeTurn()
	}
	b.judgeLoads(fmt.Sprintf("first load of %d", b.products), joinCPU)
	b.within(fmt.Sprintf("%d products, from a start after kill -9 to a write", b.products), median(restarts), restartGoal)
}

// restart kills a node, and times it from its start until a change made after that is in OpenSearch.
func (b *bench) restart(node *testenv.Node, start func(*testenv.Node) error) time.Duration {
	node.Kill()
	return timed(func() {
		check(start(node))
		b.probe()
	})
}

// uuids has first loads of the shop take turns with those of one whose every key is a random UUID.
func (b *bench) uuids() {
	b.warmUp()
	b.fill("uuids", b.products, uuidKeys)
	var serial, random costs
	wants := map[string]testenv.Fingerprint{}
	load := func(database string, into *costs) {
		b.connect(database)
		if _, known := wants[database]; !known {
			wants[database], _ = b.joined()
		}
		node := b.measuredLoad(into, b.options())
		b.requireEqual(b.indexed(), wants[database])
		b.close(node)
	}
	for range b.runs {
		load("uuids", &random)
		load("shop", &serial)
	}
	b.exec("DROP DATABASE uuids WITH (FORCE)")
	least := slices.Min(slices.Concat(serial.cpu, b.loads.cpu))
	b.atMost("first load with random UUID keys, CPU, times that with serial ones", median(random.cpu).Seconds()/least.Seconds(), 1.5,
		"%.1f s against %.1f s", median(random.cpu).Seconds(), least.Seconds())
	b.note("first load with random UUID keys", "%s", &random)
	b.under("first load with random UUID keys, peak resident", random.peak(), memoryBound)
}

// filtered holds a load with expressions, and verify's sweep, against a plain load.
func (b *bench) filtered() {
	b.warmUp()
	options := b.options(`where: status == "active" && len(prices) > 0`,
		`computed: {min_price: "min(map(prices, .amount))", in_stock: "any(stock, .quantity > 0)"}`)
	const query = `SELECT e.id, doc || jsonb_build_object(
		'min_price', (SELECT min(amount) FROM prices WHERE product_id = e.id::bigint),
		'in_stock', EXISTS (SELECT FROM stock WHERE product_id = e.id::bigint AND quantity > 0)) FROM expected_products e`
	var plain, computed costs
	var sweeps []time.Duration
	for range b.runs {
		node := b.measuredLoad(&plain, b.options())
		sweeps = append(sweeps, timed(func() { command(node, "verify") }))
		b.finish(testenv.ShopQuery, node)
		b.finish(query, b.measuredLoad(&computed, options))
	}
	b.atLeast("with a filter and two computed fields, of a plain load", computed.took(), plain.fastest(), 0.8)
	b.atLeast("verify's sweep, of a first load", median(sweeps), plain.fastest(), 1)
}

func (b *bench) rebuild() {
	raw := b.rawOfShop()
	node, _ := b.firstLoad(b.options())
	want, _ := b.joined()
	var rebuilds costs
	for range b.runs {
		b.rest()
		raw.takeTurn()
		b.reindex(&rebuilds, node)
		b.requireEqual(b.indexed(), want)
	}
	b.close(node)
	b.ofBaseline("rebuild", rebuilds.took(), &raw.baseline, 0.85)
	b.note("rebuild", "%s", &rebuilds)
}

// reindex is a rebuild whose costs are recorded. The old generation is then deleted.
func (b *bench) reindex(into *costs, node *testenv.Node) {
	into.work(node, func() { command(node, "reindex", alias) })
	progress("  waldex: %s", into.last())
	command(node, "retire", alias, "--yes")
}

// large has documents of 4 KB, and half as many.
func (b *bench) large() {
	b.ownShop(b.products / 2)
	// The same 5,000 words as in the shop, and 440 more of them.
	b.exec(`UPDATE products SET description = description || ' ' ||
		(SELECT string_agg(left(md5(floor(5000 ^ random())::text), 6), ' ') FROM generate_series(1, 440) WHERE id > 0)`)
	b.tidy()
	raw := b.rawOfShop()
	raw.size = 1000 // about as many bytes as in a request of the usual documents
	var loads, bursts costs
	for range b.runs {
		raw.takeTurn()
		node := b.measuredLoad(&loads, b.options())
		b.compare(testenv.ShopQuery)
		b.change(&bursts, node, priceBurst)
		b.close(node)
	}
	b.note("4 KB documents, raw bulk", "%s", raw)
	b.ofBaseline("first load, 4 KB documents", loads.took(), &raw.baseline, noGoal)
	b.note("first load, 4 KB documents", "%s", &loads)
	b.ofBaseline("burst, 4 KB documents", bursts.took(), &raw.baseline, noGoal)
	b.note("burst, 4 KB documents", "%s", &bursts)
}
