package expression

import (
	"encoding/binary"
	"slices"
	"strings"

	"waldex/internal/model"
)

// SQLType is what Postgres knows of a value that its JSON does not tell.
type SQLType struct {
	// Name is for messages.
	Name string `json:"name"`
	Rule Rule   `json:"rule"`
	// Labels are an enum's, in order.
	Labels []string `json:"labels,omitempty"`
	// Folding is a citext's.
	Folding model.Folding `json:"folding,omitzero"`
}

// Rule says how values compare. It is one of those below, or a key of notations.
type Rule string

const (
	realRule      Rule = "float4"
	compositeRule Rule = "composite"
	enumRule      Rule = "enum"
	citextRule    Rule = "citext"
	charRule      Rule = "bpchar"
	// varcharRule is plain text, except beside char(n).
	varcharRule Rule = "varchar"
	// literalRule is a literal that meets a value whose type shows only when it runs.
	literalRule Rule = "literal"
	// hiddenRule is an any that may hold strings with types. They keep those while the
	// expression runs, but a computed field's JSON does not: it then has lostRule.
	hiddenRule Rule = "hidden"

	// Values with these rules cannot be compared.
	opaqueRule Rule = "opaque"
	looseRule  Rule = "loose"
	mixedRule  Rule = "mixed"
	lostRule   Rule = "lost"
	shapeRule  Rule = "shape"
)

// Real is the type of a 32-bit float.
var Real = Type{Kind: FloatKind, SQL: &SQLType{Name: "real", Rule: realRule}}

// The types of text that have rules of their own. LooseText has a nondeterministic collation.
var (
	Char      = textOf(SQLType{Name: "char(n)", Rule: charRule})
	Varchar   = textOf(SQLType{Name: "string", Rule: varcharRule})
	LooseText = textOf(SQLType{Name: "text with a nondeterministic collation", Rule: looseRule})
)

func textOf(t SQLType) Type { return Type{Kind: StringKind, SQL: &t} }

// Citext is the type of text that compares without case.
func Citext(folding model.Folding) Type {
	return textOf(SQLType{Name: "citext", Rule: citextRule, Folding: folding})
}

// Enum is the type of an enum with the given labels, in order.
func Enum(name string, labels []string) Type {
	return textOf(SQLType{Name: name, Rule: enumRule, Labels: labels})
}

// Composite is the type of a row with these fields.
func Composite(name string, fields map[string]Type) Type {
	return Type{Kind: ObjectKind, Fields: fields, SQL: &SQLType{Name: name, Rule: compositeRule}}
}

// Shape is the type of GeoJSON. Its parts can be read, but it cannot be compared as a whole.
func Shape(name string) Type { return Type{SQL: &SQLType{Name: name, Rule: shapeRule}} }

// Named is any other type whose values are strings in JSON, by its name in pg_type.
func Named(name string) Type {
	if _, known := notations[Rule(name)]; known {
		return textOf(SQLType{Name: name, Rule: Rule(name)})
	}
	return textOf(SQLType{Name: name, Rule: opaqueRule})
}

func (t *SQLType) is(rules ...Rule) bool { return t != nil && slices.Contains(rules, t.Rule) }

// IsShape reports whether the type is one that Shape gave.
func (t *SQLType) IsShape() bool { return t.is(shapeRule) }

// IsTime reports whether the type is date, timestamp or timestamptz.
func (t *SQLType) IsTime() bool { return t.is(dateRule, timestampRule, timestampTZRule) }

// IsText reports whether the type of a string is one of text. Plain text has none.
func (t *SQLType) IsText() bool {
	return t == nil || t.is(citextRule, charRule, varcharRule, literalRule, looseRule, mixedRule)
}

// meets reports whether the keys of two types can be compared.
func (t *SQLType) meets(other *SQLType) bool {
	switch {
	case t == nil || other == nil:
		return false
	case t == other, t.IsTime() && other.IsTime(), t.is(inetRule, cidrRule) && other.is(inetRule, cidrRule),
		t.is(bitRule, varbitRule) && other.is(bitRule, varbitRule):
		return true
	}
	return t.Rule == other.Rule && t.Name == other.Name && t.Folding == other.Folding && slices.Equal(t.Labels, other.Labels)
}

// refusal says why values of the type cannot be compared, if they cannot.
func (t *SQLType) refusal() string {
	switch {
	case t.is(opaqueRule, looseRule, shapeRule):
		return "waldex cannot compare " + t.Name + " as Postgres does; to compare its text by bytes, put it in string(), or else use query"
	case t.is(lostRule):
		return "this string is from a computed field that does not keep the types of its parts; " +
			"compare it in that field's expression, or by bytes with string()"
	case t.is(mixedRule):
		return t.Name + " cannot be compared; to compare its text by bytes, put it in string()"
	}
	return ""
}

// key gives bytes that compare as the value does, or false if text is no value of the type.
func (t *SQLType) key(text string) (string, bool) {
	switch t.Rule {
	case enumRule:
		place := slices.Index(t.Labels, text)
		return ordinal(int64(place)), place >= 0
	case citextRule:
		return t.Folding.Fold(text), true
	case charRule:
		return strings.TrimRight(text, " "), true
	}
	if n, known := notations[t.Rule]; known {
		return n.key(text)
	}
	return text, true
}

// hint says how a value of the type is written.
func (t *SQLType) hint(text string) string {
	if t.Rule != enumRule {
		return "; write it as in " + notations[t.Rule].example
	}
	labels := map[string]bool{}
	for _, label := range t.Labels {
		labels[label] = true
	}
	return suggest(text, labels)
}

// ordinal gives a key that sorts as the numbers do, from the first to the last.
func ordinal(numbers ...int64) string {
	key := make([]byte, 0, 16)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, uint64(n)^1<<63)
	}
	return string(key)
}

// typed is a string that compares as a value of its type.
type typed struct {
	of   *SQLType
	text string
	// key is worked out when it is first needed. Values that evaluations share have it from the start.
	key          string
	keyed, valid bool
}

// newText gives the value of a string of some type.
func newText(t *SQLType, text string) any {
	if t == nil || t.Rule == varcharRule {
		return text
	}
	return &typed{of: t, text: text}
}

func (v *typed) sortKey() (string, bool) {
	if !v.keyed {
		v.key, v.valid = v.of.key(v.text)
		v.keyed = true
	}
	return v.key, v.valid
}

// MarshalText makes it a string in JSON.
func (v *typed) MarshalText() ([]byte, error) { return []byte(v.text), nil }

// plain takes the type from a string, as a cast to text does. It leaves other values alone.
func plain(value any) any {
	v, is := value.(*typed)
	switch {
	case !is:
		return value
	case v.of.Rule == charRule:
		return strings.TrimRight(v.text, " ")
	}
	return v.text
}

func sqlTypeOf(value any) *SQLType {
	if v, is := value.(*typed); is {
		return v.of
	}
	return nil
}

// written is a string as a document has it.
func written(text any) string {
	if v, is := text.(*typed); is {
		return v.text
	}
	return text.(string)
}
