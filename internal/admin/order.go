package admin

import (
	"context"
	"errors"
	"fmt"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Ticket names work that a command has started. It is good on any later leader.
type Ticket struct {
	Indexes []string `json:"indexes"`
	// After is an entry of the log from before the work began.
	After uint64 `json:"after"`
	// SearchOnly is set where webhooks have no part in the work.
	SearchOnly bool `json:"search_only,omitempty"`
	// Target is set where the work is on that one alone.
	Target string `json:"target,omitempty"`
	// Drops is set where the work has failed unless a retired generation goes.
	Drops bool `json:"drops,omitempty"`
	// Takes is set where the work has failed unless the index has its alias's name.
	Takes bool `json:"takes,omitempty"`
}

// call is an operator's command, on its way to the log.
type call interface {
	// judge gives the entry, or nil if there is nothing to do, and the indexes that it is about.
	judge(context.Context, *raftstate.State, raftstate.Order) (raftstate.Command, []string, error)
}

// order takes calls one at a time. If the log has the request already, the ticket is for
// the given indexes.
func (a *Admin) order(ctx context.Context, request string, indexes []string, c call) (Ticket, error) {
	if err := a.ordering.LockUnless(ctx); err != nil {
		return Ticket{}, err
	}
	defer a.ordering.Unlock()
	for {
		state, err := a.term.AwaitStarted(ctx)
		if err != nil {
			return Ticket{}, err
		} else if state.TornDown {
			return Ticket{}, worker.TornDown()
		} else if request != "" && request == state.LastRequest {
			return Ticket{Indexes: indexes, After: state.Applied}, nil
		}
		command, touched, err := c.judge(ctx, state, raftstate.Order{Request: request, Basis: state.Operations})
		if err == nil && command != nil {
			err = a.term.Propose(command)
		}
		if !a.passes(err) || !worker.Sleep(ctx, worker.FirstBackoff) {
			return Ticket{Indexes: touched, After: state.Applied}, err
		}
	}
}

// passes reports whether a failure is likely to be gone in a moment, as when a stream is being opened again.
func (a *Admin) passes(err error) bool {
	stallsSource := func(r worker.Report) bool { return r.Task.Generation == 0 && r.Task.Health == model.Stalled }
	return errors.Is(err, raftstate.ErrStale) || errors.Is(err, worker.ErrNotConnected) && !a.term.Problems.Any(stallsSource)
}

func busy(g *raftstate.Generation) *model.Problem {
	fix := fmt.Sprintf("Let it end; `waldex status` shows its progress. Or stop it with `waldex reindex %s --cancel`.", g.Alias())
	if g.Phase.Role() == lifecycle.Main {
		fix = "Let it end; `waldex status` shows its progress."
	}
	return model.Problemf("index_busy", fix, "index %s is being built or changed already", g.Alias())
}
