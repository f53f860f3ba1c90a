package raftstate

import (
	"bytes"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// requireStoredRows compares a view with the database as of its last commits.
func (s *simulation) requireStoredRows() {
	view := s.view()
	defer view.Close()
	used, db := columnSet{}, s.database(view.State)
	for _, g := range view.Current() {
		used.addIndex(s.definitionOf(g))
	}
	for _, t := range s.tables {
		stored := view.Table(t.ID)
		if stored == nil && used[t] == nil {
			continue
		}
		if stored == nil || !slices.Equal(stored.Columns, used.of(t)) {
			s.Fatalf("columns %v of %s are in use, and the store has %+v", used.of(t), t.Name, stored)
		}
		s.requireTallies(view, stored)
		s.requirePlainIndexes(view, stored)
		var got, want []string
		s.must(view.Each(&plan.Lookup{Table: t.ID}, model.Probe{}, nil, func(_ model.Key, row model.Row) (bool, error) {
			var kept model.Row
			for column, value := range row.All() {
				if used[t][column] || view.Contents[stored.Space].Untrimmed == nil {
					kept = kept.Append(column, value)
				}
			}
			got = append(got, string(kept))
			return true, nil
		}))
		for _, row := range db.rows(t) {
			want = append(want, string(row.encode(stored.Columns)))
		}
		if counted := view.Contents[stored.Space].Rows; counted != int64(len(got)) {
			s.Fatalf("the store counts %d rows of %s and has %d", counted, t.Name, len(got))
		}
		if view.Load(stored).Phase == Loaded && !t.unnoticed && !slices.Equal(got, want) {
			s.Fatalf("the store has of %s\n%q\nand the database, at that commit,\n%q", t.Name, got, want)
		}
	}
}

// requirePlainIndexes finds a lost entry although no change has needed it yet.
func (s *simulation) requirePlainIndexes(view *View, t *Table) {
	for _, index := range t.Indexes {
		if !index.Plain() || !view.Chores.index(index.Space).done() || view.Load(t).Phase != Loaded {
			continue
		}
		var got, want []string
		s.must(view.Each(&plan.Lookup{Table: t.Schema.ID}, model.Probe{}, nil, func(key model.Key, row model.Row) (bool, error) {
			if index.By.Multiple() {
				for _, probe := range index.By.Probes(row) {
					want = append(want, string(probe.Key)+string(key))
				}
			} else if value, joins := index.By.AppendKey(nil, row); joins {
				want = append(want, string(value)+string(key))
			}
			return true, nil
		}))
		s.must(scan(view.snapshot, areaIndex.prefix(uint32(index.Space)), nil, func(entry, _ []byte) (bool, error) {
			got = append(got, string(entry))
			return true, nil
		}))
		if slices.Sort(want); !slices.Equal(got, slices.Compact(want)) {
			s.Fatalf("an index of %v has\n%q\nand its rows give\n%q", t.Schema, got, want)
		}
	}
}

// requireEqualIndexes is for when no mark is left.
func (s *simulation) requireEqualIndexes() {
	state := s.member.State()
	for _, g := range state.Generations {
		want, _ := s.expected(state, g)
		got := map[model.DocumentID]found{}
		for _, shard := range s.searchIndex(g).shards {
			for id, w := range shard {
				if _, twice := got[id]; twice && w.body != "" {
					s.Fatalf("generation %d has document %s on two shards", g.ID, id)
				} else if w.body != "" {
					got[id] = w.found
				}
			}
		}
		for _, id := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want.documents))) {
			if got[id] != want.documents[id] {
				s.Fatalf("no mark is left, yet generation %d has as document %s\n%v\nand the join gives\n%v", g.ID, id, got[id], want.documents[id])
			}
		}
		if notes := state.Work[g.ID].Notes; notes != want.notes {
			s.Fatalf("generation %d counts %v rejects and shared ids, and has %v", g.ID, notes, want.notes)
		}
		s.saw["an equal index"]++
	}
	s.requireNoLeftovers(state)
}

// requireNoLeftovers looks for keys that nothing will ever read or delete.
func (s *simulation) requireNoLeftovers(state *State) {
	live := [][]byte{[]byte("#")}
	for _, t := range state.Tables {
		live = append(live, areaRow.prefix(uint32(state.rowSpace(t))))
		for _, index := range t.Indexes {
			live = append(live, areaIndex.prefix(uint32(index.Space)))
		}
	}
	for _, g := range state.Generations {
		live = append(live, areaNote.prefix(uint32(g.ID)))
	}
	for name, source := range state.Sources {
		if source.Parts > 0 {
			live = append(live, partPrefix(name))
		}
	}
	iter, err := s.member.db.NewIter(nil)
	s.must(err)
	defer iter.Close()
	for more := iter.First(); more; more = iter.Next() {
		if !slices.ContainsFunc(live, func(prefix []byte) bool { return bytes.HasPrefix(iter.Key(), prefix) }) {
			s.Fatalf("all work is done, and the store still has the key %q", iter.Key())
		}
	}
}
