package search

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// eachForeign visits the fields, subfields and dynamic templates of a mapping whose type only the other engine has.
func (e *engine) eachForeign(mapping object, path string, visit func(path string, field object, c model.Counterpart)) {
	fieldType, _ := mapping["type"].(string)
	if c, lacks := e.Lacks(fieldType); lacks {
		visit(strings.TrimSuffix(path, "."), mapping, c)
	}
	for _, key := range []string{"properties", "fields"} {
		fields, _ := mapping[key].(object)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			field, _ := fields[name].(object)
			e.eachForeign(field, path+name+".", visit)
		}
	}
	templates, _ := mapping["dynamic_templates"].([]any)
	for _, item := range templates {
		named, _ := item.(object)
		for name, value := range named {
			template, _ := value.(object)
			field, _ := template["mapping"].(object)
			e.eachForeign(field, "dynamic_templates."+name+".", visit)
		}
	}
}

// translate renames the other engine's types that have an equal, for an index that goes to both.
func (e *engine) translate(mapping object) {
	e.eachForeign(mapping, "", func(_ string, field object, c model.Counterpart) {
		if c.Unlike == "" {
			field["type"] = c.In(e.Engine)
		}
	})
}

// refuseForeign names the counterpart of the first type that was written for the other engine.
func (e *engine) refuseForeign(index *plan.Index) (err error) {
	given, _ := plan.DecodeMapping(index.Mappings) // A plan's mappings are an object.
	e.eachForeign(given, "", func(path string, _ object, c model.Counterpart) {
		if err != nil || index.BothEngines && c.Unlike == "" {
			return
		}
		fix := strings.TrimSpace(fmt.Sprintf("Write type: %s under mappings. %s", c.In(e.Engine), c.Unlike))
		if index.BothEngines {
			fix = "No such mapping suits both engines. Give each engine an index of its own, or take the field out of mappings."
		}
		err = &model.Problem{Code: "opensearch_index_refused", Fix: fix, Message: fmt.Sprintf(
			"the field %s has %s's type %s, whose counterpart in %s is %s", plan.Show(path), e.Other().Title(), c.In(e.Other()), e.Title(), c.In(e.Engine))}
	})
	return err
}
