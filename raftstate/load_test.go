package raftstate

import (
	"testing"

	"waldex/internal/model"
)

// settledSimulation has one index of one table, which searches use.
func settledSimulation(t *testing.T) *simulation {
	s := newSimulation(t, 1, map[string]int{})
	table := s.tables[0]
	s.define(&simIndex{name: "x", id: table.key, simSelection: &simSelection{table: table, columns: []string{"body"}}})
	s.settle()
	return s
}

func TestResyncLeavesOutdatedRowsOutdated(t *testing.T) {
	s := settledSimulation(t)
	tables := []model.TableID{s.tables[0].ID}
	outdated := func() bool {
		state := s.member.State()
		return state.OutdatedBy(state.Table(tables[0])) != ""
	}
	if s.propose(&Resync{Tables: tables}); outdated() {
		t.Error("a resync alone makes rows outdated")
	}
	if s.propose(&Reload{Tables: tables, Reason: "changes were missed"}); !outdated() {
		t.Error("rows that missed changes are not outdated")
	}
	if s.propose(&Resync{Tables: tables}); !outdated() {
		t.Error("asking for a resync makes them current")
	}
}
