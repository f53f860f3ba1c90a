package reconcile

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// purge removes old tombstones. Under hard deletes that is the indexer's work, where there is one.
func (x *index) purge(ctx context.Context) {
	for {
		g := x.term.State().Generation(x.id)
		if g == nil || g.Phase.Retired() || g.Phase.Role() == lifecycle.Amendment {
			return
		}
		amended, stop := x.term.Until(ctx, raftstate.Generations(x.alias), func(s *raftstate.State) bool {
			now := s.Generation(x.id)
			return now == nil || now.Revision != g.Revision
		})
		if g.Plan.HardDeletes && x.term.State().Format() >= worker.FencedFormat {
			<-amended.Done()
		} else {
			x.purgeAfterWrites(amended, g)
		}
		stop()
		if ctx.Err() != nil {
			return
		}
	}
}

// purgeAfterWrites purges from time to time until ctx ends, but leaves an index alone
// that was last written so long ago that no tombstone can be left.
func (x *index) purgeAfterWrites(ctx context.Context, g *raftstate.Generation) {
	age := cmp.Or(g.Plan.PurgeAfter, plan.DefaultPurgeAfter)
	failed := worker.SearchTask("purging the tombstones of "+worker.Subject(g), model.Degraded).Of(g)
	// The last leader may have written up to now.
	written, seen := time.Now(), x.term.State().Work[x.id]
	idle := func(s *raftstate.State) bool {
		work := s.Work[x.id]
		return work == nil || seen != nil && reflect.DeepEqual(work.Lanes, seen.Lanes)
	}
	for worker.Sleep(ctx, min(age/2, time.Minute)) {
		if state := x.term.State(); !idle(state) {
			written, seen = time.Now(), state.Work[x.id]
		}
		// A minute more lets the tombstones be refreshed, and allows for the clocks of two leaders.
		last, purged := time.Since(written) > age+time.Minute, false
		x.term.Retry(ctx, failed, func(ctx context.Context) (err error) {
			state := x.term.State()
			if now := state.Generation(x.id); now != nil && now.Writable() {
				_, err = x.search.Purge(ctx, x.targets.Generation(state, now), age)
				purged = err == nil
			}
			return err
		})
		if last && purged {
			_, _ = x.term.Await(ctx, raftstate.Index(x.alias), func(s *raftstate.State) bool { return !idle(s) }) // or ctx has ended
		}
	}
}
