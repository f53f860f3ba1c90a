package main

import (
	"fmt"
	"time"

	"waldex/internal/plan"
)

// The shop's keys start with the columns that it joins on, so its embedded tables get other keys.
const unindexJoins = `
	ALTER TABLE prices DROP CONSTRAINT prices_pkey, ADD COLUMN id serial PRIMARY KEY;
	ALTER TABLE stock DROP CONSTRAINT stock_pkey, ADD COLUMN id serial PRIMARY KEY;
	ALTER TABLE product_tags DROP CONSTRAINT product_tags_pkey, ADD COLUMN id serial PRIMARY KEY`

// healing is what the default schedule and the watch for lost shards cost where every
// sample scans the embedded tables. The first sample is five minutes away, so the same
// one is asked for, and its cost spread over that period: the budget can only lower it.
func (b *bench) healing() {
	const window = 15 * time.Second
	b.exec(unindexJoins)
	b.tidy()
	node, _ := b.firstLoad(b.options())
	statistics := b.postgres.Open("postgres")
	// cost gives the CPU time of waldex and the time of Postgres's statements.
	cost := func(do func()) (waldex, postgres float64) {
		check(statistics.Run(`SELECT pg_stat_statements_reset()`))
		before := must(node.Usage()).CPU
		do()
		check(statistics.Scan(&postgres, `SELECT coalesce(sum(total_exec_time), 0) / 1000 FROM pg_stat_statements
			WHERE toplevel AND dbid = (SELECT oid FROM pg_database WHERE datname = 'shop')`))
		return (must(node.Usage()).CPU - before).Seconds(), postgres
	}
	time.Sleep(20 * time.Second) // for the load's compactions to end
	var ofWaldex, ofPostgres, samples []float64
	for range b.runs {
		idleWaldex, idlePostgres := cost(func() { time.Sleep(window) })
		waldex, postgres := cost(func() { command(node, "verify", "--sample", fmt.Sprint(plan.DefaultSample)) })
		percent := func(idle, sample float64) float64 {
			return 100 * (idle/window.Seconds() + sample/plan.DefaultEvery.Seconds())
		}
		ofWaldex, ofPostgres = append(ofWaldex, percent(idleWaldex, waldex)), append(ofPostgres, percent(idlePostgres, postgres))
		samples = append(samples, postgres)
	}
	b.note("a sample with unindexed joins, in Postgres", "%.2f s", median(samples))
	b.judge("the defaults, an idle leader", fmt.Sprintf("%.2f%% of a core", median(ofWaldex)), "under 1%", median(ofWaldex) < 1)
	b.judge("the defaults, Postgres, before the budget", fmt.Sprintf("%.2f%% of a core", median(ofPostgres)), "under 1%", median(ofPostgres) < 1)
	b.close(node) // The samples have compared it, and the shop's own query would scan once for each product.
}
