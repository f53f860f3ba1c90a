package draft

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"unicode/utf8"

	"waldex/internal/plan"
)

// Map is a mapping that keeps its order. Its values are nil, bool, string,
// json.Number, Map and []any.
type Map []Entry

// Entry is one key of a Map.
type Entry struct {
	Key   string
	Value any
	// comment goes with the entry, which is itself commented out if off is set.
	comment string
	off     bool
}

// Get gives nil for a key that is not there.
func (m Map) Get(key string) any {
	if i := m.index(key); i >= 0 {
		return m[i].Value
	}
	return nil
}

// Map gives the mapping under a key, or nil if there is none.
func (m Map) Map(key string) Map {
	inner, _ := m.Get(key).(Map)
	return inner
}

// Text gives the string under a key, or "" if there is none.
func (m Map) Text(key string) string {
	text, _ := m.Get(key).(string)
	return text
}

// With gives a copy in which the key has the value.
func (m Map) With(key string, value any) Map {
	m = slices.Clone(m)
	if i := m.index(key); i >= 0 {
		m[i].Value = value
		return m
	}
	return append(m, Entry{Key: key, Value: value})
}

func (m Map) index(key string) int {
	return slices.IndexFunc(m, func(e Entry) bool { return e.Key == key })
}

// JSON gives the value of the file. Its errors quote nothing of the file, which may hold passwords.
func (f File) JSON() (any, error) {
	data := f.Data
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, f.Errorf("this is empty; check the command or the copy that was to fill it")
	}
	if !utf8.Valid(data) {
		return nil, f.Errorf("this is not UTF-8 text; save the file as UTF-8")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, &plan.Error{At: plan.Position{File: f.Name, Line: line},
			Message: "not valid JSON; look for a comment, a missing quote or bracket, or a comma too many or too few"}
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return nextValue(decoder), nil
}

// nextValue reads JSON that is known to be valid.
func nextValue(decoder *json.Decoder) any {
	token, _ := decoder.Token()
	var value any
	switch token {
	case json.Delim('['):
		list := []any{}
		for decoder.More() {
			list = append(list, nextValue(decoder))
		}
		value = list
	case json.Delim('{'):
		object := Map{}
		for decoder.More() {
			key := nextValue(decoder).(string)
			object = object.With(key, nextValue(decoder))
		}
		value = object
	default:
		return token
	}
	_, _ = decoder.Token() // the closing bracket
	return value
}
