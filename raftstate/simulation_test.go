package raftstate

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/internal/model"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestSimulation")
	seedCount = flag.Uint64("seeds", 60, "how many seeds TestSimulation runs")
)

// TestSimulation runs the store and the assembler between models of Postgres,
// raft, the leader and OpenSearch, whose steps it interleaves at random. It checks that
//
//   - a document built at a version is the naive join as of that version,
//   - a view shows whole transactions, and only the columns in use,
//   - an index whose marks are all cleared equals the join, whatever arrives late,
//   - a member that crashes holds the same bytes as one that does not,
//   - no entry changes an earlier state, and each state reads back from the store as it is.
func TestSimulation(t *testing.T) {
	saw := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { newSimulation(t, seed, saw).run() }) {
			t.Fatalf("to replay: go test ./raftstate -run TestSimulation -seed %d -seeds 1", seed)
		}
	}
	t.Log(saw)
	for _, event := range []string{
		"a document", "an equal index", "a crash inside an entry", "a crash inside a transaction", "a transaction that is sent again", "a row that is read again by key",
		"a change of routing", "a page that ends inside a mark", "a mark that moves to the bulk lane", "an apply",
		"a page of an index", "a page of truncated rows", "a queue of links", "a kept tally", "a read in order", "a page of bundles",
	} {
		if saw[event] == 0 && *seedCount >= 50 {
			t.Errorf("no seed came to %s, so the simulation tests less than it should", event)
		}
	}
}

type simulation struct {
	*testing.T
	dice
	trace, plans []string
	saw          map[string]int
	// settling stops the writes.
	settling bool

	sources []*simSource
	tables  []*simTable
	// definitions are by their JSON.
	definitions map[string]*simIndex

	log          []logEntry
	checked      int
	member, twin member

	loads   map[*simTable]pending
	pages   map[laneID][]*simPage
	late    []write
	indexes map[model.GenerationID]*searchIndex
}

func newSimulation(t *testing.T, seed uint64, saw map[string]int) *simulation {
	s := &simulation{
		T: t, dice: dice{rand.New(rand.NewPCG(seed, 0))}, saw: saw, definitions: map[string]*simIndex{},
		loads: map[*simTable]pending{}, pages: map[laneID][]*simPage{}, indexes: map[model.GenerationID]*searchIndex{},
	}
	spill, sweep, ahead, few, marks := spillBytes, sweepRows, readAheadBytes, fewReads, marksAhead
	page, from, run, least := pageRows, bundledFrom, firstRun, leastBundle
	bundledFrom, firstRun, leastBundle = []int64{0, 2, 0, from}[seed/3%4], 1, 1+int(seed%3)
	pageRows = []int{1, 2, 3, page}[seed/2%4]
	readAheadBytes, fewReads, marksAhead = []int{100, ahead}[seed%2], []int{1, 1, few}[seed%3], []int{2, marks, marks}[seed%3]
	spillBytes, sweepRows = pick(s.dice, 50, 300, 1<<20), pick(s.dice, 2, 100)
	s.member, s.twin = s.openMember(vfs.NewCrashableMem(), "store"), s.openMember(vfs.NewMem(), "store")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("definitions:\n%s\nsteps:\n%s", strings.Join(s.plans, "\n"), strings.Join(s.trace, "\n"))
		}
		s.must(s.member.Close())
		s.must(s.twin.Close())
		spillBytes, sweepRows, readAheadBytes, fewReads, marksAhead = spill, sweep, ahead, few, marks
		pageRows, bundledFrom, firstRun, leastBundle = page, from, run, least
	})
	for _, name := range []string{model.DefaultSource, "other"}[:1+s.IntN(4)/3] {
		source := &simSource{name: name, wal: []simCommit{{after: snapshot{}}}}
		for range 1 + s.IntN(3) {
			table := newSimTable(source, len(s.tables)+1, pick(s.dice, []string{"id"}, []string{"id"}, []string{"id", "part"}, []string{"part", "id"}))
			s.tracef("table %s of %s has the key %v", table.Name, name, table.key)
			source.tables, s.tables = append(source.tables, table), append(s.tables, table)
		}
		s.sources = append(s.sources, source)
		s.write(source, source.tables, 10*len(source.tables))
	}
	return s
}

func (s *simulation) tracef(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf(format, args...))
}

func (s *simulation) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func (s *simulation) view() *View {
	view, err := s.member.View()
	s.must(err)
	return view
}

func (s *simulation) source(name string) *simSource {
	return s.sources[slices.IndexFunc(s.sources, func(source *simSource) bool { return source.name == name })]
}

func (s *simulation) run() {
	s.define([]*simIndex{s.index("x", s.tables), s.index("y", s.tables)}[:1+s.IntN(2)]...)
	s.play(4)
}

// play gives each round its own mix, so that any of the loops may fall far behind.
func (s *simulation) play(rounds int) {
	for range rounds {
		var mix []func()
		for _, action := range []struct {
			most int
			do   func()
		}{
			{60, s.writeAnywhere},
			{100, func() { s.stream(pick(s.dice, s.sources...)) }},
			{200, func() { s.load(pick(s.dice, s.tables...)) }},
			{250, func() { s.drain(s.anyGeneration(), model.Lane(s.IntN(model.Lanes))) }},
			{20, func() { s.reconcile(s.anyGeneration()) }},
			{60, s.maintain},
			{10, s.arriveLate},
			{10, func() { s.disconnect(pick(s.dice, s.sources...)) }},
			{10, s.requireStoredRows},
			{12, s.reload},
			{3, s.operate},
			{2, s.flushMember},
			{2, s.crash},
			{2, s.changeLeader},
		} {
			mix = append(mix, slices.Repeat([]func(){action.do}, 1+s.IntN(action.most))...)
		}
		for range 150 {
			pick(s.dice, mix...)()
		}
		if s.oneIn(2) {
			s.settle()
		}
	}
	s.settle()
	for len(s.late) > 0 {
		s.arriveLate()
	}
	s.requireEqualIndexes()
	s.requireSameBytes()
}

func (s *simulation) anyGeneration() *Generation {
	return pick(s.dice, s.member.State().Generations...)
}

func (s *simulation) writeAnywhere() {
	source := pick(s.dice, s.sources...)
	s.write(source, source.tables, pick(s.dice, 1, 1, 2, 4, 12))
}

func (s *simulation) write(source *simSource, tables []*simTable, size int) {
	changes, after := s.transaction(source.head().after, tables, size)
	s.tracef("commit %d of %s: %v", source.commit(changes, after), source.name, changes)
}

// reload has a table read again, or changes one with nothing in the WAL, or loses it or a slot.
func (s *simulation) reload() {
	switch t := pick(s.dice, s.tables...); {
	case t.unnoticed || s.oneIn(3):
		s.resync(t)
	case s.oneIn(3):
		s.propose(&ClaimSlot{Source: t.source.name, Forked: s.oneIn(4)})
	case s.oneIn(5):
		s.lose(t)
	default:
		changes, after := s.transaction(t.source.head().after, []*simTable{t}, 4)
		s.tracef("silent commit %d: %v", t.source.commit(nil, after), changes)
		if t.unnoticed = true; s.oneIn(2) {
			s.resync(t)
		}
	}
}

func (s *simulation) resync(t *simTable) {
	s.propose(&Resync{Tables: []model.TableID{t.ID}})
	t.unnoticed = false
}

// changeLeader forgets all that is not in the log.
func (s *simulation) changeLeader() {
	s.tracef("new leader")
	for _, source := range s.sources {
		s.disconnect(source)
	}
	clear(s.loads)
	for _, g := range s.member.State().Generations {
		for lane := range model.Lane(model.Lanes) {
			s.abandon(laneID{g.ID, lane})
		}
	}
}

// settle runs every loop, with no more writes, until none has work left.
func (s *simulation) settle() {
	s.tracef("settle")
	s.settling = true
	defer func() { s.settling = false }()
	for _, t := range s.tables {
		if t.unnoticed {
			s.resync(t)
		}
	}
	for round := 0; !s.settled(); round++ {
		if round == 1000 {
			s.Fatalf("the work never ends: %s", describeState(s.member.State()))
		}
		for _, source := range s.sources {
			s.stream(source)
		}
		for _, t := range s.tables {
			s.load(t)
		}
		s.maintain()
		for _, listed := range s.member.State().Generations {
			for lane := range model.Lane(model.Lanes) {
				if g := s.member.State().Generation(listed.ID); g != nil && !s.reconcile(g) {
					s.drain(g, lane)
				}
			}
		}
	}
	s.requireStoredRows()
	s.requireEqualIndexes()
}

func (s *simulation) settled() bool {
	state := s.member.State()
	for name, stored := range state.Sources {
		if stored.Slot != Made || stored.Commit.End != s.source(name).head().end {
			return false
		}
	}
	return !state.HasChores() && !slices.ContainsFunc(state.Generations, func(g *Generation) bool { return !idle(state, g) || g.Job != nil }) &&
		!slices.ContainsFunc(state.Tables, func(t *Table) bool { return state.Contents[t.Space].Untrimmed != nil })
}

func idle(state *State, g *Generation) bool {
	return g.Writable() && !state.Loading(g) &&
		!slices.ContainsFunc(state.Work[g.ID].Lanes[:], func(lane Lane) bool { return lane.Sealed.Marks > 0 })
}

// database is every source as of its last commit in a state.
func (s *simulation) database(state *State) snapshot {
	all := snapshot{}
	for name, stored := range state.Sources {
		source := s.source(name)
		maps.Copy(all, source.wal[source.find(stored.Commit.End)].after)
	}
	return all
}

// expected gives the join at a state's version, and whether the store should know it.
func (s *simulation) expected(state *State, g *Generation) (want outcome, exact bool) {
	unnoticed := slices.ContainsFunc(s.tables, func(t *simTable) bool { return t.unnoticed && g.uses(t.ID) })
	return s.definitionOf(g).outcome(s.database(state)), !unnoticed && (!state.Loading(g) || g.Phase.Trailing())
}
