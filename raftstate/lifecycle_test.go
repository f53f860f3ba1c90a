package raftstate

import "testing"

// A waiting mark of a join on one column would be half a key of the join on two
// that takes its number.
func TestApplyChangesAJoinUnderItsMarks(t *testing.T) {
	s := newSimulation(t, 1, map[string]int{})
	table := s.tables[0]
	joinedBy := func(join simJoin) *simIndex {
		embed := &simSelection{table: table, columns: []string{"body"}, join: join, list: true}
		root := &simSelection{table: table, columns: []string{"part"}, embeds: []*simSelection{embed}}
		return &simIndex{name: "x", id: table.key, simSelection: root}
	}
	s.define(joinedBy(simJoin{{"a", "b"}}))
	s.settle()
	s.write(table.source, []*simTable{table}, 40)
	for s.member.State().Sources[table.source.name].Commit.End < table.source.head().end {
		s.stream(table.source)
	}

	s.apply(s.member.State().Generations[0], joinedBy(simJoin{{"a", "b"}, {"b", "a"}}), Backfill)
	s.reconcile(s.member.State().Generations[1])
	s.settle()
}

// Only the refill's own search finds the documents whose deletes were lost.
func TestTheEndOfAnEarlierSearchDoesNotEndARefill(t *testing.T) {
	s := newSimulation(t, 1, map[string]int{})
	table := s.tables[0]
	s.define(&simIndex{name: "x", id: table.key, simSelection: &simSelection{table: table, columns: []string{"part"}}})
	s.settle()
	generation := func() *Generation { return s.member.State().Generations[0] }
	id, backfill := generation().ID, &Since{Version: 1, UpTo: s.member.State().Version(generation())}
	s.propose(&Rewrite{Generation: id, Since: backfill})
	s.propose(&ShardsChecked{Stats: []GenerationStats{{Generation: id, Finding: Damaged}}})

	if s.propose(&Rewrite{Generation: id, Found: true, Searched: backfill}); !generation().Refilling() {
		t.Fatal("the backfill's search ended the refill")
	}
	if s.propose(&Rewrite{Generation: id, Found: true, Searched: generation().Since}); generation().Refilling() {
		t.Error("the refill's own search did not end it")
	}
}
