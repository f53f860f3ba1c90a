package audit

import (
	"cmp"
	"context"
	"errors"
	"time"

	"waldex/internal/model"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// uncounted leaves out those with a job, which ends in a count of its own.
func uncounted(state *raftstate.State) (revisions []worker.Revision) {
	for _, g := range state.Generations {
		if state.CountRequest(g.ID) > 0 && g.Writable() && g.Job == nil {
			revisions = append(revisions, worker.RevisionOf(g))
		}
	}
	return revisions
}

// recount counts a generation's documents each time that is requested.
func (a *Auditor) recount(ctx context.Context, f worker.Revision) {
	state, err := a.term.AwaitRevision(ctx, f)
	if err != nil {
		return
	}
	g := f.In(state)
	if a.targets.Searchable(g.Target) == nil {
		return
	}
	for {
		if rest, has := a.rests.Load(g.ID); has {
			worker.Sleep(ctx, time.Until(rest.(time.Time)))
		}
		if _, err := a.term.Await(ctx, f.Topic(), func(s *raftstate.State) bool { return s.CountRequest(g.ID) > 0 }); err != nil {
			return
		}
		a.term.Retry(ctx, worker.SearchTask("counting the documents of "+worker.Subject(g), model.Degraded).Of(g), func(ctx context.Context) error {
			err := a.countOnce(ctx, f)
			if worker.IsBlocked(err) || errors.Is(err, sink.ErrIndexMissing) {
				return raftstate.ErrStale // the halt shows in status, and the reconciler sees to the index
			}
			return err
		})
	}
}

func (a *Auditor) countOnce(ctx context.Context, f worker.Revision) error {
	// The store is not read again and again for a target that is down.
	if err := a.reconciler.Sync(ctx, f.ID); err != nil {
		return err
	}
	state := a.term.State()
	g := f.In(state)
	if g == nil {
		return raftstate.ErrStale
	}
	answer, tenants := &raftstate.Counted{Generation: g.ID, CountRequest: state.CountRequest(g.ID)}, []string{""}
	if g.Phase.Partial() {
		tenants = g.Tenants
	}
	var missing, found int64
	var reading time.Duration
	for _, tenant := range tenants {
		c, err := a.countDocuments(ctx, g, tenant)
		if err != nil {
			return err
		}
		missing, found, reading = missing+c.missing, found+c.found, reading+c.reading
	}
	// A refreshed query has all its documents written again anyway.
	heals := missing > 0 && g.Plan.Verify == nil && g.Plan.Refresh == 0
	answer.Short = missing >= fewMissing || missing >= max(found, 1) || heals && !verify.Comparable(g.Plan)
	if answer.Short {
		a.term.Logger.Warn("documents were deleted from the index, so all are written again", "index", g.Name(), "target", g.Target, "missing", missing)
	} else {
		// A sweep that ended during the count may have fixed them already.
		answer.Lacking = heals && lastSweep(state, g).Equal(lastSweep(a.term.State(), g))
		a.rests.Store(g.ID, time.Now().Add(recountRest*reading))
	}
	return a.term.Propose(answer)
}

func lastSweep(state *raftstate.State, g *raftstate.Generation) time.Time {
	return cmp.Or(state.Verification(g.Alias()), &model.Verification{}).LastSweep
}
