package embedder

import (
	"cmp"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/testenv"
)

// alone is the log of a store with no raft around it.
type alone struct{ *raftstate.Store }

func (l alone) Append(entry []byte) func() error {
	err := cmp.Or(l.Apply(l.Applied()+1, entry))
	return func() error { return err }
}

func (alone) ConfirmLeadership() error { return nil }

func TestOnlyVectorsThatNoDocumentUsesAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := raftstate.New(slog.New(slog.DiscardHandler))
		testenv.Must(t, store.Open(t.TempDir()))
		defer store.Close()
		e := New(&worker.Term{Log: alone{store}}, nil)

		space := model.VectorSpace{Model: "small", Dimensions: 1}
		table := &plan.Table{ID: model.TableID{Source: model.DefaultSource, OID: 1}}
		index := &plan.Index{Name: "notes", Root: &plan.Node{}, Edges: []plan.Edge{{Table: table.ID}}, Key: table.Key(), ByID: table.Key(), Vectors: []plan.Embedding{{VectorSpace: space}}}
		used, unused, embedded := space.Key("used"), space.Key("unused"), &raftstate.Embedded{}
		embedded.Add(used, model.Vector{Values: make([]byte, 4)})
		embedded.Add(unused, model.Vector{Values: make([]byte, 4)})
		for _, command := range []raftstate.Command{
			&raftstate.Define{First: []raftstate.Planned{{Definition: &plan.Definition{Name: "notes"}, Plan: index}}, Tables: []*plan.Table{table}},
			embedded,
			&raftstate.Uses{Generation: 1, Version: 1, Uses: []raftstate.Use{{Waiter: raftstate.Waiter{ID: "1"}, Keys: used[:]}}},
		} {
			testenv.Must(t, e.term.ProposeIn(raftstate.Format, command))
		}

		for range 2 {
			testenv.Must(t, e.collectOnce(t.Context()))
			time.Sleep(raftstate.KeepUnused)
		}
		view, err := store.View()
		testenv.Must(t, err)
		defer view.Close()
		for key, want := range map[model.VectorKey]bool{used: true, unused: false} {
			if kept, err := view.Answered(key); kept != want {
				t.Errorf("kept is %v for the vector whose use is %v: %v", kept, want, err)
			}
		}
	})
}
