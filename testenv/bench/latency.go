package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"waldex/internal/model"
	"waldex/testenv"
)

const (
	steadyRate   = 2000
	steadyLength = 10 * time.Second
)

// commit is a transaction, by one of the documents that it changed.
type commit struct {
	id string
	// before is a position between the commit before and this one.
	before model.Version
	at     time.Time
}

// write commits a statement on the product $1, with the clock started before the commit is sent.
func (b *bench) write(sql string) commit {
	product := 1 + rand.IntN(b.products-9)
	c := commit{id: fmt.Sprint(product)}
	// One round trip and no planning, since the workload takes its CPU from what is being timed.
	var batch pgx.Batch
	batch.Queue("BEGIN")
	batch.Queue("SET LOCAL plan_cache_mode = force_generic_plan")
	batch.Queue(`WITH `+sql+` SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint`, product).
		QueryRow(func(row pgx.Row) error { return row.Scan(&c.before) })
	check(b.conn.SendBatch(context.Background(), &batch).Close())
	c.at = time.Now()
	b.exec("COMMIT")
	return c
}

const (
	onePrice = `price AS (UPDATE prices SET amount = amount + 0.01 WHERE product_id = $1 AND region = 'eu')`
	// tenChanges are those of churn.pgbench.
	tenChanges = `price AS (UPDATE prices SET amount = amount + 0.01 WHERE product_id BETWEEN $1 AND $1 + 3 AND region = 'eu'),
		quantity AS (UPDATE stock SET quantity = quantity + 1 WHERE product_id BETWEEN $1 + 4 AND $1 + 6 AND warehouse = 'east'),
		title AS (UPDATE products SET title = left(title, 24) || ' ' || txid_current() WHERE id BETWEEN $1 + 7 AND $1 + 9)`
)

// steadyRun is a node or a cluster whose writes are timed beside raw bulk's.
type steadyRun struct {
	*bench
	raw *rawBulk
	tap *tap
	// nodes has the leader first.
	nodes []*testenv.Node
}

func (b *bench) withSteady(cluster bool, measure func(*steadyRun)) {
	s := &steadyRun{bench: b, raw: b.rawOfShop(), tap: startTap(b.search.URL)}
	defer s.tap.Close()
	options := b.options()
	options.Env = testenv.Connections(b.db, s.tap.search())
	if cluster {
		members := b.startCluster(options)
		leader := must(members.AwaitLeader())
		s.nodes = append([]*testenv.Node{leader}, members.Others(leader)...)
	} else {
		node, _ := b.firstLoad(options)
		s.nodes = []*testenv.Node{node}
	}
	s.raw.fill(s.raw.size, s.raw.concurrency)
	measure(s)
	s.raw.drop()
	b.finish(testenv.ShopQuery, s.nodes...)
}

func (b *bench) latency() {
	b.withSteady(false, func(s *steadyRun) {
		s.measure("one node, not refreshed", "-1", b.runs, median, 4)
		s.measure("one node, refreshed each second", "1s", b.runs, median, 4)
	})
	b.withSteady(true, func(s *steadyRun) { s.measure("three nodes, not refreshed", "-1", b.runs, median, 6) })
}

// everyP95 holds each run to the goal. There are five, unless -runs is below its default.
func (b *bench) everyP95() {
	runs := b.runs
	if runs >= 3 {
		runs = max(runs, 5)
	}
	b.withSteady(true, func(s *steadyRun) {
		s.measure(fmt.Sprintf("three nodes, refreshed each second, the worst of %d runs", runs), "1s", runs, slices.Max, 4)
	})
}

// measure has raw bulk and waldex take turns at steadyRate, and judges the p95 that pick takes from waldex's runs.
func (s *steadyRun) measure(what, refresh string, runs int, pick func([]time.Duration) time.Duration, goal float64) {
	b, raw, tap, leader := s.bench, s.raw, s.tap, s.nodes[0]
	// Left to the default, an index is refreshed only for 30 s after each search, and so
	// one side would pay for refreshes and merges while the other did not.
	check(b.search.Call(http.MethodPut, "/raw,"+alias+"/_settings", map[string]string{"refresh_interval": refresh}, nil))
	var raws, tails, middles []time.Duration
	var work costs
	for run := range runs {
		tap.forget()
		b.rest()
		raws = append(raws, percentile(raw.trickle(tap.search(), steadyRate, steadyLength), 95))
		b.rest()
		commits := make([]commit, int(steadyLength.Seconds())*steadyRate/10)
		work.work(leader, func() { paced(len(commits), steadyLength, func(i int) { commits[i] = b.write(tenChanges) }) })
		check(leader.WaitFor(patience))
		var latencies []time.Duration
		for _, c := range commits {
			latencies = append(latencies, tap.latency(c))
		}
		tails, middles = append(tails, percentile(latencies, 95)), append(middles, median(latencies))
		progress("  p95 %.0f ms, raw bulk's %.0f ms", milliseconds(tails[run]), milliseconds(raws[run]))
	}
	tail, best := pick(tails), slices.Min(raws)
	b.atMost("commit to acknowledged on "+what+", p95, times raw bulk's", tail.Seconds()/best.Seconds(), goal,
		"%.1f ms against %.1f ms; median %.1f ms", milliseconds(tail), milliseconds(best), milliseconds(median(middles)))
	b.note("the same, the leader", "%s", &work)
}

// rest lets OpenSearch finish what one side has left it, before the other is timed.
func (b *bench) rest() {
	check(b.search.Call(http.MethodPost, "/_refresh", nil, nil))
	for merging := true; merging; {
		time.Sleep(500 * time.Millisecond)
		var stats json.RawMessage
		check(b.search.Call(http.MethodGet, "/_stats/merge", nil, &stats))
		merging = gjson.GetBytes(stats, "_all.total.merges.current").Int() > 0
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// single times changes that are far enough apart for each to find the system at rest.
func (b *bench) single() {
	tap := startTap(b.search.URL)
	defer tap.Close()
	typical := func() time.Duration {
		tap.forget()
		var latencies []time.Duration
		for range 15 * b.runs {
			// Uneven, so as not to keep step with a tool's own timer.
			time.Sleep(100*time.Millisecond + rand.N(100*time.Millisecond))
			latencies = append(latencies, tap.latency(b.write(onePrice)))
		}
		return median(latencies)
	}
	options := b.options()
	options.Env = testenv.Connections(b.db, tap.search())
	node, _ := b.firstLoad(options)
	ours := typical()
	b.finish(testenv.ShopQuery, node)
	b.note("one change on an idle system", "%.1f ms", milliseconds(ours))

	b.withPGSync(func(p *pgsync) {
		fastest := patience
		for _, mode := range pgsyncModes {
			p.follow(mode, tap.URL, func() {
				theirs := typical()
				b.note("one change on an idle system by PGSync "+mode, "%.1f ms", milliseconds(theirs))
				fastest = min(fastest, theirs)
			})
		}
		b.atMost("one change on an idle system, times PGSync's fastest", ours.Seconds()/fastest.Seconds(), 1, "against %.1f ms", milliseconds(fastest))
	})
}

func (b *bench) urgent() {
	_, requests := b.rawOfShop().send(2000, 1)
	latencies := b.urgentDuring(b.runs, "")
	b.within("urgent change during a rebuild, p95, against one raw request of 2,000", percentile(latencies, 95), median(requests))
	b.note("urgent change during a rebuild", "%s", spread(latencies))
}

// urgentDuring loads the shop with a binary, or else with this waldex, and times urgent changes during so many rebuilds.
func (b *bench) urgentDuring(rebuilds int, binary string) (latencies []time.Duration) {
	options := b.options("urgent: [prices]")
	options.Binary = binary
	node, _ := b.firstLoad(options)
	b.rest()
	churn := b.churn(500)
	for range rebuilds {
		ended := make(chan error)
		go func() { ended <- attempt(func() { command(node, "reindex", alias) }) }()
		for rebuilding := true; rebuilding; {
			select {
			case err := <-ended:
				check(err)
				rebuilding = false
			case <-time.After(50 * time.Millisecond):
				latencies = append(latencies, b.probe())
			}
		}
		command(node, "retire", alias, "--yes")
	}
	check(churn.Stop())
	b.finish(testenv.ShopQuery, node)
	return latencies
}

// spread gives the worst too: each probe waits for the last, so a stall is only one of them.
func spread(latencies []time.Duration) string {
	return fmt.Sprintf("median %.0f ms, p95 %.0f ms and worst %.0f ms of %d", milliseconds(median(latencies)),
		milliseconds(percentile(latencies, 95)), milliseconds(slices.Max(latencies)), len(latencies))
}
