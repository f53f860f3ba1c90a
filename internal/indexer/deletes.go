package indexer

import (
	"context"
	"errors"
	"sync"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// remover does what deletes need besides being sent, for a generation in OpenSearch.
type remover struct {
	*Indexer
	revision worker.Revision
	search   sink.Searchable
	index    sink.Generation
	// failed is set in each loop's own copy. A loop that never ends clears it when it gets through.
	failed worker.Task
}

func (r *remover) run(ctx context.Context, g *raftstate.Generation) {
	var loops sync.WaitGroup
	keepAt := func(doing string, work func(*remover) error) {
		own := *r
		own.failed = worker.SearchTask(doing+worker.Subject(g), model.Degraded).Of(g)
		loops.Go(func() {
			r.term.Retry(ctx, own.failed, func(context.Context) error {
				if err := work(&own); !errors.Is(err, sink.ErrIndexMissing) && !worker.IsBlocked(err) {
					return err
				}
				return raftstate.ErrStale // the reconciler sees to the index, and status shows the halt
			})
		})
	}
	keepAt("shutting late writes out of ", func(r *remover) error { return r.search.ShutOut(ctx, r.index) })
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
		if _, err := r.term.Await(ctx, r.revision.Topic(), func(s *raftstate.State) bool { return r.revision.In(s) != nil && s.Work[r.revision.ID].Debts[debt] > 0 }); err != nil {
			return err
		}
		view, err := r.term.View()
		if err != nil {
			return err
		}
		marks, err := view.Debts(r.revision.ID, debt, worker.MarksPerEntry)
		view.Close()
		if err == nil {
			err = prepare(ctx, marks)
		}
		if err == nil {
			err = r.term.Propose(&raftstate.Repay{Generation: r.revision.ID, Debt: debt, Marks: marks})
		}
		if err != nil {
			return err
		}
		r.term.Problems.Clear(r.failed)
	}
}

func (r *remover) beforeRepeat(ctx context.Context, _ []model.Mark) error { return r.awaitCalm(ctx) }

// awaitCalm returns at a moment from which on no write of unknown outcome can land.
func (r *remover) awaitCalm(ctx context.Context) error {
	for {
		if err := r.search.ShutOut(ctx, r.index); err != nil {
			return err
		}
		r.term.Problems.Clear(r.failed)
		left := r.index.Fence.InDoubt()
		if left == 0 || !worker.Sleep(ctx, left) {
			return ctx.Err()
		}
	}
}

// removeTombstones has their ids written again, which deletes them as safely as any other document.
func (r *remover) removeTombstones(ctx context.Context) error {
	err := r.search.EachTombstone(ctx, r.index, func(page []sink.Address) error { return r.term.Rewrite(r.revision.ID, page) })
	if err == nil {
		err = r.term.AwaitWritten(ctx, r.revision.ID)
	}
	// A tombstone is a write too, and may have come late.
	if err == nil {
		err = r.awaitCalm(ctx)
	}
	if err == nil {
		_, err = r.search.PurgeAll(ctx, r.index)
	}
	if err != nil {
		return err
	}
	return r.term.Propose(&raftstate.TombstonesGone{Generation: r.revision.ID, Revision: r.revision.Number})
}
