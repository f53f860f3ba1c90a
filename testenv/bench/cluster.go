package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"waldex/testenv"
)

func (b *bench) startCluster(options testenv.NodeOptions) *testenv.Cluster {
	cluster := must(testenv.PrepareCluster(options))
	check(cluster.Start())
	check(must(cluster.AwaitLeader()).WaitFor(patience))
	return cluster
}

func (b *bench) cluster() {
	cluster := b.startCluster(b.options())
	elections := -1
	for _, node := range cluster.Nodes {
		elections += strings.Count(string(must(os.ReadFile(node.LogFile))), `"this member leads"`)
	}
	b.judge("elections during a first load on three nodes", fmt.Sprint(elections), "0", elections == 0)

	b.idle(cluster)
	b.failover(cluster)
	b.finish(testenv.ShopQuery, cluster.Nodes...)
}

func (b *bench) idle(cluster *testenv.Cluster) {
	const window = 10 * time.Second
	b.awaitStillWAL()
	var busiest []float64
	entries := -must(cluster.Nodes[0].Metric("waldex_raft_applied_index"))
	for range b.runs {
		before, most := map[*testenv.Node]time.Duration{}, time.Duration(0)
		for _, node := range cluster.Nodes {
			before[node] = must(node.Usage()).CPU
		}
		time.Sleep(window)
		for _, node := range cluster.Nodes {
			most = max(most, must(node.Usage()).CPU-before[node])
		}
		busiest = append(busiest, 100*most.Seconds()/window.Seconds())
	}
	entries += must(cluster.Nodes[0].Metric("waldex_raft_applied_index"))
	b.judge("idle cluster, the busiest node", fmt.Sprintf("%.1f%% of a core", median(busiest)), "under 1%", median(busiest) < 1)
	b.judge("idle cluster, new log entries", fmt.Sprint(entries), "0", entries == 0)
}

// awaitStillWAL outlasts what Postgres writes by itself, which the slot follows. It logs its
// running transactions once more, up to 15 s after any write, such as autovacuum's.
func (b *bench) awaitStillWAL() {
	last := ""
	for start := time.Now(); time.Since(start) < patience; time.Sleep(20 * time.Second) {
		var now string
		if check(b.db.Scan(&now, "SELECT pg_current_wal_lsn()::text")); now == last {
			return
		}
		last = now
	}
	check(errors.New("the WAL of an idle database keeps growing"))
}

func (b *bench) failover(cluster *testenv.Cluster) {
	churn := b.churn(200)
	for _, fault := range []struct {
		name   string
		goal   time.Duration
		strike func(*testenv.Node)
	}{
		{"kill -9", 3 * time.Second, (*testenv.Node).Kill},
		{"SIGSTOP", 5 * time.Second, (*testenv.Node).Freeze},
		{"SIGTERM", time.Second, func(n *testenv.Node) { n.Signal(syscall.SIGTERM) }},
	} {
		var gaps []time.Duration
		for range b.runs {
			leader := must(cluster.AwaitLeader())
			check(leader.WaitFor(patience))
			gaps = append(gaps, timed(func() {
				// A leader that is ending may still write the first probe, but not one that follows its exit.
				fault.strike(leader)
				for b.probe(); fault.name == "SIGTERM" && leader.Running(); {
					b.probe()
				}
				b.probe()
			}))
			if leader.Thaw(); !leader.Running() {
				check(leader.Start())
			}
			check(leader.Ready())
			time.Sleep(2 * time.Second) // for it to catch up, so that the next fault is a single one
		}
		b.within("from "+fault.name+" of the leader to the next write, at worst", slices.Max(gaps), fault.goal)
	}
	check(churn.Stop())
}
