package expression

import (
	"cmp"
	"maps"
	"slices"

	"github.com/expr-lang/expr/file"
)

// literal is a string in the source. As in SQL, it takes the type of what it meets.
type literal struct {
	text string
	at   file.Location
}

// either is the type of a value that has type a or type b. Where Postgres's COALESCE
// has one, it is that.
func either(a, b Type) Type {
	switch {
	case a.Kind == nilKind:
		return b
	case b.Kind == nilKind:
		return a
	case numbers.has(a.Kind) && numbers.has(b.Kind):
		// The kinds are in the order of their range.
		if a.Kind < b.Kind || a.Kind == b.Kind && a.SQL != nil {
			return b
		}
		return a
	case a.Kind != b.Kind, a.Kind == AnyKind && !a.SQL.meets(b.SQL):
		return anyOf(a, b)
	case a.Kind == StringKind:
		return eitherText(a, b)
	case a.Kind == ListKind:
		return ListOf(either(*a.Element, *b.Element))
	case a.Kind == ObjectKind:
		fields := map[string]Type{}
		maps.Copy(fields, a.Fields)
		for name, field := range b.Fields {
			if other, both := fields[name]; both {
				field = either(other, field)
			}
			fields[name] = field
		}
		return ObjectOf(fields)
	}
	return a
}

func eitherText(a, b Type) Type {
	switch {
	case a.literals != nil && b.literals != nil:
		all := slices.Concat(a.literals, b.literals)
		slices.SortStableFunc(all, func(x, y literal) int { return cmp.Compare(x.text, y.text) })
		return Type{Kind: StringKind, literals: slices.CompactFunc(all, func(x, y literal) bool { return x.text == y.text })}
	case a.SQL.is(mixedRule, looseRule):
		return a
	case b.SQL.is(mixedRule, looseRule):
		return b
	case a.literals != nil && b.SQL.misfit(a.literals) == nil:
		return b
	case b.literals != nil && a.SQL.misfit(b.literals) == nil:
		return a
	case a.SQL.meets(b.SQL):
		if b.SQL.is(timestampTZRule, inetRule) || a.SQL.is(dateRule) {
			return b
		}
		return a
	case a.SQL.is(citextRule) && b.SQL.is(citextRule), !a.SQL.IsText() || !b.SQL.IsText():
		return textOf(SQLType{Name: "a mix of " + a.String() + " and " + b.String(), Rule: mixedRule})
	case a.SQL.is(citextRule):
		return b
	}
	return a
}

// misfit gives the first of the literals that is no value of the type.
func (t *SQLType) misfit(literals []literal) *literal {
	if t == nil {
		return nil
	}
	for _, l := range literals {
		if _, valid := t.key(l.text); !valid {
			return &l
		}
	}
	return nil
}

// alike reports whether values of the two types are of one sort.
func alike(a, b Type) bool { return a.open() || b.open() || sameSort(a.Kind, b.Kind) }

// facing checks that values of type t can be compared with those of other, and gives the
// type that they take for it.
func facing(at file.Location, t, other Type) Type {
	switch {
	case t.Kind == nilKind || other.Kind == nilKind:
	case t.Kind == ListKind && (other.Kind == ListKind || other.Kind == AnyKind):
		return ListOf(facing(at, *t.Element, other.element()))
	case t.Kind == ObjectKind && (other.Kind == ObjectKind || other.Kind == AnyKind):
		fields := map[string]Type{}
		for _, name := range slices.Sorted(maps.Keys(t.Fields)) {
			fields[name] = facing(at, t.Fields[name], other.Fields[name])
		}
		return ObjectOf(fields)
	case t.SQL.is(lostRule) && other.Kind != StringKind:
	case t.SQL.refusal() != "":
		fail(at, "%s", t.SQL.refusal())
	case t.Kind != StringKind:
	case conflict(t.SQL, other.SQL) != "":
		fail(at, "%s", conflict(t.SQL, other.SQL))
	case t.literals != nil && other.Kind == AnyKind:
		return textOf(SQLType{Name: "string", Rule: literalRule})
	case other.Kind != StringKind:
	case t.literals != nil && other.SQL != nil:
		if l := other.SQL.misfit(t.literals); l != nil {
			fail(l.at, "%s", other.SQL.mismatch(l.text))
		}
		return other
	case t.SQL.is(varcharRule) && other.SQL.is(charRule):
		return other
	case t.SQL.IsText() && !other.SQL.IsText():
		fail(at, "%v cannot be compared with %v; to compare their texts by bytes, put the %v in string()", t, other, other)
	}
	return t
}

// mustCompare checks that values of the type can be compared among themselves.
func mustCompare(at file.Location, t Type) { facing(at, t, t) }

// conversion gives a value as one of another type. A nil conversion leaves it as it is.
type conversion func(m *machine, value any) any

func (c conversion) of(m *machine, value any) any {
	if c == nil || value == nil {
		return value
	}
	return c(m, value)
}

// convert leads to a type that either or facing gave. It goes through lists of any depth.
func convert(from, to Type) conversion {
	single := convertSingle(from.innermost(), to.innermost())
	if single == nil {
		return nil
	}
	var deep conversion
	deep = func(m *machine, value any) any {
		list, is := value.([]any)
		if !is {
			return single(m, value)
		}
		m.read(list)
		converted := m.list(len(list))
		for _, element := range list {
			converted = append(converted, deep.of(m, element))
		}
		return converted
	}
	return deep
}

func convertSingle(from, to Type) conversion {
	switch {
	case from.Kind == ObjectKind && to.Kind == ObjectKind:
		return convertFields(from, to)
	case from.Kind == to.Kind && from.SQL == to.SQL:
	case from.Kind == StringKind && to.Kind == StringKind:
		return convertText(from, to.SQL)
	case numbers.has(from.Kind) && numbers.has(to.Kind):
		return func(m *machine, value any) any { return m.widen(value, to) }
	}
	return nil
}

func convertFields(from, to Type) conversion {
	var names []string
	var conversions []conversion
	for _, name := range slices.Sorted(maps.Keys(from.Fields)) {
		if c := convert(from.Fields[name], to.Fields[name]); c != nil {
			names, conversions = append(names, name), append(conversions, c)
		}
	}
	if names == nil {
		return nil
	}
	return func(m *machine, value any) any {
		fields, is := value.(map[string]any)
		if !is {
			return value
		}
		converted := m.object(len(fields))
		maps.Copy(converted, fields)
		for i, name := range names {
			if field, has := fields[name]; has {
				converted[name] = conversions[i].of(m, field)
			}
		}
		return converted
	}
}

func convertText(from Type, to *SQLType) conversion {
	if to.is(mixedRule) {
		return nil
	}
	if to.is(varcharRule) {
		to = nil
	}
	if to == nil && (from.SQL == nil || from.SQL.is(varcharRule)) || from.SQL.meets(to) && from.SQL.Rule == to.Rule {
		return nil
	}
	retype := func(value any) any {
		if to.IsTime() {
			return newText(to, printMoment(written(value), to.Rule))
		}
		return newText(to, plain(value).(string))
	}
	ready := map[string]any{}
	for _, l := range from.literals {
		value := retype(l.text).(*typed)
		value.sortKey()
		ready[l.text] = value
	}
	return func(m *machine, value any) any {
		if kindOf(value) != StringKind {
			return value
		}
		m.read(value)
		if known, is := ready[written(value)]; is {
			return known
		}
		return retype(value)
	}
}

// widen gives a number as one of a type with a wider range.
func (m *machine) widen(value any, to Type) any {
	switch kind := kindOf(value); {
	case kind == IntKind && to.Kind == NumericKind:
		return toDecimal(value)
	case !numbers.has(kind) || to.Kind != FloatKind:
		return value
	case to.SQL.is(realRule):
		return float32(m.float(value))
	}
	return m.float(value)
}

// as gives the term with its value converted.
func (t term) as(to Type) term {
	if c, run := convert(t.Type, to), t.run; c != nil {
		t.run = func(m *machine) any { return c.of(m, run(m)) }
	}
	t.Type = to
	return t
}
