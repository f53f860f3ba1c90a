package worker

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// soleLog is a store in memory that applies each entry at once.
type soleLog struct{ *raftstate.Store }

func (l soleLog) Append(entry []byte) (wait func() error) {
	err := errors.Join(l.Apply(l.Applied()+1, entry))
	return func() error { return err }
}

func (soleLog) ConfirmLeadership() error { return nil }

// fixture is a term whose log has the index products, loaded and with its build marked.
type fixture struct {
	*testing.T
	*Term
	id model.GenerationID
}

// withFixture runs a test on the clock of synctest.
func withFixture(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		logger := slog.New(slog.DiscardHandler)
		store := raftstate.NewOn(vfs.NewMem(), logger)
		f := fixture{T: t, Term: &Term{Log: soleLog{store}, Cluster: "ours", Problems: NewProblems(logger), Logger: logger}}
		f.must(store.Open("store"))
		t.Cleanup(func() { f.must(store.Close()) })
		f.load(f.define())
		f.id = f.State().Generations[0].ID
		f.propose(&raftstate.Progress{Generation: f.id, Step: raftstate.Created, Identity: "made"})
		test(f)
	})
}

func (f fixture) define() model.TableID {
	key := []model.ColumnNum{1}
	table := &plan.Table{
		ID: model.TableID{Source: model.DefaultSource, OID: 1}, Schema: "public", Name: "products", PrimaryKey: key, Identity: key,
		Columns: []plan.Column{{Num: 1, Name: "id", Type: &plan.Type{OID: 23, Name: "int4", Class: plan.Integer}}},
	}
	file, err := config.Read("waldex.yaml", strings.NewReader("source: {url: unused}\nindexes: {products: {table: products, columns: [id]}}"))
	f.must(err)
	definitions, err := file.Definitions()
	f.must(err)
	index, err := plan.Build(definitions[0], plan.Catalogs{model.DefaultSource: {Named: map[plan.TableName]*plan.Table{{Name: "products"}: table}}})
	f.must(err)
	f.must(f.ProposeIn(raftstate.Format, &raftstate.Define{Tables: []*plan.Table{table}, First: []raftstate.Planned{{Definition: definitions[0], Plan: index}}}))
	f.propose(&raftstate.ClaimSlot{Source: model.DefaultSource})
	f.propose(&raftstate.SlotMade{Source: model.DefaultSource, Revision: f.State().Sources[model.DefaultSource].Revision, At: 10})
	return table.ID
}

// load ends the load of a table, which is empty.
func (f fixture) load(table model.TableID) {
	load := raftstate.LoadID{Table: table, Load: f.State().Load(f.State().Table(table)).ID}
	f.propose(&raftstate.StartLoad{LoadID: load, Fence: 10})
	f.propose(&raftstate.Chunk{LoadID: load, Sees: 10, Fence: 10, Last: true})
	for f.State().Loading(f.State().Generations[0]) {
		f.propose(&raftstate.Sweep{LoadID: load})
	}
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) generation() *raftstate.Generation { return f.State().Generation(f.id) }

// propose returns once all who wait for the entry have seen it.
func (f fixture) propose(command raftstate.Command) {
	f.Helper()
	f.must(f.Propose(command))
	synctest.Wait()
}

func (f fixture) operate(operation raftstate.Operation) {
	f.Helper()
	f.propose(&raftstate.Operate{Order: raftstate.Order{Basis: f.State().Operations}, Operation: operation, Generations: []model.GenerationID{f.id}})
}

// drain ends the bulk lane's sealed epoch.
func (f fixture) drain() {
	f.Helper()
	epoch := f.State().Work[f.id].Lanes[model.Bulk].Epoch - 1
	f.propose(&raftstate.Drained{Generation: f.id, Revision: f.generation().Revision, Lane: model.Bulk, Epoch: epoch})
}

// background starts a call, and gives a function that says whether it has returned, and with what.
func background(call func() error) func() (returned bool, err error) {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return func() (bool, error) {
		synctest.Wait()
		if len(result) == 0 {
			return false, nil
		}
		return true, <-result
	}
}
