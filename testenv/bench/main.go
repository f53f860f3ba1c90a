// Bench measures waldex beside its baselines, on servers of its own. Each ratio
// has both sides from one run, and no figure counts until the index has been
// compared with SQL. docs/performance.md gives the methods.
//
//	go run ./testenv/bench -only load,rebuild -runs 1
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"waldex/testenv"
)

var scenarios = []scenario{
	{"load", (*bench).load}, {"rebuild", (*bench).rebuild}, {"backlog", (*bench).backlog}, {"burst", (*bench).burst},
	{"skew", (*bench).skew}, {"fanout", (*bench).fanOut}, {"latency", (*bench).latency}, {"single", (*bench).single},
	{"urgent", (*bench).urgent}, {"cost", (*bench).cost}, {"cluster", (*bench).cluster}, {"outage", (*bench).outage},
	{"transaction", (*bench).transaction}, {"large", (*bench).large}, {"scale", (*bench).scale}, {"healing", (*bench).healing},
	{"indexes", (*bench).manyIndexes}, {"partitions", (*bench).partitions}, {"needless", (*bench).needless},
	{"aggregate", (*bench).aggregate}, {"newest", (*bench).newest}, {"stall", (*bench).stall},
	{"moments", (*bench).moments}, {"schemas", (*bench).manySchemas}, {"vectors", (*bench).vectors}, {"many-vectors", (*bench).manyVectors}, {"databases", (*bench).tenantDatabases},
}

type scenario struct {
	name string
	run  func(*bench)
}

func main() {
	b := &bench{}
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	only := flag.String("only", strings.Join(names, ","), "the scenarios to run")
	peers := flag.Bool("peers", false, "measure PGSync and Debezium too, which need Python, Java and Maven")
	chart := flag.String("chart", "", "draw the ratios into this SVG `file`")
	flag.StringVar(&b.other, "against", "", "in place of the scenarios, compare a load and a burst with those of this waldex `binary`")
	flag.IntVar(&b.products, "products", 100_000, "the size of the shop")
	flag.IntVar(&b.indexes, "indexes", 300, "how many small indexes are compared with a tenth as many")
	flag.IntVar(&b.databases, "databases", 50, "how many tenants have a database each")
	flag.IntVar(&b.schemas, "schemas", 1000, "how many tenants' schemas are compared with a tenth as many")
	flag.IntVar(&b.posts, "posts", 250, "how many documents each of those schemas has, a multiple of 10")
	flag.IntVar(&b.texts, "texts", 50_000, "how many texts are embedded, and 20 times as many for many-vectors")
	flag.IntVar(&b.runs, "runs", 3, "how many runs a median is of")
	flag.Parse()
	chosen := strings.Split(*only, ",")
	if slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }) || b.runs < 1 || b.products < 2000 || min(b.indexes, b.schemas, b.posts, b.texts) < 10 || b.posts%10 != 0 {
		fmt.Fprintf(os.Stderr, "-only takes any of %s; -runs at least 1; -products at least 2000; -indexes, -schemas and -texts at least 10; -posts a multiple of 10\n", strings.Join(names, ","))
		os.Exit(2)
	}

	todo := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !slices.Contains(chosen, s.name) })
	if b.other != "" {
		todo = []scenario{{"against", (*bench).against}}
	}

	debug.SetGCPercent(400) // comparing with SQL makes much garbage
	err := attempt(func() {
		if b.start(); *peers {
			b.installPeers()
		}
		for _, s := range todo {
			progress("%s %s", time.Now().Format(time.TimeOnly), s.name)
			b.freshShop()
			s.run(b)
		}
		if b.printResults(); *chart != "" {
			check(os.WriteFile(*chart, drawChart(b.bars), 0o644))
		}
	})
	if testenv.Shutdown(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// check ends the run: a figure beside a failure would mean nothing.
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
			panic(cause)
		}
	}()
	do()
	return nil
}
