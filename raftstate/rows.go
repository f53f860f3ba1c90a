package raftstate

import (
	"bytes"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// row reads a stored row, or gives nil. It is valid until the next call.
func (a *application) row(t *Table, key model.Key) model.Row {
	a.scratch.key = areaRow.appendKey(a.scratch.key[:0], a.rowSpace(t), key)
	row := a.get(a.scratch.old, a.scratch.key)
	if row != nil {
		a.scratch.old = row
	}
	return row
}

// replace is the one way in which a row is written: with its index entries and
// its marks. A nil row is none.
func (a *application) replace(t *Table, key model.Key, old, row model.Row) {
	if bytes.Equal(old, row) {
		return
	}
	a.scratch.key = areaRow.appendKey(a.scratch.key[:0], a.rowSpace(t), key)
	switch {
	case row == nil:
		a.delete(a.scratch.key)
		a.Contents.edit(t.Space).Rows--
	case old == nil:
		a.Contents.edit(t.Space).Rows++
		fallthrough
	default:
		a.set(a.scratch.key, row)
	}
	for i := range t.Indexes {
		if index := &t.Indexes[i]; a.Chores.index(index.Space).covers(key) {
			a.reindex(index, key, old, row)
		}
	}
	for _, w := range t.watchers {
		a.markChange(w, key, old, row)
	}
	if old != nil && a.Chores.Truncated != nil {
		a.markAhead(t, key, old)
	}
}

// keysBy gives the keys of two rows by a lookup, each nil if there is no such
// row or it joins nothing.
func (a *application) keysBy(by *plan.Lookup, old, row model.Row) (before, after model.Key) {
	keyBy := func(buffer *model.Key, row model.Row) model.Key {
		joins := row != nil
		if joins {
			*buffer, joins = by.AppendKey((*buffer)[:0], row)
		}
		if !joins {
			return nil
		}
		return *buffer
	}
	return keyBy(&a.scratch.before, old), keyBy(&a.scratch.after, row)
}

// merge makes a row of the table's stored columns, taking from old those that
// partial lacks, and lists these.
func (a *application) merge(t *Table, partial, old model.Row) (row model.Row, leftOut []model.ColumnNum) {
	row = a.scratch.merged[:0]
	for _, column := range t.Columns {
		value := partial.Get(column)
		if value == nil {
			leftOut = append(leftOut, column)
			value = old.Get(column)
		}
		if value != nil {
			row = row.Append(column, value)
		}
	}
	a.scratch.merged = row
	return row, leftOut
}

// Trim takes the columns that are out of use out of some of a table's rows.
type Trim struct {
	Table model.TableID `json:"table"`
}

func (c *Trim) apply(a *application) error {
	t := a.Table(c.Table)
	if t == nil || a.Contents.edit(t.Space).Untrimmed == nil {
		return ErrStale
	}
	contents, looked := a.Contents.edit(t.Space), 0
	from := contents.Untrimmed
	contents.Untrimmed = nil
	a.scan(areaRow.prefix(uint32(a.rowSpace(t))), from, func(key, old []byte) bool {
		looked++
		if looked > sweepRows || a.full() {
			contents.Untrimmed = bytes.Clone(key)
			return false
		}
		row, kept := a.merge(t, nil, old)
		if !a.Load(t).reads(row) {
			a.reread(t, key, row, a.mayFitNow(old, row, kept), a.Sources[c.Table.Source].Commit.End)
		}
		a.replace(t, key, old, row)
		return true
	})
	return nil
}

// discard empties a table, and gives the prefixes to delete for that. Rows that a chore has yet to mark are left to it.
func (a *application) discard(t *Table) [][]byte {
	contents := a.Contents.edit(t.Space)
	contents.Rows, contents.Bundled = 0, Bundled{}
	if a.Chores.reads(a.rowSpace(t)) {
		a.newRowSpace(t)
	}
	prefixes := append(slices.Concat(t.loadPrefixes(), t.bundlePrefixes()), areaRow.prefix(uint32(a.rowSpace(t))))
	for _, index := range t.Indexes {
		prefixes = append(prefixes, areaIndex.prefix(uint32(index.Space)))
	}
	return prefixes
}

func (t *Table) loadPrefixes() [][]byte {
	return [][]byte{areaSeen.prefix(uint32(t.Space)), areaLacking.prefix(uint32(t.Space))}
}
