package audit

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
	"waldex/testenv"
)

// timedLog is a store that applies each entry at once, and lets a test act just before and after a view is taken.
type timedLog struct {
	*raftstate.Store
	beforeView, afterView func()
}

func (l *timedLog) Append(entry []byte) (wait func() error) {
	err := errors.Join(l.Apply(l.Applied()+1, entry))
	return func() error { return err }
}

func (l *timedLog) View() (*raftstate.View, error) {
	l.beforeView()
	defer l.afterView()
	return l.Store.View()
}

func (*timedLog) ConfirmLeadership() error { return nil }

// emptyTarget stands for an engine, since no real one can be timed so.
type emptyTarget struct{ sink.Target }

func (emptyTarget) Searchable() sink.Searchable { return emptyIndex{} }

type emptyIndex struct{ sink.Searchable }

func (emptyIndex) Refresh(context.Context, sink.Generation) error { return nil }

func (emptyIndex) AltersDocuments(context.Context, sink.Generation) (bool, error) { return false, nil }

func (emptyIndex) Count(context.Context, sink.Generation, string, json.RawMessage) (int64, error) {
	return 0, nil
}

func (emptyIndex) Get(context.Context, sink.Generation, []sink.Address, func(int, sink.Copy)) error {
	return nil
}

// builtOfOneRow gives a generation with no marks left, of a table whose one row has the id 1.
func builtOfOneRow(t *testing.T, term *worker.Term) *raftstate.Generation {
	key := []model.ColumnNum{1}
	table := &plan.Table{
		ID: model.TableID{Source: model.DefaultSource, OID: 1}, Schema: "public", Name: "items", PrimaryKey: key, Identity: key,
		Columns: []plan.Column{{Num: 1, Name: "id", Type: &plan.Type{OID: 23, Name: "int4", Class: plan.Integer}}},
	}
	file, err := config.Read("waldex.yaml", strings.NewReader("source: {url: unused}\nindexes: {items: {table: items, columns: [id]}}"))
	testenv.Must(t, err)
	definitions, err := file.Definitions()
	testenv.Must(t, err)
	index, err := plan.Build(definitions[0], plan.Catalogs{model.DefaultSource: {Named: map[plan.TableName]*plan.Table{{Name: "items"}: table}}})
	testenv.Must(t, err)

	propose := func(command raftstate.Command) { testenv.Must(t, term.ProposeIn(raftstate.Format, command)) }
	propose(&raftstate.Define{Tables: []*plan.Table{table}, First: []raftstate.Planned{{Definition: definitions[0], Plan: index}}})
	propose(&raftstate.ClaimSlot{Source: model.DefaultSource})
	propose(&raftstate.SlotMade{Source: model.DefaultSource, Revision: term.State().Sources[model.DefaultSource].Revision, At: 10})
	load := raftstate.LoadID{Table: table.ID, Load: term.State().Load(term.State().Table(table.ID)).ID}
	propose(&raftstate.StartLoad{LoadID: load, Fence: 10})
	rows := raftstate.Changes(nil).Append(model.Change{Op: model.Insert, New: model.Row(nil).Append(1, model.Value("1"))})
	propose(&raftstate.Chunk{LoadID: load, Sees: 10, Fence: 10, Last: true, Sweeps: true, Rows: rows})
	g := term.State().Generations[0]
	propose(&raftstate.Progress{Generation: g.ID, Step: raftstate.Created, Identity: "made"})
	drain(t, term, g)
	return term.State().Generation(g.ID)
}

func TestAChangeThatIsUndoneBeforeItIsWrittenFailsNoCheck(t *testing.T) {
	for _, test := range []struct {
		name string
		// pending is set if the row's insert is not yet written when the store is read.
		pending bool
		leftOut model.DocumentID
		sound   bool
	}{
		{"the row is deleted again", true, "1", true},
		{"its document is lost", true, "", false},
		{"and later changes of another send nothing", false, "2", false},
	} {
		logger := slog.New(slog.DiscardHandler)
		log := &timedLog{Store: raftstate.NewOn(vfs.NewMem(), logger)}
		testenv.Must(t, log.Open("store"))
		t.Cleanup(func() { testenv.Must(t, log.Close()) })
		term := &worker.Term{Log: log, Problems: worker.NewProblems(logger), Logger: logger}
		g := builtOfOneRow(t, term)
		targets := worker.NewTargets(term, map[string]sink.Target{g.Target: emptyTarget{}})
		log.beforeView = func() {
			if test.pending {
				testenv.Must(t, term.Rewrite(g.ID, []sink.Address{{ID: "1"}}))
			}
		}
		log.afterView = func() {
			if test.leftOut != "" {
				targets.LeftOut.Note(g.ID, test.leftOut)
			}
			drain(t, term, g)
		}

		c, err := New(term, targets, nil, nil).countDocuments(t.Context(), g, "")
		testenv.Must(t, err)
		problem, err := c.compare(t.Context(), sink.Generation{})
		testenv.Must(t, err)
		if (c.missing == 0) != test.sound || (problem == nil) != test.sound {
			t.Errorf("%s: the count misses %d, and the sample finds %v", test.name, c.missing, problem)
		}
	}
}

// drain clears the sealed marks as if nothing had to be sent.
func drain(t *testing.T, term *worker.Term, g *raftstate.Generation) {
	for number, lane := range term.State().Work[g.ID].Lanes {
		if lane.Sealed.Marks > 0 {
			testenv.Must(t, term.Propose(&raftstate.Drained{Generation: g.ID, Revision: g.Revision, Lane: model.Lane(number), Epoch: lane.Epoch - 1}))
		}
	}
}
