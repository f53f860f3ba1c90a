package worker

import (
	"context"

	"waldex/internal/model"
	"waldex/raftstate"
)

// AwaitVectors returns once all that is marked has been written with its vectors, unless these
// were refused. It does nothing for a generation that has none. A tenant, if given, is spared the loads and texts of others.
func (t *Term) AwaitVectors(ctx context.Context, id model.GenerationID, tenant string) error {
	if g := t.State().Generation(id); g == nil || g.Plan.Vectors == nil {
		return nil
	}
	if err := t.AwaitTenantWritten(ctx, id, tenant); err != nil {
		return err
	}
	called := t.State().Work[id]
	if called == nil {
		return raftstate.ErrStale
	}
	for field, queues := range called.Vectors {
		if err := t.awaitQueues(ctx, id, field, tenant, queues.Last); err != nil {
			return err
		}
	}
	return t.AwaitTenantWritten(ctx, id, tenant)
}

// awaitQueues returns once no document up to a number waits for a field, or none of a tenant's.
func (t *Term) awaitQueues(ctx context.Context, id model.GenerationID, field int, tenant string, upTo uint64) error {
	for {
		last := raftstate.Places{upTo, upTo}
		if tenant != "" {
			var err error
			if last, err = t.lastPlaces(id, field, tenant, upTo); err != nil || last == (raftstate.Places{}) {
				return err
			}
		}
		state, err := t.AwaitGeneration(ctx, id, func(s *raftstate.State, g *raftstate.Generation) bool {
			return g.Halt != nil || g.Paused || s.Work[id].Vectors[field].Passed(last)
		})
		// A tenant's are looked for again, since a document may have moved to the other queue.
		if err != nil || tenant == "" || !state.Work[id].Vectors[field].Passed(last) {
			return err
		}
	}
}

// lastPlaces finds a tenant's last document in each queue, up to a number.
func (t *Term) lastPlaces(id model.GenerationID, field int, tenant string, upTo uint64) (last raftstate.Places, err error) {
	view, err := t.View()
	if err != nil {
		return last, err
	}
	defer view.Close()
	if g := view.Generation(id); g == nil || g.Phase.Retired() {
		return last, raftstate.ErrStale
	}
	for priority := 0; priority < len(last) && err == nil; priority++ {
		queue := raftstate.Queue{Generation: id, Field: field, Priority: raftstate.Priority(priority)}
		if view.Work[id].Vectors[field].Waiting[priority] == 0 {
			continue
		}
		err = view.EachWaiter(queue, func(uint64) bool { return false }, func(number uint64, waiter raftstate.Waiter) (bool, error) {
			if number <= upTo && waiter.Routing == tenant {
				last[priority] = number
			}
			return number < upTo, nil
		})
	}
	return last, err
}
