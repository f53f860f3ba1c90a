package search

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

func TestCheckKnowsWhichServersWillDo(t *testing.T) {
	f := newFixture(t)
	testenv.Must(t, f.cluster.Check(t.Context()))
	const open, elastic = `"tagline":"The OpenSearch Project: https://opensearch.org/"`, `"tagline":"You Know, for Search"`
	const isOpen, isElastic = "Write opensearch: in place of elasticsearch:", "Write elasticsearch: in place of opensearch:"
	both := func(refusal string) [2]string { return [2]string{refusal, refusal} }
	for reply, refusals := range map[string][2]string{
		`{"version":{"distribution":"opensearch","number":"2.19.0"},` + open + `}`:    {"", isOpen},
		`{"version":{"distribution":"opensearch","number":"10.0.0"},` + open + `}`:    {"", isOpen},
		`{"version":{"number":"7.10.2","lucene_version":"9.12.1"},` + open + `}`:      {"", isOpen},
		`{"version":{"number":"7.10.2","lucene_version":"8.10.1"},` + open + `}`:      both("Lucene 8.10.1"),
		`{"version":{"distribution":"opensearch","number":"2.9.0"},` + open + `}`:     both("OpenSearch 2.9.0 is too old"),
		`{"version":{"distribution":"opensearch","number":"1.3.20"},` + open + `}`:    both("OpenSearch 1.3.20 is too old"),
		`{"version":{"number":"8.15.0","lucene_version":"9.11.1"},` + elastic + `}`:   {isElastic, ""},
		`{"version":{"number":"9.2.0-SNAPSHOT"},` + elastic + `}`:                     {isElastic, ""},
		`{"version":{"number":"7.10.2","build_flavor":"oss"},` + elastic + `}`:        both("Elasticsearch 7.10.2 is too old"),
		`{"version":{"number":"8.11.0","build_flavor":"serverless"},` + elastic + `}`: both("Elasticsearch Serverless"),
		`<html>OpenSearch Dashboards</html>`:                                          {"does not answer as OpenSearch", "path of elasticsearch.url"},
		`{}`:                                                                          both("does not answer as"),
	} {
		f.gateway.Follow(sinktest.Answer(http.StatusOK, reply))
		for i, engine := range []model.Engine{model.OpenSearch, model.Elasticsearch} {
			err := sink.Explain(connect(t, Config{Engine: engine, URLs: []string{f.gateway.URL}}).Check(t.Context()))
			problem, _ := errors.AsType[*model.Problem](err)
			if refusal := refusals[i]; refusal == "" && err != nil ||
				refusal != "" && (sinktest.HasCode(err, "opensearch_unsupported") != nil || !strings.Contains(problem.Message+problem.Fix, refusal)) {
				t.Errorf("%s under %s: got %v, want %q", reply, engine, err, refusal)
			}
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
