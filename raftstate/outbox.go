package raftstate

import (
	"fmt"
	"slices"

	"waldex/internal/model"
)

// mostEvents bounds the outbox while its receiver is down. The oldest go first.
const mostEvents = 200

// announce queues an event about a generation with the step that it tells of, so
// that a failover loses neither without the other.
func (a *application) announce(g *Generation, event model.Event) {
	event.Index, event.Target, event.Generation = g.Alias(), g.Target, fmt.Sprintf("%s_v%d", g.Alias(), g.Number)
	a.queue(event)
}

func (a *application) queue(event model.Event) {
	a.LastEvent++
	event.Number, event.Time = a.LastEvent, a.now
	a.Outbox = append(slices.Clip(a.Outbox[max(0, len(a.Outbox)+1-mostEvents):]), event)
}

// Announce queues an event that the leader has seen.
type Announce struct {
	Event model.Event `json:"event"`
}

func (c *Announce) apply(a *application) error {
	a.edit()
	a.queue(c.Event)
	if c.Event.Type == model.HealthChanged {
		a.Announced = c.Event.Health
	}
	return nil
}

// Delivered takes the events up to a number out of the outbox.
type Delivered struct {
	UpTo uint64 `json:"up_to"`
}

func (c *Delivered) apply(a *application) error {
	a.edit()
	a.Outbox = slices.DeleteFunc(slices.Clone(a.Outbox), func(event model.Event) bool { return event.Number <= c.UpTo })
	return nil
}
