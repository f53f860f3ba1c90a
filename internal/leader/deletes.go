package leader

import (
	"context"
	"errors"
	"slices"
	"sync"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/sink"
)

// fencedFormat is the first in which write aliases have epochs. Before it, a member of
// the first release may lead again, and knows only the one alias.
const fencedFormat model.Format = 2

// fence gives a generation's fence for this term, or nil in a format without them.
func (t *tenure) fence(state *raftstate.State, id model.GenerationID) *sink.Fence {
	if state.Format() < fencedFormat {
		return nil
	}
	fence, known := t.fences.Load(id)
	if !known {
		fence, _ = t.fences.LoadOrStore(id, sink.NewFence(epochLog{t, id}))
	}
	return fence.(*sink.Fence)
}

// epochLog is the raft log, as the fence of one generation uses it.
type epochLog struct {
	*tenure
	id model.GenerationID
}

func (l epochLog) Begin(above uint64) (epoch uint64, err error) {
	work := l.Store.State().Work[l.id]
	if work == nil {
		return 0, raftstate.ErrStale
	}
	epoch = max(above, work.WriteEpoch) + 1
	return epoch, l.propose(&raftstate.BeginWriteEpoch{Generation: l.id, Epoch: epoch})
}

func (l epochLog) Confirm() error { return l.term.Verify() }

// withoutTombstones reports whether a generation's aliases need hide none. They must do so
// again before the first is written.
func withoutTombstones(state *raftstate.State, g *raftstate.Generation) bool {
	next := state.Line(g.Alias(), g.Target).Amendment
	return g.NoTombstones && (next == nil || next.Plan.HardDeletes || g.Role != raftstate.Main)
}

func marksOf(addresses []sink.Address) (marks []model.Mark) {
	for _, at := range addresses {
		marks = append(marks, model.IDMark(at.ID, at.Routing))
	}
	return marks
}

// remover does what deletes need besides being sent, for a generation in OpenSearch.
type remover struct {
	*tenure
	feeding
	target *sink.Cluster
	index  sink.Generation
	// failed is set in each loop's own copy. A loop that never ends clears it when it gets through.
	failed trouble
}

func (r *remover) run(ctx context.Context, g *raftstate.Generation) {
	var loops sync.WaitGroup
	keepAt := func(doing string, work func(*remover) error) {
		own := *r
		own.failed = searchTrouble(doing+subjectOf(g), model.Degraded).of(g)
		loops.Go(func() {
			r.retry(ctx, own.failed, func(context.Context) error {
				if err := work(&own); !errors.Is(err, sink.ErrIndexMissing) && !errors.As(err, new(halt)) {
					return err
				}
				return raftstate.ErrStale // the keeper sees to the index, and status shows the halt
			})
		})
	}
	keepAt("shutting late writes out of ", func(r *remover) error { return r.target.ShutOut(ctx, r.index) })
	keepAt("repeating deletes in ", func(r *remover) error { return r.repay(ctx, raftstate.Repeat, r.beforeRepeat) })
	keepAt("repairing versions in ", func(r *remover) error { return r.repay(ctx, raftstate.Eviction, r.evictNow) })
	if g.Plan.HardDeletes && !g.NoTombstones {
		keepAt("removing the tombstones of ", func(r *remover) error { return r.removeTombstones(ctx) })
	}
	loops.Wait()
}

// repay turns debts into marks for as long as ctx lasts, each once prepare has succeeded for it.
func (r *remover) repay(ctx context.Context, debt raftstate.Debt, prepare func(context.Context, []model.Mark) error) error {
	for {
		if _, err := r.await(ctx, func(s *raftstate.State) bool { return r.in(s) != nil && s.Work[r.generation].Debts[debt] > 0 }); err != nil {
			return err
		}
		view, err := r.Store.View()
		if err != nil {
			return err
		}
		marks, err := view.Debts(r.generation, debt, marksPerEntry)
		view.Close()
		if err == nil {
			err = prepare(ctx, marks)
		}
		if err == nil {
			err = r.propose(&raftstate.Repay{Generation: r.generation, Debt: debt, Marks: marks})
		}
		if err != nil {
			return err
		}
		r.troubles.clear(r.failed)
	}
}

func (r *remover) beforeRepeat(ctx context.Context, _ []model.Mark) error { return r.awaitCalm(ctx) }

// awaitCalm returns at a moment from which on no write of unknown outcome can land.
func (r *remover) awaitCalm(ctx context.Context) error {
	for {
		if err := r.target.ShutOut(ctx, r.index); err != nil {
			return err
		}
		r.troubles.clear(r.failed)
		left := r.index.Fence.Unsettled()
		if left == 0 || !sleep(ctx, left) {
			return ctx.Err()
		}
	}
}

// removeTombstones has their ids written again, which deletes them as safely as any other document.
func (r *remover) removeTombstones(ctx context.Context) error {
	err := r.target.EachTombstone(ctx, r.index, func(page []sink.Address) error {
		for marks := range slices.Chunk(marksOf(page), marksPerEntry) {
			if err := r.propose(&raftstate.Rewrite{Generation: r.generation, Marks: marks}); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = r.settle(ctx, r.generation)
	}
	// A tombstone is a write too, and may have come late.
	if err == nil {
		err = r.awaitCalm(ctx)
	}
	if err == nil {
		_, err = r.target.PurgeAll(ctx, r.index)
	}
	if err != nil {
		return err
	}
	return r.propose(&raftstate.TombstonesGone{Generation: r.generation, Revision: r.revision})
}
