package model

// Counterpart is a field type that the engines name differently.
type Counterpart struct {
	OpenSearch, Elasticsearch string
	// Unlike says what else differs. Without it, one type can stand for the other.
	Unlike string
}

var counterparts = []Counterpart{
	{"flat_object", "flattened", ""},
	{"xy_point", "point", ""},
	{"xy_shape", "shape", ""},
	{"knn_vector", "dense_vector", "OpenSearch's dimension and space_type are Elasticsearch's dims and similarity, and only OpenSearch has the setting knn."},
	{"semantic", "semantic_text", "Its parameters differ too."},
}

// In gives the type's name in an engine.
func (c Counterpart) In(e Engine) string {
	if e == Elasticsearch {
		return c.Elasticsearch
	}
	return c.OpenSearch
}

// Lacks reports whether only the other engine has a field type of that name.
func (e Engine) Lacks(fieldType string) (Counterpart, bool) {
	for _, c := range counterparts {
		if c.In(e.Other()) == fieldType {
			return c, true
		}
	}
	return Counterpart{}, false
}

// VectorTypes are the field types whose values an engine may give back with fewer digits, or not at all.
var VectorTypes = []string{"knn_vector", "dense_vector", "sparse_vector", "rank_vectors"}
