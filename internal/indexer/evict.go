package indexer

import (
	"context"
	"slices"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// Evict has documents replaced whose version in the index is, or may be, too high to be
// written over, and returns once they are marked. The work is logged first, so it is
// finished even if ctx ends or the leader dies.
func (x *Indexer) Evict(ctx context.Context, id model.GenerationID, copies []sink.Copy) error {
	state := x.term.State()
	g := state.Generation(id)
	if g == nil || g.Phase.Retired() {
		return raftstate.ErrStale
	}
	var addresses []sink.Address
	for _, found := range copies {
		addresses = append(addresses, found.Address)
	}
	if state.Format() < worker.FencedFormat {
		// This format cannot log it. The caller has them written again, also after a failure.
		target, err := x.targets.RequireSearchable(g.Target)
		if err != nil {
			return err
		}
		return target.Evict(ctx, x.targets.Generation(state, g), addresses, x.presentVersion(id))
	}
	for marks := range slices.Chunk(worker.MarksOf(addresses), worker.MarksPerEntry) {
		if err := x.term.Propose(&raftstate.Owe{Generation: id, Debt: raftstate.Eviction, Marks: marks}); err != nil {
			return err
		}
	}
	_, err := x.term.Await(ctx, raftstate.Index(g.Alias()), func(s *raftstate.State) bool {
		g := s.Generation(id)
		return g == nil || !g.Writable() || s.Work[id].Debts[raftstate.Eviction] == 0
	})
	return err
}

func (r *remover) evictNow(ctx context.Context, marks []model.Mark) error {
	addresses := make([]sink.Address, len(marks))
	for i, mark := range marks {
		addresses[i].ID, addresses[i].Routing = mark.ID()
	}
	r.targets.DeletesSent(r.revision.ID).Add(int64(len(marks)))
	return r.search.Evict(ctx, r.index, addresses, r.presentVersion(r.revision.ID))
}

// presentVersion gives a function for a generation's version, which stands still once that is gone.
func (x *Indexer) presentVersion(id model.GenerationID) func() model.Version {
	var version model.Version
	return func() model.Version {
		state := x.term.State()
		if g := state.Generation(id); g != nil && !g.Phase.Retired() {
			version = state.Version(g)
		}
		return version
	}
}
