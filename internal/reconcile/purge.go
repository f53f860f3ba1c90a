package reconcile

import (
	"cmp"
	"context"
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
		age := cmp.Or(g.Plan.PurgeAfter, plan.DefaultPurgeAfter)
		if g.Plan.HardDeletes && x.term.State().Format() >= worker.FencedFormat {
			<-amended.Done()
		}
		for amended.Err() == nil && worker.Sleep(amended, min(age/2, time.Minute)) {
			x.term.Retry(amended, worker.SearchTask("purging the tombstones of "+worker.Subject(g), model.Degraded).Of(g), func(ctx context.Context) (err error) {
				state := x.term.State()
				if now := state.Generation(x.id); now != nil && now.Writable() {
					_, err = x.search.Purge(ctx, x.targets.Generation(state, now), age)
				}
				return err
			})
		}
		stop()
		if ctx.Err() != nil {
			return
		}
	}
}
