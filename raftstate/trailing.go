package raftstate

import (
	"bytes"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
)

// A first build need not wait for all rows. A root table is loaded in key order, and so are the
// children whose keys start with the root's. Once all other tables are in, every document below
// the point that those loads have come to is whole, and the build trails them. Its other marks
// wait for the end of the loads, since they may lead to any root.

// Frontier is a root key below which all rows of a generation's documents are stored. Nil is past all keys.
type Frontier model.Key

// Beyond reports whether f has more keys below it than other, which is not nil.
func (f Frontier) Beyond(other Frontier) bool { return f == nil || bytes.Compare(f, other) > 0 }

// frontier is not known while a table is being loaded in another order than the root's.
func (s *State) frontier(g *Generation) (least Frontier, known bool) {
	for number, edge := range g.Plan.Edges {
		t := s.Table(edge.Table)
		switch load := s.Load(t); {
		case load.Phase == Loaded:
		case !load.Fresh || t.Schema.Keyless || !g.Plan.InRootOrder(model.Edge(number), &t.key):
			return nil, false
		case load.Phase == Sweeping:
		case load.Below == nil:
			return nil, false
		case least.Beyond(Frontier(load.Below)):
			least = Frontier(load.Below)
		}
	}
	return least, !s.indexing(g)
}

// Drainable reports whether a lane's sealed marks may be made into documents now, and up to which root.
func (s *State) Drainable(g *Generation, lane model.Lane) (_ Frontier, ok bool) {
	if g.Writable() {
		return nil, true
	}
	// The first epoch has only the mark of the build.
	if !g.Fed() || lane != model.Bulk || s.Work[g.ID].Lanes[lane].Epoch != 1 {
		return nil, false
	}
	return s.frontier(g)
}

// mayTrail reports whether a first build can start ahead of the end of its loads.
func (a *application) mayTrail(g *Generation) bool {
	if _, applies := g.Phase.Next(lifecycle.Trail); !applies || g.Of != 0 || g.HasParts() || g.Halt != nil {
		return false
	}
	// Any later row may share an id that is not unique, and a query reads Postgres, not the store.
	if bulk := a.Work.get(g.ID).Lanes[model.Bulk]; !g.Plan.UniqueID || g.Plan.Query != nil || bulk.Epoch != 0 || bulk.Open.Marks > 0 {
		return false
	}
	frontier, known := a.frontier(g)
	return known && frontier != nil
}

// letTrail tells the builds that use a table that its fresh load has come further.
func (a *application) letTrail(t *Table) {
	for _, g := range t.users {
		if g.Phase.Trailing() {
			a.sizeBuild(g)
		} else if a.mayTrail(g) {
			a.reconsider(g.ID)
		}
	}
}

func (a *application) trail(g *Generation) {
	a.markAll(g, model.BuildEdge)
	a.advance(g, lifecycle.Trail)
	for _, id := range g.tableIDs() {
		if t := a.Layout.Table(id); a.Load(t).Phase != Loaded {
			a.Contents.edit(t.Space).Load.Trailed = true
		}
	}
}

// sizeBuild tells a trailing build how many documents it has by now.
func (a *application) sizeBuild(g *Generation) {
	if bulk := &a.Work.edit(g.ID).Lanes[model.Bulk]; bulk.Epoch == 1 && bulk.Sealed.Marks > 0 {
		bulk.Sealed.Documents = a.RootRows(g)
	}
}
