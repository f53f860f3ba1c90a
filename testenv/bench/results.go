package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"waldex/testenv"
)

const megabyte = 1e6

// note records a figure that has no goal of its own.
func (b *bench) note(what, format string, args ...any) {
	line := what + "\t" + fmt.Sprintf(format, args...) + "\t"
	b.results = append(b.results, line)
	progress("  %s", strings.ReplaceAll(line, "\t", "  "))
}

func (b *bench) judge(what, measured, goal string, met bool) {
	if !met {
		goal += ": MISSED"
	}
	b.note(what, "%s", measured)
	b.results[len(b.results)-1] += goal
}

// atLeast records how fast something was, as a share of a baseline's speed.
func (b *bench) atLeast(what string, took, baseline time.Duration, goal float64) {
	ratio := baseline.Seconds() / took.Seconds()
	measured := fmt.Sprintf("%.2f (%.1f s against %.1f s)", ratio, took.Seconds(), baseline.Seconds())
	if goal == noGoal {
		b.note(what, "%s", measured)
	} else {
		b.judge(what, measured, fmt.Sprintf("%.2f or more", goal), ratio >= goal)
	}
}

const noGoal = 0

// ofBaseline is atLeast for a share of what a server can do alone, which the chart shows.
func (b *bench) ofBaseline(what, baselineName string, took, baseline time.Duration, goal float64) {
	b.atLeast(what+", of "+baselineName, took, baseline, goal)
	b.bars = append(b.bars, bar{label: what, baseline: baselineName, share: baseline.Seconds() / took.Seconds(), goal: goal})
}

// atMost records a ratio that should be small.
func (b *bench) atMost(what string, ratio, goal float64, detail string, args ...any) {
	b.judge(what, fmt.Sprintf("%.2f (%s)", ratio, fmt.Sprintf(detail, args...)), fmt.Sprintf("%.3g or less", goal), ratio <= goal)
}

func (b *bench) printResults() {
	fmt.Printf("\n%d products, %d cores, Postgres %d, %s %s, medians of %d\n\n",
		b.products, runtime.NumCPU(), testenv.PostgresVersion(), testenv.Engine().Title(), testenv.EngineVersion(testenv.Engine()), b.runs)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WHAT\tMEASURED\tGOAL")
	for _, line := range b.results {
		fmt.Fprintln(table, line)
	}
	check(table.Flush())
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
