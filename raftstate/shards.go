package raftstate

import (
	"slices"

	"waldex/internal/model"
)

// Sighting is a generation's shards at one moment. By the last one in the log, a new
// leader can tell what befell them while it did not look.
type Sighting struct {
	Shards model.Shards `json:"shards"`
	// Drained is the generation's Work.Drained just before that moment.
	Drained int64 `json:"drained"`
}

// Finding is what a sighting shows beside the one before it.
type Finding string

const (
	// Intact shards have all that was written.
	Intact Finding = ""
	// Doubtful ones may have had documents deleted by someone else, which a count will tell.
	Doubtful Finding = "doubtful"
	// Damaged ones have lost writes.
	Damaged Finding = "damaged"
)

// ShardRecord is what the log has of a generation's shards.
type ShardRecord struct {
	Sighting
	// Doubt is the entry that last called for a count, until that is made.
	Doubt uint64 `json:"doubt,omitempty"`
	// Lacking is set if a count found a few documents missing, until a sweep looks for them.
	Lacking bool `json:"lacking,omitempty"`
}

// Doubt gives the entry that calls for a count of a generation's documents, or 0.
func (l *Layout) Doubt(id model.GenerationID) uint64 { return l.Shards[id].Doubt }

// Sighted records sightings, and refills the generations that they show to be damaged.
type Sighted struct {
	Sightings []GenerationSighting `json:"sightings"`
}

// GenerationSighting is one generation's part of a Sighted.
type GenerationSighting struct {
	Generation model.GenerationID `json:"generation"`
	Sighting
	Finding Finding `json:"finding,omitempty"`
}

func (c *Sighted) apply(a *application) error {
	a.edit()
	for _, seen := range c.Sightings {
		if a.Work.get(seen.Generation) == nil {
			continue
		}
		record := a.Shards.get(seen.Generation)
		record.Sighting = seen.Sighting
		switch seen.Finding {
		case Doubtful:
			record.Doubt = a.index
		case Damaged:
			a.refill(seen.Generation)
		}
		a.Shards.set(seen.Generation, record)
	}
	return nil
}

// Counted answers a doubt, and refills the generation if it was found short.
type Counted struct {
	Generation model.GenerationID `json:"generation"`
	Doubt      uint64             `json:"doubt"`
	Short      bool               `json:"short,omitempty"`
	// Lacking asks for a sweep, where too few are missing to be worth a refill.
	Lacking bool `json:"lacking,omitempty"`
}

func (c *Counted) apply(a *application) error {
	a.edit()
	if record, has := a.Layout.Shards[c.Generation]; has {
		if record.Doubt == c.Doubt {
			record.Doubt = 0
		}
		record.Lacking = c.Lacking || record.Lacking && !c.Short
		a.Shards.set(c.Generation, record)
	}
	if c.Short {
		a.refill(c.Generation)
	}
	return nil
}

// Lacking reports whether a count found documents missing from one of an alias's main generations.
func (l *Layout) Lacking(alias string) bool {
	return slices.ContainsFunc(l.Lines(alias), func(line Line) bool { return l.Shards[line.Main.ID].Lacking })
}

// refill has every document written again, at a higher version. What is then left
// at a lower one is looked for, since the lost writes may have been deletes.
func (a *application) refill(id model.GenerationID) {
	g := a.Generation(id)
	if g == nil || !g.Phase.Tracked() {
		return
	}
	g.Since = &Since{UpTo: a.Version(g), Refill: true}
	defer a.force(true)()
	if !g.Phase.Partial() {
		a.markAll(g, model.RewriteEdge)
		return
	}
	for _, tenant := range g.Tenants {
		a.markTenant(g, tenant)
	}
	if g.Job != nil {
		a.markTenant(g, g.Job.Tenant)
	}
}

// Refilling reports whether its index has lost writes that are still being made again.
func (g *Generation) Refilling() bool { return g.Since != nil && g.Since.Refill }
