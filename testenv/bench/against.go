package main

import (
	"slices"
	"time"
)

// against compares a first load, a rebuild, a burst and urgent changes with those of another waldex, such as the last release.
func (b *bench) against() {
	type side struct {
		binary                  string
		loads, rebuilds, bursts costs
		urgent                  []time.Duration
	}
	want, _ := b.joined()
	run := func(s *side) {
		b.freshShop()
		options := b.options()
		options.Binary = s.binary
		node := b.measuredLoad(&s.loads, options)
		b.requireEqual(b.indexed(), want)
		b.rest()
		b.reindex(&s.rebuilds, node)
		b.requireEqual(b.indexed(), want)
		b.rest()
		b.change(&s.bursts, node, priceBurst)
		b.close(node)
		s.urgent = append(s.urgent, b.urgentDuring(1, s.binary)...)
	}
	run(&side{}) // to warm up OpenSearch
	own, other := &side{}, &side{binary: b.other}
	turns := []*side{own, other}
	for range b.runs {
		for _, s := range turns {
			run(s)
		}
		slices.Reverse(turns)
	}
	sideBySide := func(what string, own, other *costs) {
		b.note(what+", times the other's time and CPU", "%.2f and %.2f (%s, against %s)",
			own.took().Seconds()/other.took().Seconds(), median(own.cpu).Seconds()/median(other.cpu).Seconds(), own, other)
		b.note(what+", seconds of the slowest and fastest run", "%.1f and %.1f, against %.1f and %.1f",
			slices.Max(own.wall).Seconds(), slices.Min(own.wall).Seconds(), slices.Max(other.wall).Seconds(), slices.Min(other.wall).Seconds())
	}
	sideBySide("first load", &own.loads, &other.loads)
	sideBySide("rebuild", &own.rebuilds, &other.rebuilds)
	sideBySide("burst", &own.bursts, &other.bursts)
	b.note("urgent change during a rebuild", "%s, against %s", spread(own.urgent), spread(other.urgent))
}
