package raftstate

import (
	"cmp"
	"slices"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// Layout is the generations, and the tables and indexes that the store keeps for them.
type Layout struct {
	// Generations and Tables are in the order in which they were made. A generation keeps its
	// pointer until it changes, and a table until it or a generation that uses it does.
	Generations []*Generation `json:"-"`
	Tables      []*Table      `json:"-"`
	// Released tables are out of use, and may still be in a publication.
	Released []model.TableID `json:"released,omitempty"`
	// TornDown stops all work until a Resync.
	TornDown bool `json:"torn_down,omitempty"`
	// Outbox has the events that have yet to be delivered, oldest first.
	Outbox    []model.Event `json:"-"`
	LastEvent uint64        `json:"last_event,omitempty"`
	// Announced is the health that the last event about it told of.
	Announced model.Health `json:"announced,omitempty"`
	// Verified is by alias.
	Verified map[string]*Verifications `json:"-"`
	// Shards has what was last seen of each generation's.
	Shards map[model.GenerationID]ShardRecord `json:"-"`
	// Operations changes with the generations, so that an operator's command that
	// was judged against others is refused.
	Operations  uint64 `json:"operations"`
	LastRequest string `json:"last_request,omitempty"`

	LastGeneration model.GenerationID `json:"last_generation"`
	LastSpace      space              `json:"last_space"`
	// LastNumbers has the highest number that each target and alias has had.
	LastNumbers map[string]int `json:"-"`

	// generations also has the parts, which Generations and aliases lack.
	generations map[model.GenerationID]*Generation
	parts       map[model.GenerationID][]partRef
	aliases     map[string][]model.GenerationID
	tables      map[model.TableID]*Table
}

// Table is a table whose rows the store keeps.
type Table struct {
	Schema *plan.Table `json:"schema"`
	// Columns are the stored ones, ascending.
	Columns []model.ColumnNum `json:"columns"`
	// Lost is set while the table is gone or cannot be followed. Schema is then
	// the last good one, and its rows stay as they were.
	Lost bool `json:"lost,omitempty"`

	Space   space       `json:"space"`
	Indexes []joinIndex `json:"indexes,omitempty"`

	key plan.Lookup
	// users are the generations that use it and are not retired, by ID.
	users    []*Generation
	watchers []watcher
}

// watcher is an edge of a generation that a table's changes must mark.
type watcher struct {
	generation *Generation
	number     model.Edge
	edge       *plan.Edge
	// markedAs is RootEdge for a child that joins on the root's key, so that
	// changes to a product and to its prices are one mark.
	markedAs model.Edge
}

// Started reports whether the cluster has ever had definitions.
func (l *Layout) Started() bool { return l.LastGeneration > 0 }

// Generation finds a generation, or gives nil.
func (l *Layout) Generation(id model.GenerationID) *Generation { return l.generations[id] }

// GenerationsOf lists those of an alias on all targets, also the retired ones, by ID.
func (l *Layout) GenerationsOf(alias string) []*Generation {
	return findEach(l.aliases[alias], l.Generation)
}

func findEach(ids []model.GenerationID, find func(model.GenerationID) *Generation) []*Generation {
	found := make([]*Generation, len(ids))
	for i, id := range ids {
		found[i] = find(id)
	}
	return found
}

// Current lists the generations that are not retired.
func (l *Layout) Current() []*Generation {
	return slices.DeleteFunc(slices.Clone(l.Generations), func(g *Generation) bool { return g.Phase.Retired() })
}

// Line gives the generations that feed an alias on one target.
func (l *Layout) Line(alias, target string) Line { return lineOf(l.GenerationsOf(alias), target) }

func lineOf(generations []*Generation, target string) (line Line) {
	for _, g := range generations {
		if g.Target != target {
			continue
		}
		switch g.Phase.Role() {
		case lifecycle.Main:
			line.Main = g
		case lifecycle.Candidate:
			line.Candidate = g
		case lifecycle.Previous:
			line.Previous = g
		case lifecycle.Amendment:
			line.Amendment = g
		}
	}
	return line
}

// Lines lists the lines of an alias, or of all for "", by alias and target.
func (l *Layout) Lines(alias string) []Line {
	generations := l.Generations
	if alias != "" {
		generations = l.GenerationsOf(alias)
	}
	var lines []Line
	for _, g := range generations {
		if g.Phase.Role() == lifecycle.Main {
			lines = append(lines, l.Line(g.Alias(), g.Target))
		}
	}
	slices.SortFunc(lines, func(a, b Line) int {
		return cmp.Or(cmp.Compare(a.Main.Alias(), b.Main.Alias()), cmp.Compare(a.Main.Target, b.Main.Target))
	})
	return lines
}

// Needs reports whether any generation's versions come from a source, or any tenant's rows from a database.
func (l *Layout) Needs(source string) bool {
	if model.DatabaseOf(source) != "" {
		return slices.ContainsFunc(l.Tables, func(t *Table) bool { return t.Schema.ID.Source == source })
	}
	return slices.ContainsFunc(l.Generations, func(g *Generation) bool { return slices.Contains(g.Sources, source) })
}

// Table finds a table, or gives nil.
func (l *Layout) Table(id model.TableID) *Table { return l.tables[id] }

// tableAt finds the table whose rows are in a space, or gives nil.
func (l *Layout) tableAt(s space) *Table {
	if i, found := slices.BinarySearchFunc(l.Tables, &Table{Space: s}, compareSpaces); found {
		return l.Tables[i]
	}
	return nil
}

// TablesOf lists a source's tables.
func (l *Layout) TablesOf(source string) []*Table {
	return slices.DeleteFunc(slices.Clone(l.Tables), func(t *Table) bool { return t.Schema.ID.Source != source })
}

// derive fills in what is not stored.
func (l *Layout) derive() {
	l.generations, l.aliases, l.tables = map[model.GenerationID]*Generation{}, map[string][]model.GenerationID{}, map[model.TableID]*Table{}
	users := map[model.TableID][]*Generation{}
	l.parts = map[model.GenerationID][]partRef{}
	for _, g := range l.Generations {
		if l.generations[g.ID] = g; g.Of == 0 {
			l.aliases[g.Alias()] = append(l.aliases[g.Alias()], g.ID)
		} else {
			l.parts[g.Of] = putSorted(l.parts[g.Of], partRef{g.Tenant, g.ID}, comparePartRefs)
		}
		for _, id := range g.tableIDs() {
			users[id] = append(users[id], g)
		}
	}
	l.Generations = slices.DeleteFunc(l.Generations, func(g *Generation) bool { return g.Of != 0 })
	for _, t := range l.Tables {
		l.tables[t.Schema.ID] = t
		t.setUsers(users[t.Schema.ID])
		for i := range t.Indexes {
			t.Indexes[i].compile()
		}
	}
}

// setUsers fills in what is not stored of a table.
func (t *Table) setUsers(users []*Generation) {
	slices.SortFunc(users, compareIDs)
	t.key, t.users, t.watchers = t.Schema.Key(), users, nil
	for _, g := range users {
		if !g.Phase.Tracked() {
			continue
		}
		for i := range g.Plan.Edges {
			edge := &g.Plan.Edges[i]
			if edge.Table != t.Schema.ID {
				continue
			}
			w := watcher{generation: g, number: model.Edge(i), edge: edge, markedAs: model.Edge(i)}
			if edge.Parent == model.RootEdge && !edge.Recursive && edge.From.Equal(&g.Plan.Key) {
				w.markedAs = model.RootEdge
			}
			t.watch(w)
		}
	}
}

func (t *Table) watch(w watcher) {
	for i := range t.watchers {
		if t.watchers[i].shares(w) {
			return
		}
	}
	t.watchers = append(t.watchers, w)
}

// Feeds reports whether documents have been made from the table.
func (t *Table) Feeds() bool { return len(t.watchers) > 0 }

// StoredColumns picks the stored columns from the schema.
func (t *Table) StoredColumns() []plan.Column {
	columns := make([]plan.Column, len(t.Columns))
	for i, num := range t.Columns {
		columns[i] = *t.Schema.Column(num)
	}
	return columns
}
