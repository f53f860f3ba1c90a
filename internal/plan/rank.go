package plan

import (
	"slices"

	"waldex/internal/model"
)

func (c *Column) sortKey() SortKey {
	key := SortKey{Column: c.Num, Kind: c.Type.KeyKind(), Folding: c.Type.Folding}
	for _, label := range c.Type.Labels {
		key.Labels = append(key.Labels, label.Text)
	}
	return key
}

// AppendRank adds bytes that compare as a usable value does under the term. No rank is a prefix of another.
func (k *SortKey) AppendRank(rank model.Key, value model.Value) model.Key {
	const nullsFirst, notNull, nullsLast = 0, 1, 2
	switch {
	case value.IsNull() && k.NullsFirst:
		return append(rank, nullsFirst)
	case value.IsNull():
		return append(rank, nullsLast)
	}
	rank = append(rank, notNull)
	start := len(rank)
	if k.Labels != nil {
		// A label that is newer than the plan goes last, where ADD VALUE puts it by default.
		place := uint16(slices.Index(k.Labels, value.Text()))
		rank = append(rank, byte(place>>8), byte(place))
	}
	rank = rank.AppendFolded(k.Kind, k.Folding, value)
	if k.Descending {
		for i := start; i < len(rank); i++ {
			rank[i] = ^rank[i]
		}
	}
	return rank
}
