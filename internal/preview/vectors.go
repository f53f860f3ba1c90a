package preview

import (
	"context"
	"fmt"

	"waldex/internal/embedding"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/vector"
)

// WithVectors completes a document that Document or Sample gave, which has texts in the place
// of its vectors. With no embedders it leaves the vectors out, and makes no call.
func WithVectors(ctx context.Context, index *plan.Index, embedders map[string]*embedding.Client, body []byte) (vector.Filled, error) {
	filler, err := vector.NewFiller(index)
	if err != nil {
		return vector.Filled{}, err
	}
	filled, err := filler.Fill(body, vector.None)
	if err != nil || embedders == nil {
		return filled, err
	}
	answers := map[model.VectorKey]model.Vector{}
	for i, field := range index.Vectors {
		texts := filled.Needs[i].Missing
		vectors, err := embedders[field.Embedder].Embed(ctx, embedding.Request{Space: field.VectorSpace, Texts: texts, Suspect: true})
		if err != nil {
			return filled, fmt.Errorf("embedder %s: %w", field.Embedder, err)
		}
		for place, text := range texts {
			answers[field.Key(text)] = vectors[place]
		}
	}
	return filler.Fill(body, func(key model.VectorKey) (model.Vector, error) { return answers[key], nil })
}
