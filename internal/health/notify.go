package health

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// healthEvery is how often health is looked at. A change is announced when it
// has been seen twice, so that a reconnect wakes nobody.
const healthEvery = 2 * time.Second

// Notifier is where events go.
type Notifier interface {
	Send(ctx context.Context, id string, event model.Event) error
}

// Notify delivers the outbox, in order and at least once, and adds the changes of the
// cluster's health to it. With no notifier it only empties the outbox.
func (m *Monitor) Notify(ctx context.Context, notifier Notifier, status func(context.Context) model.Status) {
	if notifier != nil {
		defer worker.Start(ctx, func(ctx context.Context) { m.watchHealth(ctx, status) })()
	}
	failed := worker.Task{
		Subject: "notify", Code: "notify_failed", Health: model.Degraded,
		Fix: "Check the receiver at notify.url. The events wait in the log, and the indexes are not held up.",
	}
	for {
		state, err := m.term.Await(ctx, raftstate.Outbox, func(s *raftstate.State) bool { return len(s.Outbox) > 0 })
		if err != nil {
			return
		}
		m.term.Retry(ctx, failed, func(ctx context.Context) error {
			event := state.Outbox[len(state.Outbox)-1]
			if notifier != nil {
				event = state.Outbox[0]
				if err := notifier.Send(ctx, fmt.Sprintf("%s-%d", m.term.Cluster, event.Number), event); err != nil {
					return err
				}
			}
			return m.term.Propose(&raftstate.Delivered{UpTo: event.Number})
		})
	}
}

func (m *Monitor) watchHealth(ctx context.Context, clusterStatus func(context.Context) model.Status) {
	var last model.Health
	for worker.Sleep(ctx, healthEvery) {
		status := clusterStatus(ctx)
		if status.Health == last && last != cmp.Or(m.term.State().Announced, model.Healthy) {
			// A failure means that the term is over.
			_ = m.term.Propose(&raftstate.Announce{Event: model.Event{Type: model.HealthChanged, Health: last, Problems: status.Problems}})
		}
		last = status.Health
	}
}
