package raftstate

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

// describeState spells out all of a state, also what is derived.
func describeState(s *State) string {
	var text strings.Builder
	line := func(values ...any) { fmt.Fprintf(&text, "%s\n", mustJSON(values)) }
	line(s, s.Layout, s.format, len(s.Work), len(s.Contents), len(s.Shards), len(s.generations), len(s.tables), len(s.aliases))
	for _, g := range s.Generations {
		line(g, s.Work[g.ID], s.Shards[g.ID], s.Verified[g.Alias()], s.aliases[g.Alias()], s.LastNumbers[g.Target+"/"+g.Alias()], s.Generation(g.ID) == g)
	}
	for _, t := range s.Tables {
		line(t, s.Contents[t.Space], t.key, s.Table(t.Schema.ID) == t)
		for _, g := range t.users {
			line("user", g.ID, s.Generation(g.ID) == g)
		}
		for _, w := range t.watchers {
			line("watcher", w.generation.ID, w.number, w.markedAs, s.Generation(w.generation.ID) == w.generation)
		}
	}
	for _, event := range s.Outbox {
		line(event)
	}
	return text.String()
}

// watchEntry is called before the twin applies an entry, and gives the check for after it.
func (s *simulation) watchEntry() (check func()) {
	if s.checked++; s.checked%7 != 0 { // Each would take most of the simulation's time.
		return func() {}
	}
	return watchEntry(s.T, s.twin.Store)
}

func watchEntry(t *testing.T, store *Store) (check func()) {
	before := store.State()
	was := describeState(before)
	return func() {
		t.Helper()
		if now := describeState(before); now != was {
			t.Fatalf("the entry changed the state before it from\n%s\nto\n%s", was, now)
		}
		stored, err := readState(store.db)
		testenv.Must(t, err)
		if got, want := describeState(stored), describeState(store.State()); got != want {
			t.Fatalf("the store reads back as\n%s\nand memory has\n%s", got, want)
		}
	}
}

// fleet is a store with many indexes, each on a table of its own.
type fleet struct {
	*testing.T
	*Store
	format model.Format
	tables []model.TableID
}

func newFleet(t *testing.T, format model.Format, indexes int) *fleet {
	f := &fleet{T: t, Store: New(slog.New(slog.DiscardHandler)), format: format}
	f.fs = vfs.NewCrashableMem()
	testenv.Must(t, f.Open("store"))
	t.Cleanup(func() { testenv.Must(t, f.Close()) })
	define := &Define{}
	for i := range indexes {
		table := newSimTable(&simSource{name: model.DefaultSource}, 1000+i, []string{"id"})
		x := &simIndex{name: fmt.Sprint("x", 1000+i), id: table.key, simSelection: &simSelection{table: table, columns: []string{"part"}}}
		catalog := &plan.Catalog{Named: map[plan.TableName]*plan.Table{{Name: table.Name}: table.Table}, Tables: map[model.OID]*plan.Table{table.ID.OID: table.Table}}
		p, err := plan.Build(x.definition(), plan.Catalogs{model.DefaultSource: catalog})
		testenv.Must(t, err)
		define.First, define.Tables = append(define.First, Planned{Definition: x.definition(), Plan: p}), append(define.Tables, table.Table)
		f.tables = append(f.tables, table.ID)
	}
	f.do(define)
	f.do(&ClaimSlot{Source: model.DefaultSource})
	f.do(&SlotMade{Source: model.DefaultSource, Revision: f.Applied(), At: 1})
	return f
}

func (f *fleet) do(command Command) {
	f.Helper()
	refusal, failure := f.Apply(f.Applied()+1, EncodeIn(f.format, command, time.Unix(0, 0)))
	if refusal != nil || failure != nil {
		f.Fatalf("%T: refusal %v, failure %v", command, refusal, failure)
	}
}

// step is a command on the first index, and the topics that it changes besides Anything.
type step struct {
	command func() Command
	topics  string
}

// life takes the first index through its build and an operator's commands.
func (f *fleet) life() []step {
	load := func() LoadID { return LoadID{f.tables[0], f.State().Load(f.State().Table(f.tables[0])).ID} }
	operate := func(operation Operation, id model.GenerationID) func() Command {
		return func() Command {
			return &Operate{Order: Order{Basis: f.State().Operations}, Operation: operation, Generations: []model.GenerationID{id}}
		}
	}
	is := func(command Command) func() Command { return func() Command { return command } }
	recorded := func(finding Finding) func() Command {
		return is(&ShardsChecked{Stats: []GenerationStats{{Generation: 1, ShardStats: ShardStats{Drained: 1}, Finding: finding}}})
	}
	steps := []step{
		{is(&Progress{Generation: 1, Step: Created, Identity: "made"}), "generations index structure"},
		{func() Command { return &StartLoad{LoadID: load()} }, "index structure"},
		{func() Command { return &Chunk{LoadID: load()} }, ""},
		{func() Command { return &Chunk{LoadID: load(), Last: true} }, "index structure"},
		{func() Command { return &Sweep{load()} }, "generations index structure"},
		{func() Command { return &Drained{Generation: 1, Lane: model.Bulk} }, "index"},
		{is(&FinishJob{Generation: 1, Job: 1}), "generations index outbox structure"},
		{is(&Delivered{UpTo: 1}), "outbox"},
		{is(&Verified{Alias: "x1000", Found: []GenerationCounts{{Generation: 1}}}), ""},
		{operate(Resume, 1), ""},
		{operate(Pause, 1), "generations index structure"},
		{operate(Reindex, 1), "generations index structure"},
		{operate(Cancel, model.GenerationID(len(f.tables)+1)), "generations index structure"},
		{is(&Progress{Generation: model.GenerationID(len(f.tables) + 1), Step: Dropped}), "generations index structure"},
	}
	if f.format > model.FirstFormat {
		steps = append(steps, step{recorded(Intact), "index"}, step{recorded(Intact), ""}, step{recorded(Suspect), "index structure"})
	}
	return steps
}

func TestAnEntryWritesNoMoreAmongManyIndexes(t *testing.T) {
	// written gives the size of each step's batches.
	written := func(indexes int) (sizes []int) {
		f := newFleet(t, Format, indexes)
		for _, step := range f.life() {
			a := f.begin(f.Applied()+1, Format, time.Unix(0, 0))
			size := 0
			a.beforeBatch = func() { size += a.batch.Len() }
			testenv.Must(t, step.command().apply(a))
			a.finish()
			testenv.Must(t, a.failure)
			f.state.Store(a.State)
			sizes = append(sizes, size)
		}
		return sizes
	}
	few, many := written(2), written(200)
	for i := range few {
		const longerNumbers = 32
		if few[i] == 0 || many[i] > few[i]+longerNumbers {
			t.Errorf("step %d writes %d bytes among 2 indexes, and %d among 200", i, few[i], many[i])
		}
	}
}

func TestAnEntryWakesAndCopiesOnlyWhatItChanges(t *testing.T) {
	topics := map[string]Topic{
		"structure": Structure, "outbox": Outbox, "generations": Generations("x1000"), "index": Index("x1000"),
		"other generations": Generations("x1001"), "other index": Index("x1001"),
	}
	f := newFleet(t, Format, 2)
	other, table, work := f.State().Generation(2), f.State().Table(f.tables[1]), f.State().Work[2]
	for i, step := range f.life() {
		channels := map[string]<-chan struct{}{}
		for name, topic := range topics {
			channels[name] = f.Changed(topic)
		}
		check, command := watchEntry(t, f.Store), step.command()
		f.do(command)
		check()
		maps.DeleteFunc(channels, func(name string, channel <-chan struct{}) bool { return f.Changed(topics[name]) == channel })
		if got := strings.Join(slices.Sorted(maps.Keys(channels)), " "); got != step.topics {
			t.Errorf("step %d, %T, changes %q, want %q", i, command, got, step.topics)
		}
	}
	if state := f.State(); state.Generation(2) != other || state.Table(f.tables[1]) != table || state.Work[2] != work {
		t.Error("the records of the other index were copied")
	}
}

// The rest of the transaction does not touch the first index, whose marks must be drained all the same.
func TestMarksFromBeforeACrashInATransactionAreSealed(t *testing.T) {
	defer func(was int) { spillBytes = was }(spillBytes)
	spillBytes = 1
	f := newFleet(t, Format, 2)
	commit := &Transactions{Last: model.Commit{End: 2}}
	for _, id := range f.tables {
		load := LoadID{id, f.State().Load(f.State().Table(id)).ID}
		f.do(&StartLoad{LoadID: load})
		f.do(&Chunk{LoadID: load, Last: true})
		f.do(&Sweep{load})
		row := simRow{"id": 1, "part": 1}.encode(f.State().Table(id).Columns)
		commit.Changes = commit.Changes.Append(model.Change{Op: model.Insert, Table: id.OID, New: row})
	}
	commit.Place = Place{Source: model.DefaultSource, Revision: f.State().Sources[model.DefaultSource].Revision, After: 1}

	var disk vfs.FS
	f.beforeBatch = func() { // The last call comes when only the first change is stored.
		testenv.Must(t, f.flush())
		disk = f.fs.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{})
	}
	f.do(commit)
	testenv.Must(t, f.Close())
	f.Store = NewOn(disk, f.logger)
	testenv.Must(t, f.Open("store"))
	if _, err := f.View(); !errors.Is(err, errPartial) {
		t.Fatalf("with half of the transaction stored, View gives %v", err)
	}
	f.do(commit)
	for id, work := range f.State().Work {
		if lane := work.Lanes[model.Live]; lane.Sealed.Marks != 1 || lane.Open.Marks != 0 {
			t.Errorf("the live lane of generation %d is %+v", id, lane)
		}
	}
}

func TestFormat1IsKeptUntilTheRaise(t *testing.T) {
	f := newFleet(t, model.FirstFormat, 2)
	for _, step := range f.life() {
		check := watchEntry(t, f.Store)
		f.do(step.command())
		check()
	}
	layout, err := get(f.db, nil, layoutKey)
	testenv.Must(t, err)
	if text := string(layout); !strings.Contains(text, `"fed":true,"serving":true`) || strings.Contains(text, `"phase"`) {
		t.Errorf("the layout is not of format 1: %s", text)
	}
	testenv.Must(t, scan(f.db, []byte(anyRecord), nil, func(key, _ []byte) (bool, error) {
		return false, fmt.Errorf("format 1 has no record such as %s", key)
	}))

	check := watchEntry(t, f.Store)
	f.format = 2
	f.do(&Raise{To: 2})
	check()
	if state := f.State(); state.Format() != 2 || state.Generation(1).Phase != lifecycle.Serving || len(state.Outbox) != 1 {
		t.Errorf("after the raise the state is\n%s", describeState(state))
	}
}

func TestFormat1FlagsOfEachPhaseReadBack(t *testing.T) {
	for phase, flags := range format1Phases {
		if got, err := flags.phase(); got != phase || err != nil {
			t.Errorf("%s reads back as %s: %v", phase, got, err)
		}
		if flags.Retired {
			continue
		}
		// That release retires a generation by one more flag.
		want := lifecycle.Retired
		if flags.Retired = true; phase.HasAliases() {
			want = lifecycle.Outgoing
		}
		if got, err := flags.phase(); got != want || err != nil {
			t.Errorf("%s, retired, reads as %s: %v", phase, got, err)
		}
	}
	if _, err := (phaseFlags{Serving: true, Waiting: true}).phase(); err == nil {
		t.Error("flags that no generation can have were read")
	}
}
