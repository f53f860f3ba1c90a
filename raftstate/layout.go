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
	// Generations are in the order in which they were made.
	Generations []*Generation `json:"generations"`
	Tables      []*Table      `json:"tables"`
	// Released tables are out of use, and may still be in a publication.
	Released []model.TableID `json:"released,omitempty"`
	// TornDown stops all work until a Resync.
	TornDown bool `json:"torn_down,omitempty"`
	// Outbox has the events that have yet to be delivered, oldest first.
	Outbox    []model.Event `json:"outbox,omitempty"`
	LastEvent uint64        `json:"last_event,omitempty"`
	// Announced is the health that the last event about it told of.
	Announced model.Health `json:"announced,omitempty"`
	// Verified is by alias.
	Verified map[string]*Verifications `json:"verified,omitempty"`
	// Shards has what was last seen of each generation's.
	Shards map[model.GenerationID]ShardRecord `json:"shards,omitempty" format:"2"`
	// Operations changes with the generations, so that an operator's command that
	// was judged against others is refused.
	Operations  uint64 `json:"operations"`
	LastRequest string `json:"last_request,omitempty"`

	LastGeneration model.GenerationID `json:"last_generation"`
	LastSpace      space              `json:"last_space"`
	// LastNumbers has the highest number that each target and alias has had.
	LastNumbers map[string]int `json:"last_numbers,omitempty"`

	tables map[model.TableID]*Table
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

	key      plan.Lookup
	watchers []watcher
}

// joinIndex serves a lookup that is no prefix of the table's key.
type joinIndex struct {
	Space space       `json:"space"`
	By    plan.Lookup `json:"by"`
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
func (l *Layout) Generation(id model.GenerationID) *Generation {
	if i := slices.IndexFunc(l.Generations, func(g *Generation) bool { return g.ID == id }); i >= 0 {
		return l.Generations[i]
	}
	return nil
}

// Current lists the generations that are not retired.
func (l *Layout) Current() []*Generation {
	return slices.DeleteFunc(slices.Clone(l.Generations), func(g *Generation) bool { return g.Phase.Retired() })
}

// Line gives the generations that feed an alias on one target.
func (l *Layout) Line(alias, target string) (line Line) {
	for _, g := range l.Generations {
		if g.Phase.Retired() || g.Alias() != alias || g.Target != target {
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
	var lines []Line
	for _, g := range l.Current() {
		if g.Phase.Role() == lifecycle.Main && (alias == "" || g.Alias() == alias) {
			lines = append(lines, l.Line(g.Alias(), g.Target))
		}
	}
	slices.SortFunc(lines, func(a, b Line) int {
		return cmp.Or(cmp.Compare(a.Main.Alias(), b.Main.Alias()), cmp.Compare(a.Main.Target, b.Main.Target))
	})
	return lines
}

// Needs reports whether any generation's versions come from a source.
func (l *Layout) Needs(source string) bool {
	return slices.ContainsFunc(l.Generations, func(g *Generation) bool { return slices.Contains(g.Sources, source) })
}

// Table finds a table, or gives nil.
func (l *Layout) Table(id model.TableID) *Table { return l.tables[id] }

// TablesOf lists a source's tables.
func (l *Layout) TablesOf(source string) []*Table {
	return slices.DeleteFunc(slices.Clone(l.Tables), func(t *Table) bool { return t.Schema.ID.Source != source })
}

func parseLayout(data []byte) (*Layout, error) {
	layout := &Layout{}
	if err := decodeFormat1(data, layout); err != nil {
		return nil, err
	}
	layout.derive()
	return layout, nil
}

// derive fills in what is not stored.
func (l *Layout) derive() {
	l.tables = make(map[model.TableID]*Table, len(l.Tables))
	for _, t := range l.Tables {
		t.key, t.watchers = t.Schema.Key(), nil
		l.tables[t.Schema.ID] = t
	}
	for _, g := range l.Current() {
		if !g.Phase.Tracked() {
			continue
		}
		for i := range g.Plan.Edges {
			edge := &g.Plan.Edges[i]
			w := watcher{generation: g, number: model.Edge(i), edge: edge, markedAs: model.Edge(i)}
			if edge.Parent == model.RootEdge && !edge.Recursive && edge.From.Equal(&g.Plan.Key) {
				w.markedAs = model.RootEdge
			}
			if t := l.tables[edge.Table]; t != nil {
				t.watchers = append(t.watchers, w)
			}
		}
	}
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
