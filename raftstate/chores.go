package raftstate

import (
	"bytes"
	"slices"

	"waldex/internal/model"
)

// pageRows is how many rows a chore looks at in one entry. Tests lower it.
var pageRows = 4000

// firstKey is below every row's.
var firstKey = model.Key{0}

// Chores is work that grows with a table, and so is done a page at a time, between other
// entries. States share its slices, so they are replaced and never changed.
type Chores struct {
	// Indexes are those that do not match their rows yet, oldest first.
	Indexes []indexChore `json:"indexes,omitempty"`
	// Truncated are the rows that have yet to leave their marks, oldest first.
	Truncated []truncatedRows `json:"truncated,omitempty"`
	// SetAside counts the tables' worth of rows that have ever been among those.
	SetAside uint32 `json:"set_aside,omitempty"`
}

// indexChore is what a join index lacks.
type indexChore struct {
	Table model.TableID `json:"table"`
	Space space         `json:"space"`
	// Unbuilt is set while the rows from this key on are not in it. Changes to them pass it by.
	Unbuilt model.Key `json:"unbuilt,omitempty"`
	// Head and Tail number the first of its queue of far keys, and the next to come.
	Head uint64 `json:"head,omitempty"`
	Tail uint64 `json:"tail,omitempty"`
}

func (c indexChore) done() bool { return c.Unbuilt == nil && c.Head == c.Tail }

func (c indexChore) covers(key model.Key) bool {
	return c.Unbuilt == nil || bytes.Compare(key, c.Unbuilt) < 0
}

// index gives a chore that is done if the index has none.
func (c *Chores) index(index space) indexChore {
	for _, chore := range c.Indexes {
		if chore.Space == index {
			return chore
		}
	}
	return indexChore{Space: index}
}

func (c *Chores) setIndex(chore indexChore) {
	c.Indexes = slices.Clone(c.Indexes)
	if i := slices.IndexFunc(c.Indexes, func(other indexChore) bool { return other.Space == chore.Space }); i >= 0 {
		c.Indexes[i] = chore
	} else {
		c.Indexes = append(c.Indexes, chore)
	}
	c.Indexes = nilIfEmpty(slices.DeleteFunc(c.Indexes, indexChore.done))
}

// nilIfEmpty makes a list what it is after a restart.
func nilIfEmpty[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}

// HasChores reports whether a Maintain would do anything.
func (s *State) HasChores() bool {
	queued := func(chore indexChore) bool { return chore.Head != chore.Tail }
	return s.Chores.Truncated != nil || slices.ContainsFunc(s.Chores.Indexes, queued) || slices.ContainsFunc(s.Chores.Indexes, s.buildable)
}

// buildable holds a build back while a load would have it do its work twice. Those of one
// table go in order, so a join table's aggregate finds the index of its links whole.
func (s *State) buildable(chore indexChore) bool {
	if chore.Unbuilt == nil || s.Load(s.Table(chore.Table)).Phase != Loaded {
		return false
	}
	index := s.Table(chore.Table).indexAt(chore.Space)
	return index.Onward == nil || s.Chores.index(index.FarSpace).done() && s.Load(s.Table(index.Onward.To.Table)).Phase == Loaded
}

// indexing reports whether any of a generation's join indexes is being built.
func (s *State) indexing(g *Generation) bool {
	if s.Chores.Indexes == nil || g.HasParts() {
		return false
	}
	for _, like := range g.Plan.JoinIndexes() {
		if index := s.Table(like.By.Table).index(like); index != nil && s.Chores.index(index.Space).Unbuilt != nil {
			return true
		}
	}
	return false
}

// Maintain does a page of the chores.
type Maintain struct{}

func (*Maintain) apply(a *application) error {
	if !a.HasChores() {
		return ErrStale
	}
	if a.Chores.Truncated != nil {
		a.markTruncated()
	} else if i := slices.IndexFunc(a.Chores.Indexes, a.buildable); i >= 0 {
		a.build(a.Chores.Indexes[i])
	}
	return nil
}

func (a *application) build(chore indexChore) {
	t := a.Table(chore.Table)
	index := t.indexAt(chore.Space)
	chore.Unbuilt = a.page(a.rowSpace(t), chore.Unbuilt, func(key model.Key, row model.Row) { a.reindex(index, key, nil, row) })
	a.Chores.setIndex(chore)
	if chore.Unbuilt == nil {
		for _, g := range t.users {
			a.reconsider(g.ID)
		}
	}
}

// reconsider has reconcile look at a generation, which may have waited for a chore.
func (a *application) reconsider(id model.GenerationID) {
	a.edit()
	a.Generation(id)
}

// page visits some rows from a key on, and gives the key to go on from, or nil.
func (a *application) page(rows space, from model.Key, visit func(model.Key, model.Row)) (next model.Key) {
	looked, size := 0, 0
	a.scan(areaRow.prefix(uint32(rows)), from, func(key, row []byte) bool {
		if looked == pageRows || size >= pageBytes || a.full() && looked > 0 {
			next = bytes.Clone(key)
			return false
		}
		looked, size = looked+1, size+len(row)
		visit(key, row)
		return true
	})
	return next
}

// pageBytes ends a page of wide rows early.
const pageBytes = 8 << 20
