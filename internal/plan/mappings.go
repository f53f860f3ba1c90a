package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// OwnField has what waldex notes in each document.
const OwnField = "_waldex"

// reservedFields cannot stand at the top of a document.
var reservedFields = []string{
	OwnField, "_id", "_index", "_source", "_routing", "_version", "_seq_no", "_primary_term",
	"_field_names", "_ignored", "_nested_path", "_doc_count", "_data_stream_timestamp", "_feature",
}

type object = map[string]any

// types sets the index's Types, and its Mappings from the definition.
func (s *site) types(members []member) (err error) {
	for _, m := range members {
		if top, _, _ := strings.Cut(m.name, "."); slices.Contains(reservedFields, top) {
			return s.errorf(m.at, "the field name %s is reserved; rename it (a column as {new_name: column})", top)
		}
	}
	if s.index.Types, err = s.objectMapping(members); err != nil {
		return err
	}
	s.index.Types.forgetMisnamed()
	given, err := s.givenMappings(s.index.Types)
	if err != nil {
		return s.errorf(s.def.MappingsAt, "mappings: %v", err)
	}
	if len(given) > 0 {
		s.index.Mappings, err = json.Marshal(given)
	}
	return err
}

// DecodeMapping reads mappings, which may be empty, and keeps the digits of their numbers.
func DecodeMapping(text json.RawMessage) (object, error) {
	decoded := object{}
	if len(text) == 0 {
		return decoded, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoded, decoder.Decode(&decoded)
}

func (s *site) givenMappings(derived *FieldType) (object, error) {
	given, err := DecodeMapping(s.def.Mappings)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		_, isObject := given[key].(object)
		_, isList := given[key].([]any)
		if isObject && derived.Fields[key] != nil && !slices.Contains([]string{"properties", "derived"}, key) && key[0] != '_' {
			return nil, fmt.Errorf("the field %s belongs under properties", Show(key))
		}
		if key == "dynamic_templates" && !isList {
			return nil, fmt.Errorf("%s must be a list", key)
		}
	}
	if !HoldsFields(given) {
		return nil, errors.New("type and enabled belong to a field under properties")
	}
	if err := expandDots(given); err != nil {
		return nil, err
	}
	if Properties(given)[OwnField] != nil {
		return nil, fmt.Errorf("%s is mapped by waldex; remove it", OwnField)
	}
	return given, nil
}

// Properties gives the mappings of an object's fields.
func Properties(field object) object {
	inner, _ := field["properties"].(object)
	return inner
}

// expandDots rewrites each property a.b as b inside a, so that it meets its derived one.
func expandDots(field object) error {
	if _, has := field["properties"]; has && Properties(field) == nil {
		return errors.New("properties must map the names of fields to their mappings, such as {title: {type: text}}")
	}
	fields := Properties(field)
	// In sorted order, a comes before a.b.
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		inner, ok := fields[name].(object)
		if !ok {
			return fmt.Errorf("the field %s needs a mapping such as {type: keyword}", Show(name))
		}
		if err := expandDots(inner); err != nil {
			return err
		}
		delete(fields, name)
		for parts := strings.Split(name, "."); len(parts) > 1; parts = parts[:len(parts)-1] {
			inner = object{"properties": object{parts[len(parts)-1]: inner}}
		}
		first, _, _ := strings.Cut(name, ".")
		if have, both := fields[first].(object); both {
			inner = Overlay(have, inner)
		}
		fields[first] = inner
	}
	return nil
}

// HoldsFields reports whether a mapping is of an object whose fields are indexed.
func HoldsFields(field object) bool {
	return (field["type"] == nil || field["type"] == "object" || field["type"] == "nested") && fmt.Sprint(field["enabled"]) != "false"
}

// Overlay replaces base with over, except that an object keeps the fields that over does not name.
func Overlay(base, over object) object {
	if !HoldsFields(base) || !HoldsFields(over) {
		return over
	}
	fields := object{}
	maps.Copy(fields, Properties(base))
	for name, field := range Properties(over) {
		if have, both := fields[name].(object); both {
			field = Overlay(have, field.(object))
		}
		fields[name] = field
	}
	maps.Copy(base, over)
	base["properties"] = fields
	return base
}
