package search

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const testMappings = `{"properties":{"n":{"type":"long"},"pad":{"type":"keyword","index":false,"doc_values":false},
	"_waldex":{"properties":{"source_version":{"type":"long"},"indexed_at":{"type":"date"},"deleted":{"type":"boolean"}}}}}`

// fixture is a generation on the real server, which the cluster reaches through a gateway.
type fixture struct {
	*testing.T
	search  *testenv.OpenSearch
	gateway *testenv.Gateway
	cluster *Cluster
	gen     sink.Generation
}

// newFixture makes no index yet.
func newFixture(t *testing.T) *fixture { return newFixtureOn(t, testenv.Engine()) }

func newFixtureOn(t *testing.T, engine model.Engine) *fixture {
	t.Parallel()
	search := testenv.SharedSearch(t, engine)
	alias := search.IndexName(t, "sink")
	gateway := testenv.NewGateway(t, search.URL, nil)
	return &fixture{T: t, search: search, gateway: gateway, cluster: connect(t, Config{Engine: engine, URLs: []string{gateway.URL}}), gen: sink.Generation{
		Alias: alias, Number: 1, Stamp: sink.Stamp{Cluster: "ours", Nonce: "1", Sources: []sink.Source{{Slot: "slot"}}},
		Plan: &plan.Index{Name: alias, Mappings: json.RawMessage(testMappings)},
	}}
}

func newIndex(t *testing.T) *fixture {
	f := newFixture(t)
	f.create()
	return f
}

func connect(t *testing.T, config Config) *Cluster {
	config.Engine = cmp.Or(config.Engine, testenv.Engine())
	cluster, err := New(config)
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// in is the fixture for a subtest, which leaves no rule behind.
func (f *fixture) in(t *testing.T) *fixture {
	t.Cleanup(func() { f.gateway.Follow(nil) })
	sub := *f
	sub.T = t
	return &sub
}

func (f *fixture) create() (identity string) {
	f.Helper()
	identity, err := f.cluster.Create(f.Context(), f.gen)
	testenv.Must(f, err)
	return identity
}

func (f *fixture) try(version model.Version, docs ...model.Document) ([]model.Reject, error) {
	ctx, cancel := context.WithTimeout(f.Context(), testenv.Patience)
	defer cancel()
	return sinktest.Flush(f.cluster.NewBatch(ctx, f.gen, model.Bulk, version), docs)
}

// send wants every document to be taken.
func (f *fixture) send(version model.Version, docs ...model.Document) {
	f.Helper()
	if rejects, err := f.try(version, docs...); err != nil || len(rejects) > 0 {
		f.Fatalf("version %d: error %v, rejects %v", version, err, rejects)
	}
}

// sendThrough starts a send, wants it held up with a code, removes the cause, and wants it to end with no reject.
func (f *fixture) sendThrough(code string, fix func(), version model.Version, docs ...model.Document) {
	f.Helper()
	done := make(chan error, 1)
	go func() {
		rejects, err := f.try(version, docs...)
		if len(rejects) > 0 {
			err = fmt.Errorf("rejects: %v", rejects)
		}
		done <- err
	}()
	testenv.Eventually(f, func() error {
		if len(done) > 0 {
			f.Fatalf("the batch ended before the cause was fixed: %v", <-done)
		}
		return sinktest.HasCode(f.cluster.Problem(f.gen), code)
	})
	fix()
	testenv.Must(f, <-done)
	if problem := f.cluster.Problem(f.gen); problem != nil {
		f.Errorf("still reported afterwards: %v", problem)
	}
}

// holds lists the index's copies, sorted, as id=n or as id† for a tombstone.
func (f *fixture) holds() (copies []string) {
	f.Helper()
	f.search.Refresh(f, f.gen.Name())
	testenv.Must(f, f.search.EachDocument(f.gen.Name(), func(hit testenv.Hit) error {
		var source struct {
			N      int
			Waldex struct{ Deleted bool } `json:"_waldex"`
		}
		err := json.Unmarshal(hit.Source, &source)
		if source.Waldex.Deleted {
			copies = append(copies, hit.ID+"†")
		} else {
			copies = append(copies, fmt.Sprintf("%s=%d", hit.ID, source.N))
		}
		return err
	}))
	slices.Sort(copies)
	return copies
}

func (f *fixture) want(copies ...string) {
	f.Helper()
	if got := f.holds(); !slices.Equal(got, slices.Sorted(slices.Values(copies))) {
		f.Fatalf("the index holds %.60q, want %.60q", got, copies)
	}
}

// wantPadded wants just the documents of a call of padded.
func (f *fixture) wantPadded(count int, version model.Version) {
	f.Helper()
	var copies []string
	for i := range count {
		copies = append(copies, fmt.Sprintf("%d=%d", i, version))
	}
	f.want(copies...)
}

func (f *fixture) set(settings string) {
	f.Helper()
	f.search.Do(f, http.MethodPut, f.gen.Name()+"/_settings", settings)
}

func TestItIsATarget(t *testing.T) { onEachEngine(t, runTargetSuite) }

func runTargetSuite(t *testing.T, engine model.Engine) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Subject {
		f := newFixtureOn(t, engine)
		return sinktest.Subject{Target: f.cluster, Plan: f.gen.Plan, Holds: func(gen sink.Generation) map[string]json.RawMessage {
			bodies := map[string]json.RawMessage{}
			testenv.Must(t, f.search.EachDocument(gen.Name(), func(hit testenv.Hit) error {
				bodies[hit.ID] = hit.Source
				return nil
			}))
			return bodies
		}}
	})
}
