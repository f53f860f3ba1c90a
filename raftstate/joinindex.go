package raftstate

import (
	"bytes"
	"encoding/binary"
	"slices"

	"waldex/internal/aggregate"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// joinIndex is a plan.JoinIndex that the store keeps. Its keys are, after its space:
//
//	plain    lookup key, row key: nothing
//	ordered  lookup key, ranked, rank, row key: the length of the row key
//	         lookup key, unranked, row key: the same
//
// Those of one with an aggregate are in tallies.go.
type joinIndex struct {
	Space space `json:"space"`
	plan.JoinIndex
	// FarSpace is the index that one with Onward is made from, and Links are the tables of those made from this one.
	FarSpace space           `json:"far_space,omitempty" format:"2"`
	Links    []model.TableID `json:"links,omitempty" format:"2"`

	// aggregator is nil if Aggregate does not compile, and then every row is flawed.
	aggregator *aggregate.Aggregator
}

func (index *joinIndex) compile() {
	if index.Aggregate == nil || index.Onward != nil {
		return
	}
	if compiled, err := aggregate.New(index.Aggregate); err == nil {
		index.aggregator = compiled
	}
}

// A row whose rank is unknown, or longer than longestRank, is first in an ordered
// index. Whoever meets it there reads all rows of that lookup key instead.
const (
	unranked byte = iota
	ranked
)

// longestRank keeps long texts out of keys.
const longestRank = 2048

// index finds one of the table's, or gives nil.
func (t *Table) index(like *plan.JoinIndex) *joinIndex {
	if i := slices.IndexFunc(t.Indexes, func(index joinIndex) bool { return index.Equal(like) }); i >= 0 {
		return &t.Indexes[i]
	}
	return nil
}

func (t *Table) plainIndex(by *plan.Lookup) *joinIndex { return t.index(&plan.JoinIndex{By: *by}) }

func (t *Table) indexAt(s space) *joinIndex {
	return &t.Indexes[slices.IndexFunc(t.Indexes, func(index joinIndex) bool { return index.Space == s })]
}

// fitIndexes gives a table the indexes that the plans and its partitions need, and no others.
func (a *application) fitIndexes(t *Table, plans []*plan.Index) {
	var wanted []*plan.JoinIndex
	for _, p := range plans {
		wanted = append(wanted, p.JoinIndexes()...)
	}
	if partitioning := t.Schema.Partitioning; partitioning != nil && partitioning.By != nil && plans != nil {
		wanted = append(wanted, &plan.JoinIndex{By: *partitioning.By})
	}
	earlier := slices.Clone(t.Indexes)
	t.Indexes = nil
	for _, like := range wanted {
		if like.By.Table != t.Schema.ID || !a.worthKeeping(t, like) || t.index(like) != nil {
			continue
		}
		if i := slices.IndexFunc(earlier, func(index joinIndex) bool { return index.Equal(like) }); i >= 0 {
			earlier[i].Links = nil
			t.Indexes, earlier = append(t.Indexes, earlier[i]), slices.Delete(earlier, i, i+1)
		} else {
			t.Indexes = append(t.Indexes, a.newIndex(t, like))
		}
	}
	for _, like := range wanted {
		if like.Onward == nil || like.Onward.To.Table != t.Schema.ID {
			continue
		}
		if far := t.index(like.Far()); !slices.Contains(far.Links, like.By.Table) {
			far.Links = append(far.Links, like.By.Table)
		}
	}
	for _, unused := range earlier {
		a.erased = append(a.erased, areaIndex.prefix(uint32(unused.Space)))
		a.Chores.setIndex(indexChore{Space: unused.Space})
	}
}

func (a *application) newIndex(t *Table, like *plan.JoinIndex) joinIndex {
	index := joinIndex{Space: a.newSpace(), JoinIndex: *like}
	index.compile()
	switch {
	case a.Contents.get(t.Space).Rows == 0 && like.Onward == nil:
	case a.Format() < 2:
		a.scanRows(t, func(key model.Key, row model.Row) { a.reindex(&index, key, nil, row) })
	default:
		a.Chores.setIndex(indexChore{Table: t.Schema.ID, Space: index.Space, Unbuilt: firstKey})
	}
	return index
}

// findFar completes the new indexes of join tables, once all tables have theirs.
func (a *application) findFar() {
	for _, t := range a.editedTables() {
		for i := range t.Indexes {
			if index := &t.Indexes[i]; index.Onward != nil && index.FarSpace == 0 {
				index.FarSpace = a.Layout.Table(index.Onward.To.Table).index(index.Far()).Space
			}
		}
	}
}

// worthKeeping leaves out an index whose work the table's own key does.
func (a *application) worthKeeping(t *Table, index *plan.JoinIndex) bool {
	key := t.Schema.Key()
	if index.Plain() {
		return !index.By.PrefixOf(&key)
	}
	return a.Format() >= 2 && (index.Aggregate != nil || t.Schema.Keyless || !key.PrefixOf(&index.By))
}

// reindex takes a row's change into an index. A nil row is none.
func (a *application) reindex(index *joinIndex, key model.Key, old, row model.Row) {
	switch {
	case index.Onward != nil:
		a.relink(index, key, old, row)
	case index.Aggregate != nil:
		a.retally(index, old, row)
	case index.Order != nil:
		a.rerank(index, key, old, row)
	default:
		a.rekey(index, key, old, row)
	}
}

// appendEntry lays out a key of a plain index.
func (index *joinIndex) appendEntry(to []byte, value, key model.Key) []byte {
	return append(areaIndex.appendKey(to, index.Space, value), key...)
}

func (a *application) rekey(index *joinIndex, key model.Key, old, row model.Row) {
	entry := func(value model.Key) []byte {
		a.scratch.key = index.appendEntry(a.scratch.key[:0], value, key)
		return a.scratch.key
	}
	if index.By.Multiple() {
		for _, probe := range index.By.Probes(old) {
			a.delete(entry(probe.Key))
		}
		for _, probe := range index.By.Probes(row) {
			a.set(entry(probe.Key), nil)
		}
		return
	}
	before, after := a.keysBy(&index.By, old, row)
	if bytes.Equal(before, after) {
		return
	}
	if before != nil {
		a.deleteEntry(index, entry(before))
	}
	if after != nil {
		a.set(entry(after), nil)
	}
}

func (a *application) rerank(index *joinIndex, key model.Key, old, row model.Row) {
	before, after := a.keysBy(&index.By, old, row)
	before, after = index.rankedEntry(before, key, old), index.rankedEntry(after, key, row)
	if bytes.Equal(before, after) {
		return
	}
	if before != nil {
		a.delete(before)
	}
	if after != nil {
		a.set(after, binary.AppendUvarint(nil, uint64(len(key))))
	}
}

// rankedEntry gives a row's key in an ordered index, or nil if it has no lookup key.
func (index *joinIndex) rankedEntry(value, key model.Key, row model.Row) model.Key {
	if value == nil {
		return nil
	}
	entry := model.Key(append(areaIndex.key(index.Space, value), ranked))
	start := len(entry)
	for i := range index.Order {
		term := row.Get(index.Order[i].Column)
		_, unusable := term.Unusable()
		if term == nil || unusable || len(entry)-start+len(term) > longestRank {
			return append(append(entry[:start-1], unranked), key...)
		}
		entry = index.Order[i].AppendRank(entry, term)
	}
	return append(entry, key...)
}
