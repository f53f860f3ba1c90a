package search

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"waldex/sink/sinktest"
	"waldex/testenv"
)

func TestCheckKnowsWhichServersWillDo(t *testing.T) {
	f := newFixture(t)
	testenv.Must(t, f.cluster.Check(t.Context()))
	const ours, theirs = `"tagline":"The OpenSearch Project: https://opensearch.org/"`, `"tagline":"You Know, for Search"`
	for reply, refusal := range map[string]string{
		`{"version":{"distribution":"opensearch","number":"2.19.0"},` + ours + `}`:                     "",
		`{"version":{"distribution":"opensearch","number":"10.0.0"},` + ours + `}`:                     "",
		`{"version":{"number":"7.10.2","lucene_version":"9.12.1"},` + ours + `}`:                       "",
		`{"version":{"number":"7.10.2","lucene_version":"8.10.1"},` + ours + `}`:                       "Lucene 8.10.1",
		`{"version":{"distribution":"opensearch","number":"2.9.0"},` + ours + `}`:                      "OpenSearch 2.9.0 is too old",
		`{"version":{"distribution":"opensearch","number":"1.3.20"},` + ours + `}`:                     "OpenSearch 1.3.20 is too old",
		`{"version":{"number":"8.15.0","lucene_version":"9.11.1"},` + theirs + `}`:                     "is Elasticsearch 8.15.0",
		`{"version":{"number":"7.10.2","build_flavor":"oss","lucene_version":"8.7.0"},` + theirs + `}`: "is Elasticsearch 7.10.2",
		`<html>OpenSearch Dashboards</html>`:                                                           "does not answer as OpenSearch",
		`{}`:                                                                                           "does not answer as OpenSearch",
	} {
		f.gateway.Follow(sinktest.Answer(http.StatusOK, reply))
		err := f.cluster.Check(t.Context())
		if refusal == "" && err != nil || refusal != "" && (sinktest.HasCode(err, "opensearch_unsupported") != nil || !strings.Contains(err.Error(), refusal)) {
			t.Errorf("%s: got %v, want %q", reply, err, refusal)
		}
	}

	// A server that is starting is no reason to give up.
	f.gateway.Follow(sinktest.Answer(http.StatusServiceUnavailable, "OpenSearch Security not initialized."))
	if err := f.cluster.Check(t.Context()); err == nil || needsOperator(err) != nil {
		t.Errorf("503: got %v, want an error that is no problem", err)
	}
}

func TestBadSettingsAndMappingsAreFoundBeforehand(t *testing.T) {
	f := newFixture(t)
	testenv.Must(t, f.cluster.CheckIndex(t.Context(), f.gen.Plan))
	for _, c := range []struct{ settings, mappings, named string }{
		{`{"number_of_shardz":2}`, testMappings, "number_of_shardz"},
		{`{"number_of_shards":0}`, testMappings, "number_of_shards"},
		{`{}`, `{"properties":{"a":{"type":"txet"}}}`, "txet"},
		{`{}`, `{"properties":{"a":{"type":"text","analyzer":"klingon"}}}`, "klingon"},
	} {
		f.gen.Plan.Settings, f.gen.Plan.Mappings = json.RawMessage(c.settings), json.RawMessage(c.mappings)
		_, errCreate := f.cluster.Create(t.Context(), f.gen)
		for _, err := range []error{f.cluster.CheckIndex(t.Context(), f.gen.Plan), errCreate} {
			if sinktest.HasCode(err, "opensearch_index_refused") != nil || !strings.Contains(err.Error(), c.named) {
				t.Errorf("got %v, want a refusal that names %s", err, c.named)
			}
		}
	}
	if left := f.search.Do(t, http.MethodGet, f.gen.Alias+"*", nil); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestURLsMustLeadToOneCluster(t *testing.T) {
	f := newFixture(t)
	cluster := connect(t, Config{URLs: []string{f.search.URL, f.gateway.URL}})
	if silent, err := cluster.CheckURLs(t.Context()); err != nil || silent != nil {
		t.Errorf("two ways to one cluster: %v, %v", silent, err)
	}
	f.gateway.Follow(sinktest.Answer(http.StatusOK, `{"cluster_uuid":"another"}`))
	_, err := cluster.CheckURLs(t.Context())
	testenv.Must(t, sinktest.HasCode(err, "opensearch_config"))
}
