package raftstate

import (
	"slices"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// Define brings the layout up to date with the catalogs.
type Define struct {
	// First has the indexes that start an empty cluster.
	First []Planned `json:"first,omitempty"`
	// Replanned has the generations whose plan or halt changed.
	Replanned []Planned `json:"replanned,omitempty"`
	// Tables describes tables that changed, and any that a new plan adds.
	Tables []*plan.Table `json:"tables,omitempty"`
	// Lost tables are gone, or can no longer be followed.
	Lost []model.TableID `json:"lost,omitempty"`
	// Tenants has the parts that changed. Surveyed names the generations that now have one for each tenant.
	Tenants  []TenantChange       `json:"tenants,omitempty" format:"2"`
	Surveyed []model.GenerationID `json:"surveyed,omitempty" format:"2"`
}

// Planned is what a definition comes to: a plan, or else a halt.
type Planned struct {
	Generation model.GenerationID `json:"generation,omitempty"`
	Definition *plan.Definition   `json:"definition,omitempty"`
	Plan       *plan.Index        `json:"plan,omitempty"`
	Halt       *model.Problem     `json:"halt,omitempty"`
	// Rebuild is set where the generation's index cannot hold the documents of Plan.
	Rebuild bool `json:"rebuild,omitempty" format:"2"`
}

func (c *Define) apply(a *application) error {
	// A plan of the last format would undo what the Raise did to the one that it replaces.
	if a.written < a.format || !c.fits(a.Layout) || !c.fitsTenants(a.Layout) {
		return ErrStale
	}
	a.edit()
	for _, id := range c.Lost {
		if t := a.Table(id); t != nil && !t.Lost {
			t.Lost, a.Sources[id.Source].Revision = true, a.index
			a.wantLoad(t, "it could not be followed for a while")
		}
	}
	for _, schema := range c.Tables {
		a.updateTable(schema)
	}
	for _, p := range c.First {
		for _, target := range p.Definition.Targets() {
			a.addGeneration(p.Definition, p.Plan, target, lifecycle.MainLoading).Job = &Job{ID: a.index, Swap: true}
		}
	}
	for _, p := range c.Replanned {
		g := a.Generation(p.Generation)
		g.Halt = p.Halt
		switch {
		case p.Plan == nil:
		case p.Rebuild:
			a.setPlan(g, p.Plan)
			a.replaceGeneration(g)
		case p.Plan.SameDocuments(g.Plan):
			g.Plan = p.Plan
		default:
			if !p.Plan.ByID.Equal(&g.Plan.ByID) || !model.SameJSON(p.Plan.Routing, g.Plan.Routing) {
				a.markOldAddresses(g)
			}
			a.setPlan(g, p.Plan)
			a.suspend(g)
		}
	}
	c.applyTenants(a)
	return nil
}

func (c *Define) fits(l *Layout) bool {
	incomplete := func(p Planned) bool { return p.Plan != nil && c.lacksTables(l, p.Plan) }
	gone := func(p Planned) bool { g := l.Generation(p.Generation); return g == nil || g.Phase.Retired() }
	return (c.First == nil || !l.Started()) && !slices.ContainsFunc(c.Replanned, gone) &&
		!slices.ContainsFunc(c.First, incomplete) && !slices.ContainsFunc(c.Replanned, incomplete)
}

func (c *Define) lacksTables(l *Layout, p *plan.Index) bool {
	return slices.ContainsFunc(p.Edges, func(edge plan.Edge) bool {
		return l.Table(edge.Table) == nil && !slices.ContainsFunc(c.Tables, func(t *plan.Table) bool { return t.ID == edge.Table })
	})
}

// updateTable takes a table's present description, and loads it again if the stored
// rows may no longer be what it holds.
func (a *application) updateTable(schema *plan.Table) {
	if a.Sources[schema.ID.Source] == nil {
		a.Sources[schema.ID.Source] = &Source{}
	}
	t := a.Table(schema.ID)
	if t == nil {
		t = &Table{Schema: schema, Space: a.newSpace()}
		a.putTable(t)
		a.Contents.set(t.Space, &Contents{Load: Load{Fresh: true}})
		a.wantLoad(t, "")
		return
	}
	if key := schema.Key(); !key.Equal(&t.key) || schema.Keyless != t.Schema.Keyless {
		a.loadAfresh(t, "its key changed")
	} else if schema.Rewritten(t.Schema, t.shownColumns()) {
		a.wantLoad(t, "its rows may have changed with nothing in the WAL to say so")
	} else {
		a.repartition(t, schema)
	}
	decodesOtherwise := func(num model.ColumnNum) bool {
		was, is := t.Schema.Column(num), schema.Column(num)
		return is == nil || is.Name != was.Name || !model.SameJSON(is.Type, was.Type)
	}
	if t.Lost || schema.Keyless != t.Schema.Keyless || !slices.Equal(schema.Identity, t.Schema.Identity) || !slices.Equal(schema.Partitions, t.Schema.Partitions) ||
		(schema.Partitioning == nil) != (t.Schema.Partitioning == nil) || slices.ContainsFunc(t.Columns, decodesOtherwise) {
		a.Sources[schema.ID.Source].Revision = a.index
	}
	t.Schema, t.Lost = schema, false
}

// loadAfresh loads a table from nothing, while the generations that use it wait.
func (a *application) loadAfresh(t *Table, reason string) {
	users := a.Current()
	for _, user := range t.users {
		if part := a.Generation(user.ID); part != nil && part.Of != 0 {
			users = append(users, part)
		}
	}
	for _, g := range users {
		if g.Plan.Key.Table == t.Schema.ID && !g.HasParts() {
			a.markOldAddresses(g)
		}
		if g.uses(t.Schema.ID) {
			a.suspend(g)
		}
	}
	a.erased = append(a.erased, a.discard(t)...)
	a.forgetFar(t)
	a.Contents.set(t.Space, &Contents{Load: Load{Fresh: true}, RowSpace: a.Contents.get(t.Space).RowSpace})
	a.wantLoad(t, reason)
}

// shownColumns are those that documents depend on. A query may read any.
func (t *Table) shownColumns() []model.ColumnNum {
	if !slices.ContainsFunc(t.watchers, func(w watcher) bool { return w.edge.AnyChange }) {
		return t.Columns
	}
	var all []model.ColumnNum
	for _, column := range t.Schema.Columns {
		all = append(all, column.Num)
	}
	return all
}

func (a *application) newSpace() space {
	a.LastSpace++
	return a.LastSpace
}

// reconcile makes the stored tables, columns and indexes those that the generations need,
// and starts the generations whose rows are there. It looks only at what the entry has touched.
func (a *application) reconcile() {
	for space := range a.Contents.touched {
		if t := a.tableAt(space); t != nil && a.Load(t).Phase == Loaded {
			for _, g := range t.users {
				if a.loaded(g) || a.mayTrail(g) {
					a.Generation(g.ID)
				}
			}
		}
	}
	a.syncTables()
	a.startParts()
	if a.amendLoaded() {
		a.syncTables()
		a.startParts()
	}
	a.startLoaded()
	for _, g := range a.editedGenerations() {
		a.fitListing(g)
	}
}

func (a *application) syncTables() {
	a.link()
	samePlan := func(a, b *Generation) bool { return a.Plan == b.Plan }
	for _, t := range a.editedTables() {
		id := t.Schema.ID
		if len(t.users) == 0 {
			a.fitIndexes(t, nil)
			a.erased = append(a.erased, a.discard(t)...)
			a.Released, a.Sources[id.Source].Revision = append(a.Released, id), a.index
			a.Contents.delete(t.Space)
			a.removeTable(t)
			continue
		}
		if was := a.before.Table(id); was != nil && was.Schema == t.Schema && slices.EqualFunc(was.users, t.users, samePlan) {
			continue
		}
		var plans []*plan.Index
		for _, g := range t.users {
			plans = append(plans, g.Plan)
		}
		a.Released = slices.DeleteFunc(a.Released, func(released model.TableID) bool { return released == id })
		a.storeColumns(t, plan.Uses(plans...)[id])
		a.fitIndexes(t, plans)
	}
	a.findFar()
}

func (a *application) storeColumns(t *Table, used []model.ColumnNum) {
	if t.Schema.Keyless { // Its rows are known by all that is stored of them, so giving a column up would cost a load.
		used = slices.Concat(used, t.Columns)
	}
	// A halted generation may name columns that are gone, or are no longer streamed.
	columns := slices.DeleteFunc(slices.Clone(used), func(num model.ColumnNum) bool {
		return t.Schema.Column(num) == nil || t.Schema.Column(num).Unfit != nil
	})
	columns = slices.Compact(slices.Sorted(slices.Values(append(columns, t.Schema.Identity...))))
	if slices.Equal(columns, t.Columns) {
		return
	}
	added := slices.ContainsFunc(columns, func(num model.ColumnNum) bool { return !slices.Contains(t.Columns, num) })
	if t.Columns != nil && t.Schema.Keyless {
		a.loadAfresh(t, forColumns)
	} else if t.Columns != nil && (added || a.Load(t).tracking()) {
		a.wantLoad(t, forColumns)
	}
	dropped := slices.ContainsFunc(t.Columns, func(num model.ColumnNum) bool { return !slices.Contains(columns, num) })
	t.Columns, a.Sources[t.Schema.ID.Source].Revision = columns, a.index
	if dropped && !t.Schema.Keyless {
		a.Contents.edit(t.Space).Untrimmed = firstKey
	}
}

// Unpublished records that released tables have left their publication.
type Unpublished struct {
	Tables []model.TableID `json:"tables"`
}

func (c *Unpublished) apply(a *application) error {
	a.edit()
	a.Released = slices.DeleteFunc(a.Released, func(id model.TableID) bool { return slices.Contains(c.Tables, id) })
	return nil
}
