package plan

import (
	"maps"
	"slices"
	"strings"

	"waldex/internal/expression"
)

// mapping is what is derived for one field.
type mapping struct {
	// kind is an OpenSearch type of scalars, or one of the three below.
	kind       string
	properties map[string]*mapping
	// origin names the column or computed field, and was is the mapping of the
	// column's type before a schema change.
	origin string
	was    *mapping
	// mayOverflow is set on a sum of integers, which SQL lets grow past a long.
	mayOverflow bool
}

const (
	objectKind = "object"
	// storedKind takes any JSON, and indexes none of it.
	storedKind = "stored"
	// dynamicKind leaves the field to the dynamic templates.
	dynamicKind = "dynamic"
)

const (
	// maxKeyword is the most characters that are sure to fit Lucene's 32,766 bytes for a term.
	maxKeyword = 8191
	// maxTextKeyword keeps prose from being indexed a second time as one term.
	maxTextKeyword = 256
)

type object = map[string]any

func typeMapping(t *Type) *mapping {
	if t.Spatial != nil {
		return &mapping{kind: t.Spatial.kind()}
	}
	switch t.Class {
	case Boolean:
		return &mapping{kind: "boolean"}
	case Integer:
		return &mapping{kind: "long"}
	case Numeric, Float:
		return &mapping{kind: "double"}
	case Vector:
		return &mapping{kind: "float"}
	case Text:
		return &mapping{kind: "text"}
	case Date, Timestamp, TimestampTZ:
		return &mapping{kind: "date"}
	case JSON, Hstore:
		return &mapping{kind: storedKind}
	case Array:
		return typeMapping(t.Element)
	case Composite:
		m := newObject()
		for _, field := range t.Fields {
			if m.put(field.Name, typeMapping(field.Type)) != "" {
				return &mapping{kind: storedKind}
			}
		}
		return m
	default:
		return &mapping{kind: "keyword"}
	}
}

func valueMapping(t expression.Type) *mapping {
	switch t.Kind {
	case expression.BoolKind:
		return &mapping{kind: "boolean"}
	case expression.IntKind:
		return &mapping{kind: "long"}
	case expression.NumericKind, expression.FloatKind:
		return &mapping{kind: "double"}
	case expression.StringKind:
		if t.SQL.IsText() {
			return &mapping{kind: "text"}
		}
		if t.SQL.IsTime() {
			return &mapping{kind: "date"}
		}
		return &mapping{kind: "keyword"}
	case expression.ListKind:
		return valueMapping(*t.Element)
	case expression.ObjectKind:
		m := newObject()
		for _, name := range slices.Sorted(maps.Keys(t.Fields)) {
			if m.put(name, valueMapping(t.Fields[name])) != "" {
				return &mapping{kind: storedKind}
			}
		}
		return m
	}
	if t.SQL.IsShape() {
		// A shape is named after its mapping.
		return &mapping{kind: t.SQL.Name}
	}
	return &mapping{kind: dynamicKind}
}

func newObject() *mapping { return &mapping{kind: objectKind, properties: map[string]*mapping{}} }

// put adds a field, reading dots as OpenSearch does: a.b is b inside a. It says
// why if it cannot.
func (m *mapping) put(name string, field *mapping) (refusal string) {
	first, rest, dotted := strings.Cut(name, ".")
	if strings.TrimSpace(first) == "" {
		return "OpenSearch takes no name that is blank, or has nothing before or after a dot"
	}
	if dotted {
		inner := newObject()
		if refusal := inner.put(rest, field); refusal != "" {
			return refusal
		}
		field = inner
	}
	have := m.properties[first]
	if have == nil {
		m.properties[first] = field
		return ""
	}
	if have.kind != objectKind || field.kind != objectKind {
		return "OpenSearch reads a.b as b inside a, and so it clashes with another field at " + Show(first)
	}
	for _, inner := range slices.Sorted(maps.Keys(field.properties)) {
		if refusal := have.put(inner, field.properties[inner]); refusal != "" {
			return refusal
		}
	}
	return ""
}

func (s *site) objectMapping(members []member) (*mapping, error) {
	m := newObject()
	for _, field := range slices.Concat(members, s.spreadKeys) {
		if refusal := m.put(field.name, field.mapping); refusal != "" {
			return nil, s.errorf(field.at, "a field cannot be named %s: %s; rename it", Show(field.name), refusal)
		}
	}
	return m, nil
}

// json is the mapping as OpenSearch takes it.
func (m *mapping) json() object {
	switch m.kind {
	case objectKind:
		properties := object{}
		for name, field := range m.properties {
			if field.kind != dynamicKind {
				properties[name] = field.json()
			}
		}
		return object{"properties": properties}
	case storedKind:
		return object{"type": "object", "enabled": false}
	case "text":
		return object{"type": "text", "fields": object{"keyword": object{"type": "keyword", "ignore_above": maxTextKeyword}}}
	case "keyword":
		return object{"type": "keyword", "ignore_above": maxKeyword}
	case "double", "date":
		// Postgres has NaN, infinities and years that OpenSearch lacks.
		return object{"type": m.kind, "ignore_malformed": true}
	}
	if m.mayOverflow {
		return object{"type": m.kind, "ignore_malformed": true}
	}
	return object{"type": m.kind}
}
