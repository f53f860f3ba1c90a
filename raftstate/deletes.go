package raftstate

import (
	"bytes"

	"waldex/internal/model"
)

// BeginWriteEpoch records an epoch of a generation's write alias, before the alias is made.
type BeginWriteEpoch struct {
	Generation model.GenerationID `json:"generation"`
	Epoch      uint64             `json:"epoch"`
}

func (c *BeginWriteEpoch) apply(a *application) error {
	work := a.Work.edit(c.Generation)
	if work == nil || c.Epoch <= work.WriteEpoch {
		return ErrStale
	}
	work.WriteEpoch = c.Epoch
	return nil
}

// Debt is what must happen to an address of an index before it is marked again. Unlike a
// mark, it is not drained as soon as can be.
type Debt uint8

// The store's keys hold these numbers.
const (
	// Repeat is a delete that is sent once more when no older write can land any more.
	Repeat Debt = iota
	// Eviction is a copy, or the memory of one, whose version is too high to be written over.
	Eviction
	debts
)

func debtKey(generation model.GenerationID, debt Debt, address model.Key) []byte {
	return append(append(areaDebt.prefix(uint32(generation)), byte(debt)), address...)
}

func (a *application) owe(g *Generation, debt Debt, marks []model.Mark) {
	for _, mark := range marks {
		if key := debtKey(g.ID, debt, mark.Value); a.get([]byte{}, key) == nil {
			a.set(key, nil)
			a.Work.edit(g.ID).Debts[debt]++
		}
	}
}

// Owe records a debt for the addresses of some marks of ids.
type Owe struct {
	Generation model.GenerationID `json:"generation"`
	Debt       Debt               `json:"debt"`
	Marks      []model.Mark       `json:"marks"`
}

func (c *Owe) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() {
		return ErrStale
	}
	a.readsBack = true
	a.owe(g, c.Debt, c.Marks)
	return nil
}

// Repay turns debts into marks.
type Repay Owe

func (c *Repay) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() {
		return ErrStale
	}
	a.readsBack = true
	a.cause = cause{lane: model.Bulk, at: a.now, committed: true}
	if c.Debt == Eviction {
		// The document is absent, and OpenSearch remembers a delete at the present version.
		a.cause = cause{lane: model.Live, at: a.now}
	}
	a.cause.forced = true
	for _, mark := range c.Marks {
		if key := debtKey(g.ID, c.Debt, mark.Value); a.get([]byte{}, key) != nil {
			a.delete(key)
			a.Work.edit(g.ID).Debts[c.Debt]--
			a.mark(g, mark, 1)
		}
	}
	return nil
}

// Debts lists a generation's first debts of a kind, as marks of ids.
func (v *View) Debts(generation model.GenerationID, debt Debt, limit int) (marks []model.Mark, err error) {
	err = scan(v.snapshot, debtKey(generation, debt, nil), nil, func(address, _ []byte) (bool, error) {
		marks = append(marks, model.Mark{Edge: model.IDEdge, Value: bytes.Clone(address)})
		return len(marks) < limit, nil
	})
	return marks, err
}

// TombstonesGone records that an index under hard deletes has no tombstone left from
// earlier, and that none is on its way.
type TombstonesGone struct {
	Generation model.GenerationID `json:"generation"`
	Revision   uint64             `json:"revision"`
}

func (c *TombstonesGone) apply(a *application) error {
	if g := a.Generation(c.Generation); g == nil || g.Revision != c.Revision || !g.Plan.HardDeletes {
		return ErrStale
	}
	a.edit()
	a.Generation(c.Generation).NoTombstones = true
	return nil
}
