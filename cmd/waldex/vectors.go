package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"waldex/internal/config"
	"waldex/internal/node"
	"waldex/internal/plan"
	"waldex/internal/preview"
)

// previewVectors leaves out the vectors of some documents, or else asks the embedders for them.
func previewVectors(ctx context.Context, file *config.Config, sources node.Sources, definition *plan.Definition, ask bool, documents ...*json.RawMessage) error {
	if definition.Vectors == nil {
		if ask {
			return usageError{fmt.Errorf("index %s has no vectors; leave out --vectors", definition.Name)}
		}
		return nil
	}
	index, err := preview.Plan(ctx, sources, definition)
	var embedders node.Embedders
	if err == nil && ask {
		embedders, err = node.NewEmbedders(file)
	}
	if err != nil {
		return err
	}
	defer embedders.Close()
	for _, document := range documents {
		if *document == nil {
			continue
		}
		filled, err := preview.WithVectors(ctx, index, embedders, *document)
		if err != nil {
			return err
		}
		if *document = filled.Body; filled.Refusal != "" {
			fmt.Fprintln(os.Stderr, "warning: a document would be", printable(filled.Refusal))
		}
	}
	return nil
}
