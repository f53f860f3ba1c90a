package main

import (
	"fmt"
	"time"

	"waldex/testenv"
)

const (
	smallShop     = 2000
	trackTriggers = `ALTER DATABASE shop SET pg_stat_statements.track = 'all'`
)

// cost is what following the shop does to the application and its database.
func (b *bench) cost() {
	transactions := 1000
	// The application has a role of its own, so that every other statement is the tool's.
	b.exec(`CREATE ROLE application SUPERUSER`)
	statistics := b.postgres.Open("postgres")
	measure := func(tool string, caughtUp func(changes int)) {
		var lengths []time.Duration
		var queries []float64
		for range b.runs {
			b.tidy()
			check(statistics.Run(`SELECT pg_stat_statements_reset()`))
			lengths = append(lengths, b.pgbench(churnScript(), transactions, "-c role=application"))
			caughtUp(10 * transactions)
			var calls float64
			check(statistics.Scan(&calls, `SELECT coalesce(sum(calls), 0)::float8 FROM pg_stat_statements
				WHERE dbid = (SELECT oid FROM pg_database WHERE datname = 'shop') AND (userid <> 'application'::regrole OR NOT toplevel)`))
			queries = append(queries, calls/float64(10*transactions))
		}
		b.note(fmt.Sprint("the application with ", tool), "%.0f transactions/s, %.4f queries a change",
			float64(transactions)/median(lengths).Seconds(), median(queries))
	}
	b.exec(trackTriggers)
	aloneAndWithWaldex := func(where string) {
		measure("nothing beside it"+where, func(int) {})
		node, _ := b.firstLoad(b.options())
		measure("waldex"+where, func(int) { check(node.WaitFor(patience)) })
		b.finish(testenv.ShopQuery, node)
	}
	aloneAndWithWaldex("")

	b.withDebezium(func(d *debezium) {
		d.start()
		measure("Debezium", d.awaitChanges)
		d.stop()
	})
	b.withPGSync(func(p *pgsync) {
		// Its queries take longer the larger the shop is, and over an hour for this workload in the whole one.
		defer func(products int) { b.products = products }(b.products)
		b.products, transactions = smallShop, transactions/10
		small := func() {
			b.replaceShop("template0")
			check(b.db.LoadShop(b.products))
			b.exec(trackTriggers)
		}
		small()
		aloneAndWithWaldex(", in a small shop")
		for _, mode := range pgsyncModes {
			small()
			p.follow(mode, b.search.URL, func() { measure("PGSync "+mode+", in a small shop", func(int) { p.awaitQuiet() }) })
		}
	})
}
