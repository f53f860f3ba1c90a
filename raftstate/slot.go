package raftstate

import (
	"maps"
	"slices"
	"time"

	"waldex/internal/model"
)

// ClaimSlot says, before it is done, that a source's slot is to be made anew.
// Changes may have been missed, so its tables are loaded again.
type ClaimSlot struct {
	Source string       `json:"source"`
	Origin model.Origin `json:"origin"`
	// Reason completes "the table is read again because".
	Reason string `json:"reason"`
	// Forked is set when versions that were written may come again, for other
	// states. Only a new generation is rid of them.
	Forked bool `json:"forked,omitempty"`
	// Loss is set if the server's side took the last slot away.
	Loss Loss `json:"loss,omitempty" format:"2"`
}

// Loss is a way in which a slot is lost.
type Loss string

const (
	// SlotGone means that the server has no slot of that name.
	SlotGone Loss = "gone"
	// SlotInvalidated means that the server gave it up.
	SlotInvalidated Loss = "invalidated"
)

// Losses is the latest run of one Loss, each within lossesApart of the one before.
type Losses struct {
	Loss  Loss      `json:"loss"`
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

const lossesApart = 30 * 24 * time.Hour

func (l Losses) with(loss Loss, now time.Time) Losses {
	if loss != l.Loss || now.Sub(l.Last) > lossesApart {
		return Losses{Loss: loss, Count: 1, Last: now}
	}
	return Losses{Loss: loss, Count: l.Count + 1, Last: now}
}

func (c *ClaimSlot) apply(a *application) error {
	source := a.Sources[c.Source]
	if source == nil || a.TornDown {
		return ErrStale
	}
	a.edit()
	source.Origin, source.Slot, source.Revision = c.Origin, Claimed, a.index
	source.TornDown = false
	if c.Loss != "" {
		source.Losses = source.Losses.with(c.Loss, a.now)
	}
	if c.Forked {
		for _, g := range a.Current() {
			if g.Phase.Tracked() && slices.Contains(g.Sources, model.VersionSource(c.Source)) {
				a.replaceGeneration(g)
			}
		}
	}
	for _, t := range a.TablesOf(c.Source) {
		a.wantLoad(t, c.Reason)
	}
	return nil
}

// SlotMade records where a claimed slot starts.
type SlotMade struct {
	Source   string    `json:"source"`
	Revision uint64    `json:"revision"`
	At       model.LSN `json:"at"`
}

func (c *SlotMade) apply(a *application) error {
	source := a.Sources[c.Source]
	if source == nil || source.Slot != Claimed || source.Revision != c.Revision {
		return ErrStale
	}
	source.Slot, source.Revision = Made, a.index
	a.setCommit(source, model.Commit{End: c.At, Time: a.now})
	a.tickServer(c.Source)
	source.Position = c.At
	return nil
}

// Follow records that a source's stored commits are in the history of a promoted
// or restored server. The WAL after them may be another than the stream has passed.
type Follow struct {
	Source string       `json:"source"`
	Origin model.Origin `json:"origin"`
	// Confirmed is where that server has the slot.
	Confirmed model.LSN `json:"confirmed"`
}

func (c *Follow) apply(a *application) error {
	source := a.Sources[c.Source]
	if source == nil || source.Slot != Made {
		return ErrStale
	}
	source.Origin, source.Position = c.Origin, max(source.Commit.End, c.Confirmed)
	return nil
}

// ForgetSource records that the slot of a source that nothing needs is dropped.
type ForgetSource struct {
	Source string `json:"source"`
}

func (c *ForgetSource) apply(a *application) error {
	if a.Sources[c.Source] == nil || a.Needs(c.Source) {
		return ErrStale
	}
	a.edit()
	a.Released = slices.DeleteFunc(a.Released, func(id model.TableID) bool { return id.Source == c.Source })
	a.erased = append(a.erased, partPrefix(c.Source))
	delete(a.Sources, c.Source)
	return nil
}

// TearDown stops all work, so that the slots can be dropped and are not made again.
type TearDown struct{}

func (*TearDown) apply(a *application) error {
	a.edit()
	a.TornDown = true
	for _, source := range a.Sources {
		source.TornDown = a.Format() >= 2
	}
	return nil
}

// Resync loads tables again, forgets the Losses of their sources, and ends a TearDown.
type Resync struct {
	Tables []model.TableID `json:"tables"`
	// Adopt lets the generations take their aliases from another cluster's.
	Adopt bool `json:"adopt,omitempty"`
	// Clocks are the times on the sources' servers. A now() that is ahead of one goes back to it.
	Clocks map[string]model.Moment `json:"clocks,omitempty" format:"2"`
}

func (c *Resync) apply(a *application) error {
	a.edit()
	a.TornDown = false
	for _, id := range c.Tables {
		if t := a.Table(id); t != nil {
			a.wantLoad(t, forResync)
			a.Sources[id.Source].Losses = Losses{}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Clocks)) {
		a.resetClock(name, c.Clocks[name])
	}
	if c.Adopt {
		for _, g := range a.Current() {
			g.Takeover |= FromWaldex
		}
	}
	return nil
}
