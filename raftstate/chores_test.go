package raftstate

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/assembler"
	"waldex/internal/aggregate"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// maintain proposes a page of the chores, if there are any.
func (s *simulation) maintain() {
	state := s.member.State()
	if !state.HasChores() {
		return
	}
	switch {
	case state.Chores.Truncated != nil:
		s.saw["a page of truncated rows"]++
	case slices.ContainsFunc(state.Chores.Indexes, state.buildable):
		s.saw["a page of an index"]++
	default:
		s.saw["a queue of links"]++
	}
	s.propose(&Maintain{})
}

// counted is a view that counts what is read of it.
type counted struct {
	*View
	saw map[string]int
}

var _ assembler.Shortcuts = (*View)(nil)

func (c *counted) count(visit func(model.Key, model.Row) (bool, error)) func(model.Key, model.Row) (bool, error) {
	return func(key model.Key, row model.Row) (bool, error) {
		c.saw["a row"]++
		return visit(key, row)
	}
}

func (c *counted) Each(by *plan.Lookup, probe model.Probe, after model.Key, visit func(model.Key, model.Row) (bool, error)) error {
	return c.View.Each(by, probe, after, c.count(visit))
}

func (c *counted) InOrder(index *plan.JoinIndex, key model.Key, visit func(model.Key, model.Row) (bool, error)) (bool, error) {
	served, err := c.View.InOrder(index, key, c.count(visit))
	if served {
		c.saw["a read in order"]++
	}
	return served, err
}

func (c *counted) Tally(index *plan.JoinIndex, key model.Key) (aggregate.Tally, bool, error) {
	tally, served, err := c.View.Tally(index, key)
	if served {
		c.saw["a kept tally"]++
	}
	return tally, served, err
}

// requireTallies compares each tally that a view would serve with the stored rows, also in the middle of a load.
func (s *simulation) requireTallies(view *View, t *Table) {
	var add func(total *aggregate.Tally, own *joinIndex, row model.Row)
	add = func(total *aggregate.Tally, own *joinIndex, row model.Row) {
		if own.Onward == nil {
			total.Add(new(own.tally(row)))
			return
		}
		if slices.ContainsFunc(own.Onward.From.Columns, func(c plan.KeyColumn) bool { return row.Get(c.Num) == nil }) {
			total.Add(&flawed)
			return
		}
		s.must(view.Each(&plan.Lookup{Table: own.Onward.To.Table}, model.Probe{}, nil, func(_ model.Key, far model.Row) (bool, error) {
			key, joins := own.Onward.To.AppendKey(nil, far)
			if joins && slices.ContainsFunc(own.Onward.From.Probes(row), func(p model.Probe) bool { return bytes.Equal(p.Key, key) }) {
				add(total, view.Table(own.Onward.To.Table).indexAt(own.FarSpace), far)
			}
			return true, nil
		}))
	}
	for _, index := range t.Indexes {
		if index.Aggregate == nil || !view.Chores.index(index.Space).done() {
			continue
		}
		want, got := map[string]string{}, map[string]string{}
		s.must(view.Each(&plan.Lookup{Table: t.Schema.ID}, model.Probe{}, nil, func(_ model.Key, row model.Row) (bool, error) {
			key, joins := index.By.AppendKey(nil, row)
			total := aggregate.Parse([]byte(want[string(key)]))
			if add(&total, &index, row); joins && !total.Empty() {
				want[string(key)] = string(total.Append(nil))
			}
			return true, nil
		}))
		s.must(scan(view.snapshot, sectionTally.key(index.Space), nil, func(key, tally []byte) (bool, error) {
			got[string(key)] = string(tally)
			return true, nil
		}))
		if fmt.Sprint(got) != fmt.Sprint(want) {
			s.Fatalf("index %s has the tallies\n%q\nand its rows come to\n%q", mustJSON(index), got, want)
		}
	}
}

// family is a simulation of one parent, many children, and a link to each child.
type family struct {
	*simulation
	parents, children, links *simTable
}

const familyPage = 20

func newFamily(t *testing.T, size int) *family {
	f := &family{simulation: newSimulation(t, 1, map[string]int{})}
	spillBytes, sweepRows, pageRows = 1<<20, 1000, familyPage
	source := &simSource{name: model.DefaultSource, wal: []simCommit{{after: snapshot{}}}}
	f.parents, f.children, f.links = newSimTable(source, 1, []string{"id"}), newSimTable(source, 2, []string{"id"}), newSimTable(source, 3, []string{"id"})
	source.tables = []*simTable{f.parents, f.children, f.links}
	f.sources, f.tables = []*simSource{source}, source.tables
	changes := []simChange{f.insert(f.parents, 1)}
	for id := range size {
		changes = append(changes, f.insert(f.children, 100+id), f.insert(f.links, 100+id))
	}
	f.commit(changes...)
	return f
}

// insert makes a row of parent 1. Ids have three digits, so that their texts sort.
func (*family) insert(t *simTable, id int) simChange {
	return simChange{op: model.Insert, table: t, new: simRow{"id": id, "a": 1, "b": id}}
}

func (f *family) commit(changes ...simChange) {
	source, after := f.sources[0], snapshot{}
	for _, t := range f.tables {
		after[t] = map[string]simRow{}
		maps.Copy(after[t], source.head().after[t])
	}
	for _, c := range changes {
		if delete(after[c.table], c.table.keyOf(c.old)); c.op == model.Truncate {
			clear(after[c.table])
		} else if c.new != nil {
			after[c.table][c.table.keyOf(c.new)] = c.new
		}
	}
	source.commit(changes, after)
}

// streamed commits changes and has the store take them, and nothing else.
func (f *family) streamed(changes ...simChange) {
	f.commit(changes...)
	for source := f.sources[0]; f.member.State().Sources[source.name].Commit.End < source.head().end; {
		f.stream(source)
	}
}

func (f *family) of(embeds ...*simSelection) *simIndex {
	return &simIndex{name: "x", id: []string{"id"}, simSelection: &simSelection{table: f.parents, embeds: embeds}}
}

var toChildren = simJoin{{"id", "a"}}

func (f *family) newest(by string) *simSelection {
	return &simSelection{table: f.children, join: toChildren, columns: []string{"id"}, descendingBy: by, limit: 3, list: true}
}

// document builds the parent's, and counts the rows that are read for it.
func (f *family) document(m member) (body string, read int) {
	view, err := m.View()
	f.must(err)
	defer view.Close()
	build, err := assembler.New(view.Generations[0].Plan)
	f.must(err)
	rows := &counted{View: view, saw: map[string]int{}}
	document, err := build.Document(rows, "1")
	f.must(err)
	return string(document.Body), rows.saw["a row"]
}

func TestDocumentReadsNoMoreRowsForMoreChildren(t *testing.T) {
	for _, size := range []int{10, 100} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			f := newFamily(t, size)
			embeds := []*simSelection{f.newest("b")}
			for _, function := range []plan.Function{plan.Count, plan.Sum, plan.Min, plan.Max} {
				direct := simSelection{table: f.children, join: toChildren, function: function, aboveOne: "b"}
				if function != plan.Count {
					direct.of, direct.columns = "b", []string{"b"}
				}
				through := direct
				through.through, through.toThrough, through.join = f.links, toChildren, simJoin{{"b", "id"}}
				embeds = append(embeds, &direct, &through)
			}
			f.define(f.of(embeds...))
			f.settle()
			for _, changes := range [][]simChange{
				{f.insert(f.children, 999), f.insert(f.links, 999)},
				{{op: model.Delete, table: f.children, old: f.insert(f.children, 999).new}},
				{{op: model.Delete, table: f.links, old: f.insert(f.links, 100).new}},
			} {
				f.streamed(changes...)
				if _, read := f.document(f.member); read != 1+3 {
					t.Errorf("after %v, %d rows are read for a parent and its newest 3", changes, read)
				}
				f.settle()
			}
		})
	}
}

func TestDefinitionOfFormat1ReadsFirstRowsAfterTheRaise(t *testing.T) {
	const size = 3 * familyPage
	f := newFamily(t, size)
	f.define(f.of(f.newest("b")))
	f.settle()
	old := f.openMember(vfs.NewMem(), "store")
	defer func() { f.must(old.Close()) }()
	apply := func(format model.Format, command Command) {
		_, failure := old.Apply(old.Applied()+1, EncodeIn(format, command, time.Unix(1, 0)))
		f.must(failure)
	}
	for _, entry := range f.log {
		command, _, err := decode(entry.data)
		f.must(err)
		apply(model.FirstFormat, command)
	}
	want, read := f.document(old)
	if read != 1+size || old.State().HasChores() {
		t.Fatalf("format 1 reads %d rows, and has the chores %+v", read, old.State().Chores)
	}
	for apply(Format, &Raise{To: Format}); old.State().HasChores(); apply(Format, &Maintain{}) {
		if got, _ := f.document(old); got != want {
			t.Fatalf("while the index is built, the document is %s", got)
		}
	}
	state := old.State()
	if got, read := f.document(old); got != want || read != 1+3 || state.Rewriting(state.Generations[0].ID) {
		t.Errorf("%d rows are read for %s, and the work is %+v", read, got, state.Work)
	}
}

func TestValueTooLongForAKeyIsFoundAmongTheRows(t *testing.T) {
	f := newFamily(t, 5)
	greatest := &simSelection{table: f.children, join: toChildren, function: plan.Max, of: "slug", columns: []string{"slug"}}
	long := f.insert(f.children, 999)
	long.new["slug"] = strings.Repeat("z", longestRank)
	f.define(f.of(f.newest("slug"), greatest))
	f.settle()
	before, _ := f.document(f.member)
	f.streamed(long)
	if got, _ := f.document(f.member); got != fmt.Sprintf(`{"e0":[{"id":999},{"id":100},{"id":101}],"e1":%q}`, long.new["slug"]) {
		t.Errorf("with the value, the document is %s", got)
	}
	f.streamed(simChange{op: model.Delete, table: f.children, old: long.new})
	if got, read := f.document(f.member); got != before || read != 1+3 {
		t.Errorf("without it, %d rows are read for %s", read, got)
	}
}

// keys counts those of an area.
func (f *family) keys(of area) (count int) {
	f.must(scan(f.member.db, []byte{byte(of)}, nil, func(_, _ []byte) (bool, error) {
		count++
		return true, nil
	}))
	return count
}

// requirePages has the chores write so many keys, a page at a time.
func (f *family) requirePages(of area, before, keys int) {
	f.Helper()
	for written := 0; written < keys; written += familyPage {
		if got := f.keys(of) - before; got != written {
			f.Fatalf("%d keys are written, and should be %d", got, written)
		}
		f.maintain()
	}
	if got := f.keys(of) - before; got != keys || f.member.State().HasChores() {
		f.Fatalf("%d of %d keys are written, and the chores are %+v", got, keys, f.member.State().Chores)
	}
}

func TestJoinIndexOfStoredTableIsBuiltInPages(t *testing.T) {
	f := newFamily(t, 5*familyPage)
	byKey := &simSelection{table: f.children, join: simJoin{{"id", "id"}}, columns: []string{"a"}}
	f.define(f.of(byKey))
	f.settle()
	before := f.keys(areaIndex)
	f.apply(f.member.State().Generations[0], f.of(byKey, &simSelection{table: f.children, join: toChildren, list: true}), Rebuild)
	if !f.member.State().Generations[1].Phase.Waiting() {
		t.Error("the generation does not wait for its index")
	}
	f.requirePages(areaIndex, before, 5*familyPage)
	f.settle()
}

func TestTruncatedRowsAreMarkedInPages(t *testing.T) {
	f := newFamily(t, 5*familyPage)
	f.define(&simIndex{name: "x", id: []string{"id"}, simSelection: &simSelection{table: f.children}})
	f.settle()
	f.streamed(simChange{op: model.Truncate, table: f.children})
	state := f.member.State()
	if pending, _ := state.Pending(state.Generations[0]); pending != 5*familyPage || !state.Loading(state.Generations[0]) {
		t.Errorf("%d documents are pending, and a wait would not wait", pending)
	}
	f.requirePages(areaMark, 0, 5*familyPage)
	f.settle()
}

func TestLinksOfOneFarRowAreTalliedInPages(t *testing.T) {
	f := newFamily(t, 5*familyPage)
	f.define(f.of(&simSelection{table: f.parents, through: f.links, toThrough: toChildren, join: simJoin{{"a", "id"}}, function: plan.Sum, of: "b", columns: []string{"b"}}))
	f.settle()
	before := len(f.log)
	f.streamed(simChange{op: model.Update, table: f.parents, old: simRow{"id": 1}, new: simRow{"id": 1, "a": 1, "b": 7}})
	for f.member.State().HasChores() {
		f.maintain()
	}
	if entries := len(f.log) - before; entries != 5 {
		t.Errorf("5 pages of links took %d entries", entries)
	}
	f.settle()
}
