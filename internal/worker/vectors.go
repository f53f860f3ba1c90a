package worker

import (
	"context"

	"waldex/internal/model"
	"waldex/raftstate"
)

// AwaitVectors returns once all that is marked has been written with its vectors, unless these
// were refused. It does nothing for a generation that has none. A tenant, if given, is spared the loads of others.
func (t *Term) AwaitVectors(ctx context.Context, id model.GenerationID, tenant string) error {
	if g := t.State().Generation(id); g == nil || g.Plan.Vectors == nil {
		return nil
	}
	if err := t.AwaitTenantWritten(ctx, id, tenant); err != nil {
		return err
	}
	called := t.State().Work[id]
	_, err := t.AwaitGeneration(ctx, id, func(s *raftstate.State, g *raftstate.Generation) bool {
		for field, queues := range called.Vectors {
			if !s.Work[id].Vectors[field].Passed(queues.Last) {
				return g.Halt != nil || g.Paused
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return t.AwaitTenantWritten(ctx, id, tenant)
}
