package plan

import (
	"slices"

	"waldex/internal/model"
)

// Of the types of class Other, these are equal just when their texts are, and the
// first list also sorts as its texts do.
var (
	orderedAsText = []string{"uuid", "bytea", "time", "macaddr", "macaddr8", "bit", "varbit"}
	equalAsText   = []string{"inet", "cidr", "timetz", "money", "oid", "char", "pg_lsn", "xid8", "ltree"}
)

func (t *Type) scalar() bool {
	return !slices.Contains([]Class{JSON, Array, Composite, Vector, Hstore}, t.Class)
}

func (t *Type) sortable() bool {
	return t.scalar() && (t.Class != Other || slices.Contains(orderedAsText, t.Name))
}

func (t *Type) sqlName() string {
	if t.Class == Array {
		return t.Element.sqlName() + "[]"
	}
	return Show(t.Name)
}

// joinKind gives the kind under which values of two types have equal keys just
// when Postgres's = holds between them, if there is one.
func joinKind(a, b *Type) (model.KeyKind, bool) {
	exact := func(t *Type) bool { return t.Class == Integer || t.Class == Numeric }
	switch {
	case exact(a) && exact(b):
		return model.NumberKey, true
	case a.Class != b.Class || !a.scalar():
		return "", false
	case a.Name == b.Name:
		return a.KeyKind(), a.sortable() || slices.Contains(equalAsText, a.Name)
	case a.Class != Text:
		return "", false
	case a.Name == "bpchar" || b.Name == "bpchar":
		// Beside text, only char(n)'s own trailing spaces are dropped.
		return model.PaddedKey, a.Name == "varchar" || b.Name == "varchar"
	}
	// Beside another type of text, citext is cast to text and so minds case.
	return model.TextKey, true
}

// keyedInOrder reports whether the store's order of rows is that of the primary key.
func (t *Table) keyedInOrder() bool {
	return slices.Equal(t.Identity, t.primaryKey()) &&
		!slices.ContainsFunc(t.Identity, func(num model.ColumnNum) bool { return t.Column(num).Type.Class == Enum })
}

// order gives the terms and then the rest of the primary key.
func (s *site) order(terms []Term) ([]SortKey, error) {
	var order []SortKey
	add := func(column *Column, term Term) error {
		key := column.sortKey()
		key.Descending, key.NullsFirst = term.Descending, term.NullsFirst
		if !slices.ContainsFunc(order, func(k SortKey) bool { return k.Column == column.Num }) {
			order = append(order, key)
		}
		return s.useScalar(term.Column.At, column, "the order of "+s.table.String())
	}
	for _, term := range terms {
		column, err := s.column(term.Column)
		if err != nil {
			return nil, err
		}
		if !column.Type.sortable() {
			return nil, s.errorf(term.Column.At, "order_by cannot sort %s as Postgres does; sort by a number, text, date, time, "+
				"boolean, uuid or enum, or write the document with query", column.described())
		}
		if err := add(column, term); err != nil {
			return nil, err
		}
	}
	for _, num := range s.table.primaryKey() {
		if err := add(s.table.Column(num), Term{}); err != nil {
			return nil, err
		}
	}
	return order, nil
}
