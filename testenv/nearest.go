package testenv

import (
	"net/http"
	"strings"

	"waldex/internal/model"
)

// Nearest makes a k-NN search in an engine's own way. A field with a dot is one of a nested list.
func (s *OpenSearch) Nearest(engine model.Engine, index, field string, vector []float32, k int) ([]Hit, error) {
	type object = map[string]any
	query := object{"knn": object{field: object{"vector": vector, "k": k}}}
	if engine == model.Elasticsearch {
		query = object{"knn": object{"field": field, "query_vector": vector, "k": k, "num_candidates": 100}}
	}
	if path, _, nested := strings.Cut(field, "."); nested {
		query = object{"nested": object{"path": path, "query": query, "score_mode": "max"}}
	}
	var reply struct{ Hits struct{ Hits []Hit } }
	err := s.Call(http.MethodPost, "/"+index+"/_search", object{"size": k, "query": query}, &reply)
	return reply.Hits.Hits, err
}
