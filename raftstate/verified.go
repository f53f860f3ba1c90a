package raftstate

import (
	"maps"
	"slices"

	"waldex/internal/model"
)

// Verifications is the record of an alias's comparisons with Postgres.
type Verifications struct {
	model.Verification
	// Wrong counts, by generation, the documents that were found wrong and left so.
	// Unrepaired is worked out from it for the generations that are main.
	Wrong map[model.GenerationID]int64 `json:"wrong,omitempty"`
	// Unswept has the generations in which a sample has found drift, until a sweep looks for the rest.
	Unswept []model.GenerationID `json:"unswept,omitempty" format:"2"`
}

// Verification gives an alias's record, or nil if it has never been verified.
func (l *Layout) Verification(alias string) *model.Verification {
	record := l.Verified[alias]
	if record == nil {
		return nil
	}
	verification := record.Verification
	for _, line := range l.Lines(alias) {
		verification.Unrepaired += record.Wrong[line.Main.ID]
	}
	return &verification
}

// Unswept reports whether one of an alias's main generations waits for a sweep.
func (l *Layout) Unswept(alias string) bool {
	record := l.Verified[alias]
	return record != nil && slices.ContainsFunc(l.Lines(alias), func(line Line) bool { return slices.Contains(record.Unswept, line.Main.ID) })
}

// Verified records a finished comparison, and announces any drift that it found.
type Verified struct {
	Alias string          `json:"alias"`
	Run   model.VerifyRun `json:"run"`
	// Found has the counts of each generation that was looked at.
	Found []GenerationCounts `json:"found"`
	// Heals is set on a sample whose drift is to be followed by a sweep.
	Heals bool `json:"heals,omitempty" format:"2"`
}

// GenerationCounts is one generation's part of a comparison.
type GenerationCounts struct {
	Generation model.GenerationID `json:"generation"`
	model.VerifyCounts
}

func (c *Verified) apply(a *application) error {
	a.edit()
	if a.Verified.get(c.Alias) == nil {
		a.Verified.set(c.Alias, &Verifications{})
	}
	record := a.Verified.edit(c.Alias)
	record.Totals.Add(c.Run.VerifyCounts)
	record.Last = c.Run
	if c.Run.Sweep {
		record.LastSweep, record.Unswept = c.Run.Time, nil
	}
	record.Wrong = maps.Clone(record.Wrong)
	if record.Wrong == nil {
		record.Wrong = map[model.GenerationID]int64{}
	}
	for _, found := range c.Found {
		left := found.Drift() - found.Repaired
		if !c.Run.Sweep { // A sample cannot show that what was found before is repaired.
			left = max(left, record.Wrong[found.Generation])
		}
		record.Wrong[found.Generation] = left
		if shards := a.Shards.get(found.Generation); shards.Lacking && c.Run.Sweep {
			shards.Lacking = false
			a.Shards.set(found.Generation, shards)
		}
		if g := a.Generation(found.Generation); g != nil && found.Drift() > 0 {
			a.announce(g, model.Event{Type: model.DriftFound, Drift: &found.VerifyCounts})
			if c.Heals && !slices.Contains(record.Unswept, g.ID) {
				record.Unswept = append(slices.Clip(record.Unswept), g.ID)
			}
		}
	}
	maps.DeleteFunc(record.Wrong, func(id model.GenerationID, left int64) bool { return left == 0 || a.Generation(id) == nil })
	if a.Lines(c.Alias) == nil {
		a.Verified.delete(c.Alias)
	}
	return nil
}
