package check

import (
	"context"
	"fmt"

	"waldex/internal/model"
	"waldex/internal/node"
	"waldex/internal/plan"
)

// embedders has each model that an index names make the vector of one word.
func (r *Report) embedders(ctx context.Context, embedders node.Embedders, definitions []*plan.Definition) {
	tried := map[string]bool{}
	for _, definition := range definitions {
		for _, field := range definition.Vectors {
			subject := fmt.Sprintf("embedder %s, model %s with %d dimensions", field.Embedder, plan.Show(field.Model), field.Dimensions)
			if tried[subject] {
				continue
			}
			if tried[subject] = true; embedders == nil {
				r.skip(subject)
				continue
			}
			answering, cancel := context.WithTimeout(ctx, readPatience)
			err := embedders[field.Embedder].Check(answering, field.VectorSpace)
			if cancel(); err != nil {
				err = model.Problemf("embedder_failed", "Check the server, its url and api_key under embedders, and the model and dimensions under vectors.",
					"%s: %v", subject, err)
			}
			r.judge(subject, err)
		}
	}
}
