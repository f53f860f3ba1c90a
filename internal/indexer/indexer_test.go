package indexer

import (
	"context"
	"testing"
	"testing/synctest"

	"waldex/internal/worker"
)

// A supervisor that misses a short pause sees no new key, and starts no other feed.
func TestAFeedThatStartsInAPauseOutlastsIt(t *testing.T) {
	state := servingState(t)
	g := state.Generation(1)
	g.Paused = true
	synctest.Test(t, func(t *testing.T) {
		term := &worker.Term{Log: &clockwork{state: state}}
		x := &Indexer{term: term, targets: worker.NewTargets(term, nil)}
		defer worker.Start(t.Context(), func(ctx context.Context) {
			x.feed(ctx, worker.RevisionOf(g))
			if ctx.Err() == nil {
				t.Error("the feed ended by itself")
			}
		})()
		synctest.Wait()
	})
}
