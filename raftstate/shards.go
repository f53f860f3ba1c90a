package raftstate

import (
	"slices"

	"waldex/internal/model"
)

// ShardStats describes a generation's shards at one moment. From the last in the log, a new
// leader can tell what happened to them while nobody looked.
type ShardStats struct {
	Shards model.Shards `json:"shards"`
	// Drained is the generation's Work.Drained just before that moment.
	Drained int64 `json:"drained"`
}

// Finding is what ShardStats show when compared with the ones before.
type Finding string

const (
	// Intact shards have all that was written.
	Intact Finding = ""
	// Suspect ones may have had documents deleted by someone else, which a count will tell.
	Suspect Finding = "doubtful"
	// Damaged ones have lost writes.
	Damaged Finding = "damaged"
)

// ShardRecord is what the log has of a generation's shards.
type ShardRecord struct {
	ShardStats
	// CountRequest is the entry that last called for a count, until that is made.
	CountRequest uint64 `json:"doubt,omitempty"`
	// Lacking is set if a count found a few documents missing, until a sweep looks for them.
	Lacking bool `json:"lacking,omitempty"`
}

// CountRequest gives the entry that calls for a count of a generation's documents, or 0.
func (l *Layout) CountRequest(id model.GenerationID) uint64 { return l.Shards[id].CountRequest }

// ShardsChecked records shard statistics, and refills the generations that they show to be damaged.
type ShardsChecked struct {
	Stats []GenerationStats `json:"sightings"`
}

// GenerationStats is one generation's part of a ShardsChecked.
type GenerationStats struct {
	Generation model.GenerationID `json:"generation"`
	ShardStats
	Finding Finding `json:"finding,omitempty"`
}

func (c *ShardsChecked) apply(a *application) error {
	a.edit()
	for _, seen := range c.Stats {
		if a.Work.get(seen.Generation) == nil {
			continue
		}
		record := a.Shards.get(seen.Generation)
		record.ShardStats = seen.ShardStats
		switch seen.Finding {
		case Suspect:
			record.CountRequest = a.index
		case Damaged:
			a.refill(seen.Generation)
		}
		a.Shards.set(seen.Generation, record)
	}
	return nil
}

// Counted answers a CountRequest, and refills the generation if it was found short.
type Counted struct {
	Generation   model.GenerationID `json:"generation"`
	CountRequest uint64             `json:"doubt"`
	Short        bool               `json:"short,omitempty"`
	// Lacking asks for a sweep, where too few are missing to be worth a refill.
	Lacking bool `json:"lacking,omitempty"`
}

func (c *Counted) apply(a *application) error {
	a.edit()
	if record, has := a.Layout.Shards[c.Generation]; has {
		if record.CountRequest == c.CountRequest {
			record.CountRequest = 0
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
