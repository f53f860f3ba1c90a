package embedder

import (
	"cmp"
	"testing"
	"testing/synctest"
	"time"

	"waldex/internal/model"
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
		e := New(newTerm(t), nil)
		used, unused, embedded := space.Key("used"), space.Key("unused"), &raftstate.Embedded{}
		embedded.Add(used, model.Vector{Values: make([]byte, 4)})
		embedded.Add(unused, model.Vector{Values: make([]byte, 4)})
		for _, command := range []raftstate.Command{
			embedded,
			&raftstate.Uses{Generation: 1, Version: 1, Uses: []raftstate.Use{{Waiter: raftstate.Waiter{ID: "1"}, Keys: used[:]}}},
		} {
			testenv.Must(t, e.term.ProposeIn(raftstate.Format, command))
		}

		for range 2 {
			testenv.Must(t, e.collectOnce(t.Context()))
			time.Sleep(raftstate.KeepUnused)
		}
		view, err := e.term.View()
		testenv.Must(t, err)
		defer view.Close()
		for key, want := range map[model.VectorKey]bool{used: true, unused: false} {
			if kept, err := view.Answered(key); kept != want {
				t.Errorf("kept is %v for the vector whose use is %v: %v", kept, want, err)
			}
		}
	})
}
