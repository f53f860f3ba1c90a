package search

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

// onEachEngine is for what must hold on both in every run, whichever the suite has.
func onEachEngine(t *testing.T, test func(t *testing.T, engine model.Engine)) {
	t.Parallel()
	for _, engine := range []model.Engine{model.OpenSearch, model.Elasticsearch} {
		t.Run(string(engine), func(t *testing.T) { test(t, engine) })
	}
}

func TestAMappingForTheOtherEngineIsRefusedWithItsCounterpart(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine model.Engine) {
		f := newFixtureOn(t, engine)
		flat := model.Counterpart{OpenSearch: "flat_object", Elasticsearch: "flattened"}
		vector := model.Counterpart{OpenSearch: "knn_vector", Elasticsearch: "dense_vector"}
		for _, c := range []struct {
			mappings             string
			types                model.Counterpart
			bothEngines, refused bool
		}{
			{`{"properties": {"a": {"properties": {"b": {"type": "TYPE"}}}}}`, flat, false, true},
			{`{"dynamic_templates": [{"a": {"match": "a*", "mapping": {"type": "TYPE"}}}]}`, flat, false, true},
			{`{"properties": {"a": {"type": "TYPE"}}}`, vector, false, true},
			{`{"properties": {"a": {"type": "TYPE"}}}`, vector, true, true},
			{`{"properties": {"a": {"type": "TYPE"}}}`, flat, true, false},
		} {
			err := sink.Explain(f.cluster.Accepts(t.Context(), &plan.Index{
				Name: f.gen.Alias, Types: &plan.FieldType{Kind: plan.ObjectField}, BothEngines: c.bothEngines,
				Mappings: json.RawMessage(strings.Replace(c.mappings, "TYPE", c.types.In(engine.Other()), 1)),
			}))
			if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), engine.Title()+" is "+c.types.In(engine)) {
				t.Errorf("%+v: got %v", c, err)
			}
		}
	})
}

func TestAReplaceThatIsCutShortGoesOnWithItsOwnClone(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine model.Engine) {
		f := newFixtureOn(t, engine)
		f.create()
		f.search.Do(t, http.MethodPut, f.gen.Alias, `{"settings": {"number_of_replicas": 0}}`)
		f.search.Do(t, http.MethodPut, f.gen.Alias+"/_doc/old?refresh", "{}")
		replace := func() error {
			_, err := f.cluster.Point(t.Context(), f.gen, sink.Aliases{Replace: true})
			return err
		}
		f.answerAt(http.StatusBadGateway, map[string]string{"/_aliases": ""})
		if replace() == nil {
			t.Fatal("the aliases were changed")
		}
		f.gateway.Follow(nil)
		testenv.Must(t, replace())

		clone := f.gen.Alias + copySuffix
		f.wantIndexes(clone, f.gen.Name())
		indexes, err := f.cluster.describe(t.Context(), clone)
		if kept := f.search.Documents(t, clone); err != nil || len(kept) != 1 || len(indexes[clone].Aliases) > 0 {
			t.Errorf("the clone has %v and is %+v (%v)", kept, indexes[clone], err)
		}
	})
}

func TestWhatIsReadBackIsAlikeOnBothEngines(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine model.Engine) {
		f := newFixtureOn(t, engine)
		f.create()
		body := []byte(`{"n":1,"exact":12345678901234567890.10}`)
		f.send(10, model.Document{Action: model.Write, ID: "a", Body: body}, sinktest.Write("b", 1))
		testenv.Must(t, f.cluster.Refresh(t.Context(), f.gen))

		var got, found sink.Copy
		testenv.Must(t, errors.Join(
			f.cluster.Get(t.Context(), f.gen, []sink.Address{{ID: "a"}}, func(_ int, c sink.Copy) { got = c }),
			f.cluster.Find(t.Context(), f.gen.Name(), []model.DocumentID{"a"}, true, func(c sink.Copy) { found = c }),
		))
		if string(got.Body) != string(body) || string(found.Body) != string(body) || got.Version != 10 || found.Version != 10 {
			t.Errorf("got %s at %d, and found %s at %d", got.Body, got.Version, found.Body, found.Version)
		}
		if count, err := f.cluster.CountNewer(t.Context(), f.gen, 9); err != nil || count != 2 {
			t.Errorf("counted %d (%v)", count, err)
		}
		indexes, err := f.cluster.Shards(t.Context(), []string{f.gen.Name()})
		if shard := indexes[f.gen.Name()][0]; err != nil || shard.History == "" || shard.Last != 1 || shard.Reopened {
			t.Errorf("the shards are %+v (%v)", indexes, err)
		}

		index := *f.gen.Plan
		misfits, err := f.cluster.Try(t.Context(), &index, nil, []model.Document{{ID: "1", Body: []byte(`{"n": "private"}`)}})
		if err != nil || len(misfits) != 1 || misfits[0].Cause != "failed to parse field [n] of type [long]" {
			t.Errorf("a dry run gave %v (%v)", misfits, err)
		}
	})
}

// recorder takes the place of the network, and answers as Elasticsearch does.
type recorder struct{ requests []*http.Request }

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.requests = append(r.requests, request)
	const greeting = `{"version": {"number": "9.1.0"}, "tagline": "You Know, for Search"}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(greeting))}, nil
}

func TestAnAPIKeyIsSentInItsOwnScheme(t *testing.T) {
	network := &recorder{}
	testenv.Must(t, connect(t, Config{Engine: model.Elasticsearch, URLs: []string{"http://search.invalid"}, APIKey: "a2V5", Transport: network}).Check(t.Context()))
	if got := network.requests[0].Header.Values("Authorization"); !slices.Equal(got, []string{"ApiKey a2V5"}) {
		t.Errorf("got %q", got)
	}
}

func TestOpenSearchServerlessIsKnownByItsAddress(t *testing.T) {
	network := &recorder{}
	err := connect(t, Config{Engine: model.OpenSearch, URLs: []string{"https://abc.eu-west-1.aoss.amazonaws.com"}, Transport: network}).Check(t.Context())
	if err == nil || !strings.Contains(err.Error(), "OpenSearch Serverless") || network.requests != nil {
		t.Errorf("got %v after %d requests", err, len(network.requests))
	}
}
