package search

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"waldex/internal/plan"
)

// knnVector names Lucene, which needs no native library, filters while it searches, and keeps the numbers as they are.
func knnVector(dimensions int) object {
	return object{"type": "knn_vector", "dimension": dimensions, "method": object{"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}}
}

func denseVector(dimensions int) object {
	return object{"type": "dense_vector", "dims": dimensions, "index": true, "similarity": "cosine"}
}

// newSettings gives those of a new index: the definition's, and what its derived k-NN fields need.
func (c *Cluster) newSettings(ctx context.Context, index *plan.Index) (settings, error) {
	all, err := flatSettings(index.Settings)
	if err != nil || !c.engine.hasKNN(index) {
		return all, err
	}
	e := c.engine
	if e.knnSetting != "" && all[e.knnSetting] == nil {
		all[e.knnSetting] = json.RawMessage(`true`)
	}
	if all[e.omitSetting] == nil {
		var server greeting
		if err = c.ask(ctx, http.MethodGet, "/", nil, &server); atLeast(server.Version.Number, e.omitsSince[0], e.omitsSince[1]) {
			all[e.omitSetting] = json.RawMessage(`false`)
		}
	}
	return all, err
}

// hasKNN passes over a field to which the definition gives another type.
func (e *engine) hasKNN(index *plan.Index) bool {
	mapping, _ := plan.DecodeMapping(Mappings(e.Engine, index)) // A plan's mappings are an object.
	return slices.ContainsFunc(index.Types.VectorPaths(), func(path string) bool {
		field := mapping
		for name := range strings.SplitSeq(path, ".") {
			field, _ = plan.Properties(field)[name].(object)
		}
		return field["type"] == e.vector(0)["type"]
	})
}

// compareKNN finds the first k-NN field of an index that was made without the setting, which cannot be added.
func (l *changeList) compareKNN(e *engine, was, is *plan.Index) {
	before, _ := flatSettings(was.Settings) // The config has checked that they are an object.
	if e.knnSetting != "" && before[e.knnSetting] == nil && !e.hasKNN(was) && e.hasKNN(is) {
		l.Add(plan.Rebuild, "the index is to be searched by k-NN")
	}
}
