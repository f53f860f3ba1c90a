package plan

import (
	"bytes"
	"slices"

	"waldex/internal/model"
)

// Region is a set of a table's rows: those in any of its boxes. It is told by
// identity columns alone, and means the same in SQL and on stored rows.
type Region []Box

// Box is the rows that meet all of its conditions.
type Box []Condition

// Condition compares a column, which is never NULL, with constants.
type Condition struct {
	Column   model.ColumnNum `json:"column"`
	Kind     model.KeyKind   `json:"kind"`
	Operator Operator        `json:"operator"`
	// Values ascend. Only In and NotIn have several.
	Values []Constant `json:"values"`
}

// Operator is a comparison, as SQL writes it.
type Operator string

// The operators.
const (
	In      Operator = "IN"
	NotIn   Operator = "NOT IN"
	AtLeast Operator = ">="
	Above   Operator = ">"
	Below   Operator = "<"
)

// Constant is a value as Postgres reads it, and as the store orders it.
type Constant struct {
	Text string    `json:"text"`
	Key  model.Key `json:"key"`
}

// AllRows is the region that has every row.
func AllRows() Region { return Region{{}} }

// Or gives the rows of either region.
func (r Region) Or(other Region) Region {
	either := slices.Clone(r)
	for _, box := range other {
		if len(box) == 0 {
			return AllRows()
		}
		within := func(have Box) bool { return len(have) == 0 || slices.EqualFunc(have, box, Condition.equal) }
		if !slices.ContainsFunc(r, within) {
			either = append(either, box)
		}
	}
	return either
}

// And gives the rows that both regions have.
func (r Region) And(other Region) (both Region) {
	for _, one := range r {
		for _, another := range other {
			both = append(both, slices.Concat(Box{}, one, another))
		}
	}
	return both
}

// Contains takes a row that has its identity.
func (r Region) Contains(row model.Row) bool {
	fails := func(c Condition) bool { return !c.holds(row) }
	return slices.ContainsFunc(r, func(box Box) bool { return !slices.ContainsFunc(box, fails) })
}

func (c Condition) equal(other Condition) bool {
	return c.Column == other.Column && c.Operator == other.Operator &&
		slices.EqualFunc(c.Values, other.Values, func(a, b Constant) bool { return a.Text == b.Text })
}

func (c Condition) holds(row model.Row) bool {
	key := model.Key{}.Append(c.Kind, row.Get(c.Column))
	less, found := slices.BinarySearchFunc(c.Values, key, func(value Constant, key model.Key) int { return bytes.Compare(value.Key, key) })
	switch c.Operator {
	case In:
		return found
	case NotIn:
		return !found
	case AtLeast:
		return found || less > 0
	case Above:
		return less > 0
	default:
		return !found && less == 0
	}
}

// Span is the keys from From on that are below To.
type Span struct{ From, To model.Key }

// AllKeys is the span that has every key.
func AllKeys() Span { return Span{To: past(nil)} }

// past is above every key that starts with key, and below all greater ones.
func past(key model.Key) model.Key { return append(slices.Clip(key), 0xff) }

// Spans gives where the region's rows are among keys that start with a column. They ascend, and do not overlap.
func (r Region) Spans(column model.ColumnNum) []Span {
	var all []Span
	for _, box := range r {
		spans := []Span{AllKeys()}
		for _, c := range box {
			if c.Column == column {
				spans = intersect(spans, c.spans())
			}
		}
		all = append(all, spans...)
	}
	slices.SortFunc(all, func(a, b Span) int { return bytes.Compare(a.From, b.From) })
	var merged []Span
	for _, span := range all {
		if last := len(merged) - 1; last >= 0 && bytes.Compare(span.From, merged[last].To) <= 0 {
			merged[last].To = greater(merged[last].To, span.To)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

func (c Condition) spans() (spans []Span) {
	rest := AllKeys()
	for _, value := range c.Values {
		switch c.Operator {
		case In:
			spans = append(spans, Span{From: value.Key, To: past(value.Key)})
		case NotIn:
			spans, rest.From = append(spans, Span{From: rest.From, To: value.Key}), past(value.Key)
		case AtLeast:
			rest.From = value.Key
		case Above:
			rest.From = past(value.Key)
		case Below:
			rest.To = value.Key
		}
	}
	if c.Operator == In {
		return spans
	}
	return append(spans, rest)
}

func intersect(some, others []Span) (both []Span) {
	for _, one := range some {
		for _, other := range others {
			span := Span{From: greater(one.From, other.From), To: slices.MinFunc([]model.Key{one.To, other.To}, compareKeys)}
			if bytes.Compare(span.From, span.To) < 0 {
				both = append(both, span)
			}
		}
	}
	return both
}

func compareKeys(a, b model.Key) int { return bytes.Compare(a, b) }

func greater(a, b model.Key) model.Key { return slices.MaxFunc([]model.Key{a, b}, compareKeys) }
