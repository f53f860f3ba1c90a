package embedder

import (
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"waldex/internal/embedding"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/testenv"
)

var space = model.VectorSpace{Model: "small", Dimensions: 1}

// newTerm has one generation, which is loaded and has one vector.
func newTerm(t *testing.T) *worker.Term {
	logger := slog.New(slog.DiscardHandler)
	store := raftstate.New(logger)
	testenv.Must(t, store.Open(t.TempDir()))
	t.Cleanup(func() { testenv.Must(t, store.Close()) })
	term := &worker.Term{Log: alone{store}, Problems: worker.NewProblems(logger)}
	propose := func(command raftstate.Command) { testenv.Must(t, term.ProposeIn(raftstate.Format, command)) }

	table := &plan.Table{ID: model.TableID{Source: model.DefaultSource, OID: 1}}
	index := &plan.Index{
		Name: "notes", Root: &plan.Node{}, Edges: []plan.Edge{{Table: table.ID}}, Key: table.Key(), ByID: table.Key(),
		Vectors: []plan.Embedding{{Embedder: "main", VectorSpace: space}},
	}
	propose(&raftstate.Define{First: []raftstate.Planned{{Definition: &plan.Definition{Name: "notes"}, Plan: index}}, Tables: []*plan.Table{table}})
	propose(&raftstate.ClaimSlot{Source: model.DefaultSource})
	propose(&raftstate.SlotMade{Source: model.DefaultSource, Revision: term.State().Sources[model.DefaultSource].Revision, At: 10})
	load := raftstate.LoadID{Table: table.ID, Load: term.State().Load(term.State().Table(table.ID)).ID}
	propose(&raftstate.StartLoad{LoadID: load, Fence: 10})
	propose(&raftstate.Chunk{LoadID: load, Sees: 10, Fence: 10, Last: true})
	for term.State().Loading(term.State().Generations[0]) {
		propose(&raftstate.Sweep{LoadID: load})
	}
	propose(&raftstate.Progress{Generation: 1, Step: raftstate.Created, Identity: "made"})
	return term
}

func TestStatusSaysWhyVectorsDoNotCome(t *testing.T) {
	for code, c := range map[string]struct {
		name      string
		perMinute int
		throttles bool
	}{
		"embedder_missing":   {name: "other"},
		"embedder_slow":      {name: "main", perMinute: 1},
		"embedder_throttled": {name: "main", throttles: true},
	} {
		server := testenv.NewEmbedder(t)
		server.Follow(func(w http.ResponseWriter, _ *testenv.EmbeddingCall) bool {
			w.Header().Set("Connection", "close") // An open one would stop the test's clock.
			if c.throttles {
				w.Header().Set("Retry-After", "60")
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return c.throttles
		})
		synctest.Test(t, func(t *testing.T) {
			term := newTerm(t)
			client, err := embedding.New(server.URL, "", c.perMinute)
			testenv.Must(t, err)
			defer worker.Start(t.Context(), New(term, map[string]*embedding.Client{c.name: client}).Run)()
			for _, text := range []string{"first", "second"} {
				key := space.Key(text)
				use := raftstate.Use{Waiter: raftstate.Waiter{ID: model.DocumentID(text), Texts: []string{text}}, Keys: key[:]}
				testenv.Must(t, term.Propose(&raftstate.Uses{Generation: 1, Lane: model.Live, Version: 1, Uses: []raftstate.Use{use}}))
				time.Sleep(2 * slowAfter)
			}
			var codes []string
			for _, problem := range term.Problems.List() {
				codes = append(codes, problem.Code)
			}
			if !slices.Equal(codes, []string{code}) {
				t.Errorf("the problems are %v, want %s", codes, code)
			}
		})
	}
}
