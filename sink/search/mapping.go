package search

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	// maxKeyword is the most characters that are sure to fit Lucene's 32,766 bytes for a term.
	maxKeyword = 8191
	// maxTextKeyword keeps prose from being indexed a second time as one term.
	maxTextKeyword = 256
)

// Mappings gives an index's whole mapping: the one for its types, with the definition's over it.
// Indexes that exist were made from this, so for the same plan it must stay the same.
func Mappings(engine model.Engine, index *plan.Index) json.RawMessage {
	if index.Types == nil {
		return index.Mappings
	}
	given, _ := plan.DecodeMapping(index.Mappings) // A plan's mappings are an object.
	engineOf(engine).translate(given)
	whole := plan.Overlay(engineOf(engine).mappingOf(index.Types), given)
	plan.Properties(whole)[plan.OwnField] = object{"properties": object{
		"source_version": object{"type": "long"},
		"indexed_at":     object{"type": "date"},
		"deleted":        object{"type": "boolean"},
	}}
	// Left alone, an engine types an unmapped field by its first value: after 1 it
	// would cut 1.5 short, and after a text that looks like a date refuse other texts.
	if _, set := whole["date_detection"]; !set {
		whole["date_detection"] = false
	}
	templates, _ := whole["dynamic_templates"].([]any)
	for _, number := range []string{"long", "double"} {
		template := object{"match_mapping_type": number, "mapping": engineOf(engine).mappingOf(&plan.FieldType{Kind: plan.NumberField})}
		templates = append(templates, object{"waldex_" + number: template})
	}
	whole["dynamic_templates"] = templates
	text, _ := json.Marshal(whole) // It has only what JSON does.
	return text
}

func (c *Cluster) mappings(index *plan.Index) json.RawMessage {
	return Mappings(c.engine.Engine, index)
}

// mappingOf is nil for a field that is left to the dynamic templates.
func (e *engine) mappingOf(t *plan.FieldType) object {
	switch t.Kind {
	case plan.BooleanField:
		return object{"type": "boolean"}
	case plan.IntegerField:
		if t.MayOverflow {
			return object{"type": "long", "ignore_malformed": true}
		}
		return object{"type": "long"}
	case plan.NumberField: // Postgres has NaN, infinities and years that the engines lack.
		return object{"type": "double", "ignore_malformed": true}
	case plan.TimeField:
		return object{"type": "date", "ignore_malformed": true}
	case plan.VectorField:
		if t.Dimensions > 0 {
			return e.vector(t.Dimensions)
		}
		return object{"type": "float"}
	case plan.TextField:
		return object{"type": "text", "fields": object{"keyword": object{"type": "keyword", "ignore_above": maxTextKeyword}}}
	case plan.KeywordField:
		return object{"type": "keyword", "ignore_above": maxKeyword}
	case plan.PointField:
		return object{"type": "geo_point"}
	case plan.ShapeField:
		return object{"type": "geo_shape"}
	case plan.JSONField:
		return object{"type": "object", "enabled": false}
	case plan.ObjectField:
		properties := object{}
		for name, field := range t.Fields {
			if mapping := e.mappingOf(field); mapping != nil {
				properties[name] = mapping
			}
		}
		if t.Nested {
			return object{"type": "nested", "properties": properties}
		}
		return object{"properties": properties}
	}
	return nil
}

// Fit is the [plan.Fit] of a search engine: a field's mapping must index its values without loss.
func Fit(made, next *plan.Index) error {
	fixed, _ := plan.DecodeMapping(Mappings(model.OpenSearch, made)) // Either engine's would do.
	given, _ := plan.DecodeMapping(next.Mappings)
	return fitFields(next.Types, fixed, given, "")
}

// Fit needs no request.
func (*Cluster) Fit(made, next *plan.Index) error { return Fit(made, next) }

// fitFields compares the fields of an object with the mapping that the index
// has, of which given is the definition's part.
func fitFields(t *plan.FieldType, fixed, given object, path string) error {
	for _, name := range slices.Sorted(maps.Keys(t.Fields)) {
		field := t.Fields[name]
		have, _ := plan.Properties(fixed)[name].(object)
		chosen, _ := plan.Properties(given)[name].(object)
		switch {
		case have == nil:
		case field.Kind == plan.ObjectField && plan.HoldsFields(have):
			if err := fitFields(field, have, chosen, path+name+"."); err != nil {
				return err
			}
		case chosen != nil && (field.Was() == nil || reflect.DeepEqual(openSearch.mappingOf(field), openSearch.mappingOf(field.Was()))):
			// The definition chose this mapping for these values, whatever it is.
		case !holds(have, field):
			return fmt.Errorf("%s no longer fits the field %s, which is mapped as %v; change the type back, "+
				"or index it under a new mapping", field.Origin(), plan.Show(path+name), typeOf(have))
		}
	}
	return nil
}

// holds reports whether a mapping indexes the field's values without loss.
func holds(have object, field *plan.FieldType) bool {
	is := func(kinds ...plan.FieldKind) bool { return slices.Contains(kinds, field.Kind) }
	was := cmp.Or(field.Was(), &plan.FieldType{}).Kind
	if length := cmp.Or(have["dimension"], have["dims"]); length != nil && field.Dimensions > 0 {
		return fmt.Sprint(length) == fmt.Sprint(field.Dimensions)
	}
	if is(plan.PointField, plan.ShapeField) {
		switch have["type"] {
		case "geo_point", "xy_point":
			// A definition may choose these for a column that does not declare its points.
			return is(plan.PointField) || was != plan.PointField
		case "geo_shape", "xy_shape", "flat_object":
			return true
		}
		return have["enabled"] == false
	}
	switch have["type"] {
	case nil, "object", "nested":
		return !plan.HoldsFields(have)
	case "flat_object":
		return is(plan.ObjectField, plan.JSONField)
	case "text", "keyword", "wildcard", "match_only_text", "search_as_you_type", "semantic_text":
		return !is(plan.ObjectField, plan.JSONField, plan.UnknownField)
	case "long", "integer", "short", "byte", "unsigned_long":
		return is(plan.IntegerField)
	case "double", "float", "half_float", "scaled_float", "knn_vector", "dense_vector":
		return is(plan.IntegerField, plan.NumberField, plan.VectorField)
	case "date", "date_nanos":
		return is(plan.TimeField)
	case "boolean":
		return is(plan.BooleanField)
	}
	// Types such as ip and geo_point read a text, whatever Postgres calls it.
	return is(plan.TextField, plan.KeywordField) && (was == plan.TextField || was == plan.KeywordField)
}
