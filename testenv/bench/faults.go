package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"waldex/testenv"
)

const (
	outageLength = 90 * time.Second
	walSegment   = 16 << 20
)

func (b *bench) outage() {
	node, _ := b.firstLoad(b.options())
	b.search.Crash()
	position := func() (lsn int64) {
		check(b.db.Scan(&lsn, `SELECT (pg_current_wal_lsn() - '0/0')::bigint`))
		return lsn
	}
	began, churn := position(), b.churn(5000)
	var retained []int64
	for end := time.Now().Add(outageLength); time.Now().Before(end); time.Sleep(time.Second) {
		retained = append(retained, must(node.Status()).Sources[0].RetainedBytes)
	}
	check(churn.Stop())
	b.note("outage, WAL written meanwhile", "%.0f MB", float64(position()-began)/megabyte)
	// Postgres moves a slot's restart point only every 15 s, so the amount rises and falls.
	first, second := slices.Max(retained[:len(retained)/2]), slices.Max(retained[len(retained)/2:])
	b.under("outage, most WAL retained in its second half, against the first and one segment", second, first+walSegment)
	check(b.search.Start())
	check(node.WaitFor(patience))
	b.under("outage, peak resident", must(node.Usage()).PeakRSS, 400*megabyte)
	b.finish(testenv.ShopQuery, node)
}

func (b *bench) transaction() {
	const rowsEach = 50
	check(b.db.Run(`CREATE TABLE visits (product_id bigint, day int, count int, PRIMARY KEY (product_id, day))`))
	options := b.options(`computed: {visited: "sum(visits)"}`, "exclude: [visits]")
	options.Config = strings.Replace(options.Config, "    embed:\n", "    embed:\n      visits: {join: {id: product_id}, pluck: count}\n", 1)
	node, _ := b.firstLoad(options)
	check(b.db.Run(fmt.Sprintf(`BEGIN;
		INSERT INTO visits SELECT p, d, p %% 7 + d FROM generate_series(1, %d) p, generate_series(1, %d) d;
		SAVEPOINT undone; DELETE FROM visits WHERE product_id <= 1000; ROLLBACK TO undone;
		COMMIT`, b.products, rowsEach)))
	took := timed(func() { check(node.WaitFor(patience)) })
	what := fmt.Sprintf("a transaction of %d rows", b.products*rowsEach)
	b.note(what+", commit to searchable", "%.0f s", took.Seconds())
	b.under(what+", peak resident", must(node.Usage()).PeakRSS, 400*megabyte)
	b.finish(`SELECT e.id, doc || jsonb_build_object('visited', (SELECT sum(count) FROM visits WHERE product_id = e.id::bigint)) FROM expected_products e`, node)
}
