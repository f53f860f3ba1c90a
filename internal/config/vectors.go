package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	// maxVectors is how many one index may have.
	maxVectors = 16
	// maxChunkSize keeps a chunk of any characters within one call.
	maxChunkSize = model.MaxTextBytes / 4
)

// Embedder is a server that turns texts into vectors.
type Embedder struct {
	Name string
	// URL and APIKey may be secret.
	URL, APIKey string
	// RequestsPerMinute is zero for no limit.
	RequestsPerMinute int
}

// Embedders gives the addresses and credentials of every embedder.
func (c *Config) Embedders() ([]Embedder, error) {
	top := c.top()
	var embedders []Embedder
	for _, f := range top.get("embedders").named("embedder") {
		e := Embedder{Name: f.name, URL: f.get("url").required(), APIKey: f.secret("api_key"), RequestsPerMinute: f.get("requests_per_minute").positive()}
		address, err := url.Parse(e.URL)
		switch {
		case !indexName.MatchString(f.name) || len(f.name) > maxIndexName:
			f.failf("%s cannot name an embedder: %s", plan.Show(f.name), nameRule)
		case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
			f.get("url").failf("url must look like https://host/v1")
		case strings.HasSuffix(strings.TrimRight(address.Path, "/"), "/embeddings"):
			f.get("url").failf("waldex adds /embeddings to the url; remove it here")
		case strings.ContainsFunc(e.APIKey, unicode.IsControl):
			f.get("api_key").failf("the API key must be one line of text")
		}
		embedders = append(embedders, e)
	}
	return result(embedders, top)
}

// vectors reads an index's, and sorts them by name.
func (f field) vectors() (vectors []plan.Embedding) {
	var embedders []string
	for _, e := range f.config.top().get("embedders").entries() {
		embedders = append(embedders, e.name)
	}
	for i, v := range f.named("vector") {
		if i == maxVectors {
			v.failf("an index may have %d vectors", maxVectors)
		}
		for _, key := range []string{"dimensions", "text"} {
			v.get(key).required()
		}
		vector := plan.Embedding{
			Name: v.name, Embedder: v.get("embedder").required(), Text: v.get("text").expression(), Chunk: v.get("chunk").chunking(),
			VectorSpace: model.VectorSpace{Model: v.get("model").required(), Dimensions: v.get("dimensions").positive()},
		}
		if !slices.Contains(embedders, vector.Embedder) {
			v.get("embedder").failf("no embedder is named %s; add it under embedders%s", plan.Show(vector.Embedder), plan.Suggest(vector.Embedder, embedders))
		}
		if vector.Dimensions > plan.MaxDimensions {
			v.get("dimensions").failf("dimensions may be %d at most", plan.MaxDimensions)
		}
		vectors = append(vectors, vector)
	}
	slices.SortFunc(vectors, func(a, b plan.Embedding) int { return cmp.Compare(a.Name, b.Name) })
	return vectors
}

func (f field) chunking() (c plan.Chunking) {
	if !f.given() {
		return c
	}
	size, overlap := f.get("size"), f.get("overlap")
	size.required()
	if c.Size = size.positive(); c.Size > maxChunkSize {
		size.failf("size may be %d characters at most", maxChunkSize)
	}
	if overlap.text() != "0" {
		c.Overlap = overlap.positive()
	}
	if c.Overlap > c.Size/2 {
		overlap.failf("overlap may be half of size at most")
	}
	return c
}
