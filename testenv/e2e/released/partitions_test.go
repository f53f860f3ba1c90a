package released

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
	"waldex/testenv"
)

// Format 1 knows no bounds, and keeps no index of rows by their partition.
func TestRowsOfFormat1GoWithTheirPartition(t *testing.T) {
	const rows, dropped = 16_000, 12_000 // which take more than one Sweep
	db := testenv.Database(t)
	db.Exec(t, `CREATE TABLE events (id int, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
		CREATE TABLE kept PARTITION OF events FOR VALUES FROM (0) TO (1); CREATE TABLE old PARTITION OF events FOR VALUES FROM (1) TO (4)`)
	file, err := config.Read("waldex.yaml", strings.NewReader("source: {url: unused}\nindexes: {events: {table: events, columns: all}}"))
	testenv.Must(t, err)
	definitions, err := file.Definitions()
	testenv.Must(t, err)
	source, err := replication.New(replication.Config{Name: model.DefaultSource, URL: db.URL})
	testenv.Must(t, err)
	defer source.Close()
	describe := func() (*plan.Index, []*plan.Table) {
		catalog, err := source.Catalog(t.Context(), plan.Requests(definitions)[model.DefaultSource])
		testenv.Must(t, err)
		index, err := plan.Build(definitions[0], plan.Catalogs{model.DefaultSource: catalog})
		testenv.Must(t, err)
		return index, []*plan.Table{catalog.Tables[index.Key.Table.OID]}
	}
	index, tables := describe()

	store := raftstate.New(slog.New(slog.DiscardHandler))
	testenv.Must(t, store.Open(t.TempDir()))
	defer func() { testenv.Must(t, store.Close()) }()
	format := model.FirstFormat
	apply := func(command raftstate.Command) {
		t.Helper()
		refusal, failure := store.Apply(store.Applied()+1, raftstate.EncodeIn(format, command, time.Now()))
		testenv.Must(t, failure)
		testenv.Must(t, refusal)
	}
	progress := func() raftstate.Load { return store.State().Load(store.State().Table(index.Key.Table)) }
	load := func(read raftstate.Changes) {
		id := raftstate.LoadID{Table: index.Key.Table, Load: progress().ID}
		apply(&raftstate.StartLoad{LoadID: id})
		apply(&raftstate.Chunk{LoadID: id, Rows: read, Last: true})
		for progress().Phase != raftstate.Loaded {
			apply(&raftstate.Sweep{LoadID: id})
		}
	}
	apply(&raftstate.Define{First: []raftstate.Planned{{Definition: definitions[0], Plan: index}}, Tables: tables})
	apply(&raftstate.ClaimSlot{Source: model.DefaultSource})
	apply(&raftstate.SlotMade{Source: model.DefaultSource, Revision: store.Applied(), At: 8})
	var all raftstate.Changes
	for id := range rows {
		all = all.Append(model.Change{Op: model.Insert, New: model.Row{}.Append(1, fmt.Append(nil, id)).Append(2, fmt.Append(nil, id%4))})
	}
	load(all)

	format = 2
	apply(&raftstate.Raise{To: format})
	if apply(&raftstate.Define{Tables: tables}); progress().Phase != raftstate.Loaded {
		t.Fatalf("the new format alone has the table read, because %s", progress().Reason)
	}
	db.Exec(t, "DROP TABLE old")
	_, tables = describe()
	apply(&raftstate.Define{Tables: tables})
	load(nil)
	state := store.State()
	if left := state.RootRows(state.Current()[0]); left != rows-dropped {
		t.Errorf("%d rows are left", left)
	}
}
