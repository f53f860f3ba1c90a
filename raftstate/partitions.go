package raftstate

import (
	"bytes"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const forPartitions = "some of its partitions changed"

// whole reports whether the load reads every row.
func (l Load) whole() bool { return l.Phase != Loaded && !l.ByKey && l.Region == nil }

// reads reports whether the load's chunks bring a row, if the table has it.
func (l Load) reads(row model.Row) bool { return l.whole() || l.Region.Contains(row) }

// wantRegion has some rows of a table loaded again. A load that is under way ends
// first, so that daily partitions cannot keep a long one from ending.
func (a *application) wantRegion(t *Table, region plan.Region) {
	load := &a.Contents.edit(t.Space).Load
	switch {
	case region == nil:
	case load.tracking():
		load.Next = load.Next.Or(region)
	case load.whole():
		a.wantLoad(t, forPartitions)
	default:
		*load = Load{ID: a.index, Phase: Wanted, Reason: forPartitions, Region: load.Region.Or(region), Unread: load.Unread}
	}
}

// wantAround has a row loaded again, with its partition or else its table. No load may be under way.
func (a *application) wantAround(t *Table, row model.Row, reason string) {
	switch partitioning := t.Schema.Partitioning; {
	case a.Load(t).reads(row):
	case partitioning == nil:
		a.wantLoad(t, reason)
	default:
		a.wantRegion(t, partitioning.Around(row))
	}
}

// wantOpen follows a change in a partition that the table's description lacks. If that
// one took the place of a known one, the next description will show it.
func (a *application) wantOpen(t *Table) {
	if partitioning := t.Schema.Partitioning; partitioning != nil {
		a.wantRegion(t, partitioning.Open)
	} else {
		a.wantLoad(t, forPartitions)
	}
}

// repartition loads what came, went or was emptied since the table's last description.
func (a *application) repartition(t *Table, schema *plan.Table) {
	if schema.Partitioning == nil || t.Schema.Partitioning == nil {
		return
	}
	change := schema.Partitioning.Since(t.Schema.Partitioning)
	unread := slices.Concat(a.Load(t).Unread, change.Attached)
	unseen := slices.ContainsFunc(change.Altered, func(leaf model.OID) bool { return slices.Contains(unread, leaf) })
	if unseen && slices.ContainsFunc(t.watchers, watcher.joinedByQuery) {
		a.wantLoad(t, "a query may have seen rows of a partition that were gone before they were stored")
		return
	}
	a.wantRegion(t, change.Region)
	if load := &a.Contents.edit(t.Space).Load; load.Phase != Loaded {
		load.Unread = unread
	}
}

// queried reports whether documents are made of what Postgres has, and not of the stored rows.
func (w watcher) queried() bool {
	return w.generation.Plan.Query != nil && !w.generation.Phase.Waiting()
}

func (w watcher) joinedByQuery() bool { return w.queried() && w.number != model.RootEdge }

// markQueried marks a row's documents for queries, which may have seen it
// otherwise while it was away, or read columns of it that are not stored.
func (a *application) markQueried(t *Table, key model.Key, row model.Row) {
	for _, w := range t.watchers {
		if w.queried() {
			a.markChange(w, key, nil, row)
		}
	}
}

// markUnstored follows a change to a row of an attached partition that is yet to be read.
// A query may have put the row in a document, and nothing says which.
func (a *application) markUnstored(t *Table) {
	outer := a.cause
	a.cause.lane = model.Bulk
	for _, w := range t.watchers {
		if w.joinedByQuery() {
			a.markAll(w.generation, model.RewriteEdge)
		}
	}
	a.cause = outer
}

// sweepPath is an order of a table's rows, and the parts of it in which those of a load are.
type sweepPath struct {
	// index is zero for the order of the rows' own keys.
	index space
	spans []plan.Span
}

func (s *State) sweepPath(t *Table, load *Load) sweepPath {
	if load.Region != nil && t.Schema.Partitioning != nil && t.Schema.Partitioning.By != nil {
		by := t.Schema.Partitioning.By
		spans := load.Region.Spans(by.Columns[0].Num)
		if by.PrefixOf(&t.key) {
			return sweepPath{spans: spans}
		}
		if index := t.plainIndex(by); index != nil && s.Chores.index(index.Space).done() {
			return sweepPath{index: index.Space, spans: spans}
		}
	}
	return sweepPath{spans: []plan.Span{plan.AllKeys()}}
}

// sweep deletes some of the load's rows that nothing confirmed, and reports whether more may follow.
func (a *application) sweep(t *Table, load *Load) (unfinished bool) {
	path, prefix := a.sweepPath(t, load), areaRow.prefix(uint32(a.rowSpace(t)))
	if path.index != 0 {
		prefix = areaIndex.prefix(uint32(path.index))
	}
	if load.SweptBy != path.index {
		load.SweptBy, load.Swept = path.index, nil
	}
	looked := 0
	for _, span := range path.spans {
		if unfinished || bytes.Compare(span.To, load.Swept) <= 0 {
			continue
		}
		if bytes.Compare(span.From, load.Swept) < 0 {
			span.From = load.Swept
		}
		a.scan(prefix, span.From, func(key, row []byte) bool {
			if bytes.Compare(key, span.To) >= 0 {
				return false
			}
			unfinished = looked == sweepRows || a.full()
			if unfinished {
				load.Swept = bytes.Clone(key)
				return false
			}
			looked++
			if path.index != 0 {
				_, key = model.Key(key).Cut()
			}
			if a.get(nil, areaSeen.key(t.Space, key)) != nil {
				return true
			}
			if path.index != 0 {
				row = a.row(t, key)
			}
			if load.reads(row) {
				a.replace(t, key, row, nil)
			}
			return true
		})
	}
	return unfinished
}
