package leader

import (
	"context"
	"fmt"
	"slices"
	"time"

	"waldex/raftstate"
	"waldex/replication"
)

// askTargetsFor bounds the look at the indexes, since the slot waits for it.
const askTargetsFor = 10 * time.Second

// forgot reports whether the cluster may have written documents from changes that its store
// lacks, as when a data directory was restored or a log lost its end. The slot is then ahead.
// Reading the tables again would not find those rows that have gone, or changed back, since.
func (s *source) forgot(ctx context.Context, slot *replication.SlotState) bool {
	state := s.Store.State()
	if stored := state.Sources[s.name]; slot == nil || stored == nil || slot.Confirmed <= stored.Position {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, askTargetsFor)
	defer cancel()
	return slices.ContainsFunc(state.Current(), func(g *raftstate.Generation) bool {
		return g.Fed && slices.Contains(g.Sources, s.name) && !s.knowsAllOf(ctx, state, g)
	})
}

// knowsAllOf reports whether a generation's index was seen to have no document newer than the store.
func (t *tenure) knowsAllOf(ctx context.Context, state *raftstate.State, g *raftstate.Generation) bool {
	target, err := t.target(g.Target)
	if err != nil {
		return false
	}
	index := t.sinkIndex(state, g)
	if target.Refresh(ctx, index) != nil {
		return false
	}
	newer, err := target.Count(ctx, index, "", fmt.Appendf(nil, `{"range": {"_waldex.source_version": {"gt": %d}}}`, state.Version(g)))
	return err == nil && newer == 0
}
