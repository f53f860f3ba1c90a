package indexer

import (
	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/vector"
	"waldex/raftstate"
)

// mostUseBytes bounds the texts and keys that a page keeps for the log.
const mostUseBytes = 256 << 10

// fill gives a document the vectors that its view has, and records which it uses and which it
// waits for. It is written without those, so that it is never stale for want of an embedder.
func (p *page) fill(doc *model.Document) (refusal string, err error) {
	if p.index.Plan.Vectors == nil {
		return "", nil
	}
	g := p.view.Generation(p.revision.ID)
	filled := vector.Filled{Needs: make([]vector.Need, len(g.Plan.Vectors))}
	if doc.Action == model.Write {
		if filled, err = p.filler.FillInto(p.body, doc.Body, p.view.Vectors(g)); err != nil {
			return "", err
		}
		if doc.Body, p.body = filled.Body, filled.Body; filled.Waits() && p.unseen(g) {
			doc.Action = model.Skip
		}
	}
	for field, need := range filled.Needs {
		if need.Keys == nil {
			if hadText, _, err := p.view.Usage(g.ID, field, doc.ID); err != nil {
				return "", err
			} else if !hadText {
				continue
			}
		}
		// An unchanged use is recorded too, since a page from an older view may be about to replace it.
		waiter := raftstate.Waiter{ID: doc.ID, Routing: doc.Routing, Texts: need.Missing}
		p.record.Uses = append(p.record.Uses, raftstate.Use{Waiter: waiter, Field: field, Keys: need.Keys})
		p.useBytes += len(doc.ID) + len(doc.Routing) + 4*len(need.Keys)
		for _, text := range need.Missing {
			p.useBytes += len(text)
		}
	}
	if p.useBytes >= mostUseBytes {
		err = p.term.Propose(&raftstate.Uses{Generation: g.ID, Lane: p.lane, Version: p.record.Version, Uses: p.record.Uses})
		p.record.Uses, p.useBytes = nil, 0
	}
	return filled.Refusal, err
}

// unseen reports whether the page is of a build that no search sees before it has its
// vectors. Its documents are then written once, when those are in.
func (p *page) unseen(g *raftstate.Generation) bool {
	epoch := p.view.Work[g.ID].Lanes[p.lane].Sealed
	return p.lane == model.Bulk && epoch.Whole && !epoch.Forced && g.AwaitsVectors() &&
		!g.Phase.HasAliases() && g.Tenants == nil && g.Phase.Role() != lifecycle.Previous
}
