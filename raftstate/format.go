package raftstate

import (
	"slices"

	"waldex/internal/model"
)

// Format is the newest version of the entries and of the store's keys and values. It
// also covers what applying an entry does, since members of two releases apply one log.
// After a release, a new command, step or stored field needs a new Format, and so does
// a new value of spillBytes, sweepRows or pageRows, or a new outcome of an expression that an aggregate has.
//
// A cluster keeps the format that it has until a Raise, and meanwhile writes nothing
// that the release of that format cannot read.
const Format = 2

// migrations has, for each format, the step that leads to it from the one before. A step
// is one entry, and leaves longer work as loads and marks, which resume like any others.
var migrations = map[model.Format]func(*Raise, *application){
	2: (*Raise).toFormat2,
}

// Format is the one that the cluster's entries have. A cluster starts with the newest.
func (s *State) Format() model.Format {
	if !s.Started() {
		return Format
	}
	return s.format
}

// Raise takes the cluster to the next format. Every member must be able to read that.
type Raise struct {
	To model.Format `json:"to"`
	// Tombstones are the indexes whose file asks for those. In format 1 they were the
	// default, so a definition does not say whether it did.
	Tombstones []string `json:"tombstones,omitempty"`
}

func (c *Raise) apply(a *application) error {
	if c.To != a.Format()+1 || c.To > Format {
		return ErrStale
	}
	a.edit()
	migrations[c.To](c, a)
	a.format = c.To
	return nil
}

// toFormat2 gives definitions the new default for deletes, and has them planned again,
// which corrects the rows and documents that format 1 had wrong.
func (c *Raise) toFormat2(a *application) {
	a.reloadRefusedJSON()
	for _, g := range a.Current() {
		g.Definition, g.Plan = new(*g.Definition), new(*g.Plan)
		if g.Definition.PurgeAfter == 0 && !slices.Contains(c.Tombstones, g.Alias()) {
			g.Definition.HardDeletes, g.Plan.HardDeletes, g.Plan.PurgeAfter = true, true, 0
		}
		g.Plan.Inherited, g.Revision = true, a.index
		a.markRejects(g)
	}
}
