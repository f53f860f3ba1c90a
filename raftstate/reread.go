package raftstate

import (
	"slices"

	"waldex/internal/model"
)

// shrinkBytes is how much shorter a value must get for its row to be read again. With
// less, a flag that keeps changing in a row that is too large would be read without end.
const shrinkBytes = 1024

const forShrunkRow = "a row that was too large has shrunk"

// mayFitNow lists the left-out columns whose stored values are unusable, if another value
// has shrunk. They may have been shed only because the whole row was too large.
func (a *application) mayFitNow(old, row model.Row, leftOut []model.ColumnNum) []model.ColumnNum {
	var shed []model.ColumnNum
	for _, column := range leftOut {
		if _, unusable := row.Get(column).Unusable(); unusable {
			shed = append(shed, column)
		}
	}
	if shed == nil || a.Format() < 2 {
		return nil
	}
	for column, was := range old.All() {
		is := row.Get(column)
		_, wasUnusable := was.Unusable()
		_, isUnusable := is.Unusable()
		if wasUnusable && !isUnusable || len(was)-len(is) >= shrinkBytes {
			return shed
		}
	}
	return nil
}

// reread has some columns of one row read again, as of a commit or later. During a
// load that reads the row, the stream must have touched it.
func (a *application) reread(t *Table, key model.Key, row model.Row, columns []model.ColumnNum, commit model.LSN) {
	load := &a.Contents.edit(t.Space).Load
	switch {
	case columns == nil:
		return
	case load.Phase == Wanted:
		a.wantAround(t, row, forShrunkRow)
		return
	case load.Emptied:
		a.wantLoad(t, forShrunkRow)
		return
	case load.Phase == Loaded:
		*load = Load{ID: a.index, Phase: Sweeping, ByKey: true}
	}
	columns = slices.Concat(columns, a.lack(t, key).Columns)
	slices.Sort(columns)
	load.Touched = true
	a.set(areaSeen.key(t.Space, key), byStream)
	a.set(areaLacking.key(t.Space, key), mustJSON(lack{Columns: slices.Compact(columns), Moved: commit}))
}
