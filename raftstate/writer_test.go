package raftstate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/crc32"
	"slices"

	"waldex/assembler"
	"waldex/internal/model"
)

// This file does what the leader does towards OpenSearch, and is that OpenSearch.

// searchIndex keeps, as external versions do, the first write of the highest
// version of each id on each shard.
type searchIndex struct {
	shards []map[model.DocumentID]write
}

// write is one item of a bulk request. With no body it is a tombstone.
type write struct {
	found
	index   *searchIndex
	id      model.DocumentID
	version model.Version
}

func (w write) arrive() {
	shard := w.index.shards[int(crc32.ChecksumIEEE([]byte(cmp.Or(w.routing, string(w.id)))))%len(w.index.shards)]
	if shard[w.id].version < w.version {
		shard[w.id] = w
	}
}

func (s *simulation) searchIndex(g *Generation) *searchIndex {
	if s.indexes[g.ID] == nil {
		s.indexes[g.ID] = &searchIndex{}
		for range 1 + s.IntN(3) {
			s.indexes[g.ID].shards = append(s.indexes[g.ID].shards, map[model.DocumentID]write{})
		}
	}
	return s.indexes[g.ID]
}

// simPage is the writes of a page that have yet to arrive, and the record that follows them.
type simPage struct {
	writes []write
	record *Drained
}

type laneID struct {
	generation model.GenerationID
	lane       model.Lane
}

// drain takes one step in a lane: it builds a page, lets some writes arrive, or
// records a page. The next page may be built while one is on its way.
func (s *simulation) drain(g *Generation, number model.Lane) {
	state, id := s.member.State(), laneID{g.ID, number}
	pages := s.pages[id]
	_, drainable := state.Drainable(g, number)
	switch {
	case len(pages) == 0:
		if !drainable {
			return
		}
		if lane := state.Work[g.ID].Lanes[number]; lane.Sealed.Marks > 0 && state.Version(g) > lane.Sealed.Floor {
			s.pages[id] = []*simPage{s.page(g, number, lane.Epoch-1, lane.Resume)}
		} else if lane.Sealed.Marks > 0 {
			s.raiseVersion(g)
		}
	case len(pages) == 1 && pages[0].record.Resume != nil && drainable && g.Revision == pages[0].record.Revision && s.oneIn(2):
		s.pages[id] = append(pages, s.page(g, number, pages[0].record.Epoch, *pages[0].record.Resume))
	case len(pages[0].writes) > 0:
		p := pick(s.dice, pages...)
		arrived := min(len(p.writes), 1+s.IntN(6))
		for _, w := range p.writes[:arrived] {
			s.arrive(w)
			if s.oneIn(4) {
				s.late = append(s.late, w)
			}
		}
		p.writes = p.writes[arrived:]
	case s.propose(pages[0].record):
		s.pages[id] = pages[1:]
	default:
		s.abandon(id)
	}
}

func (s *simulation) arrive(w write) {
	s.tracef("write %q routing %q at %d: %.120s", w.id, w.routing, w.version, w.body)
	w.arrive()
}

// abandon gives up a lane's pages. Some of their writes may still arrive.
func (s *simulation) abandon(id laneID) {
	for _, p := range s.pages[id] {
		s.late = append(s.late, p.writes[s.IntN(len(p.writes)+1):]...)
	}
	delete(s.pages, id)
}

func (s *simulation) arriveLate() {
	if len(s.late) > 0 {
		i := s.IntN(len(s.late))
		s.arrive(s.late[i])
		s.late = slices.Delete(s.late, i, i+1)
	}
}

func (s *simulation) raiseVersion(g *Generation) {
	source := s.source(pick(s.dice, g.Sources...))
	if source.head().end == s.member.State().Sources[source.name].Commit.End {
		source.fence()
	}
}

func (s *simulation) page(g *Generation, lane model.Lane, epoch Epoch, from Bookmark) *simPage {
	view := s.view()
	defer view.Close()
	build, err := assembler.New(g.Plan)
	s.must(err)
	p := &simPage{record: &Drained{Generation: g.ID, Revision: g.Revision, Lane: lane, Epoch: epoch, Version: view.Version(g), From: from}}
	documents := build.NewPage(&counted{View: view, saw: s.saw})
	frontier, _ := view.Drainable(g, lane)
	documents.Frontier = model.Key(frontier)
	s.collect(view, documents, p.record)
	s.tracef("page of generation %d, %s lane, epoch %d, at %d", g.ID, lane, epoch, p.record.Version)

	want, exact := s.expected(view.State, g)
	s.must(documents.Documents(func(doc model.Document) error {
		w := write{found: found{routing: doc.Routing}, index: s.searchIndex(g), id: doc.ID, version: p.record.Version}
		switch doc.Action {
		case model.Write:
			var fields any
			s.must(json.Unmarshal(doc.Body, &fields))
			if w.body = string(mustJSON(fields)); exact && w.found != want.documents[doc.ID] {
				s.Fatalf("at version %d, document %s is built as\n%v\nand the join gives\n%v", w.version, doc.ID, w.found, want.documents[doc.ID])
			}
			if s.saw["a document"]++; frontier != nil {
				s.saw["a document of a build that trails its loads"]++
			}
		case model.Vacate:
			w.version--
			s.saw["a change of routing"]++
		default:
			if there, is := want.documents[doc.ID]; exact && is {
				s.Fatalf("at version %d, document %s is left out, and the join gives %v", w.version, doc.ID, there)
			}
		}
		if doc.Action != model.Vacate {
			s.note(view, p.record, Rejected, doc.Reject != "", doc)
			s.note(view, p.record, Shared, doc.Shared, doc)
		}
		if doc.Action != model.Skip {
			p.writes = slices.Insert(p.writes, s.IntN(len(p.writes)+1), w)
		}
		return nil
	}))
	return p
}

func (s *simulation) collect(view *View, documents *assembler.Page, record *Drained) {
	cursor, size := record.From.Cursor, pick(s.dice, 1, 3, 10, 100)
	s.must(view.Marks(view.Generation(record.Generation), record.Lane, record.Epoch, record.From.Mark, size, func(mark model.Mark) (more bool, err error) {
		mark.Value = bytes.Clone(mark.Value)
		room := size - documents.Len()
		if room <= 0 {
			record.Resume = &Bookmark{Mark: mark}
			return false, nil
		}
		if record.Lane == model.Bulk || mark.Edge == model.RootEdge || mark.Edge == model.IDEdge {
			if _, cursor, err = documents.Add(mark, cursor, room); cursor != nil {
				record.Resume = &Bookmark{Mark: mark, Cursor: cursor}
				s.saw["a page that ends inside a mark"]++
			}
			return cursor == nil, err
		}
		fits, err := documents.TryAdd(mark, 1+s.IntN(4))
		if !fits {
			record.Deferred = append(record.Deferred, mark)
			s.saw["a mark that moves to the bulk lane"]++
		}
		return true, err
	}))
}

func (s *simulation) note(view *View, record *Drained, kind NoteKind, holds bool, doc model.Document) {
	had, err := view.HasNote(record.Generation, kind, doc.ID)
	if s.must(err); holds {
		record.Noted[kind] = append(record.Noted[kind], model.Reject{ID: doc.ID, Routing: doc.Routing, Version: record.Version})
	} else if had {
		record.Cleared[kind] = append(record.Cleared[kind], doc.ID)
	}
}
