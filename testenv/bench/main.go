// Bench measures waldex beside its baselines, on servers of its own. Each ratio
// has both sides from one run, and no figure counts until the index has been
// compared with SQL. docs/performance.md gives the methods.
//
//	go run ./testenv/bench -only load,rebuild -runs 1
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"waldex/testenv"
)

var scenarios = []scenario{
	{"load", (*bench).load}, {"uuid", (*bench).uuids}, {"filtered", (*bench).filtered}, {"rebuild", (*bench).rebuild},
	{"backlog", (*bench).backlog}, {"behind", (*bench).behind}, {"burst", (*bench).burst}, {"flusso", (*bench).besideFlusso},
	{"skew", (*bench).skew}, {"fanout", (*bench).fanOut}, {"latency", (*bench).latency}, {"p95", (*bench).everyP95}, {"single", (*bench).single},
	{"urgent", (*bench).urgent}, {"cost", (*bench).cost}, {"pinned", (*bench).pinned}, {"cluster", (*bench).cluster}, {"outage", (*bench).outage},
	{"transaction", (*bench).transaction}, {"large", (*bench).large}, {"scale", (*bench).scale}, {"healing", (*bench).healing},
	{"indexes", (*bench).manyIndexes}, {"partitions", (*bench).partitions}, {"needless", (*bench).needless},
	{"aggregate", (*bench).aggregate}, {"newest", (*bench).newest}, {"stall", (*bench).stall},
	{"moments", (*bench).moments}, {"schemas", (*bench).manySchemas}, {"vectors", (*bench).vectors}, {"many-vectors", (*bench).manyVectors}, {"databases", (*bench).tenantDatabases},
	{"huge", (*bench).huge},
}

type scenario struct {
	name string
	run  func(*bench)
}

func main() {
	b := &bench{shop: &shop{}}
	only := flag.String("only", "", "the `scenarios` to run, in that order; default all but huge")
	peerList := flag.String("peers", "", "the `tools` to measure too: flusso needs Rust, pgsync Python, and debezium Java and Maven")
	chart := flag.String("chart", "", "draw the ratios into this SVG `file`")
	flag.StringVar(&b.other, "against", "", "in place of the scenarios, compare a load, a rebuild, a burst and urgent changes with those of this waldex `binary`")
	flag.IntVar(&b.products, "products", 100_000, "the size of the shop")
	flag.IntVar(&b.indexes, "indexes", 300, "how many small indexes are compared with a tenth as many")
	flag.IntVar(&b.databases, "databases", 50, "how many tenants have a database each")
	flag.IntVar(&b.schemas, "schemas", 1000, "how many tenants' schemas are compared with a tenth as many")
	flag.IntVar(&b.posts, "posts", 250, "how many documents each of those schemas has, a multiple of 10")
	flag.IntVar(&b.texts, "texts", 50_000, "how many texts are embedded, and 20 times as many for many-vectors")
	flag.IntVar(&b.runs, "runs", 3, "how many runs a median is of")
	flag.Parse()
	if flag.NArg() > 0 || b.runs < 1 || b.products < 2000 || min(b.indexes, b.schemas, b.posts, b.texts) < 10 || b.posts%10 != 0 {
		refuse("bench takes only flags: -runs at least 1; -products at least 2000; -indexes, -schemas and -texts at least 10; -posts a multiple of 10")
	}
	peers := choose("-peers", *peerList, peerNames)
	todo := chooseScenarios(*only, peers)
	if b.other != "" {
		todo = []scenario{{"against", (*bench).against}}
	}

	debug.SetGCPercent(400) // comparing with SQL makes much garbage
	interrupted, ended := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() { ended <- attempt(func() { b.runAll(todo, peers) }) }()
	var err error
	select {
	case err = <-ended:
	case sig := <-interrupted:
		err = fmt.Errorf("stopped by the signal %q", sig)
	}
	figures := b.figures()
	err = errors.Join(err, b.print(figures))
	if *chart != "" {
		err = errors.Join(err, os.WriteFile(*chart, drawChart(figures), 0o644))
	}
	if testenv.Shutdown(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func refuse(message string) {
	fmt.Fprintln(os.Stderr, message)
	os.Exit(2)
}

// choose splits a flag's list of names.
func choose(flag, list string, known []string) []string {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for _, name := range names {
		if !slices.Contains(known, name) {
			refuse(flag + " takes any of " + strings.Join(known, ","))
		}
	}
	return names
}

func chooseScenarios(only string, peers []string) (chosen []scenario) {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
		if only == "" && s.name != "huge" && (s.name != "flusso" || slices.Contains(peers, s.name)) {
			chosen = append(chosen, s)
		}
	}
	for _, name := range choose("-only", only, names) {
		chosen = append(chosen, scenarios[slices.Index(names, name)])
	}
	return chosen
}

// runAll goes on after a scenario that fails.
func (b *bench) runAll(todo []scenario, peers []string) {
	b.start()
	b.installPeers(peers)
	usual := b.shop
	for _, s := range todo {
		progress("%s %s", time.Now().Format(time.TimeOnly), s.name)
		b.shop = usual
		b.freshShop()
		if !b.try(s.name, func() { s.run(b) }) {
			b.clearAway()
		}
	}
	if progress("%s done", time.Now().Format(time.TimeOnly)); len(b.failed) > 0 {
		check(fmt.Errorf("these failed: %s", strings.Join(b.failed, "; ")))
	}
}

// try puts a failure among the figures.
func (b *bench) try(what string, do func()) (succeeded bool) {
	err := attempt(do)
	if err != nil {
		progress("%.6000v", err)
		b.note(what, "FAILED, so its figures above may be wrong: %.200s", firstLine(err))
		b.failed = append(b.failed, what)
	}
	return err == nil
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// check ends the scenario: a figure beside a failure would mean nothing.
func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// failure is what check panics with.
type failure struct{ error }

// attempt gives the failure that ended do, if one did.
func attempt(do func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	do()
	return nil
}
