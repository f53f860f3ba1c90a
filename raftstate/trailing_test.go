package raftstate

import (
	"fmt"
	"testing"

	"waldex/internal/model"
)

// TestABuildThatTrailsItsLoads is TestSimulation from the moment at which a first build gets ahead of the end of its loads.
func TestABuildThatTrailsItsLoads(t *testing.T) {
	saw := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := newSimulation(t, seed, saw)
			s.define(s.indexInRootOrder())
			first := func() *Generation { return s.member.State().Generations[0] }
			for first().Phase.Waiting() && !first().Phase.Trailing() {
				s.stream(pick(s.dice, s.sources...))
				s.load(pick(s.dice, s.tables...))
				s.reconcile(first())
				s.maintain()
			}
			for range s.IntN(12) {
				s.stream(pick(s.dice, s.sources...))
				s.drain(first(), model.Bulk)
			}
			if first().Phase.Trailing() && s.oneIn(3) {
				s.reload()
			}
			s.play(1)
		})
	}
	if saw["a document of a build that trails its loads"] == 0 && *seedCount >= 50 {
		t.Error("no build trailed its loads")
	}
	t.Log(saw)
}

// indexInRootOrder joins most tables to the first by the start of their keys.
func (s *simulation) indexInRootOrder() *simIndex {
	root := s.tables[0]
	x := &simIndex{simSelection: s.selection(s.tables, root, 0), name: "x", id: root.key, routing: pick(s.dice, "", "b", "slug")}
	for _, t := range s.tables[1:] {
		e := s.selection(s.tables, t, 0)
		if e.join = (simJoin{{root.key[0], t.key[0]}}); s.oneIn(4) {
			e.join = s.join()
		}
		if s.oneIn(4) {
			e = s.aggregate(s.tables, e)
		} else if e.list = !e.join.findsOne(t); e.list && s.oneIn(3) {
			e.descendingBy, e.limit = "a", 1
		}
		x.embeds = append(x.embeds, e)
	}
	return x
}
