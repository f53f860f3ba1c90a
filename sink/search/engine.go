package search

import (
	"cmp"

	"waldex/internal/model"
)

// engine has all that waldex does differently for OpenSearch and Elasticsearch. What only
// differs in a reply, such as the name of an exception, is read in both forms.
type engine struct {
	model.Engine
	// oldest is the first release that is supported, as major and minor.
	oldest [2]int
	// fromPrimary is the parameter that keeps a read off the replicas. Elasticsearch has none, and
	// needs none: it has no segment replication, so each copy has all that was acknowledged.
	fromPrimary string
	// vector gives the mapping for a k-NN search by cosine, which needs knnSetting if there is one.
	vector     func(dimensions int) object
	knnSetting string
	// From the release omitsSince on, vectors are not stored in _source unless omitSetting is off. Elasticsearch then
	// gives verify none. OpenSearch puts them back as it reads, and in 3.5 one scroll then breaks the shard (k-NN issue 3191).
	omitSetting string
	omitsSince  [2]int
	// credentials are the ways to sign in, and denied says what to do about a 403.
	credentials, denied string
}

var (
	openSearch = &engine{
		Engine: model.OpenSearch, oldest: [2]int{2, 19}, fromPrimary: "preference=_primary", vector: knnVector, knnSetting: "index.knn",
		omitSetting: "index.knn.derived_source.enabled", omitsSince: [2]int{3, 0},
		credentials: "opensearch.username and its password, the client certificate or the AWS credentials",
		denied:      "Grant the privileges in docs/opensearch.md. With SigV4, check the credentials, the region and the clock too.",
	}
	elasticsearch = &engine{
		Engine: model.Elasticsearch, oldest: [2]int{8, 0}, vector: denseVector,
		omitSetting: "index.mapping.exclude_source_vectors", omitsSince: [2]int{9, 2},
		credentials: "elasticsearch.api_key, which may have expired, or elasticsearch.username and its password, or the client certificate",
		denied:      "Grant the privileges in docs/opensearch.md. An API key has no more than its owner had when it was made.",
	}
)

// engineOf takes the zero value for OpenSearch.
func engineOf(name model.Engine) *engine {
	if cmp.Or(name, model.OpenSearch) == model.OpenSearch {
		return openSearch
	}
	return elasticsearch
}

// onPrimary gives a query string of the parameters, for a read that a replica may not lag in.
func (e *engine) onPrimary(parameters string) string {
	if e.fromPrimary != "" && parameters != "" {
		parameters += "&"
	}
	return "?" + parameters + e.fromPrimary
}
