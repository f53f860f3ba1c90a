package audit

import (
	"context"
	"errors"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// job names a raftstate.Job, which starts its checks again at each revision of its generation.
type job struct {
	generation   model.GenerationID
	id, revision uint64
}

func openJobs(state *raftstate.State, alias string) []job {
	var jobs []job
	for _, g := range state.GenerationsOf(alias) {
		if g.Job != nil && g.Fed() {
			jobs = append(jobs, job{g.ID, g.Job.ID, g.Revision})
		}
	}
	return jobs
}

// followJob watches over a build from its first write, which may come before the end of its loads.
func (a *Auditor) followJob(ctx context.Context, j job) {
	g := a.term.State().Generation(j.generation)
	if g == nil || g.Job == nil || a.targets.Of(g) == nil {
		return
	}
	defer worker.Start(ctx, func(ctx context.Context) { a.restartIfLost(ctx, g) })()
	defer worker.Start(ctx, func(ctx context.Context) { a.refreshAhead(ctx, g) })()
	state, err := a.term.AwaitGeneration(ctx, g.ID, func(_ *raftstate.State, g *raftstate.Generation) bool { return g.Writable() })
	if err != nil || state.Generation(g.ID).Job == nil {
		return
	}
	a.finishJob(ctx, j, state.Generation(g.ID))
}

// finishJob waits for a build to catch up, restores the index's settings, validates
// it, and has the log say whether the aliases move. Each step may be repeated.
func (a *Auditor) finishJob(ctx context.Context, j job, g *raftstate.Generation) {
	a.term.Retry(ctx, a.targets.Task("finishing "+worker.Subject(g), g), func(ctx context.Context) error {
		err := a.term.AwaitWritten(ctx, g.ID)
		if err == nil && g.AwaitsVectors() {
			err = a.term.AwaitVectors(ctx, g.ID, "")
		}
		if err == nil {
			err = a.targets.Of(g).Finish(ctx, a.targets.Generation(a.term.State(), g))
		}
		if err == nil && !g.Job.Unchecked {
			err = a.awaitReplicas(ctx, g)
		}
		var invalid *model.Problem
		// A webhook cannot be read back.
		if err == nil && a.targets.Searchable(g.Target) != nil {
			invalid, err = a.validate(ctx, g)
		}
		if worker.IsBlocked(err) || errors.Is(err, sink.ErrIndexMissing) {
			return raftstate.ErrStale // the halt shows in status, and the reconciler sees to the index
		} else if err != nil {
			return err
		}
		if invalid != nil {
			a.term.Logger.Error("the build failed its validation, so no alias moves", "index", g.Name(), "target", g.Target, "reason", invalid.Message)
		} else {
			a.term.Logger.Info("built the index", "index", g.Name(), "target", g.Target)
		}
		return a.term.Propose(&raftstate.FinishJob{Generation: g.ID, Job: j.id, Invalid: invalid})
	})
}

// lastDocuments is about how many of a build's are on their way at a time.
const lastDocuments = 20_000

// refreshAhead refreshes a large build while its last documents are written. A shard writes out
// its buffer on one thread, which would else start only when the other cores have nothing left to do.
func (a *Auditor) refreshAhead(ctx context.Context, g *raftstate.Generation) {
	var bulk raftstate.Lane
	state, err := a.term.AwaitGeneration(ctx, g.ID, func(s *raftstate.State, g *raftstate.Generation) bool {
		bulk = s.Work[g.ID].Lanes[model.Bulk]
		frontier, drainable := s.Drainable(g, model.Bulk)
		return drainable && frontier == nil && bulk.Sealed.Documents-bulk.Written <= lastDocuments
	})
	if target := a.targets.Searchable(g.Target); err == nil && target != nil && bulk.Written >= lastDocuments {
		_ = target.Refresh(ctx, a.targets.Generation(state, g)) // The refresh that counts comes after the build.
	}
}

// awaitReplicas keeps the aliases from moving to an index of which one node has the only copy.
func (a *Auditor) awaitReplicas(ctx context.Context, g *raftstate.Generation) error {
	target := a.targets.Searchable(g.Target)
	if target == nil {
		return nil
	}
	held := worker.Task{
		Subject: "the alias does not move to " + worker.Subject(g), Code: "opensearch_allocation_off", Health: model.Degraded,
		Fix: "Set cluster.routing.allocation.enable back to all, and waldex goes on.",
	}.Of(g)
	defer a.term.Problems.Clear(held)
	for pause := worker.FirstBackoff; ; pause = min(2*pause, worker.LastBackoff) {
		copying, err := target.Copying(ctx, a.targets.Generation(a.term.State(), g))
		off := errors.Is(err, sink.ErrAllocationOff)
		if off && g.Phase.Role() != lifecycle.Main {
			// The next node to restart would take shards out of every search.
			a.term.Problems.Fail(held, time.Now(), sink.ErrAllocationOff)
			worker.Sleep(ctx, worker.LastBackoff)
			continue
		}
		a.term.Problems.Clear(held)
		if off || errors.Is(err, sink.ErrReplicasUnknown) {
			a.term.Logger.Warn("not waiting for the replicas to be copied", "index", g.Name(), "target", g.Target, "reason", err)
			return nil
		} else if err != nil || !copying {
			return err
		}
		if pause == worker.FirstBackoff {
			a.term.Logger.Info("waiting for the replicas to be copied", "index", g.Name(), "target", g.Target)
		}
		if !worker.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}
