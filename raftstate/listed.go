package raftstate

import (
	"bytes"
	"encoding/binary"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
)

// Listing says whether the store lists the addresses that a generation's target may hold.
// It does so where a plan leaves rows out, so that those cost no removal. An address is
// listed before its first write is sent, and until a removal of it is final.
type Listing struct {
	Kept bool `json:"kept,omitempty"`
	// From is set while root rows from this key on may have been written without being listed.
	From model.Key `json:"from,omitempty"`
}

// Complete reports whether the target holds no address that is not listed.
func (l Listing) Complete() bool { return l.Kept && l.From == nil }

func listedKey(generation model.GenerationID, address model.Key) []byte {
	return append(areaListed.prefix(uint32(generation)), address...)
}

// Listed reports whether a generation's list has the address of a mark of an id.
func (v *View) Listed(generation model.GenerationID, mark model.Mark) (bool, error) {
	version, err := get(v.snapshot, nil, listedKey(generation, mark.Value))
	return version != nil, err
}

// fitListing starts or ends a generation's list, as its plan asks.
func (a *application) fitListing(g *Generation) {
	if g.Of != 0 || g.Phase.Retired() || g.Phase.Role() == lifecycle.Amendment {
		return
	}
	// A query may return no document for a row, as a where may.
	wanted := a.Format() > model.FirstFormat && (g.Plan.Query != nil || g.Plan.Root.Where != "")
	// ListRows reads one table, so tenants have a list only from their first write on.
	if a.Work.get(g.ID).Listing.Kept == wanted || wanted && g.HasParts() && g.Identity != "" {
		return
	}
	work := a.Work.edit(g.ID)
	work.Listing = Listing{Kept: wanted}
	if !wanted {
		a.erased = append(a.erased, areaListed.prefix(uint32(g.ID)))
		return
	}
	if g.Identity == "" {
		return // nothing has been written
	}
	work.Listing.From = firstKey
	a.forceTruncated(g)
	// The rows of some of these marks are gone, and will not be listed.
	for i := range work.Lanes {
		lane := &work.Lanes[i]
		lane.Open.Forced, lane.Sealed.Forced = lane.Open.Marks > 0, lane.Sealed.Marks > 0
	}
}

// listedAt gives the highest version at which an address was listed.
func (a *application) listedAt(key []byte) (version model.Version, listed bool) {
	value := a.get(nil, key)
	number, _ := binary.Uvarint(value)
	return model.Version(number), value != nil
}

func (a *application) list(g *Generation, mark model.Mark, version model.Version) {
	key := listedKey(g.ID, mark.Value)
	if earlier, listed := a.listedAt(key); !listed || earlier < version {
		a.set(key, binary.AppendUvarint(nil, uint64(version)))
	}
}

// unlist follows a removal at a version. Lanes record their pages in any order, so a
// later write may be listed already.
func (a *application) unlist(g *Generation, marks []model.Mark, version model.Version) {
	for _, mark := range marks {
		key := listedKey(g.ID, mark.Value)
		if last, listed := a.listedAt(key); listed && last < version {
			a.delete(key)
		}
	}
}

// List allows the writes of some addresses at a version.
type List struct {
	Generation model.GenerationID `json:"generation"`
	Version    model.Version      `json:"version"`
	Marks      []model.Mark       `json:"marks"`
}

func (c *List) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() || !a.Work.get(g.ID).Listing.Kept {
		return ErrStale
	}
	for _, mark := range c.Marks {
		a.list(g, mark, c.Version)
	}
	return nil
}

// ListRows lists some more root rows of a generation that was written before it had a list.
type ListRows struct {
	Generation model.GenerationID `json:"generation"`
}

func (c *ListRows) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() || a.Work.get(g.ID).Listing.From == nil {
		return ErrStale
	}
	listing, looked := &a.Work.edit(g.ID).Listing, 0
	from := listing.From
	listing.From = nil
	a.scan(areaRow.prefix(uint32(a.rowSpace(a.Table(g.Plan.Key.Table)))), from, func(key, row []byte) bool {
		if looked++; looked > sweepRows || a.full() {
			listing.From = bytes.Clone(key)
			return false
		}
		a.list(g, model.IDMark(g.Plan.Address(row)), 0)
		return true
	})
	return nil
}
