package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"waldex/testenv"
)

const (
	hugeCap      = 1000 * megabyte
	hugePatience = 3 * time.Hour
	// sparingRate leaves the machine room for a second member.
	sparingRate = steadyRate / 4
)

// scattered is churn.pgbench with each of its ten changes on a product of its own, anywhere in the store.
const scattered = `\set a random(1, :products)
\set b random(1, :products)
\set c random(1, :products)
\set d random(1, :products)
\set e random(1, :products)
\set f random(1, :products)
\set g random(1, :products)
\set h random(1, :products)
\set i random(1, :products)
\set j random(1, :products)
BEGIN;
UPDATE prices SET amount = amount + 0.01 WHERE product_id IN (:a, :b, :c, :d) AND region = 'eu';
UPDATE stock SET quantity = quantity + 1 WHERE product_id IN (:e, :f, :g) AND warehouse = 'east';
UPDATE products SET title = left(title, 24) || ' ' || txid_current() WHERE id IN (:h, :i, :j);
COMMIT;
`

// hugeRun is one node on a store that is larger than its memory, and the member that joins it.
type hugeRun struct {
	*bench
	node, member *testenv.Node
	caps         map[*testenv.Node]*testenv.MemoryCap
	// address is the member's.
	address string
	script  string
}

// huge is one run with a hundred times the products. Raw bulk comes last, when the nodes have freed their disk, and a
// step that fails does not keep the later ones from running.
func (b *bench) huge() {
	caps := []*testenv.MemoryCap{must(testenv.NewMemoryCap(hugeCap)), must(testenv.NewMemoryCap(hugeCap))}
	b.ownShop(100 * b.products)
	h := &hugeRun{bench: b, address: fmt.Sprint("127.0.0.1:", must(testenv.FreePort()))}
	options := b.options()
	options.Config += fmt.Sprintf("cluster:\n  members:\n    a: 127.0.0.1:%d\n", must(testenv.FreePort()))
	h.node = must(testenv.PrepareNode(options))
	options.Name, options.Config = "b", options.Config+"    b: "+h.address+"\n"
	h.member = must(testenv.PrepareNode(options))
	h.caps = map[*testenv.Node]*testenv.MemoryCap{h.node: caps[0], h.member: caps[1]}

	load := h.load()
	check(h.node.WriteConfig(options.Config)) // from its restart on, it knows of the member
	h.script = filepath.Join(must(testenv.TempDir("huge")), "scattered.pgbench")
	check(os.WriteFile(h.script, []byte(scattered), 0o600))
	h.step("random changes", func() {
		for rate := steadyRate; !h.keepsUp(rate) && rate > sparingRate; rate /= 2 {
		}
	})
	h.step("restart", func() {
		h.underChanges(sparingRate, func() {
			time.Sleep(h.watch() / 4) // for it to have something to replay
			b.within(h.what("from a start after kill -9 to a write"), b.restart(h.node, h.start), restartGoal)
		})
	})
	h.step("a new member", func() { h.underChanges(sparingRate, h.addMember) })
	h.step("verify", h.verify)
	h.member.Close()
	h.node.Close()
	b.dropSlots(slot)

	b.note(h.what("OpenSearch's index"), "%.0f MB", float64(b.indexBytes())/megabyte)
	progress("%s raw bulk", time.Now().Format(time.TimeOnly))
	raw := b.rawOfIndex()
	b.dropIndexes(alias + "_v*")
	raw.takeTurn()
	b.note(h.what("raw bulk"), "%s", raw)
	b.ofBaseline(fmt.Sprintf("first load of %d, in 1 GB", b.products), load, &raw.baseline, 0.7)
}

func (h *hugeRun) what(figure string) string {
	return fmt.Sprintf("%d products, %s", h.products, figure)
}

func (h *hugeRun) start(node *testenv.Node) error { return h.caps[node].Start(node) }

func (h *hugeRun) step(name string, do func()) {
	progress("%s %s", time.Now().Format(time.TimeOnly), name)
	h.try(h.what(name), do)
}

// watched times a long piece of work, and shows the node's jobs meanwhile.
func (h *hugeRun) watched(do func()) time.Duration {
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(time.Minute):
				status, _ := h.node.Status() // the work itself reports a node that is gone
				progress("  %s %+v", time.Now().Format(time.TimeOnly), status.Jobs)
			}
		}
	}()
	return timed(do)
}

func (h *hugeRun) load() time.Duration {
	var load costs
	took := h.watched(func() {
		check(h.start(h.node))
		check(h.node.WaitFor(hugePatience))
	})
	load.add(took, must(h.node.Usage()), diskUse(h.node.DataDir))
	h.requireCount(alias)
	h.note(h.what("first load"), "%s; %.0f MB with its page cache", &load, float64(must(h.caps[h.node].Peak()))/megabyte)
	h.under(h.what("first load, peak resident"), load.peak(), memoryBound)
	return took
}

// changes is how many rows Postgres has updated, as of up to a second ago.
func (h *hugeRun) changes() (rows float64) {
	check(h.conn.QueryRow(context.Background(), `SELECT sum(n_tup_upd)::float8 FROM pg_stat_user_tables`).Scan(&rows))
	return rows
}

// underChanges stops them even if do fails, since they would falsify the later steps.
func (h *hugeRun) underChanges(perSecond int, do func()) {
	churn := must(h.db.StartChurn(testenv.ChurnOptions{Products: h.products, Rate: perSecond / 10, Clients: 4, Script: h.script}))
	defer func() { check(churn.Stop()) }()
	do()
}

// watch is two minutes at the full size.
func (h *hugeRun) watch() time.Duration {
	return time.Duration(min(max(h.products/50_000, 9), 120)) * time.Second
}

// keepsUp watches the lag, and then lets the node catch up. It has grown if its median in the last third is over a
// second more than in the first.
func (h *hugeRun) keepsUp(rate int) bool {
	var work costs
	var lags []float64
	var took time.Duration
	rows, engine := -h.changes(), -must(h.search.Usage()).CPU
	work.work(h.node, func() {
		h.underChanges(rate, func() {
			took = timed(func() {
				for range h.watch() / time.Second {
					time.Sleep(time.Second)
					lags = append(lags, must(h.node.Metric("waldex_index_lag_seconds")))
				}
			})
		})
		check(h.node.WaitFor(patience))
	})
	rows, engine = rows+h.changes(), engine+must(h.search.Usage()).CPU
	what, third := h.what(fmt.Sprint(rate, " random changes a second")), len(lags)/3
	made, first, last := rows/took.Seconds(), median(lags[:third]), median(lags[len(lags)-third:])
	reached, steady := made >= 0.95*float64(rate), last <= first+1
	h.judge(what, fmt.Sprintf("%.0f were made", made), "within 5%", reached)
	h.judge(what+", lag in the last third", fmt.Sprintf("%.2f s (%.2f s in the first, %.2f s at worst)", last, first, slices.Max(lags)),
		"no growth", steady)
	h.note(what+", CPU of a change", "%.2f ms, and %.2f ms in the engine", milliseconds(work.cpu[0])/rows, milliseconds(engine)/rows)
	return reached && steady
}

// addMember ends when the member has its vote, which it gets once it has caught up.
func (h *hugeRun) addMember() {
	check(h.node.Ready())
	check(h.start(h.member))
	rows, page := -h.changes(), &testenv.OpenSearch{URL: "http://" + h.member.HTTP}
	took := h.watched(func() {
		command(h.node, "member", "add", h.member.Name, h.address)
		check(testenv.Poll(patience, func() error {
			must(h.member.Usage()) // which fails if it has ended
			return page.Call(http.MethodGet, "/readyz", nil, nil)
		}))
	})
	rows += h.changes()
	usage := must(h.member.Usage())
	h.judge(h.what("a member with an empty disk"), fmt.Sprintf("votes after %.0f s and %.0f more changes; %.0f MB resident, %.0f MB on disk",
		took.Seconds(), rows, float64(usage.PeakRSS)/megabyte, float64(diskUse(h.member.DataDir))/megabyte), "catches up", true)
	h.note(h.what("a change after that, to acknowledged"), "%.0f ms", milliseconds(h.probe()))
}

// verify is this scenario's comparison with SQL.
func (h *hugeRun) verify() {
	check(h.node.WaitFor(patience))
	sweep := h.node.Command("verify")
	sweep.Timeout = hugePatience
	var result testenv.Result
	took := h.watched(func() { result = sweep.Run() })
	check(result.Err())
	h.requireCount(alias)
	progress("%s", result.Stdout)
	h.judge(h.what("verify"), fmt.Sprintf("finds nothing, in %.0f s", took.Seconds()), "finds nothing", true)
	h.under(h.what("peak resident since the restart"), must(h.node.Usage()).PeakRSS, memoryBound)
}

func (b *bench) indexBytes() int64 {
	var stats json.RawMessage
	check(b.search.Call(http.MethodGet, "/"+alias+"/_stats/store", nil, &stats))
	return gjson.GetBytes(stats, "_all.total.store.size_in_bytes").Int()
}
