package schema

import (
	"context"
	"errors"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
)

// CanPublish gives what a source's publication lacks for some plans, and only someone else can add.
func (p *Planner) CanPublish(ctx context.Context, name string, catalog *plan.Catalog, plans []*plan.Index) error {
	uses := replication.UsesOf(name, catalog, plans...)
	lacks, err := p.databases[name].Unpublished(ctx, uses)
	// A tenant whose tables are left out halts alone.
	needed := plan.Uses(slices.DeleteFunc(slices.Clone(plans), func(p *plan.Index) bool { return p.TenantName() != "" })...)
	var told []model.Problem
	for _, use := range uses {
		lack := lacks[use.Table.ID.OID]
		if lack != nil && !lack.Repairable && (needed[use.Table.ID] != nil || lack.Code == "publication_missing") && !slices.Contains(told, lack.Problem) {
			told, err = append(told, lack.Problem), errors.Join(err, &lack.Problem)
		}
	}
	return err
}

// OwnersPublication gives the problem of a publication that someone else must make.
func (p *Planner) OwnersPublication(name string) *model.Problem {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, lack := range p.snapshots[name].lacks {
		if lack.Code == "publication_missing" && !lack.Repairable {
			return &lack.Problem
		}
	}
	state := p.term.State()
	for _, g := range bySchema(state, name) {
		for _, part := range state.Parts(g) {
			if part.Halt != nil && part.Halt.Code == "publication_missing" {
				return part.Halt
			}
		}
	}
	return nil
}

// release takes out of our publication the tables that are out of use, and those
// that became unfit: a published table without a key fails its updates.
func (s *source) release(ctx context.Context) error {
	state := s.term.State()
	released := slices.DeleteFunc(slices.Clone(state.Released), func(id model.TableID) bool { return id.Source != s.name })
	// Where schemas are tenants, one's lock must hold up no other, so its table is left for a later review.
	var awaited, optional []model.OID
	hasSchemas := len(bySchema(state, s.name)) > 0
	add := func(id model.TableID, tenants bool) {
		if hasSchemas && tenants {
			optional = append(optional, id.OID)
		} else {
			awaited = append(awaited, id.OID)
		}
	}
	for _, id := range released {
		add(id, true)
	}
	for _, t := range state.TablesOf(s.name) {
		if t.Lost {
			add(t.Schema.ID, t.TenantsOnly())
		}
	}
	if optional != nil {
		locked, err := unlessLocked(optional, func(some []model.OID) error { return s.db.UnpublishAtOnce(ctx, some) })
		if err != nil {
			return err
		} else if locked != nil {
			released = slices.DeleteFunc(released, func(id model.TableID) bool { return slices.Contains(locked, id.OID) })
			s.reviewAgain()
		}
	}
	if awaited != nil {
		if err := s.db.Unpublish(ctx, awaited); err != nil {
			return err
		}
	}
	if len(released) == 0 {
		return nil
	}
	return s.term.Propose(&raftstate.Unpublished{Tables: released})
}

// reviewAgain keeps the next review from being left out, since a lock may end with no commit.
func (s *source) reviewAgain() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	last := s.surveys[s.name]
	last.whole = false
	s.surveys[s.name] = last
}
