package raftstate

import (
	"bytes"
	"slices"
	"time"

	"waldex/internal/model"
)

// cause is what is making marks.
type cause struct {
	lane model.Lane
	at   time.Time
	// committed is unset when no commit moves the version on with the change, so
	// that a document written at the present version may not have it.
	committed bool
	// forced is set where the target may not be what was written to it, so that nothing may be left out.
	forced bool
}

// markChange marks what a row's change means for one edge: at most two marks,
// however many documents hang from them.
func (a *application) markChange(w watcher, key model.Key, old, row model.Row) {
	differs := func(column model.ColumnNum) bool { return !bytes.Equal(old.Get(column), row.Get(column)) }
	if old != nil && row != nil && !slices.ContainsFunc(w.edge.Columns, differs) {
		return
	}
	g := w.generation
	if a.cause.lane == model.Live && w.urgent(old, row) {
		a.cause.lane = model.Urgent
		defer func() { a.cause.lane = model.Live }()
	}
	if w.number == model.RootEdge {
		if row != nil {
			a.mark(g, model.Mark{Edge: model.RootEdge, Value: key}, 1)
		}
		if old != nil {
			a.markOldAddress(g, old, row)
		}
		return
	}
	if w.edge.Unjoined() {
		a.mark(g, model.Mark{Edge: model.RewriteEdge}, a.RootRows(g))
		return
	}
	fanOut := int64(1)
	if w.markedAs != model.RootEdge {
		fanOut = max(1, a.RootRows(g)/max(1, a.Contents.get(a.Table(w.edge.Table).Space).Rows))
	}
	before, after := a.keysBy(&w.edge.To, old, row)
	if before != nil {
		a.mark(g, model.Mark{Edge: w.markedAs, Value: before}, fanOut)
	}
	if after != nil && !bytes.Equal(before, after) {
		a.mark(g, model.Mark{Edge: w.markedAs, Value: after}, fanOut)
	}
}

func (w watcher) urgent(old, row model.Row) bool {
	differs := func(column model.ColumnNum) bool { return !bytes.Equal(old.Get(column), row.Get(column)) }
	return w.edge.UrgentRows || old != nil && row != nil && slices.ContainsFunc(w.edge.Urgent, differs)
}

// markOldAddress marks the address that a root row had, unless it still has it.
func (a *application) markOldAddress(g *Generation, old, row model.Row) {
	id, routing := g.Plan.Address(old)
	if row != nil {
		if newID, newRouting := g.Plan.Address(row); newID == id && newRouting == routing {
			return
		}
	}
	// The row may be one that the list has yet to reach.
	defer a.force(a.Work.get(g.owner()).Listing.From != nil)()
	a.mark(g, model.IDMark(id, routing), 1)
}

// force makes the marks forced that are made until undo, if it is wanted.
func (a *application) force(wanted bool) (undo func()) {
	was := a.cause.forced
	a.cause.forced = was || wanted
	return func() { a.cause.forced = was }
}

// markAll marks every document of a generation.
func (a *application) markAll(g *Generation, edge model.Edge) {
	a.markMany(g, model.Mark{Edge: edge}, a.RootRows(g))
	if g.Plan.Refresh > 0 {
		a.Work.edit(g.ID).Refreshed = a.now
	}
}

// markMany makes a mark that is long enough in the draining to be shown as a job.
func (a *application) markMany(g *Generation, mark model.Mark, documents int64) {
	a.mark(g, mark, documents)
	if open := &a.Work.edit(g.owner()).Lanes[a.cause.lane].Open; open.Marks > 0 {
		open.Whole = true
	}
}

// mark is a blind write: finding out whether the mark is there would cost more.
func (a *application) mark(g *Generation, mark model.Mark, documents int64) {
	if g.Of != 0 {
		if mark, g = mark.ForTenant(g.Tenant), a.Layout.Generation(g.Of); g == nil || !g.Phase.Tracked() {
			return
		}
	}
	lane := &a.Work.edit(g.ID).Lanes[a.cause.lane]
	a.scratch.key = appendMark(appendEpochPrefix(a.scratch.key[:0], g.ID, a.cause.lane, lane.Epoch), mark)
	a.set(a.scratch.key, nil)

	open := &lane.Open
	if open.Marks == 0 || a.cause.at.Before(open.Since) {
		open.Since = a.cause.at
	}
	open.Marks++
	open.Forced = open.Forced || a.cause.forced && a.Format() > model.FirstFormat
	if mark.Edge == model.IDEdge {
		open.Documents++
	} else if g.HasParts() {
		open.Documents += documents
	} else {
		// Marks that were made twice must not count past what there is to write.
		open.Documents = max(open.Documents, min(open.Documents+documents, a.RootRows(g)))
	}
	if !a.cause.committed {
		open.Floor = a.Version(g)
	}
}

// seal gives each idle lane its open epoch to drain. Doing that here, and not by
// a command, saves a change one round through the log on its way to the index.
func (a *application) seal() {
	for id := range a.Work.touched {
		work := a.Work.get(id)
		if work == nil {
			continue
		}
		for i := range work.Lanes {
			if lane := &work.Lanes[i]; lane.Sealed.Marks == 0 && lane.Open.Marks > 0 {
				*lane = Lane{Epoch: lane.Epoch + 1, Sealed: lane.Open}
			}
		}
	}
}

// Drained records that a page of a sealed epoch is acknowledged or rejected.
type Drained struct {
	Generation model.GenerationID `json:"generation"`
	Revision   uint64             `json:"revision"`
	Lane       model.Lane         `json:"lane"`
	Epoch      Epoch              `json:"epoch"`
	Version    model.Version      `json:"version"`
	Documents  int64              `json:"documents"`
	// Skipped counts those of the documents for which nothing was sent.
	Skipped int64 `json:"skipped,omitempty" format:"2"`
	// From is where the page began, and Resume where the next does, if there is one.
	From   Bookmark  `json:"from,omitzero"`
	Resume *Bookmark `json:"resume,omitempty"`
	// Deferred marks move to the bulk lane: they fan out too far, or must be built from a later view.
	Deferred []model.Mark `json:"deferred,omitempty"`
	// Provisional are the addresses of deletes that an older write may yet undo.
	Provisional []model.Mark `json:"provisional,omitempty" format:"2"`
	// Removed are the addresses that leave the generation's Listing.
	Removed []model.Mark `json:"removed,omitempty" format:"2"`
	Dues    []Due        `json:"dues,omitempty" format:"2"`
	Uses    []Use        `json:"uses,omitempty" format:"2"`

	Noted   [noteKinds][]model.Reject     `json:"noted"`
	Cleared [noteKinds][]model.DocumentID `json:"cleared"`
}

// fewMarks are deleted one by one. Range deletions slow every read of the
// memtable, and a busy lane ends dozens of small epochs a second.
const fewMarks = 2000

func (c *Drained) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() || g.Revision != c.Revision {
		return ErrStale
	}
	lane := &a.Work.edit(g.ID).Lanes[c.Lane]
	if lane.Sealed.Marks == 0 || lane.Epoch != c.Epoch+1 || !model.SameJSON(lane.Resume, c.From) {
		return ErrStale
	}
	a.readsBack = true
	a.cause = cause{lane: model.Bulk, at: lane.Sealed.Since, committed: true, forced: lane.Sealed.Forced}
	for _, mark := range c.Deferred {
		if a.Parks(g, mark) {
			a.park(g, mark)
		} else {
			a.mark(g, mark, max(1, lane.Sealed.Documents/lane.Sealed.Marks))
		}
	}
	a.updateNotes(g, c)
	a.schedule(g.ID, c.Version, c.Dues)
	a.owe(g, Repeat, c.Provisional)
	a.Work.edit(g.ID).Drained += c.Documents - c.Skipped
	a.unlist(g, c.Removed, c.Version)
	a.use(g, c.Lane, c.Version, c.Uses)

	if c.Resume != nil {
		lane.Resume, lane.Written = *c.Resume, lane.Written+c.Documents
		return nil
	}
	prefix := appendEpochPrefix(nil, g.ID, c.Lane, c.Epoch)
	if lane.Sealed.Marks > fewMarks {
		a.deletePrefix(prefix)
	} else {
		a.scan(prefix, nil, func(suffix, _ []byte) bool {
			a.delete(append(slices.Clip(prefix), suffix...))
			return true
		})
	}
	*lane = Lane{Epoch: lane.Epoch, Open: lane.Open}
	return nil
}
