package leader

import (
	"context"
	"errors"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/sink"
)

// job names a raftstate.Job, which starts its checks again at each revision of its generation.
type job struct {
	generation   model.GenerationID
	id, revision uint64
}

func openJobs(state *raftstate.State) []job {
	var jobs []job
	for _, g := range state.Generations {
		if g.Job != nil && g.Writable() {
			jobs = append(jobs, job{g.ID, g.Job.ID, g.Revision})
		}
	}
	return jobs
}

// conclude waits for a build to catch up, restores the index's settings, validates
// it, and has the log say whether the aliases move. Each step may be repeated.
func (t *tenure) conclude(ctx context.Context, j job) {
	g := t.Store.State().Generation(j.generation)
	if g == nil || g.Job == nil || t.destination(g) == nil {
		return
	}
	t.retry(ctx, t.targetTrouble("finishing "+subjectOf(g), g), func(ctx context.Context) error {
		err := t.settle(ctx, g.ID)
		if err == nil {
			err = t.destination(g).Finish(ctx, t.sinkIndex(t.Store.State(), g))
		}
		if err == nil && !g.Job.Unchecked {
			err = t.awaitReplicas(ctx, g)
		}
		var invalid *model.Problem
		// A webhook cannot be read back.
		if err == nil && t.Targets[g.Target] != nil {
			invalid, err = t.validate(ctx, g)
		}
		if errors.As(err, new(halt)) || errors.Is(err, sink.ErrIndexMissing) {
			return raftstate.ErrStale // the halt shows in status, and the keeper sees to the index
		} else if err != nil {
			return err
		}
		if invalid != nil {
			t.Logger.Error("the build failed its validation, so no alias moves", "index", nameOf(g), "target", g.Target, "reason", invalid.Message)
		} else {
			t.Logger.Info("built the index", "index", nameOf(g), "target", g.Target)
		}
		return t.propose(&raftstate.Conclude{Generation: g.ID, Job: j.id, Invalid: invalid})
	})
}

// awaitReplicas keeps the aliases from moving to an index of which one node has the only copy.
func (t *tenure) awaitReplicas(ctx context.Context, g *raftstate.Generation) error {
	target := t.Targets[g.Target]
	if target == nil {
		return nil
	}
	for pause := firstBackoff; ; pause = min(2*pause, lastBackoff) {
		copying, err := target.Copying(ctx, t.sinkIndex(t.Store.State(), g))
		if errors.Is(err, sink.ErrReplicasUnknown) {
			t.Logger.Warn("not waiting for the replicas to be copied", "index", nameOf(g), "target", g.Target, "reason", err)
			return nil
		} else if err != nil || !copying {
			return err
		}
		if pause == firstBackoff {
			t.Logger.Info("waiting for the replicas to be copied", "index", nameOf(g), "target", g.Target)
		}
		if !sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

// search names a raftstate.Since, which a refill may replace.
type search struct {
	generation model.GenerationID
	upTo       model.Version
	refill     bool
}

func openSearches(state *raftstate.State) []search {
	var searching []search
	for _, g := range state.Generations {
		if g.Since != nil {
			searching = append(searching, search{g.ID, g.Since.UpTo, g.Since.Refill})
		}
	}
	return searching
}

// marksPerEntry keeps an entry of ids well below the log's limit.
const marksPerEntry = 500

// findWritten marks the documents that a backfill since some moment is for. After
// a failover it searches again, and finds those that were not rewritten yet.
func (t *tenure) findWritten(ctx context.Context, s search) {
	id := s.generation
	// What a rewrite of everything is about to reach need not be found.
	state, err := t.await(ctx, func(state *raftstate.State) bool { return !rewriting(state, id) })
	if err != nil {
		return
	}
	g := state.Generation(id)
	if g == nil || g.Since == nil || t.Targets[g.Target] == nil {
		return
	}
	t.retry(ctx, searchTrouble("finding what to backfill in "+subjectOf(g), model.Degraded).of(g), func(ctx context.Context) error {
		rewrite := &raftstate.Rewrite{Generation: id}
		written := sink.Written{Version: g.Since.Version, Time: g.Since.Time, UpTo: g.Since.UpTo}
		err := t.Targets[g.Target].EachWritten(ctx, t.sinkIndex(state, g), written, func(document model.DocumentID, routing string) error {
			if rewrite.Marks = append(rewrite.Marks, model.IDMark(document, routing)); len(rewrite.Marks) < marksPerEntry {
				return nil
			}
			defer func() { rewrite.Marks = nil }()
			return t.propose(rewrite)
		})
		if rewrite.Found, rewrite.Searched = true, g.Since; err != nil {
			return err
		}
		return t.propose(rewrite)
	})
}
