package indexer

import (
	"context"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// refresh has all of a query's documents asked for again, once in each period.
func (x *Indexer) refresh(ctx context.Context, revision worker.Revision) {
	failed := worker.Task{Subject: "the refresh of a query's documents", Code: "write_failed", Health: model.Degraded, Fix: "waldex keeps trying."}
	for ctx.Err() == nil {
		state, err := x.term.AwaitRevision(ctx, revision)
		if err != nil {
			return
		}
		// The last leader's clock may have been ahead of this one's.
		last := state.Work[revision.ID].Refreshed
		worker.Sleep(ctx, revision.In(state).Plan.Refresh-max(0, time.Since(last)))
		x.term.Retry(ctx, failed, func(ctx context.Context) error {
			if work := x.term.State().Work[revision.ID]; ctx.Err() != nil || work == nil || !work.Refreshed.Equal(last) {
				return ctx.Err() // something else has marked them all meanwhile
			}
			return x.term.Propose(&raftstate.Rewrite{Generation: revision.ID, All: true, IfChanged: true})
		})
	}
}

// listRows completes the list of a generation that was written before it had one.
func (x *Indexer) listRows(ctx context.Context, revision worker.Revision) {
	failed := worker.Task{Subject: "listing the documents of " + revision.Alias, Code: "write_failed", Health: model.Degraded, Fix: "waldex keeps trying."}
	x.term.Retry(ctx, failed, func(ctx context.Context) error {
		for ctx.Err() == nil {
			state, err := x.term.AwaitRevision(ctx, revision)
			if err != nil || state.Work[revision.ID].Listing.From == nil {
				return err
			}
			if err := x.term.Propose(&raftstate.ListRows{Generation: revision.ID}); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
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

// findWritten marks the documents that a backfill since some moment is for. After
// a failover it searches again, and finds those that were not rewritten yet.
func (x *Indexer) findWritten(ctx context.Context, s search) {
	id := s.generation
	// What a rewrite of everything is about to reach need not be found.
	state, err := x.term.AwaitGeneration(ctx, id, func(state *raftstate.State, _ *raftstate.Generation) bool { return !state.Rewriting(id) })
	if err != nil {
		return
	}
	g := state.Generation(id)
	if g.Since == nil || x.targets.Searchable(g.Target) == nil {
		return
	}
	x.term.Retry(ctx, worker.SearchTask("finding what to backfill in "+worker.Subject(g), model.Degraded).Of(g), func(ctx context.Context) error {
		rewrite := &raftstate.Rewrite{Generation: id}
		written := sink.Written{Version: g.Since.Version, Time: g.Since.Time, UpTo: g.Since.UpTo}
		err := x.targets.Searchable(g.Target).EachWritten(ctx, x.targets.Generation(state, g), written, func(document model.DocumentID, routing string) error {
			rewrite.Marks = append(rewrite.Marks, model.IDMark(document, routing))
			if len(rewrite.Marks) < worker.MarksPerEntry {
				return nil
			}
			defer func() { rewrite.Marks = nil }()
			return x.term.Propose(rewrite)
		})
		rewrite.Found, rewrite.Searched = true, g.Since
		if err != nil {
			return err
		}
		return x.term.Propose(rewrite)
	})
}
