package raftstate

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

// The stream runs through every step of a load, and the snapshot sees some of its transactions.
func TestLoadOfAKeylessTableCountsEachCopyOnce(t *testing.T) {
	defer func(rows int) { sweepRows = rows }(sweepRows)
	sweepRows = 3
	store := New(slog.New(slog.DiscardHandler))
	testenv.Must(t, store.Open(t.TempDir()))
	defer func() { testenv.Must(t, store.Close()) }()
	apply := func(command Command) {
		t.Helper()
		refusal, failure := store.Apply(store.Applied()+1, Encode(command, time.Now()))
		testenv.Must(t, failure)
		testenv.Must(t, refusal)
	}
	const source = model.DefaultSource
	columns := []plan.Column{{Num: 1, Name: "id", Type: &plan.Type{Name: "int4", Class: plan.Integer}}}
	root := &plan.Table{ID: model.TableID{Source: source, OID: 1}, Columns: columns, Identity: []model.ColumnNum{1}}
	table := &plan.Table{ID: model.TableID{Source: source, OID: 2}, Columns: columns, Keyless: true}
	index := &plan.Index{Name: "x", Root: &plan.Node{}, Key: root.Key(), Edges: []plan.Edge{{Table: root.ID}, {Table: table.ID, Columns: []model.ColumnNum{1}}}}
	index.Edges[1].From, index.Edges[1].To = root.Key(), plan.Lookup{Table: table.ID, Columns: root.Key().Columns}
	first := &plan.Node{Edge: 1, Order: []plan.SortKey{{Column: 1, Kind: model.NumberKey}}}
	index.Root.Embeds = []*plan.Node{first}
	apply(&Define{First: []Planned{{Definition: &plan.Definition{Name: "x"}, Plan: index}}, Tables: []*plan.Table{root, table}})
	apply(&ClaimSlot{Source: source})
	apply(&SlotMade{Source: source, Revision: store.Applied(), At: 8})
	progress := func(of *plan.Table) Load { return store.State().Load(store.State().Table(of.ID)) }
	id := LoadID{Table: root.ID, Load: progress(root).ID}
	apply(&StartLoad{LoadID: id})
	apply(&Chunk{LoadID: id, Last: true})
	apply(&Sweep{LoadID: id})

	random, truth := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	xid := uint32(1<<32 - 200) // which wraps around on the way
	write := func() model.Change {
		xid++
		change := model.Change{Op: model.Copies, Table: table.ID.OID, XID: xid}
		if row := (model.Row{}).Append(1, fmt.Append(nil, random.IntN(6))); truth[string(row)] > 0 && random.IntN(2) == 0 {
			change.Old = row
			truth[string(row)]--
		} else {
			change.New = row
			truth[string(row)]++
		}
		return change
	}
	stream := func(change model.Change) {
		at := store.State().Sources[source]
		apply(&Transactions{
			Place: Place{Source: source, Revision: at.Revision, After: at.Commit.End},
			Last:  model.Commit{End: at.Commit.End + 8}, Changes: Changes{}.Append(change),
		})
	}
	for round := range 20 {
		for range 10 {
			write() // The stream misses these.
		}
		id := LoadID{Table: table.ID, Load: progress(table).ID}
		apply(&StartLoad{LoadID: id})
		stream(write())
		lagging, read := write(), maps.Clone(truth)
		running := write()
		snapshot := &model.Snapshot{Next: xid + 1, Running: []uint32{running.XID}}
		for row, copies := range read {
			for range copies {
				apply(&Chunk{LoadID: id, Snapshot: snapshot, Rows: Changes{}.Append(model.Change{Op: model.Insert, New: model.Row(row)})})
			}
		}
		stream(lagging)
		stream(running)
		apply(&Chunk{LoadID: id, Snapshot: snapshot, Last: true})
		for progress(table).Phase != Loaded {
			stream(write())
			apply(&Sweep{LoadID: id})
		}

		view, err := store.View()
		testenv.Must(t, err)
		stored := map[string]int{}
		err = view.Each(&plan.Lookup{Table: table.ID}, model.Probe{}, nil, func(_ model.Key, row model.Row) (bool, error) {
			stored[string(row)]++
			return true, nil
		})
		testenv.Must(t, err)
		ordered := map[string]int{}
		for n := range 6 {
			key := model.Key(nil).Append(model.NumberKey, fmt.Append(nil, n))
			_, err := view.InOrder(index.Shortcut(first), key, func(_ model.Key, row model.Row) (bool, error) {
				ordered[string(row)]++
				return true, nil
			})
			testenv.Must(t, err)
		}
		view.Close()
		if !maps.Equal(ordered, stored) {
			t.Fatalf("after load %d the ordered index has %v, and the store %v", round, ordered, stored)
		}
		if maps.DeleteFunc(truth, func(_ string, copies int) bool { return copies == 0 }); !maps.Equal(stored, truth) {
			t.Fatalf("after load %d the store has %v, and the table %v", round, stored, truth)
		}
		apply(&Resync{Tables: []model.TableID{table.ID}})
	}
}
