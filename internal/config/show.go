package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"waldex/internal/plan"
)

// Show gives definitions as a file's indexes, in YAML and in JSON. Reading either gives them back.
func Show(definitions []*plan.Definition) (asYAML string, asJSON json.RawMessage) {
	indexes := written(reflect.ValueOf(definitions), fileKeys().fixed["indexes"])
	return strings.Join(entryLines(entry{key: "indexes", value: indexes}), "\n") + "\n", jsonOf(indexes)
}

func writtenIndex(definition *plan.Definition) *value {
	if definition == nil {
		return &value{kind: mapping}
	}
	return written(reflect.ValueOf(definition), fileKeys().fixed["indexes"].each)
}

// written is the inverse of reading a part of a definition. A field whose JSON name is one of
// the section's keys needs no code here. Any other is left out, unless reword adds it.
func written(part reflect.Value, section *keys) *value {
	switch part := part.Interface().(type) {
	case plan.Word:
		return textValue(part.Text)
	case plan.TableRef:
		return textValue(part.String())
	case time.Duration:
		return durationValue(part)
	case json.RawMessage:
		return jsonValue(part)
	case plan.Term:
		return termValue(part)
	case plan.ColumnRef:
		if part.Field == "" {
			return textValue(part.Column.Text)
		}
		return new(value).with(part.Field, textValue(part.Column.Text))
	case *plan.Call:
		if part.Argument.IsZero() {
			return textValue(string(part.Function))
		}
		return textValue(fmt.Sprintf("%s(%s)", part.Function, part.Argument.Text))
	case []plan.Formula:
		formulas := new(value)
		for _, formula := range part {
			formulas.with(formula.Name, textValue(formula.Expression.Text))
		}
		return formulas
	case []plan.Pair:
		pairs := new(value)
		for _, pair := range part {
			pairs.with(pair.From.Text, textValue(pair.To.Text))
		}
		return pairs
	case *plan.Schedule:
		if part.Off {
			return &value{kind: literal, text: "false"}
		}
	}
	switch part.Kind() {
	case reflect.Pointer:
		return written(part.Elem(), section)
	case reflect.Struct:
		v := &value{kind: mapping}
		v.addFields(part, section)
		v.reword(part.Interface(), section)
		return v
	case reflect.Slice:
		v := &value{kind: list}
		if section != nil && section.each != nil {
			v.kind = mapping
		}
		for i := range part.Len() {
			if item := part.Index(i); v.kind == mapping {
				v.with(reflect.Indirect(item).FieldByName("Name").String(), written(item, section.each))
			} else {
				v.items = append(v.items, written(item, section))
			}
		}
		return v
	case reflect.String:
		return textValue(part.String())
	}
	return &value{kind: literal, text: fmt.Sprint(part.Interface())}
}

func (v *value) addFields(part reflect.Value, section *keys) {
	for field, inner := range part.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || isEmpty(inner) {
			continue
		}
		if field.Anonymous && name == "" {
			v.addFields(inner, section)
		} else if below, known := section.fixed[name]; known {
			v.with(name, written(inner, below))
		}
	}
}

func isEmpty(part reflect.Value) bool {
	if word, is := part.Interface().(plan.Word); is {
		return word.IsZero()
	}
	return part.IsZero() || part.Kind() == reflect.Slice && part.Len() == 0
}

// reword adds what a definition holds in other words than the file.
func (v *value) reword(part any, section *keys) {
	switch part := part.(type) {
	case plan.Definition:
		if !part.IDTemplate.IsZero() {
			v.with("id", textValue(part.IDTemplate.Text))
		}
		if part.Refresh == plan.NeverRefresh {
			v.with("refresh", textValue("never"))
		}
		if !part.HardDeletes {
			v.with("deletes", textValue("tombstone"))
		}
		v.addSelection(part.Selection, section, part.Query.IsZero(), part.Query.IsZero())
	case plan.Embed:
		if part.Unjoined {
			v.with("join", &value{kind: mapping})
		}
		_, isEmbed := section.fixed["embed"]
		v.addSelection(part.Selection, section, part.Aggregate == nil && part.Pluck.IsZero(), isEmbed)
	}
}

func (v *value) addSelection(s plan.Selection, section *keys, needsColumns, embeds bool) {
	columns := entry{key: "columns", value: &value{kind: list}}
	if s.All {
		columns.value = textValue("all")
	}
	if s.All || needsColumns && len(s.Columns) == 0 {
		table := slices.IndexFunc(v.entries, func(e entry) bool { return e.key == "table" })
		v.entries = slices.Insert(v.entries, table+1, columns)
	}
	key := "watch"
	if embeds {
		key = "embed"
	}
	if len(s.Embeds) > 0 {
		v.with(key, written(reflect.ValueOf(s.Embeds), section.fixed[key]))
	}
}

// with makes v a mapping that has the entry.
func (v *value) with(key string, child *value) *value {
	v.kind = mapping
	v.entries = append(slices.DeleteFunc(v.entries, func(e entry) bool { return e.key == key }), entry{key: key, value: child})
	return v
}

// textValue is one that expands to the content.
func textValue(content string) *value {
	return &value{kind: text, text: strings.ReplaceAll(content, "${", "$${")}
}

func durationValue(d time.Duration) *value {
	switch {
	case d%time.Hour == 0:
		return textValue(fmt.Sprintf("%dh", d/time.Hour))
	case d%time.Minute == 0:
		return textValue(fmt.Sprintf("%dm", d/time.Minute))
	}
	return textValue(d.String())
}

func termValue(term plan.Term) *value {
	words := term.Column.Text
	if term.Descending {
		words += " desc"
	} else if orderTerm.FindStringSubmatch(words)[1] != words {
		words += " asc" // The column's own name ends in such a word.
	}
	if term.NullsFirst && !term.Descending {
		words += " nulls first"
	} else if !term.NullsFirst && term.Descending {
		words += " nulls last"
	}
	return textValue(words)
}

func jsonValue(raw json.RawMessage) *value {
	var decoded any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded) // A definition's own JSON has held it.
	return plainValue(decoded)
}

// plainValue is the inverse of field.plain.
func plainValue(decoded any) *value {
	v := new(value)
	switch decoded := decoded.(type) {
	case map[string]any:
		v.kind = mapping
		for _, key := range slices.Sorted(maps.Keys(decoded)) {
			v.entries = append(v.entries, entry{key: key, value: plainValue(decoded[key])})
		}
	case []any:
		v.kind = list
		for _, item := range decoded {
			v.items = append(v.items, plainValue(item))
		}
	case string:
		return textValue(decoded)
	case json.Number:
		v.kind, v.text = literal, decoded.String()
	case bool:
		v.kind, v.text = literal, strconv.FormatBool(decoded)
	}
	return v
}

// jsonOf keeps the order of keys, which is that of a document's fields.
func jsonOf(v *value) []byte {
	var parts [][]byte
	switch v.kind {
	case text:
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(v.text) // Any string can be encoded.
		return bytes.TrimSpace(quoted.Bytes())
	case list:
		for _, item := range v.items {
			parts = append(parts, jsonOf(item))
		}
		return fmt.Appendf(nil, "[%s]", bytes.Join(parts, []byte(",")))
	case mapping:
		for _, e := range v.entries {
			parts = append(parts, fmt.Appendf(nil, "%s:%s", jsonOf(&value{kind: text, text: e.key}), jsonOf(e.value)))
		}
		return fmt.Appendf(nil, "{%s}", bytes.Join(parts, []byte(",")))
	}
	return []byte(cmp.Or(v.text, "null"))
}
