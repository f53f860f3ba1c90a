package node

import (
	"context"
	"fmt"

	"waldex/internal/config"
	"waldex/internal/embedding"
	"waldex/internal/model"
	"waldex/raftstate"
)

// Embedders are the file's embedders, by name.
type Embedders map[string]*embedding.Client

// NewEmbedders connects to nothing. Its errors are mistakes in the file.
func NewEmbedders(file *config.Config) (Embedders, error) {
	configs, err := file.Embedders()
	if err != nil {
		return nil, err
	}
	embedders := Embedders{}
	for _, c := range configs {
		if embedders[c.Name], err = embedding.New(c.URL, c.APIKey, c.RequestsPerMinute); err != nil {
			return nil, configError(file, fmt.Errorf("embedder %s: %w", c.Name, err))
		}
	}
	return embedders, nil
}

// tryEmbedder asks once for each of its models that is in use.
func (s *setup) tryEmbedder(ctx context.Context, state *raftstate.State, name string) error {
	tried := map[model.VectorSpace]bool{}
	for _, g := range state.Current() {
		for _, field := range g.Plan.Vectors {
			if field.Embedder != name || tried[field.VectorSpace] {
				continue
			}
			tried[field.VectorSpace] = true
			if err := s.embedders[name].Check(ctx, field.VectorSpace); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close ends the embedders' connections.
func (e Embedders) Close() {
	for _, client := range e {
		client.Close()
	}
}
