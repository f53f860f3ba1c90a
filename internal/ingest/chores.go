package ingest

import (
	"context"
	"errors"

	"waldex/internal/worker"
	"waldex/raftstate"
)

// maintain has the store work off its chores. One page is in the log at a time, so no change waits for more.
func (in *Ingester) maintain(ctx context.Context) {
	for ctx.Err() == nil {
		_, err := in.term.Await(ctx, raftstate.Maintenance, (*raftstate.State).HasChores)
		if err == nil {
			err = in.term.Propose(&raftstate.Maintain{})
		}
		if err != nil && !errors.Is(err, raftstate.ErrStale) {
			worker.Sleep(ctx, worker.LastBackoff)
		}
	}
}
