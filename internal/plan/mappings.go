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

const ownField = "_waldex"

// reservedFields cannot stand at the top of a document.
var reservedFields = []string{
	ownField, "_id", "_index", "_source", "_routing", "_version", "_seq_no", "_primary_term",
	"_field_names", "_ignored", "_nested_path", "_doc_count", "_data_stream_timestamp", "_feature",
}

// mappings gives the index's whole mapping: the derived one with the definition's over it.
func (s *site) mappings(members []member) (json.RawMessage, error) {
	for _, m := range members {
		if top, _, _ := strings.Cut(m.name, "."); slices.Contains(reservedFields, top) {
			return nil, s.errorf(m.at, "the field name %s is reserved; rename it (a column as {new_name: column})", top)
		}
	}
	derived, err := s.objectMapping(members)
	if err != nil {
		return nil, err
	}
	given, err := s.givenMappings(derived)
	if err != nil {
		return nil, s.errorf(s.def.MappingsAt, "mappings: %v", err)
	}
	if s.earlier != nil {
		// An upgrade may correct a field into another kind of value, which then takes a new index.
		if err := s.stillHolds(derived, given); err == nil || !s.earlier.Inherited {
			return s.earlier.Mappings, err
		}
	}
	whole := overlay(derived.json(), given)
	properties(whole)[ownField] = object{"properties": object{
		"source_version": object{"type": "long"},
		"indexed_at":     object{"type": "date"},
		"deleted":        object{"type": "boolean"},
	}}
	// Left alone, OpenSearch types an unmapped field by its first value: after 1 it
	// would cut 1.5 short, and after a text that looks like a date refuse other texts.
	if _, set := whole["date_detection"]; !set {
		whole["date_detection"] = false
	}
	templates, _ := whole["dynamic_templates"].([]any)
	for _, number := range []string{"long", "double"} {
		template := object{"match_mapping_type": number, "mapping": (&mapping{kind: "double"}).json()}
		templates = append(templates, object{"waldex_" + number: template})
	}
	whole["dynamic_templates"] = templates
	return json.Marshal(whole)
}

func decodeObject(text json.RawMessage) (object, error) {
	decoded := object{}
	if len(text) == 0 {
		return decoded, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoded, decoder.Decode(&decoded)
}

func (s *site) givenMappings(derived *mapping) (object, error) {
	given, err := decodeObject(s.def.Mappings)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		_, isObject := given[key].(object)
		_, isList := given[key].([]any)
		if isObject && derived.properties[key] != nil && !slices.Contains([]string{"properties", "derived"}, key) && key[0] != '_' {
			return nil, fmt.Errorf("the field %s belongs under properties", Show(key))
		}
		if key == "dynamic_templates" && !isList {
			return nil, fmt.Errorf("%s must be a list", key)
		}
	}
	if !holdsFields(given) {
		return nil, errors.New("type and enabled belong to a field under properties")
	}
	if err := expandDots(given); err != nil {
		return nil, err
	}
	if properties(given)[ownField] != nil {
		return nil, fmt.Errorf("%s is mapped by waldex; remove it", ownField)
	}
	return given, nil
}

func properties(field object) object {
	inner, _ := field["properties"].(object)
	return inner
}

// expandDots rewrites each property a.b as b inside a, so that it meets its derived one.
func expandDots(field object) error {
	if _, has := field["properties"]; has && properties(field) == nil {
		return errors.New("properties must map the names of fields to their mappings, such as {title: {type: text}}")
	}
	fields := properties(field)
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
			inner = overlay(have, inner)
		}
		fields[first] = inner
	}
	return nil
}

// holdsFields reports whether a mapping is of an object whose fields are indexed.
func holdsFields(field object) bool {
	return (field["type"] == nil || field["type"] == "object" || field["type"] == "nested") && fmt.Sprint(field["enabled"]) != "false"
}

// overlay replaces base with over, except that an object keeps the fields that over does not name.
func overlay(base, over object) object {
	if !holdsFields(base) || !holdsFields(over) {
		return over
	}
	fields := object{}
	maps.Copy(fields, properties(base))
	for name, field := range properties(over) {
		if have, both := fields[name].(object); both {
			field = overlay(have, field.(object))
		}
		fields[name] = field
	}
	maps.Copy(base, over)
	base["properties"] = fields
	return base
}
