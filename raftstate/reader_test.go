package raftstate

import (
	"slices"

	"waldex/internal/model"
)

// This file does what the leader does towards Postgres, one small step at a time:
// it streams, and it loads tables.

// session is one connection to a slot.
type session struct {
	layout *Layout
	place  Place
	// parts have been staged of the next transaction, with sent of its changes.
	parts, sent int
}

func (s *simulation) stream(source *simSource) {
	state := s.member.State()
	stored := state.Sources[source.name]
	switch {
	case stored == nil:
		return
	case !state.Needs(source.name):
		s.propose(&ForgetSource{Source: source.name})
		return
	case stored.Slot == Unclaimed:
		s.propose(&ClaimSlot{Source: source.name})
		return
	case stored.Slot == Claimed:
		s.propose(&SlotMade{Source: source.name, Revision: stored.Revision, At: source.fence()})
		return
	case source.layout == nil:
		source.session = session{layout: state.Layout, place: Place{Source: source.name, Revision: stored.Revision, After: stored.Commit.End}}
	}
	if waiting := source.wal[source.find(source.place.After)+1:]; len(waiting) > 0 && !s.send(source, waiting) {
		source.session = session{}
	}
}

// send proposes a part of the first waiting transaction, or its end and maybe some more.
func (s *simulation) send(source *simSource, waiting []simCommit) (accepted bool) {
	rest := waiting[0].changes[source.sent:]
	if len(rest) > 1 && s.oneIn(2) {
		size := 1 + s.IntN(len(rest))
		part := &Part{Place: source.place, Number: source.parts, Changes: decodeChanges(source.layout, rest[:size])}
		source.parts, source.sent = source.parts+1, source.sent+size
		return s.propose(part)
	}
	entry := &Transactions{Place: source.place, Parts: source.parts, Large: s.oneIn(8), Changes: decodeChanges(source.layout, rest)}
	entry.Last.End = waiting[0].end
	for _, next := range waiting[1 : 1+s.IntN(len(waiting))] {
		entry.Changes, entry.Last.End = append(entry.Changes, decodeChanges(source.layout, next.changes)...), next.end
	}
	source.place.After, source.parts, source.sent = entry.Last.End, 0, 0
	accepted = s.propose(entry)
	if accepted && s.oneIn(20) && s.propose(entry) {
		s.Fatal("the same transactions were accepted twice")
	}
	return accepted
}

// disconnect makes Postgres send the unfinished transaction again from its start.
func (s *simulation) disconnect(source *simSource) {
	if source.parts > 0 {
		s.saw["a transaction that is sent again"]++
	}
	source.session = session{}
}

// pending is a command of a load that waits for the stream to pass a fence.
type pending struct {
	command Command
	fence   model.LSN
}

// load takes one step of a table's load, if it has one.
func (s *simulation) load(t *simTable) {
	state := s.member.State()
	stored := state.Table(t.ID)
	if stored == nil || stored.Lost || state.Sources[t.source.name].Slot != Made {
		return
	}
	if state.Contents[stored.Space].Untrimmed != nil && s.oneIn(2) {
		s.propose(&Trim{Table: t.ID})
		return
	}
	if next, waits := s.loads[t]; waits {
		// Proposing too early must do no harm either.
		if passed := state.Sources[t.source.name].Commit.End >= next.fence; passed || s.oneIn(8) {
			if s.propose(next.command) || passed {
				delete(s.loads, t)
			}
		} else {
			s.stream(t.source)
		}
		return
	}
	load := state.Load(stored)
	chunk := &Chunk{LoadID: LoadID{Table: t.ID, Load: load.ID}, Sees: load.Began}
	var rows []simRow
	switch load.Phase {
	case Loaded:
		return
	case Wanted:
		fence := t.source.fence()
		s.loads[t] = pending{&StartLoad{LoadID: chunk.LoadID, Fence: fence}, fence}
		return
	case Reading:
		rows = slices.DeleteFunc(s.read(t, chunk.Sees), func(row simRow) bool { return load.After != nil && t.keyOf(row) <= load.After[0] })
		if size := 1 + s.IntN(4); len(rows) < size {
			chunk.Last, chunk.Sweeps = true, load.ID%2 == 0
		} else {
			rows, chunk.After = rows[:size], []string{t.keyOf(rows[size-1])}
		}
	case Sweeping:
		keys := s.lacking(stored)
		if keys == nil {
			if state.Contents[stored.Space].Bundled.Runs > 0 {
				s.saw["a page of bundles"]++
			}
			s.propose(&Sweep{LoadID: chunk.LoadID})
			s.requireStoredRows()
			return
		}
		s.saw["a row that is read again by key"]++
		chunk.Sees = state.Sources[t.source.name].Commit.End
		rows = slices.DeleteFunc(s.read(t, chunk.Sees), func(row simRow) bool { return !slices.Contains(keys, t.keyOf(row)) })
	}
	if !s.settling && s.oneIn(2) {
		s.write(t.source, []*simTable{t}, 1+s.IntN(4))
	}
	for _, row := range rows {
		chunk.Rows = chunk.Rows.Append(model.Change{Op: model.Insert, New: row.encode(stored.Columns)})
	}
	chunk.Fence = t.source.fence()
	s.tracef("read %s: %s", t.Name, mustJSON(rows))
	s.loads[t] = pending{chunk, chunk.Fence}
}

// read gives a table's rows as of some moment from a commit on: later commits may
// be in the stream and yet not visible.
func (s *simulation) read(t *simTable, sees model.LSN) []simRow {
	return pick(s.dice, t.source.wal[t.source.find(sees):]...).after.rows(t)
}

func (s *simulation) lacking(t *Table) (keys []string) {
	view := s.view()
	defer view.Close()
	identities, err := view.Lacking(t, 1+s.IntN(3))
	s.must(err)
	for _, identity := range identities {
		keys = append(keys, string(slices.Concat(identity...)))
	}
	return keys
}
