package raftstate

import (
	"bytes"
	"encoding/binary"
	"sort"

	"waldex/internal/model"
)

// A table with no key is stored as copies of its rows' values, numbered without gaps.
//
// Adding a copy twice is not harmless, as writing a keyed row is, so a load cannot let the
// stream win. It counts each row's copies as of one snapshot, and notes each change of the
// stream with its transaction. The sweep adds to a count the changes that the snapshot did
// not see, and makes the stored copies so many. Both are in areaSeen, a row's count first:
//
//	digest: count, row
//	digest, entry, step, direction: transaction

const (
	removed byte = iota
	added
)

// changeCopies applies a change of the stream.
func (a *application) changeCopies(t *Table, change model.Change) {
	if bytes.Equal(change.Old, change.New) {
		for _, w := range t.watchers {
			if w.edge.AnyChange {
				a.markChange(w, change.New.Digest().Copy(0), nil, change.New)
			}
		}
		return
	}
	if change.Old != nil {
		digest := a.noteCopy(t, change.Old, removed, change.XID)
		if have := a.copies(t, digest); have > 0 {
			a.replace(t, digest.Copy(have-1), change.Old, nil)
		} else if a.Load(t).Phase == Loaded {
			a.wantLoad(t, "a change came for a row that was not stored")
		}
	}
	if change.New != nil {
		digest := a.noteCopy(t, change.New, added, change.XID)
		a.replace(t, digest.Copy(a.copies(t, digest)), nil, change.New)
	}
}

// noteCopy records a change for a load, if one is under way.
func (a *application) noteCopy(t *Table, row model.Row, direction byte, xid uint32) (digest model.Key) {
	digest = row.Digest()
	if a.Load(t).tracking() {
		a.countCopies(t, digest, row, 0)
		key := binary.BigEndian.AppendUint64(areaSeen.key(t.Space, digest), a.index)
		key = binary.BigEndian.AppendUint64(key, uint64(a.Step))
		a.set(append(key, direction), binary.BigEndian.AppendUint32(nil, xid))
	}
	return digest
}

// copies counts the stored ones.
func (a *application) copies(t *Table, digest model.Key) int {
	lacks := func(number int) bool { return a.get(nil, areaRow.key(a.rowSpace(t), digest.Copy(number))) == nil }
	lacking := 0
	for !lacks(lacking) {
		lacking = 2*lacking + 1
	}
	return sort.Search(lacking, lacks)
}

// countCopies adds to a load's count of a row. Even 0 has the sweep look at the row.
func (a *application) countCopies(t *Table, digest model.Key, row model.Row, more uint64) {
	key := areaSeen.key(t.Space, digest)
	if counted := a.get(nil, key); counted != nil && more == 0 {
		return
	} else if counted != nil {
		more += binary.BigEndian.Uint64(counted)
	}
	a.set(key, append(binary.BigEndian.AppendUint64(nil, more), row...))
}

func (c *Chunk) applyKeyless(a *application, t *Table, load *Load) error {
	if load.Phase != Reading || c.Snapshot == nil || load.Snapshot != nil && !model.SameJSON(load.Snapshot, c.Snapshot) {
		return ErrStale
	}
	a.readsBack, load.Snapshot = true, c.Snapshot
	for change := range c.Rows.all() {
		if load.Read++; !load.Emptied {
			a.countCopies(t, change.New.Digest(), change.New, 1)
		}
	}
	if c.Last {
		load.Phase = Sweeping
	}
	return nil
}

// sweepKeyless does some of the sweep, and reports whether more may follow.
func (a *application) sweepKeyless(t *Table, load *Load) (unfinished bool) {
	switch {
	case load.Emptied:
		return false
	case load.Fresh || load.Counted:
		return a.settleCopies(t.unwatchedIn(load), load)
	}
	looked, from := 0, load.Swept
	load.Swept, load.Counted = nil, true
	a.readsBack = true
	a.scan(areaRow.prefix(uint32(a.rowSpace(t))), from, func(key, row []byte) bool {
		if looked++; looked > sweepRows || a.full() {
			load.Swept, load.Counted = bytes.Clone(key), false
			return false
		}
		a.countCopies(t, key[:model.DigestLength], row, 0)
		return true
	})
	return true
}

// settleCopies makes the stored copies of some rows as many as the table has.
func (a *application) settleCopies(t *Table, load *Load) (unfinished bool) {
	var (
		digest model.Key
		row    model.Row
		want   int
	)
	a.readsBack = true
	budget := sweepRows
	spent := func() bool { return budget <= 0 || a.full() }
	settle := func() (settled bool) {
		have := a.copies(t, digest)
		for want = max(want, 0); have != want && !spent(); budget-- {
			if have < want {
				a.replace(t, digest.Copy(have), nil, row)
				have++
			} else {
				have--
				a.replace(t, digest.Copy(have), row, nil)
			}
		}
		budget--
		return have == want
	}
	a.scan(areaSeen.prefix(uint32(t.Space)), load.Swept, func(key, value []byte) bool {
		switch {
		case len(key) == model.DigestLength:
			if unfinished = digest != nil && !settle(); !unfinished {
				digest, row, want = bytes.Clone(key), bytes.Clone(value[8:]), int(binary.BigEndian.Uint64(value))
				unfinished = spent()
			}
		case load.Snapshot.Sees(binary.BigEndian.Uint32(value)):
		case key[len(key)-1] == added:
			want++
		default:
			want--
		}
		return !unfinished
	})
	unfinished = unfinished || digest != nil && !settle()
	load.Swept = digest
	return unfinished
}
