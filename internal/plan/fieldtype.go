package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"waldex/internal/expression"
)

// FieldType says what values a field has, in no engine's terms. A list has that of its elements.
type FieldType struct {
	Kind FieldKind `json:"kind"`
	// MayOverflow is set on a sum of integers, which SQL lets grow past 64 bits.
	MayOverflow bool `json:"may_overflow,omitempty"`
	// Dimensions is set on a vector that is searched by nearness, and Nested on a list of objects that have one.
	Dimensions int  `json:"dimensions,omitempty"`
	Nested     bool `json:"nested,omitempty"`
	// Fields are an object's.
	Fields map[string]*FieldType `json:"fields,omitempty"`
	// origin names the column or computed field, and was is the type of the column
	// before a schema change. The log has neither.
	origin string
	was    *FieldType
}

// FieldKind is a kind of value.
type FieldKind string

// The kinds of field.
const (
	BooleanField FieldKind = "boolean"
	IntegerField FieldKind = "integer"
	NumberField  FieldKind = "number"
	VectorField  FieldKind = "vector"
	TimeField    FieldKind = "time"
	// TextField is prose, and KeywordField text that only matches as a whole.
	TextField    FieldKind = "text"
	KeywordField FieldKind = "keyword"
	PointField   FieldKind = "geo_point"
	ShapeField   FieldKind = "geo_shape"
	ObjectField  FieldKind = "object"
	// JSONField takes any JSON, and is not searched.
	JSONField FieldKind = "json"
	// UnknownField is one of which only the values tell the kind.
	UnknownField FieldKind = "unknown"
)

// Origin names what gives the field its values, for a [Fit].
func (m *FieldType) Origin() string { return m.origin }

// Was gives a [Fit] the type that the field's column had before, or nil.
func (m *FieldType) Was() *FieldType { return m.was }

// passDown gives the fields of a composite column its origin and their earlier types.
func (m *FieldType) passDown() {
	for name, field := range m.Fields {
		field.origin = cmp.Or(field.origin, m.origin)
		if field.was == nil && m.was != nil {
			field.was = m.was.Fields[name]
		}
		field.passDown()
	}
}

// Changed reports whether a column now gives another kind of value than it did.
func (m *FieldType) Changed() bool {
	return m.was != nil && m.was.Kind != m.Kind || slices.ContainsFunc(slices.Collect(maps.Values(m.Fields)), (*FieldType).Changed)
}

func typeMapping(t *Type) *FieldType {
	if t.Spatial != nil {
		return &FieldType{Kind: t.Spatial.kind()}
	}
	switch t.Class {
	case Boolean:
		return &FieldType{Kind: BooleanField}
	case Integer:
		return &FieldType{Kind: IntegerField}
	case Numeric, Float:
		return &FieldType{Kind: NumberField}
	case Vector:
		return &FieldType{Kind: VectorField}
	case Text:
		return &FieldType{Kind: TextField}
	case Date, Timestamp, TimestampTZ:
		return &FieldType{Kind: TimeField}
	case JSON, Hstore:
		return &FieldType{Kind: JSONField}
	case Array:
		return typeMapping(t.Element)
	case Composite:
		m := newObject()
		for _, field := range t.Fields {
			if m.put(field.Name, typeMapping(field.Type)) != "" {
				return &FieldType{Kind: JSONField}
			}
		}
		return m
	default:
		return &FieldType{Kind: KeywordField}
	}
}

func valueMapping(t expression.Type) *FieldType {
	switch t.Kind {
	case expression.BoolKind:
		return &FieldType{Kind: BooleanField}
	case expression.IntKind:
		return &FieldType{Kind: IntegerField}
	case expression.NumericKind, expression.FloatKind:
		return &FieldType{Kind: NumberField}
	case expression.StringKind:
		if t.SQL.IsText() {
			return &FieldType{Kind: TextField}
		}
		if t.SQL.IsTime() {
			return &FieldType{Kind: TimeField}
		}
		return &FieldType{Kind: KeywordField}
	case expression.ListKind:
		return valueMapping(*t.Element)
	case expression.ObjectKind:
		m := newObject()
		for _, name := range slices.Sorted(maps.Keys(t.Fields)) {
			if m.put(name, valueMapping(t.Fields[name])) != "" {
				return &FieldType{Kind: JSONField}
			}
		}
		return m
	}
	if t.SQL.IsShape() {
		// A shape is named after its kind.
		return &FieldType{Kind: FieldKind(t.SQL.Name)}
	}
	return &FieldType{Kind: UnknownField}
}

func newObject() *FieldType { return &FieldType{Kind: ObjectField, Fields: map[string]*FieldType{}} }

// put adds a field, reading dots as OpenSearch does: a.b is b inside a. It says
// why if it cannot.
func (m *FieldType) put(name string, field *FieldType) (refusal string) {
	first, rest, dotted := strings.Cut(name, ".")
	if strings.TrimSpace(first) == "" {
		return "a search engine takes no name that is blank, or has nothing before or after a dot"
	}
	if dotted {
		inner := newObject()
		if refusal := inner.put(rest, field); refusal != "" {
			return refusal
		}
		field = inner
	}
	have := m.Fields[first]
	if have == nil {
		m.Fields[first] = field
		return ""
	}
	if have.Kind != ObjectField || field.Kind != ObjectField || have.Nested || field.Nested {
		return "a search engine reads a.b as b inside a, and so it clashes with another field at " + Show(first)
	}
	for _, inner := range slices.Sorted(maps.Keys(field.Fields)) {
		if refusal := have.put(inner, field.Fields[inner]); refusal != "" {
			return refusal
		}
	}
	return ""
}

func (s *site) objectMapping(members []member) (*FieldType, error) {
	m := newObject()
	for _, field := range slices.Concat(members, s.spreadKeys) {
		if refusal := m.put(field.name, field.mapping); refusal != "" {
			return nil, s.errorf(field.at, "a field cannot be named %s: %s; rename it", Show(field.name), refusal)
		}
	}
	return m, nil
}
