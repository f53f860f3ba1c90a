package main

import (
	"fmt"
	"time"

	"waldex/testenv"
)

// firstReleaseIdle is the requests a second that 0.1.0 made for ten idle indexes: two for each, every 3 s.
const firstReleaseIdle = 10 * 2 / 3.0

// spending is what a node has used: its CPU, its requests to OpenSearch, and Postgres's time for its statements.
type spending struct{ cpuSeconds, requests, postgresSeconds float64 }

func (s spending) minus(other spending) spending {
	return spending{s.cpuSeconds - other.cpuSeconds, s.requests - other.requests, s.postgresSeconds - other.postgresSeconds}
}

func (s spending) times(n float64) spending {
	return spending{s.cpuSeconds * n, s.requests * n, s.postgresSeconds * n}
}

func medianSpending(runs int, measure func() spending) spending {
	var cpu, requests, postgres []float64
	for range runs {
		s := measure()
		cpu, requests, postgres = append(cpu, s.cpuSeconds), append(requests, s.requests), append(postgres, s.postgresSeconds)
	}
	return spending{median(cpu), median(requests), median(postgres)}
}

// indexCosts are those of one number of small indexes. idle is for one second, and the rest for one time.
type indexCosts struct{ start, idle, change, wait spending }

// manyIndexes compares many small indexes with a tenth as many.
func (b *bench) manyIndexes() {
	n := b.indexes
	check(b.db.LoadSmallTables(n))
	b.tidy()
	few, many := b.costsOfIndexes(n/10), b.costsOfIndexes(n)

	what := func(work string) string { return fmt.Sprintf("%d indexes against %d: %s", n, n/10, work) }
	b.atMost(what("CPU to start"), many.start.cpuSeconds/few.start.cpuSeconds, 12, "%.2f s and %.0f requests, against %.2f s and %.0f",
		many.start.cpuSeconds, many.start.requests, few.start.cpuSeconds, few.start.requests)
	b.judge(what("idle"), fmt.Sprintf("%.2f%% of a core, against %.2f%%", 100*many.idle.cpuSeconds, 100*few.idle.cpuSeconds),
		"under 2%", many.idle.cpuSeconds < 0.02)
	b.judge(what("idle, requests a second"), fmt.Sprintf("%.1f, against %.1f", many.idle.requests, few.idle.requests),
		fmt.Sprintf("%.1f or less", firstReleaseIdle), many.idle.requests <= firstReleaseIdle)
	b.note(what("idle, Postgres"), "%.2f%% of a core, against %.2f%%", 100*many.idle.postgresSeconds, 100*few.idle.postgresSeconds)
	const each = "%.1f ms and %.1f requests, against %.1f ms and %.1f"
	b.atMost(what("CPU of a change to one"), many.change.cpuSeconds/few.change.cpuSeconds, 1.25, each,
		1000*many.change.cpuSeconds, many.change.requests, 1000*few.change.cpuSeconds, few.change.requests)
	b.note(what("a change to one, and a wait"), each, 1000*many.wait.cpuSeconds, many.wait.requests, 1000*few.wait.cpuSeconds, few.wait.requests)
}

func (b *bench) costsOfIndexes(n int) (c indexCosts) {
	const (
		prefix         = "small"
		window         = 18 * time.Second // a multiple of each period of polling
		changes, waits = 400, 20
		// apart is more than the time for which changes are gathered, so that each costs its own entries.
		apart = 30 * time.Millisecond
	)
	tap := startTap(b.search.URL)
	defer tap.Close()
	options := testenv.NodeOptions{Config: testenv.SmallIndexesConfig(prefix, n), Env: testenv.Connections(b.db, tap.search())}
	var node *testenv.Node
	spent := func() spending {
		s := spending{cpuSeconds: must(node.Usage()).CPU.Seconds(), requests: float64(tap.requests.Load())}
		check(b.postgres.Open("postgres").Scan(&s.postgresSeconds, `SELECT coalesce(sum(total_exec_time), 0) / 1000 FROM pg_stat_statements
			WHERE toplevel AND dbid = (SELECT oid FROM pg_database WHERE datname = 'shop')`))
		return s
	}
	finish := func() {
		for i := 1; i <= n; i++ {
			check(b.search.Compare(fmt.Sprint(prefix, "-", i), b.db, testenv.SmallIndexQuery(i)))
		}
		command(node, "teardown", "--yes")
		node.Close()
		b.dropIndexes(prefix + "-*")
	}
	c.start = medianSpending(b.runs, func() spending {
		if node != nil {
			finish()
		}
		tap.requests.Store(0)
		node, _ = b.firstLoad(options)
		return spent()
	})

	time.Sleep(window) // for the last entries of the start
	c.idle = medianSpending(b.runs, func() spending {
		before := spent()
		time.Sleep(window)
		return spent().minus(before).times(1 / window.Seconds())
	})
	// costOf leaves out what the node would have used meanwhile anyway.
	costOf := func(times int, after func()) spending {
		return medianSpending(b.runs, func() spending {
			before := spent()
			took := timed(func() {
				for range times {
					b.exec("UPDATE t1 SET amount = amount + 1 WHERE id = 1")
					after()
				}
			})
			return spent().minus(before).minus(c.idle.times(took.Seconds())).times(1 / float64(times))
		})
	}
	c.change = costOf(changes, func() { time.Sleep(apart) })
	c.wait = costOf(waits, func() { command(node, "wait") })
	finish()
	return c
}
