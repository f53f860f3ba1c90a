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
func previewVectors(ctx context.Context, file *config.Config, index *plan.Index, ask bool, documents ...*json.RawMessage) (err error) {
	if len(index.Vectors) == 0 {
		if ask {
			return usageError{fmt.Errorf("index %s has no vectors; leave out --vectors", index.Name)}
		}
		return nil
	}
	var embedders node.Embedders
	if ask {
		if embedders, err = node.NewEmbedders(file); err != nil {
			return err
		}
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
