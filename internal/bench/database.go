package main

import (
	"fmt"
	"time"

	"waldex/testenv"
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
	// This counts the statements of triggers too.
	b.exec(`ALTER DATABASE shop SET pg_stat_statements.track = 'all'`)
	measure("nothing beside it", func(int) {})

	node, _ := b.firstLoad(b.options())
	measure("waldex", func(int) { check(node.WaitFor(patience)) })
	b.finish(testenv.ShopQuery, node)

	b.withDebezium(func(d *debezium) {
		d.start()
		measure("Debezium", d.awaitChanges)
		d.stop()
	})
	b.withPGSync(func(p *pgsync) {
		transactions /= 5 // it takes minutes to catch up with more
		for _, mode := range pgsyncModes {
			p.follow(mode, b.search.URL, func() { measure("PGSync "+mode, func(int) { p.awaitQuiet() }) })
		}
	})
}
