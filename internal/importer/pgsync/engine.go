package pgsync

import (
	"waldex/internal/importer/draft"
	"waldex/internal/model"
)

// engineShown gives the engine that alone has a field type named anywhere in a value, or none.
// PGSync itself is told its engine by the environment.
func engineShown(value any) model.Engine {
	inner, _ := value.([]any)
	if fields, is := value.(draft.Map); is {
		for _, engine := range []model.Engine{model.OpenSearch, model.Elasticsearch} {
			if _, lacks := engine.Lacks(fields.Text("type")); lacks {
				return engine.Other()
			}
		}
		for _, field := range fields {
			inner = append(inner, field.Value)
		}
	}
	for _, item := range inner {
		if engine := engineShown(item); engine != "" {
			return engine
		}
	}
	return ""
}
