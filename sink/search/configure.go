package search

import (
	"context"
	"encoding/json"
	"net/http"

	"waldex/internal/plan"
	"waldex/sink"
)

// Configure gives the index the mappings and settings of its plan, where they
// differ from the earlier one's.
func (c *Cluster) Configure(ctx context.Context, gen sink.Generation, earlier *plan.Index) (err error) {
	defer public(&err, "change index "+gen.Name())
	if err := c.requireOurs(ctx, gen); err != nil {
		return err
	}
	// Settings come first, as they may raise a limit for the mappings.
	was, _ := flatSettings(earlier.Settings) // The index was made from them.
	changed, err := flatSettings(gen.Plan.Settings)
	if err != nil {
		return err
	}
	for name, value := range was {
		if now, kept := changed[name]; !kept {
			changed[name] = nil
		} else if unquoted(now) == unquoted(value) {
			delete(changed, name)
		}
	}
	if len(changed) > 0 {
		if err := c.change(ctx, http.MethodPut, pathOf(gen.Name())+"/_settings", changed); err != nil {
			return asDefinitionProblem(err)
		}
	}
	indexes, err := c.describe(ctx, gen.Name())
	if err != nil {
		return err
	}
	mappings, err := c.stampedMappings(gen, indexes[gen.Name()].templateAliases())
	if err != nil {
		return err
	}
	return asDefinitionProblem(c.change(ctx, http.MethodPut, pathOf(gen.Name())+"/_mapping", mappings))
}

func unquoted(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
