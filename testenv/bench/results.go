package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"waldex/testenv"
)

const megabyte = 1e6

// figure is a row of the results.
type figure struct {
	what, measured, goal string
	missed               bool
	// bar is set if the chart shows it.
	bar *bar
}

func (f figure) String() string {
	if f.missed {
		f.goal += ": MISSED"
	}
	return f.what + "\t" + f.measured + "\t" + f.goal
}

// results are worked out again at the end, since a baseline may be faster in a later scenario.
type results struct {
	// mu lets them be printed when the run is interrupted.
	mu   sync.Mutex
	rows []func() figure
}

// record shows a figure at once, and keeps it for the table.
func (r *results) record(row func() figure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows = append(r.rows, row)
	progress("  %s", strings.ReplaceAll(row().String(), "\t", "  "))
}

func (r *results) figures() (all []figure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, row := range r.rows {
		all = append(all, row())
	}
	return all
}

// note records a figure that has no goal of its own.
func (b *bench) note(what, format string, args ...any) {
	b.judge(what, fmt.Sprintf(format, args...), "", true)
}

func (b *bench) judge(what, measured, goal string, met bool) {
	b.record(func() figure { return figure{what: what, measured: measured, goal: goal, missed: !met} })
}

const noGoal = 0

func share(what string, took, baseline time.Duration, goal float64) figure {
	ratio := baseline.Seconds() / took.Seconds()
	f := figure{what: what, measured: fmt.Sprintf("%.2f (%.1f s against %.1f s)", ratio, took.Seconds(), baseline.Seconds())}
	if goal != noGoal {
		f.goal, f.missed = fmt.Sprintf("%.2f or more", goal), ratio < goal
	}
	return f
}

// atLeast records how fast something was, as a share of a baseline's speed.
func (b *bench) atLeast(what string, took, baseline time.Duration, goal float64) {
	b.record(func() figure { return share(what, took, baseline, goal) })
}

// baseline is what a server can do alone. Ratios are against the fastest of its turns.
type baseline struct {
	name  string
	turns []time.Duration
}

func (l *baseline) fastest() time.Duration { return slices.Min(l.turns) }

// ofBaseline is atLeast for a ratio that the chart shows.
func (b *bench) ofBaseline(what string, took time.Duration, of *baseline, goal float64) {
	b.record(func() figure {
		f := share(what+", of "+of.name, took, of.fastest(), goal)
		f.bar = &bar{label: what, baseline: of.name, share: of.fastest().Seconds() / took.Seconds(), goal: goal}
		return f
	})
}

// atMost records a ratio that should be small.
func (b *bench) atMost(what string, ratio, goal float64, detail string, args ...any) {
	b.judge(what, fmt.Sprintf("%.2f (%s)", ratio, fmt.Sprintf(detail, args...)), fmt.Sprintf("%.3g or less", goal), ratio <= goal)
}

func (b *bench) print(figures []figure) error {
	fmt.Printf("\n%s products, %d cores, Postgres %d, %s %s, medians of %d against each baseline's fastest\n\n",
		flag.Lookup("products").Value, runtime.NumCPU(), testenv.PostgresVersion(), testenv.Engine().Title(), testenv.EngineVersion(testenv.Engine()), b.runs)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WHAT\tMEASURED\tGOAL")
	for _, f := range figures {
		fmt.Fprintln(table, f)
	}
	return table.Flush()
}

func (b *bench) within(what string, took, goal time.Duration) {
	b.judge(what, took.Round(time.Millisecond).String(), "under "+goal.Round(time.Millisecond).String(), took < goal)
}

func (b *bench) under(what string, bytes, goal int64) {
	b.judge(what, fmt.Sprintf("%.0f MB", float64(bytes)/megabyte), fmt.Sprintf("under %.0f MB", float64(goal)/megabyte), bytes < goal)
}

func percentile[T cmp.Ordered](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[len(values)*percent/100]
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 50) }

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}
