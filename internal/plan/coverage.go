package plan

import (
	"cmp"
	"fmt"
	"slices"

	"waldex/internal/model"
)

// coverage matches the places where a query reads tables with the watches that follow
// them. What is lacking is added to a copy of the watches, for the error to show.
type coverage struct {
	root *site
	uses []TableUse
	// tables is by use, and has nil for what cannot be watched.
	tables []*Table
	joins  []UseJoin
	// decided remembers the results of decidedBy.
	decided map[UseColumn][]UseColumn
	// followers start with one for each edge.
	followers []*follower
	covered   []bool
	lacks     []string
}

// follower is an edge, or a watch that is to be added.
type follower struct {
	table  *Table
	parent *follower
	// links are empty for the root, and for join: {}.
	links []link
	// columns are those whose update counts, unless that of any does.
	columns   []model.ColumnNum
	anyChange bool
	recursive bool
	// watch is the copy that it stands for, and through is set for that one's join table.
	watch   *watchDraft
	through bool

	uses []int
	// needed is set once it is the first to follow some use.
	needed bool
}

// unseen stands for an expression in a link. The SQL shows no join by it, so its watch is taken on trust.
var unseen = &Column{}

func newCoverage(root *site, reads Reads, drafts map[model.Edge]*watchDraft) *coverage {
	c := &coverage{
		root: root, uses: reads.Uses, joins: slices.Clone(reads.Joins),
		decided: map[UseColumn][]UseColumn{}, covered: make([]bool, len(reads.Uses)),
	}
	for i, use := range reads.Uses {
		table := root.catalogs[root.table.ID.Source].Tables[use.Table]
		if table == nil || table.Unfit != nil {
			table, c.covered[i] = nil, true
		}
		c.tables = append(c.tables, table)
	}
	for place, key := range root.index.Query.Keys() {
		if at := int(key.Result) - 1; at < len(reads.Results) {
			for _, column := range reads.Results[at] {
				c.joins = append(c.joins, UseJoin{From: AskedKey(place), To: column})
			}
		}
	}
	for i, edge := range root.index.Edges {
		number := model.Edge(i)
		f := &follower{
			table:   root.catalogs[edge.Table.Source].Tables[edge.Table.OID],
			columns: edge.Columns, anyChange: edge.AnyChange, recursive: edge.Recursive, watch: drafts[number],
		}
		if number != model.RootEdge {
			f.parent, f.through = c.followers[edge.Parent], f.watch.Through != nil && drafts[edge.Parent] != f.watch
		}
		for j, from := range edge.From.Columns {
			f.links = append(f.links, link{
				from: cmp.Or(f.parent.table.Column(from.Num), unseen), to: cmp.Or(f.table.Column(edge.To.Columns[j].Num), unseen),
			})
		}
		if edge.From.When != nil {
			f.links = append(f.links, link{from: unseen, to: unseen})
		}
		if f.recursive {
			f.parent.columns = slices.Concat(f.parent.columns, f.columns)
		}
		c.followers = append(c.followers, f)
	}
	c.followers[model.RootEdge].uses = []int{askedUse}
	return c
}

// complete gives every use a follower, by the surest means that is left each time. A
// watch whose join the SQL does not show is taken on trust, for one use.
func (c *coverage) complete() {
	partly := func(f *follower, use int) bool { return c.matchingLinks(f, use) > 0 }
	anyhow := func(f *follower, use int) bool { return f.parent != nil || !c.uses[use].Ranked }
	for progress := true; progress; {
		progress = c.followJoins() || c.trust(partly) || c.addJoined(true) || c.trust(anyhow) || c.addJoined(false) || c.addUnjoined()
	}
	for use := range c.uses {
		c.addColumns(use)
	}
}

func (c *coverage) reads(use int, table *Table) bool {
	return c.tables[use] != nil && c.tables[use].ID == table.ID
}

func (c *coverage) follow(f *follower, use int) {
	if f.recursive { // Ancestors are watched as the first row is, however many there are.
		f = f.parent
	}
	f.uses, f.needed, c.covered[use] = append(f.uses, use), f.needed || !c.covered[use], true
}

// joined reports whether the query needs only those rows of a use that a link leads to.
func (c *coverage) joined(parentUse int, l link, use int) bool {
	from := UseColumn{Use: parentUse, Name: l.from.Name}
	if parentUse == askedUse {
		place := slices.Index(c.root.table.primaryKey(), l.from.Num)
		if place < 0 {
			return false
		}
		from = AskedKey(place)
	}
	if c.decided[from] == nil {
		c.decided[from] = decidedBy(c.joins, from)
	}
	return parentUse != use && slices.Contains(c.decided[from], UseColumn{Use: use, Name: l.to.Name})
}

// matchingLinks counts the follower's links that the query has too.
func (c *coverage) matchingLinks(f *follower, use int) (most int) {
	if f.parent == nil {
		return 0
	}
	for _, parentUse := range f.parent.uses {
		unmatched := func(l link) bool { return !c.joined(parentUse, l, use) }
		most = max(most, len(slices.DeleteFunc(slices.Clone(f.links), unmatched)))
	}
	return most
}

// asked reports whether the query needs only those rows of a use of the root table that it is asked for.
func (c *coverage) asked(use int) bool {
	return !slices.ContainsFunc(c.root.table.primaryKey(), func(num model.ColumnNum) bool {
		key := c.root.table.Column(num)
		return !c.joined(askedUse, link{from: key, to: key}, use)
	})
}

func (c *coverage) followJoins() (progress bool) {
	for _, f := range c.followers {
		for use := range c.uses {
			if !c.reads(use, f.table) || slices.Contains(f.uses, use) || f.recursive && slices.Contains(f.parent.uses, use) {
				continue
			}
			follows := c.matchingLinks(f, use) == len(f.links)
			if f.parent == nil {
				follows = c.asked(use)
			}
			if follows {
				c.follow(f, use)
				progress = true
			}
		}
	}
	return progress
}

func (c *coverage) trust(plausible func(f *follower, use int) bool) bool {
	for _, f := range c.followers {
		for use := range c.uses {
			if !f.needed && !c.covered[use] && c.reads(use, f.table) && plausible(f, use) {
				c.follow(f, use)
				return true
			}
		}
	}
	return false
}

// addJoined adds a watch by a join of the query. One that has a unique key at neither
// end, such as on a tenant alone, may be a small part of the real join.
func (c *coverage) addJoined(byKey bool) bool {
	for _, parent := range c.followers {
		for use, table := range c.tables {
			if c.covered[use] || parent.through {
				continue
			}
			for _, parentUse := range parent.uses {
				links := c.linksBetween(parent.table, parentUse, use)
				var from, to []model.ColumnNum
				for _, l := range links {
					from, to = append(from, l.from.Num), append(to, l.to.Num)
				}
				if links != nil && (!byKey || parent.table.unique(from) || table.unique(to)) {
					c.add(parent, links, use)
					return true
				}
			}
		}
	}
	return false
}

// linksBetween gives those of the query's equalities that a watch can join by.
func (c *coverage) linksBetween(parent *Table, parentUse, use int) (links []link) {
	table := c.tables[use]
	for i := range parent.Columns {
		for j := range table.Columns {
			l := link{from: &parent.Columns[i], to: &table.Columns[j]}
			if !c.joined(parentUse, l, use) || l.from.Unfit != nil || l.to.Unfit != nil {
				continue
			}
			clashes := func(other link) bool {
				return other.from == l.from || other.to == l.to || other.from.Type.Class == Array && l.from.Type.Class == Array
			}
			if _, _, why := l.keyColumns(); why == "" && !slices.ContainsFunc(links, clashes) {
				links = append(links, l)
			}
		}
	}
	return links
}

func (c *coverage) addUnjoined() bool {
	use := slices.Index(c.covered, false)
	if use >= 0 {
		c.add(c.followers[model.RootEdge], nil, use)
	}
	return use >= 0
}

func (c *coverage) add(parent *follower, links []link, use int) {
	table := c.tables[use]
	what := table.String()
	if slices.ContainsFunc(c.followers, func(f *follower) bool { return f.table.ID == table.ID }) {
		what = "other rows of " + what
	}
	c.lack(what, use)
	name := TableName{Schema: table.Schema, Name: table.Name}
	if table.Schema == c.root.table.Schema {
		name.Schema = c.root.def.Table.Schema
	}
	f := &follower{table: table, parent: parent, links: links, anyChange: true, watch: parent.watch.add(name, links)}
	c.followers = append(c.followers, f)
	c.follow(f, use)
}

func (c *coverage) lack(what string, use int) {
	if within := c.uses[use].Within; within != "" {
		what += " (in " + within + ")"
	}
	c.lacks = appendNew(c.lacks, what)
}

// addColumns extends a watch whose columns leave out one that the use reads.
func (c *coverage) addColumns(use int) {
	followers := slices.DeleteFunc(slices.Clone(c.followers), func(f *follower) bool { return !slices.Contains(f.uses, use) })
	if len(followers) == 0 {
		return
	}
	for _, name := range c.uses[use].Columns {
		column := columnNamed(c.tables[use].Columns, name)
		if column == nil || slices.ContainsFunc(followers, func(f *follower) bool { return f.anyChange || slices.Contains(f.columns, column.Num) }) {
			continue
		}
		c.lack(fmt.Sprintf("the column %s of %s", Show(name), c.tables[use]), use)
		watch := followers[0].watch
		watch.Columns, watch.note = appendNew(watch.Columns, ColumnRef{Column: Word{Text: name}}), "changed"
		// columns names none of a join table's, and none that the stream lacks.
		watch.All = watch.All || followers[0].through || column.Unfit != nil
	}
}
