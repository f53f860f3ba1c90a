package verify

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// shownBytes is how much of a value a result quotes.
const shownBytes = 200

// Difference is one field that differs. A side that lacks the field has no value.
type Difference struct {
	// Field is the way to it, such as prices[1].amount.
	Field    string          `json:"field"`
	Expected json.RawMessage `json:"expected,omitempty"`
	Indexed  json.RawMessage `json:"indexed,omitempty"`

	// name is Field without the places in lists.
	name string
	// digest is of the field and both whole values.
	digest uint64
}

var digestSeed = maphash.MakeSeed()

func decode(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // It came from Postgres or from a reply that was parsed.
	return value
}

func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was decoded from JSON.
	return bytes.TrimSpace(text.Bytes())
}

// shortened turns a long value into a string that has its start.
func shortened(text []byte) json.RawMessage {
	if len(text) <= shownBytes {
		return text
	}
	return encode(strings.ToValidUTF8(string(bytes.TrimPrefix(text[:shownBytes], []byte(`"`))), "") + "…")
}

// differences compares two JSON values. Numbers are equal if their exact values
// are, or in the rounded fields as float32, and the order of an object's fields does not count.
func differences(expected, indexed []byte, ignored []string, rounded ...string) []Difference {
	if bytes.Equal(expected, indexed) {
		return nil
	}
	c := comparison{ignored: ignored, rounded: rounded}
	c.compare("", "", decode(expected), decode(indexed))
	return c.found
}

type comparison struct {
	ignored, rounded []string
	found            []Difference
}

// absent stands for the value of a field that an object lacks.
type absent struct{}

func (c *comparison) compare(field, name string, expected, indexed any) {
	switch want := expected.(type) {
	case map[string]any:
		if got, is := indexed.(map[string]any); is {
			c.objects(field, name, want, got)
			return
		}
	case []any:
		if got, is := indexed.([]any); is && len(got) == len(want) {
			c.lists(field, name, want, got)
			return
		}
	case json.Number:
		if got, is := indexed.(json.Number); is && c.sameNumber(name, want, got) {
			return
		}
	default:
		if expected == indexed {
			return
		}
	}
	c.add(field, name, expected, indexed)
}

func (c *comparison) sameNumber(name string, want, got json.Number) bool {
	if !slices.Contains(c.rounded, name) {
		return bytes.Equal(numberKey(want), numberKey(got))
	}
	a, _ := strconv.ParseFloat(string(want), 32) // They are JSON's numbers.
	b, _ := strconv.ParseFloat(string(got), 32)
	return a == b
}

func numberKey(n json.Number) model.Key {
	return model.Key(nil).Append(model.NumberKey, model.Value(n))
}

func (c *comparison) objects(field, name string, want, got map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		below := func(outer string) string { return strings.TrimPrefix(outer+".", ".") + key }
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, below(name))
			return matched
		}
		if !slices.ContainsFunc(c.ignored, matches) {
			c.compare(below(field), below(name), fieldOf(want, key), fieldOf(got, key))
		}
	}
}

func fieldOf(object map[string]any, key string) any {
	if value, has := object[key]; has {
		return value
	}
	return absent{}
}

// lists takes a list of plain values, such as tags or a vector, as one value.
func (c *comparison) lists(field, name string, want, got []any) {
	for i := range want {
		before := len(c.found)
		c.compare(field+"["+strconv.Itoa(i)+"]", name, want[i], got[i])
		if _, isObject := want[i].(map[string]any); !isObject && len(c.found) > before {
			c.found = c.found[:before]
			c.add(field, name, want, got)
			return
		}
	}
}

func (c *comparison) add(field, name string, expected, indexed any) {
	var texts [2][]byte
	for i, value := range []any{expected, indexed} {
		if _, lacks := value.(absent); !lacks {
			texts[i] = encode(value)
		}
	}
	c.found = append(c.found, Difference{
		Field: field, name: name, Expected: shortened(texts[0]), Indexed: shortened(texts[1]),
		digest: maphash.Comparable(digestSeed, [3]string{field, string(texts[0]), string(texts[1])}),
	})
}

// mapping is as much of an index's mappings as says what it gives back of a document.
type mapping struct {
	Type       string
	Properties map[string]mapping
	Source     struct {
		Enabled            *bool
		Includes, Excludes []string
	} `json:"_source"`
}

func mappingOf(index *plan.Index) (m mapping) {
	_ = json.Unmarshal(index.Mappings, &m) // What has another shape is left out.
	return m.with(index.Types)
}

// with adds the fields that the definition's own mappings do not name.
func (m mapping) with(derived *plan.FieldType) mapping {
	if derived == nil {
		return m
	}
	if m.Type == "" && !slices.Contains([]plan.FieldKind{plan.ObjectField, plan.JSONField, plan.UnknownField}, derived.Kind) {
		m.Type = string(derived.Kind)
	}
	for name, field := range derived.Fields {
		if m.Properties == nil {
			m.Properties = map[string]mapping{}
		}
		m.Properties[name] = m.Properties[name].with(field)
	}
	return m
}

// Comparable reports whether an index keeps its documents' _source.
func Comparable(index *plan.Index) bool {
	source := mappingOf(index).Source
	return (source.Enabled == nil || *source.Enabled) && source.Includes == nil && index.KeepsSource()
}

// ignoredFields gives patterns for the fields that an engine does not return as they were sent.
func ignoredFields(index *plan.Index) ([]string, error) {
	if !Comparable(index) {
		return nil, &model.Problem{
			Code: "source_not_kept", Message: "index " + index.Name + " does not keep its documents' _source, so there is nothing to compare",
			Fix: "Under mappings, remove enabled and includes from _source; list what is not to be kept under excludes. " +
				"On Elasticsearch, set mapping.source.mode to stored under settings.",
		}
	}
	m := mappingOf(index)
	return append(m.Source.Excludes, m.vectors("")...), nil
}

// vectors lists the fields that have one of [model.VectorTypes].
func (m mapping) vectors(prefix string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		if slices.Contains(model.VectorTypes, m.Properties[name].Type) {
			names = append(names, prefix+name)
		}
		names = append(names, m.Properties[name].vectors(prefix+name+".")...)
	}
	return names
}
