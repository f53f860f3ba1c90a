package expression

import (
	"fmt"
	"slices"
)

// Kind is the sort of a Type.
type Kind uint8

// The kinds.
const (
	AnyKind Kind = iota
	BoolKind
	IntKind
	NumericKind
	FloatKind
	StringKind
	ListKind
	ObjectKind
	// nilKind is the literal nil, which takes the type of what it stands beside.
	nilKind
)

var kindNames = []string{"any", "bool", "int", "numeric", "float", "string", "list", "object", "nil"}

// Type is what is known of a value before there are rows. Every type admits nil.
// Plans hold types, so their JSON is part of the format.
type Type struct {
	Kind Kind `json:"kind"`
	// Element describes a list, and Fields an object.
	Element *Type           `json:"element,omitempty"`
	Fields  map[string]Type `json:"fields,omitempty"`
	SQL     *SQLType        `json:"sql,omitempty"`
	// literals are set for a string that can only be one of them.
	literals []literal
}

// The types that have no parts. Any is checked when the expression runs.
var (
	Any     = Type{}
	Bool    = Type{Kind: BoolKind}
	Int     = Type{Kind: IntKind}
	Numeric = Type{Kind: NumericKind}
	Float   = Type{Kind: FloatKind}
	String  = Type{Kind: StringKind}

	nilType = Type{Kind: nilKind}
	hidden  = Type{SQL: &SQLType{Name: "any", Rule: hiddenRule}}
	lost    = Type{SQL: &SQLType{Name: "any", Rule: lostRule}}
)

// ListOf is the type of a list.
func ListOf(element Type) Type { return Type{Kind: ListKind, Element: &element} }

// ObjectOf is the type of an object with just these fields.
func ObjectOf(fields map[string]Type) Type { return Type{Kind: ObjectKind, Fields: fields} }

func (t Type) String() string {
	if t.Kind == ListKind {
		return "list of " + t.Element.String()
	}
	if t.SQL != nil {
		return t.SQL.Name
	}
	return t.Kind.String()
}

func (k Kind) String() string { return kindNames[k] }

// MarshalText gives the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (k *Kind) UnmarshalText(name []byte) error {
	place := slices.Index(kindNames, string(name))
	if place < 0 {
		return fmt.Errorf("no kind of value is named %q", name)
	}
	*k = Kind(place)
	return nil
}

func (t Type) open() bool { return t.Kind == AnyKind || t.Kind == nilKind }

func (t Type) element() Type {
	if t.Kind == ListKind {
		return *t.Element
	}
	return anyOf(t)
}

// anyOf is the type of a value that is made of parts of values of the given types, in a way that is not known.
func anyOf(sources ...Type) Type {
	t := Any
	for _, source := range sources {
		if source.has(func(part Type) bool { return part.SQL.is(lostRule) }) {
			return lost
		}
		if source.has(func(part Type) bool { return part.SQL.is(hiddenRule) || part.typedText() }) {
			t = hidden
		}
	}
	return t
}

// madeOf replaces any, also as the element of a list, with anyOf the sources.
func (t Type) madeOf(sources ...Type) Type {
	switch {
	case t.Kind == ListKind:
		return ListOf(t.Element.madeOf(sources...))
	case t.Kind == AnyKind && t.SQL == nil:
		return anyOf(sources...)
	}
	return t
}

// has reports whether a test holds for one of the values that are inside lists and objects of the type.
func (t Type) has(test func(Type) bool) bool {
	if t = t.innermost(); t.Kind != ObjectKind {
		return test(t)
	}
	for _, field := range t.Fields {
		if field.has(test) {
			return true
		}
	}
	return false
}

func (t Type) typedText() bool {
	return t.Kind == StringKind && t.SQL != nil && t.SQL.Rule != varcharRule
}

// innermost is the type of the elements of lists of any depth.
func (t Type) innermost() Type {
	for t.Kind == ListKind {
		t = *t.Element
	}
	return t
}

// within reports whether the type, written out, has at most *parts parts. Types
// share their parts, so a short expression can describe an enormous one.
func (t Type) within(parts *int) bool {
	if *parts--; *parts < 0 || t.Kind == ListKind && !t.Element.within(parts) {
		return false
	}
	for _, field := range t.Fields {
		if !field.within(parts) {
			return false
		}
	}
	return true
}

// rewritten applies a change to the type and to each of its parts.
func (t Type) rewritten(change func(Type) Type) Type {
	switch t = change(t); t.Kind {
	case ListKind:
		return ListOf(t.Element.rewritten(change))
	case ObjectKind:
		fields := make(map[string]Type, len(t.Fields))
		for name, field := range t.Fields {
			fields[name] = field.rewritten(change)
		}
		t.Fields = fields
	}
	return t
}

// asJSON is the type of the value once it has been JSON.
func (t Type) asJSON() Type {
	return t.rewritten(func(t Type) Type {
		if t.Kind == nilKind {
			return Any
		}
		if t.SQL.is(hiddenRule) {
			return lost
		}
		t.literals = nil
		return t
	})
}

// Plain is the type without what only Postgres knows of it.
func (t Type) Plain() Type {
	return t.rewritten(func(t Type) Type {
		if t.SQL.is(compositeRule) {
			return Any
		}
		t.SQL = nil
		return t
	})
}

// Opaque reports whether the values, or those in lists, are the texts of a type that is not known here, such as a range.
func (t Type) Opaque() bool { return t.innermost().SQL.is(opaqueRule) }

// delicate reports whether more than bools, ints and plain text may be in a value.
func (t Type) delicate() bool {
	return t.has(func(part Type) bool {
		return part.Kind == AnyKind || part.Kind == NumericKind || part.Kind == FloatKind || part.typedText()
	})
}

// kinds is what an operand or an argument may be, besides nil.
type kinds uint16

const (
	bools    kinds = 1 << BoolKind
	ints     kinds = 1 << IntKind
	texts    kinds = 1 << StringKind
	lists    kinds = 1 << ListKind
	objects  kinds = 1 << ObjectKind
	numbers        = ints | 1<<NumericKind | 1<<FloatKind
	ordered        = numbers | texts | bools
	anything       = ordered | lists | objects
)

func (s kinds) has(k Kind) bool { return s&(1<<k) != 0 }

func (s kinds) admits(t Type) bool { return t.open() || s.has(t.Kind) }

func (s kinds) String() string {
	var names string
	for kind := BoolKind; kind <= ObjectKind; kind++ {
		// Whatever takes a float takes a numeric.
		if s.has(kind) && kind != NumericKind {
			names += " or " + kind.String()
		}
	}
	return names[len(" or "):]
}

func kindOf(value any) Kind {
	switch value.(type) {
	case bool:
		return BoolKind
	case int:
		return IntKind
	case decimal:
		return NumericKind
	case float64, float32:
		return FloatKind
	case string, *typed:
		return StringKind
	case []any:
		return ListKind
	case map[string]any:
		return ObjectKind
	}
	return nilKind
}
