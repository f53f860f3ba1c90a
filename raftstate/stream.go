package raftstate

import (
	"bytes"
	"time"

	"waldex/internal/model"
)

// Place is the point of a source's stream that a command follows on.
type Place struct {
	Source   string    `json:"source"`
	Revision uint64    `json:"revision"`
	After    model.LSN `json:"after"`
}

// source is nil unless the stream stands at p, so no entry is lost or doubled unseen.
func (p Place) source(a *application) *Source {
	if s := a.Sources[p.Source]; s != nil && s.Slot == Made && s.Revision == p.Revision && s.Commit.End == p.After {
		return s
	}
	return nil
}

// Part stages some changes of a transaction that is too large for one entry.
// Postgres sends an unfinished transaction again from its start, and applying
// its first changes twice would keep the wrong TOAST values.
type Part struct {
	Place
	// Number 0 discards what was staged before.
	Number  int     `json:"number"`
	Changes Changes `json:"-"`
}

func (c *Part) rows() *Changes { return &c.Changes }

func (c *Part) apply(a *application) error {
	source := c.source(a)
	if source == nil || c.Number != 0 && c.Number != source.Parts {
		return ErrStale
	}
	if c.Number == 0 && source.Parts > 0 {
		a.deletePrefix(partPrefix(c.Source))
	}
	a.set(partKey(c.Source, c.Number), c.Changes)
	source.Parts = c.Number + 1
	return nil
}

// Transactions applies whole transactions, as one.
type Transactions struct {
	Place
	// Parts is how many staged parts come before Changes.
	Parts int `json:"parts,omitempty"`
	// Large sends the marks to the bulk lane, so that an import holds up no later change.
	Large bool `json:"large,omitempty"`
	// Since is when the first one committed.
	Since   time.Time    `json:"since"`
	Last    model.Commit `json:"last"`
	Changes Changes      `json:"-"`
}

func (c *Transactions) rows() *Changes { return &c.Changes }

func (c *Transactions) apply(a *application) error {
	source := c.source(a)
	if source == nil || c.Parts != 0 && c.Parts != source.Parts || c.Last.End <= c.After {
		return ErrStale
	}
	a.readsBack = true
	a.cause = cause{lane: model.Live, at: c.Since, committed: true}
	if c.Large {
		a.cause.lane = model.Bulk
	}
	done := a.Step
	a.Step = 0
	applyAll := func(changes Changes) {
		if a.Step >= done {
			if a.uncommitted() > 0 {
				a.save()
			}
			a.readAhead(c.Source, changes)
		}
		for change := range changes.all() {
			if a.Step >= done {
				if a.full() {
					a.save()
				}
				a.change(c, change)
			}
			a.Step++
		}
	}
	var part []byte
	for number := range c.Parts {
		part = a.get(part, partKey(c.Source, number))
		applyAll(part)
	}
	applyAll(c.Changes)

	if source.Parts > 0 {
		a.erased = append(a.erased, partPrefix(c.Source))
	}
	a.setCommit(source, c.Last)
	a.tickServer(c.Source)
	source.Position, source.Parts = max(source.Position, c.Last.End), 0
	return nil
}

func (a *application) change(c *Transactions, change model.Change) {
	t := a.Table(model.TableID{Source: c.Source, OID: change.Table})
	if t == nil || t.Lost {
		return
	}
	load := a.Load(t)
	switch {
	case change.Op == model.Mismatch:
		a.wantLoad(t, "its columns changed")
	case change.Op == model.UnknownPartition:
		a.wantOpen(t)
	case load.Phase == Wanted && load.Fresh:
		// The load starts from nothing, and after this change.
	case change.Op == model.Truncate:
		a.truncate(t)
	case change.Op == model.Copies:
		a.changeCopies(t, change)
	default:
		a.changeRow(t, change, c.Last.End)
	}
}

func (a *application) changeRow(t *Table, change model.Change, commit model.LSN) {
	oldIdentity, newIdentity := identities(change)
	oldKey, hasOld := t.key.AppendKey(a.scratch.oldKey[:0], oldIdentity)
	key, hasNew := append(a.scratch.rowKey[:0], oldKey...), hasOld
	if change.Old != nil && change.New != nil {
		key, hasNew = t.key.AppendKey(key[:0], newIdentity)
	}
	a.scratch.oldKey, a.scratch.rowKey = oldKey, key
	if !hasOld || !hasNew {
		a.wantLoad(t, "a change came without its key")
		return
	}

	old := a.row(t, oldKey)
	var row model.Row
	var leftOut []model.ColumnNum
	if change.Op != model.Delete {
		row, leftOut = a.merge(t, change.New, old)
	}
	shed := a.mayFitNow(old, row, leftOut)
	if a.Load(t).tracking() {
		a.touch(t, oldKey, key, old, leftOut, commit)
	} else if old == nil && leftOut != nil {
		a.wantAround(t, row, "a change came for a row that was not stored")
	}
	a.reread(t, key, row, shed, commit)
	if old == nil && change.Op != model.Insert && t.Schema.Partitioning != nil && !a.Load(t).whole() {
		a.markUnstored(t)
	}

	if !bytes.Equal(oldKey, key) {
		a.replace(t, oldKey, old, nil)
		old = a.row(t, key)
	}
	a.replace(t, key, old, row)
	if old != nil && row != nil {
		for _, w := range t.watchers {
			if w.edge.AnyChange {
				a.markChange(w, key, nil, row)
			}
		}
	}
}

// identities gives the rows that hold a change's key before it and after it.
func identities(change model.Change) (before, after model.Row) {
	switch {
	case change.Old == nil:
		return change.New, change.New
	case change.New == nil:
		return change.Old, change.Old
	}
	return change.Old, change.New
}

// Advance records that the stream has nothing for us up to a position, so that
// the slot can move while only other tables are written.
type Advance struct {
	Place
	To model.LSN `json:"to"`
}

func (c *Advance) apply(a *application) error {
	source := c.source(a)
	if source == nil {
		return ErrStale
	}
	source.Position = max(source.Position, c.To)
	return nil
}
