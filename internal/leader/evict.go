package leader

import (
	"context"
	"slices"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/sink"
)

// evict has documents replaced whose version in the index is, or may be, too high to be
// written over, and returns once they are marked. The work is logged first, so it is
// finished even if ctx ends or the leader dies.
func (t *tenure) evict(ctx context.Context, id model.GenerationID, copies []sink.Copy) error {
	state := t.Store.State()
	g := state.Generation(id)
	if g == nil || g.Retired {
		return raftstate.ErrStale
	}
	var addresses []sink.Address
	for _, found := range copies {
		addresses = append(addresses, found.Address)
	}
	if state.Format() < fencedFormat {
		// This format cannot log it. The caller has them written again, also after a failure.
		target, err := t.target(g.Target)
		if err != nil {
			return err
		}
		return target.Evict(ctx, t.sinkIndex(state, g), addresses, t.presentVersion(id))
	}
	for marks := range slices.Chunk(marksOf(addresses), marksPerEntry) {
		if err := t.propose(&raftstate.Owe{Generation: id, Debt: raftstate.Eviction, Marks: marks}); err != nil {
			return err
		}
	}
	_, err := t.await(ctx, func(s *raftstate.State) bool {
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
	r.shards.deletesOf(r.generation).Add(int64(len(marks)))
	return r.target.Evict(ctx, r.index, addresses, r.presentVersion(r.generation))
}

// presentVersion gives a function for a generation's version, which stands still once that is gone.
func (t *tenure) presentVersion(id model.GenerationID) func() model.Version {
	var version model.Version
	return func() model.Version {
		state := t.Store.State()
		if g := state.Generation(id); g != nil && !g.Retired {
			version = state.Version(g)
		}
		return version
	}
}
