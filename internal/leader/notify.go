package leader

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/raftstate"
)

// healthEvery is how often health is looked at. A change is announced when it
// has been seen twice, so that a reconnect wakes nobody.
const healthEvery = 2 * time.Second

// notify delivers the outbox, in order and at least once.
func (t *tenure) notify(ctx context.Context) {
	if t.Notifier != nil {
		defer start(ctx, t.watchHealth)()
	}
	failed := trouble{
		subject: "notify", code: "notify_failed", health: model.Degraded,
		fix: "Check the receiver at notify.url. The events wait in the log, and the indexes are not held up.",
	}
	for {
		state, err := t.await(ctx, func(s *raftstate.State) bool { return len(s.Outbox) > 0 })
		if err != nil {
			return
		}
		t.retry(ctx, failed, func(ctx context.Context) error {
			event := state.Outbox[len(state.Outbox)-1]
			if t.Notifier != nil {
				event = state.Outbox[0]
				if err := t.Notifier.Send(ctx, fmt.Sprintf("%s-%d", t.term.Cluster, event.Number), event); err != nil {
					return err
				}
			}
			return t.propose(&raftstate.Delivered{UpTo: event.Number})
		})
	}
}

func (t *tenure) watchHealth(ctx context.Context) {
	var last model.Health
	for sleep(ctx, healthEvery) {
		status := t.Health(ctx)
		if status.Health == last && last != cmp.Or(t.Store.State().Announced, model.Healthy) {
			// A failure means that the term is over.
			_ = t.propose(&raftstate.Announce{Event: model.Event{Type: model.HealthChanged, Health: last, Problems: status.Problems}})
		}
		last = status.Health
	}
}
