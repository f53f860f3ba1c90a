package raftstate

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"waldex/internal/aggregate"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// An aggregate through a join table has two indexes. The far table's is like any other. The join
// table's adds up, for each link, the far tally that it leads to. One far row may have any
// number of links, so they are brought up to date from a queue, a page in each entry.

// section is the first byte of a key in the space of an index with an aggregate.
type section byte

const (
	sectionTally section = 't' // lookup key: the tally of its rows
	sectionRank  section = 'r' // lookup key, rank: the tally of the rows with that value, for min and max

	// An index of a join table has these too.
	sectionLink  section = 'l' // row key: what the row has added to its tally
	sectionQueue section = 'q' // number: a far key whose tally has changed
	sectionStale section = 's' // that far key: where the reading of its links goes on
)

func (s section) key(index space, parts ...model.Key) []byte {
	key := append(areaIndex.prefix(uint32(index)), byte(s))
	for _, part := range parts {
		key = append(key, part...)
	}
	return key
}

var flawed = aggregate.Tally{Flawed: 1}

// tally is that of one row. It depends on nothing else, so the old row of a change says what to take out.
func (index *joinIndex) tally(row model.Row) aggregate.Tally {
	if index.aggregator == nil {
		return flawed
	}
	one, err := index.aggregator.Of(row)
	if err != nil || len(one.Value) > longestRank {
		return flawed
	}
	return one
}

// share is what one row adds to the tally of a lookup key.
type share struct {
	value model.Key
	aggregate.Tally
}

func (a *application) retally(index *joinIndex, old, row model.Row) {
	var was, is share
	was.value, is.value = a.keysBy(&index.By, old, row)
	if was.value != nil {
		was.Tally = index.tally(old)
	}
	if is.value != nil {
		is.Tally = index.tally(row)
	}
	a.exchange(index, &was, &is)
}

// relink is retally for a row of a join table. Its far rows may have changed since it was tallied, so its share is stored.
func (a *application) relink(index *joinIndex, key model.Key, old, row model.Row) {
	a.readBack()
	var was, is share
	was.value, is.value = a.keysBy(&index.By, old, row)
	entry := sectionLink.key(index.Space, key)
	if was.value != nil {
		was.Tally = aggregate.Parse(a.get(nil, entry))
	}
	if is.value != nil {
		is.Tally = a.reached(index, row)
	}
	switch changed := a.exchange(index, &was, &is); {
	case changed && is.Empty():
		a.delete(entry)
	case changed:
		a.set(entry, is.Append(nil))
	}
}

// reached tallies the far rows of a link.
func (a *application) reached(index *joinIndex, link model.Row) (total aggregate.Tally) {
	if where := index.Onward.Where; where != nil {
		switch matches, err := where.Matches(link, nil); {
		case err != nil:
			return flawed
		case !matches:
			return total
		}
	}
	for _, column := range index.Onward.From.Reads() {
		if _, err := plan.ColumnOf(link, column); err != nil {
			return flawed
		}
	}
	for _, probe := range index.Onward.From.Probes(link) {
		far := aggregate.Parse(a.get(nil, sectionTally.key(index.FarSpace, probe.Key)))
		total.Add(&far)
	}
	return total
}

// exchange puts one share in the place of another, and reports whether they differ.
func (a *application) exchange(index *joinIndex, was, is *share) (changed bool) {
	if was.Empty() && is.Empty() || bytes.Equal(was.value, is.value) && bytes.Equal(was.Append(nil), is.Append(nil)) {
		return false
	}
	a.readBack()
	if !is.Empty() {
		a.addShare(index.Space, is)
		a.outdateLinks(index, is.value)
	}
	if !was.Empty() {
		a.removeShare(index.Space, was)
		a.outdateLinks(index, was.value)
	}
	return true
}

func (a *application) addShare(index space, s *share) {
	a.editTally(sectionTally.key(index, s.value), func(t *aggregate.Tally) { t.Add(&s.Tally) })
	if s.Rank != nil {
		a.editTally(sectionRank.key(index, s.value, s.Rank), func(t *aggregate.Tally) { t.Count, t.Value = t.Count+1, s.Value })
	}
}

func (a *application) removeShare(index space, s *share) {
	last := false
	if s.Rank != nil {
		a.editTally(sectionRank.key(index, s.value, s.Rank), func(t *aggregate.Tally) {
			t.Count--
			last = t.Count == 0
		})
	}
	a.editTally(sectionTally.key(index, s.value), func(t *aggregate.Tally) {
		t.Remove(&s.Tally)
		if !last || !bytes.Equal(t.Rank, s.Rank) {
			return
		}
		// Starting at the value that went, this steps over no key that was deleted before it.
		t.Rank, t.Value = nil, nil
		if t.Count > 0 {
			a.scanWritten(sectionRank.key(index, s.value), s.Rank, func(rank, next []byte) bool {
				t.Rank, t.Value = bytes.Clone(rank), bytes.Clone(aggregate.Parse(next).Value)
				return false
			})
		}
	})
}

func (a *application) editTally(key []byte, edit func(*aggregate.Tally)) {
	t := aggregate.Parse(a.get(nil, key))
	edit(&t)
	if t.Empty() {
		a.delete(key)
	} else {
		a.set(key, t.Append(nil))
	}
}

// outdateLinks queues the links that lead to a far key whose tally has changed.
func (a *application) outdateLinks(far *joinIndex, value model.Key) {
	for table, index := range a.madeFrom(far) {
		chore := a.Chores.index(index)
		if bytes.Equal(chore.Unbuilt, firstKey) {
			continue
		}
		stale := sectionStale.key(index, value)
		if a.get(nil, stale) == nil {
			a.set(queueKey(index, chore.Tail), value)
			chore.Table, chore.Tail = table, chore.Tail+1
			a.Chores.setIndex(chore)
		}
		a.set(stale, firstKey)
	}
}

// madeFrom yields the indexes that add up a far one's tallies, with their tables.
func (l *Layout) madeFrom(far *joinIndex) iter.Seq2[model.TableID, space] {
	return func(yield func(model.TableID, space) bool) {
		for _, id := range far.Links {
			for _, index := range l.Table(id).Indexes {
				if index.FarSpace == far.Space && !yield(id, index.Space) {
					return
				}
			}
		}
	}
}

func queueKey(index space, number uint64) []byte {
	return binary.BigEndian.AppendUint64(sectionQueue.key(index), number)
}

// refreshLinks works off a page of the queues. Every entry ends with it, so most changes leave nothing queued.
func (a *application) refreshLinks() {
	room := pageRows
	for _, chore := range a.Chores.Indexes {
		if chore.Head == chore.Tail {
			continue
		}
		a.readBack()
		for ; chore.Head < chore.Tail && room > 0; room-- {
			entry := queueKey(chore.Space, chore.Head)
			// The queue is erased with the join table's rows.
			if value := a.get([]byte{}, entry); value != nil && !a.refreshLinksTo(&chore, value, &room) {
				break
			}
			a.delete(entry)
			chore.Head++
		}
		a.Chores.setIndex(chore)
	}
}

// refreshLinksTo reports whether it had room for all links to a far key.
func (a *application) refreshLinksTo(chore *indexChore, value model.Key, room *int) (done bool) {
	t := a.Layout.Table(chore.Table)
	index, rows := t.indexAt(chore.Space), a.rowSpace(t)
	stale := sectionStale.key(chore.Space, value)
	// Where the table's own key leads to the links, a row's key starts with the far key.
	prefix, keyStart := areaRow.key(rows, value), value
	if plain := t.plainIndex(&index.Onward.From); plain != nil {
		prefix, keyStart = areaIndex.key(plain.Space, value), nil
	}
	from := a.get(nil, stale)
	if bytes.Equal(from, firstKey) {
		from = nil
	}
	done = true
	a.scanWritten(prefix, from, func(rest, _ []byte) bool {
		if *room == 0 {
			done = false
			a.set(stale, rest)
			return false
		}
		*room--
		if key := slices.Concat(keyStart, rest); chore.covers(key) {
			link := a.get(nil, areaRow.key(rows, key))
			a.relink(index, key, link, link)
		}
		return true
	})
	if done {
		a.delete(stale)
	}
	return done
}

// forgetFar starts anew the indexes that were made from a table whose rows are erased at a stroke.
func (a *application) forgetFar(t *Table) {
	for i := range t.Indexes {
		for table, index := range a.madeFrom(&t.Indexes[i]) {
			a.deletePrefix(areaIndex.prefix(uint32(index)))
			a.Chores.setIndex(indexChore{Table: table, Space: index, Unbuilt: firstKey})
		}
	}
}
