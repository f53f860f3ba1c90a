package leader

import (
	"context"
	"time"

	"waldex/internal/model"
	"waldex/raftstate"
)

// refresh is the next time at which all of a generation's documents are asked for again.
type refresh struct {
	generation model.GenerationID
	// last is when they were last marked, in Unix microseconds.
	last   int64
	period time.Duration
}

func nextRefreshes(state *raftstate.State) []refresh {
	var next []refresh
	for _, g := range state.Generations {
		if g.Plan.Refresh > 0 && g.Fed && g.Writable() {
			next = append(next, refresh{g.ID, state.Work[g.ID].Refreshed.UnixMicro(), g.Plan.Refresh})
		}
	}
	return next
}

// refreshWhenDue ends with the entry that it proposes, which moves the time on.
func (t *tenure) refreshWhenDue(ctx context.Context, r refresh) {
	// The last leader's clock may have been ahead of this one's.
	elapsed := max(0, time.Since(time.UnixMicro(r.last)))
	if !sleep(ctx, r.period-elapsed) {
		return
	}
	failed := trouble{subject: "the refresh of a query's documents", code: "write_failed", health: model.Degraded, fix: "waldex keeps trying."}
	t.retry(ctx, failed, func(context.Context) error {
		return t.propose(&raftstate.Rewrite{Generation: r.generation, All: true})
	})
}
