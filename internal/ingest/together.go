package ingest

import (
	"context"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/tick"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Tenants bring thousands of small tables. Their first loads share each step that they
// can, so that one costs its read and one entry, and no fence of its own.

const (
	// startsPerEntry bounds the loads that one entry starts.
	startsPerEntry = 1000
	// Once more than crowdOfLoads are under way, small ones write their fences each fenceEvery.
	crowdOfLoads = 16
	fenceEvery   = 20 * time.Millisecond
)

// together is what the first loads of one session share.
type together struct {
	starting worker.Mutex
	visible  atomic.Pointer[visible]
}

// visible is what awaitVisible gave, and the state from before it was called.
type visible struct {
	state    *raftstate.State
	replayed model.LSN
}

func firstOfTenant(t *raftstate.Table, load raftstate.Load) bool {
	return load.Fresh && !t.Feeds() && t.TenantsOnly()
}

// beginTogether starts the load, and the others that are as ready, at one fence.
func (l *loader) beginTogether(ctx context.Context) error {
	if err := l.connection.together.starting.LockUnless(ctx); err != nil {
		return err
	}
	defer l.connection.together.starting.Unlock()
	if err := l.refresh(); err != nil || l.progress.Phase != raftstate.Wanted {
		return err
	}
	state, reviewed, start := l.term.State(), l.reviewed.Load(), &raftstate.StartLoad{LoadID: l.id}
	for _, t := range state.Tables {
		load := state.Load(t)
		id := raftstate.LoadID{Table: t.Schema.ID, Load: load.ID}
		ready := load.Phase == raftstate.Wanted && load.ID <= reviewed && l.connection.serves(id)
		if ready && id != l.id && l.wantsLoad(state, t) && firstOfTenant(t, load) && len(start.With) < startsPerEntry {
			start.With = append(start.With, id)
		}
	}
	var err error
	if start.Fence, err = l.passFence(ctx); err != nil {
		return err
	}
	return l.term.Propose(start)
}

// awaitBegun is awaitVisible for the commits from before the load began. Any wait that began after it will do.
func (l *loader) awaitBegun(ctx context.Context) (model.LSN, error) {
	if !firstOfTenant(l.table, l.progress) {
		return l.awaitVisible(ctx)
	}
	if last := l.connection.together.visible.Load(); last != nil {
		if t := last.state.Table(l.id.Table); t != nil && last.state.Load(t).ID == l.id.Load && last.state.Load(t).Phase == raftstate.Reading {
			return last.replayed, nil
		}
	}
	state := l.term.State()
	replayed, err := l.awaitVisible(ctx)
	if err == nil {
		l.connection.together.visible.Store(&visible{state: state, replayed: replayed})
	}
	return replayed, err
}

// gather has a crowd of loads ask for their fences at the same moments.
func (l *loader) gather(ctx context.Context) {
	if l.loads.Load() > crowdOfLoads {
		worker.Sleep(ctx, tick.Next(fenceEvery))
	}
}
