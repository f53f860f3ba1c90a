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

// joinColumns gives the columns under which values of two types have equal keys just
// when Postgres's = holds between them in UTC, if there are any.
func joinColumns(a, b *Type) (from, to KeyColumn, ok bool) {
	both := func(kind model.KeyKind, ok bool) (KeyColumn, KeyColumn, bool) {
		return KeyColumn{Kind: kind}, KeyColumn{Kind: kind}, ok
	}
	named := func(one, other string) bool {
		return a.Name == one && b.Name == other || a.Name == other && b.Name == one
	}
	switch kind := a.KeyKind(); {
	case !a.scalar() || !b.scalar():
		return both("", false)
	case a.Class == b.Class && a.Name == b.Name:
		return both(kind, a.sortable() || slices.Contains(equalAsText, a.Name))
	case kind == model.NumberKey && b.KeyKind() == kind && (a.Class == Float || b.Class == Float):
		return KeyColumn{Kind: kind, Cast: a.toDouble()}, KeyColumn{Kind: kind, Cast: b.toDouble()}, true
	case kind == model.NumberKey || kind == model.TimeKey:
		return both(kind, b.KeyKind() == kind)
	case a.Class != Text || b.Class != Text:
		return both(model.TextKey, named("bit", "varbit"))
	case named("bpchar", "varchar"):
		return both(model.PaddedKey, true)
	// Beside text, only char(n)'s own trailing spaces are dropped.
	case a.Name == "bpchar":
		return KeyColumn{Kind: model.PaddedKey, Cast: CharToText}, KeyColumn{Kind: model.TextKey}, true
	case b.Name == "bpchar":
		return KeyColumn{Kind: model.TextKey}, KeyColumn{Kind: model.PaddedKey}, true
	}
	// Beside another type of text, citext is cast to text and so minds case.
	return both(model.TextKey, true)
}

func (t *Type) toDouble() Cast {
	if t.Name == "float4" {
		return RealToDouble
	}
	return NumberToDouble
}

// keyedInOrder reports whether the store's order of rows is that of the primary key.
func (t *Table) keyedInOrder() bool {
	return slices.Equal(t.Identity, t.primaryKey()) &&
		!slices.ContainsFunc(t.Identity, func(num model.ColumnNum) bool { return t.Column(num).Type.Class == Enum })
}
