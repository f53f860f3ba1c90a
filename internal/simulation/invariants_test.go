package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/sink"
)

// The numbers of the invariants are those of docs/architecture.md.

// observed is what the checks remember.
type observed struct {
	// state is as of the last entry of the log, and summary its generations in words.
	state   *raftstate.State
	summary string
	// generations are by the names of their indexes.
	generations map[string]*generation
	// outdated has the tables whose changes the stream may have missed, each with the load that it had then.
	outdated map[model.OID]uint64
	// inexact has the versions at which any was, and lastInexact the highest. Those name no state.
	inexact     map[model.LSN]bool
	lastInexact model.LSN
	// foreign is an index that waldex did not make.
	foreign *index
}

type generation struct {
	// definitions are all that it has had, the present one last.
	definitions []definition
	parsed      *plan.Definition
	// began is the store's commit when it was first written to the log.
	began  model.LSN
	served bool
	// replaced is when the log took the aliases from it, unless it has them again.
	replaced time.Time
	// highest has the version of the newest write or delete at each address.
	highest map[sink.Address]model.Version
	// damaged is set once a step has taken its index, or a shard. edited has the ids that one has overwritten.
	damaged bool
	edited  map[model.DocumentID]bool
	// revived has the deleted documents that a stalled write has brought back, until the delete is repeated.
	// An entry stays afterwards, as false.
	revived map[sink.Address]bool
}

func newObserved() observed {
	return observed{generations: map[string]*generation{}, outdated: map[model.OID]uint64{}, inexact: map[model.LSN]bool{}}
}

func (o *observed) source() *raftstate.Source {
	if o.state == nil {
		return &raftstate.Source{}
	}
	return cmp.Or(o.state.Sources[model.DefaultSource], &raftstate.Source{})
}

func (g *generation) definition() definition { return g.definitions[len(g.definitions)-1] }

func (g *generation) excused(at sink.Address) bool {
	return g.damaged || g.edited[at.ID] || g.revived[at]
}

// missChanges notes that the stream may lack changes of some tables.
func (s *simulation) missChanges(oids ...model.OID) {
	o := &s.observed
	for _, oid := range oids {
		if o.state != nil && o.state.Table(tableID(oid)) != nil {
			o.outdated[oid], o.lastInexact = o.state.Load(o.state.Table(tableID(oid))).ID, s.postgres.end()
		}
	}
}

// checkEntry looks at the state after each entry of the log.
func (s *simulation) checkEntry(state *raftstate.State) {
	o := &s.observed
	o.state = state
	version := o.source().Commit.End
	if o.source().Parts > 0 {
		s.saw["a transaction in parts"]++
	}
	for oid, load := range o.outdated {
		o.inexact[version], o.lastInexact = true, s.postgres.end()
		if t := state.Table(tableID(oid)); t == nil || state.Load(t).ID != load && state.Load(t).Phase == raftstate.Loaded {
			delete(o.outdated, oid)
		}
	}
	var summary []string
	for _, g := range state.Generations {
		if known := o.generations[g.Name()]; known != nil && g.Phase.HasAliases() {
			known.replaced = time.Time{}
		} else if known != nil && known.served && known.replaced.IsZero() {
			known.replaced = time.Now()
		}
	}
	for _, g := range state.Current() {
		if g.Number == 0 {
			summary = append(summary, g.Alias()+" is being amended")
			continue
		}
		summary = append(summary, summarize(g))
		s.checkGeneration(state, g, s.track(g))
	}
	if now := strings.Join(summary, "; "); now != o.summary {
		o.summary = now
		s.tracef("log", "entry %d, at %d: %s", state.Applied, version, now)
	}
}

func summarize(g *raftstate.Generation) string {
	words := g.Name()
	for _, word := range []struct {
		holds bool
		text  string
	}{{g.Phase.HasAliases(), "serving"}, {g.Job != nil, "with a job"}, {!g.Writable(), "not written"}} {
		if word.holds {
			words += " " + word.text
		}
	}
	return words
}

func (s *simulation) track(g *raftstate.Generation) *generation {
	known := s.observed.generations[g.Name()]
	if known == nil {
		known = &generation{
			began: s.observed.source().Commit.End, highest: map[sink.Address]model.Version{},
			edited: map[model.DocumentID]bool{}, revived: map[sink.Address]bool{},
		}
		s.observed.generations[g.Name()] = known
	}
	if known.parsed != g.Definition {
		known.parsed = g.Definition
		if d := s.definitions[encode(g.Definition)]; known.definitions == nil || d != known.definition() {
			known.definitions = append(known.definitions, d)
			s.tracef("log", "%s has %v", g.Name(), d)
		}
	}
	return known
}

func (s *simulation) checkGeneration(state *raftstate.State, g *raftstate.Generation, known *generation) {
	version := s.observed.source().Commit.End
	if g.Phase.HasAliases() && !known.served {
		known.served = true
		s.checkFresh("it is to take the alias while it is short of documents", g.Name(), known.began, false)
	}
	// Rejects and a loss of over half are fair grounds.
	if g.Invalid != nil && strings.Contains(g.Invalid.Message, "stored rows") && !known.damaged && len(known.edited)+len(known.revived) == 0 {
		s.failf("%s is sound, and fails its validation: %s", g.Name(), g.Invalid.Message)
	}
	x := s.engine.indexes[g.Name()]
	if pending, _ := state.Pending(g); pending > 0 || x == nil || !g.Writable() || state.Loading(g) || s.observed.inexact[version] {
		return
	}
	s.saw["an index without marks"]++
	if difference := differ(x.documents(false), s.postgres.at(version).join(known.definition()), known.excused); difference != "" {
		s.failf("invariant 3: %s has no mark left at version %d, and %s", g.Name(), version, difference)
	}
}

func addresses(sets ...documents) (all []sink.Address) {
	for _, set := range sets {
		all = slices.AppendSeq(all, maps.Keys(set))
	}
	slices.SortFunc(all, func(a, b sink.Address) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Routing, b.Routing)) })
	return slices.Compact(all)
}

// differ words the first difference between an index and a join, if there is one.
func differ(held, joined documents, excused func(sink.Address) bool) string {
	for _, at := range addresses(held, joined) {
		if held[at] != joined[at] && !excused(at) {
			return fmt.Sprintf("its document %s is %s where the join gives %s", show(at), cmp.Or(held[at], "absent"), cmp.Or(joined[at], "none"))
		}
	}
	return ""
}

// stale lists the addresses at which an index has what no commit from some position on gives.
func (s *simulation) stale(name string, from model.LSN, searched bool) (stale []sink.Address) {
	known, x := s.observed.generations[name], s.engine.indexes[name]
	if x == nil {
		return nil
	}
	held := x.documents(searched)
	for _, at := range addresses(held, s.postgres.at(from).join(known.definition())) {
		fresh := false
		for lsn := from; lsn <= s.postgres.end() && !fresh; lsn += commitSize {
			fresh = s.gives(known, lsn, at, held[at])
		}
		if !fresh {
			stale = append(stale, at)
		}
	}
	return stale
}

func (s *simulation) gives(g *generation, lsn model.LSN, at sink.Address, body string) bool {
	return slices.ContainsFunc(g.definitions, func(d definition) bool { return s.postgres.at(lsn).join(d)[at] == body })
}

// checkFresh holds a promise that an index has every commit up to a position.
func (s *simulation) checkFresh(promise, name string, from model.LSN, searched bool) {
	known := s.observed.generations[name]
	for _, at := range s.stale(name, from, searched) {
		if !known.excused(at) && s.observed.lastInexact < from && len(s.observed.outdated) == 0 {
			s.failf("%s: %s: document %s is %s, which is older than commit %d", name, promise, show(at),
				cmp.Or(s.engine.indexes[name].documents(searched)[at], "absent"), from)
		}
	}
}

func (s *simulation) checkConfirmed(lsn model.LSN) {
	if stored := s.observed.source().Position; lsn > stored {
		s.failf("invariant 2: the slot is confirmed up to %d, and the log has only %d", lsn, stored)
	}
}

func (s *simulation) changing(x *index) {
	if x == s.observed.foreign {
		s.failf("invariant 8: waldex changes %s, which it did not make", x.name)
	}
}

func (s *simulation) shutOut() { s.saw["a write that is shut out"]++ }

func (s *simulation) aliased(x *index, alias string, misplaced bool, r *request) {
	if alias != "products" && alias != "sellers" {
		return
	}
	s.saw["an alias that moves"]++
	switch known := s.observed.generations[x.name]; {
	case known == nil || !known.served:
		s.failf("alias %s moves to %s before the log says so", alias, x.name)
	case !known.replaced.IsZero() && r.sent.Sub(known.replaced) > slowest+time.Second:
		s.failf("%s moves alias %s back to %s, long after the log has taken it from there", r.from, alias, x.name)
	case misplaced && len(s.engine.resolve(alias)) > 1:
		s.failf("a late move leaves alias %s on two indexes", alias)
	}
}

// wrote looks at each write and delete that an index has taken.
func (s *simulation) wrote(x *index, o operation, r *request) {
	known, at := s.observed.generations[x.name], o.address()
	// A repair deletes what is missing, to learn whether the index remembers a higher version.
	if known == nil || known.edited[o.ID] || known.damaged && o.Type == "external_gte" {
		return
	}
	trails := func(g *raftstate.Generation) bool { return g.Name() == x.name && g.Phase.Trailing() }
	if slices.ContainsFunc(s.observed.state.Generations, trails) {
		s.saw["a build that trails its loads"]++
	}
	// An old copy is removed at one below the version.
	lsn := model.LSN(o.Version+1) / commitSize * commitSize
	switch {
	case lsn > s.observed.source().Commit.End:
		s.failf("invariant 2: %s takes %v, which the log has not reached", x.name, o)
	case !s.observed.inexact[lsn] && !s.gives(known, lsn, at, o.body):
		s.failf("invariant 1: %s takes %v as %s, and the join at that version gives %s",
			x.name, o, cmp.Or(o.body, "deleted"), cmp.Or(s.postgres.at(lsn).join(known.definition())[at], "none"))
	case o.Version >= known.highest[at]:
		known.highest[at] = o.Version
		// Searches go on finding it until the next refresh.
		if known.revived[at] {
			x.refresh()
			known.revived[at] = false
		}
	case o.body == "" || known.damaged:
	case r.stalled:
		known.revived[at] = true
	default:
		s.failf("a document goes back: %s takes %v after version %d", x.name, o, known.highest[at])
	}
}

// checkStores compares a view of each member, however far behind, with the database at that view's commit.
func (s *simulation) checkStores() {
	for _, m := range s.cluster.members {
		view, err := m.store.View()
		if err != nil {
			s.must(err)
			return
		}
		for _, t := range view.Tables {
			if version := view.Sources[model.DefaultSource].Commit.End; view.Load(t).Phase == raftstate.Loaded && !s.observed.inexact[version] {
				s.checkTable(m, view, t, version)
			}
		}
		view.Close()
	}
}

func (s *simulation) checkTable(m *member, view *raftstate.View, t *raftstate.Table, version model.LSN) {
	var stored, wanted []string
	s.must(view.Each(&plan.Lookup{Table: t.Schema.ID}, model.Probe{}, nil, func(_ model.Key, r model.Row) (bool, error) {
		for _, column := range t.Columns {
			stored = append(stored, strings.Trim(string(r.Get(column)), `"`))
		}
		return true, nil
	}))
	for _, r := range s.postgres.at(version).sorted(t.Schema.ID.OID) {
		for _, column := range t.Columns {
			wanted = append(wanted, r[column-1])
		}
	}
	if !slices.Equal(stored, wanted) {
		s.failf("invariant 4: at entry %d, %s has of %s\n%.20s\nand commit %d left\n%.20s", view.Applied, m.name, t.Schema.Name, stored, version, wanted)
	}
}

// checkEnd is for when the faults have stopped, and all work is done.
func (s *simulation) checkEnd(status model.Status) {
	for _, problem := range status.Problems {
		if !slices.Contains([]string{"documents_rejected", "definitions_differ", "validation_failed", "slot_keeps_being_lost"}, problem.Code) {
			s.failf("in the end there is the problem %s: %s", problem.Code, problem.Message)
		}
	}
	state := s.observed.state
	for _, line := range state.Lines("") {
		alias := line.Main.Alias()
		if found := s.engine.resolve(alias); len(found) != 1 || found[0].name != line.Main.Name() {
			s.failf("in the end alias %s does not point at %s alone", alias, line.Main.Name())
		} else if slices.ContainsFunc(found[0].find(found[0].aliases[alias]["filter"]), func(d stored) bool { return d.body == "" }) {
			s.failf("in the end a search of %s finds a tombstone", alias)
		}
	}
	for _, g := range state.Current() {
		known, x := s.observed.generations[g.Name()], s.engine.indexes[g.Name()]
		// A repair is for the main generation alone.
		unrepaired := func(at sink.Address) bool { return !g.Phase.HasAliases() && known.edited[at.ID] }
		if x == nil {
			s.failf("in the end %s has no index", g.Name())
		} else if difference := differ(x.documents(true), s.postgres.at(s.postgres.end()).join(known.definition()), unrepaired); difference != "" {
			s.failf("in the end %s differs: %s", g.Name(), difference)
		}
	}
	for _, m := range s.cluster.followers() {
		s.catchUp(m, len(s.cluster.log))
		if theirs := m.store.State(); !model.SameJSON(theirs.Generations, state.Generations) || !model.SameJSON(theirs.Work, state.Work) {
			s.failf("invariant 5: %s has another state than the leader", m.name)
		}
	}
	s.checkStores()
}
