package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Backfill selects documents to write again. With only Index, it is all of them.
type Backfill struct {
	Index  string             `json:"index"`
	IDs    []model.DocumentID `json:"ids,omitempty"`
	Tenant string             `json:"tenant,omitempty"`
	// To is one target, or empty for all.
	To string `json:"to,omitempty"`
	// SinceLSN and SinceTime select those that were written from then on.
	SinceLSN  *model.LSN `json:"since_lsn,omitempty"`
	SinceTime time.Time  `json:"since_time,omitzero"`
}

// Backfill has documents written again at a newer version.
func (a *Admin) Backfill(_ context.Context, b Backfill) (Ticket, error) {
	view, err := a.term.View()
	if err != nil {
		return Ticket{}, err
	}
	rewrites, err := a.rewritesFor(view, b)
	view.Close()
	for i := 0; i < len(rewrites) && err == nil; i++ {
		err = a.term.Propose(rewrites[i])
	}
	return Ticket{Indexes: []string{b.Index}, After: view.Applied, Target: b.To}, err
}

func (a *Admin) rewritesFor(view *raftstate.View, b Backfill) (rewrites []*raftstate.Rewrite, err error) {
	lines, err := worker.FindLines(view.State, b.Index)
	for _, line := range lines {
		if b.To != "" && b.To != line.Main.Target {
			continue
		}
		selected := b
		if a.targets.WriteOnly(line.Main.Target) {
			// Only an index knows when a document was written, so a receiver gets all.
			selected.SinceLSN, selected.SinceTime = nil, time.Time{}
		}
		rewrite, refused := selected.rewrite(view, line.Main)
		rewrites, err = append(rewrites, rewrite), errors.Join(err, refused)
	}
	if rewrites == nil && lines != nil {
		targets := lines[0].Main.Definition.Targets()
		return nil, fmt.Errorf("%w target %s of index %s%s", worker.ErrUnknown, plan.Show(b.To), b.Index, plan.Suggest(b.To, targets))
	}
	return rewrites, err
}

func (b Backfill) rewrite(view *raftstate.View, g *raftstate.Generation) (*raftstate.Rewrite, error) {
	rewrite := &raftstate.Rewrite{Generation: g.ID, Tenant: b.Tenant}
	since := b.SinceLSN != nil || !b.SinceTime.IsZero()
	switch {
	case view.TornDown:
		return nil, worker.TornDown()
	case g.Halt != nil:
		return nil, worker.Halted(g)
	case !g.Phase.Tracked() || since && g.Since != nil:
		return nil, busy(g)
	case b.Tenant != "" && g.Plan.Tenant == nil:
		return nil, model.Problemf("no_tenants", "Leave out --tenant, or give the index tenant: in the file.", "index %s has no tenants", b.Index)
	case b.SinceLSN != nil && len(g.Sources) > 1:
		return nil, model.Problemf("several_sources", "Give --since a time.", "the versions of index %s come from several sources, so no one LSN names them", b.Index)
	case since:
		rewrite.Since = &raftstate.Since{Time: b.SinceTime, UpTo: view.Version(g)}
		if b.SinceLSN != nil {
			rewrite.Since.Version = model.Version(*b.SinceLSN)
		}
	default:
		rewrite.All = b.Tenant == "" && b.IDs == nil
	}
	if err := worker.RequireTenant(view.State, g, b.Tenant); err != nil {
		return nil, err
	}
	for _, id := range b.IDs {
		if g.HasParts() {
			part, err := worker.PartOfID(view.State, g, id)
			if err != nil {
				return nil, err
			}
			rewrite.Marks = append(rewrite.Marks, model.IDMark(id, part.Tenant))
			continue
		}
		// An id that no row holds gets a tombstone, which removes a stray document.
		routing := ""
		err := view.Each(&g.Plan.ByID, model.Probe{Key: model.Key(nil).AppendText(string(id))}, nil, func(_ model.Key, row model.Row) (bool, error) {
			_, routing = g.Plan.Address(row)
			return false, nil
		})
		if err != nil {
			return nil, err
		}
		rewrite.Marks = append(rewrite.Marks, model.IDMark(id, routing))
	}
	return rewrite, nil
}
