package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"waldex/internal/model"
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

func refusal(code, fix, format string, args ...any) *model.Problem {
	return &model.Problem{Code: code, Message: fmt.Sprintf(format, args...), Fix: fix}
}

func busy(g *raftstate.Generation) *model.Problem {
	fix := fmt.Sprintf("Let it end; `waldex status` shows its progress. Or stop it with `waldex reindex %s --cancel`.", g.Alias())
	if g.Role == raftstate.Main {
		fix = "Let it end; `waldex status` shows its progress."
	}
	return refusal("index_busy", fix, "index %s is being built or changed already", g.Alias())
}

// judge gives the command for an operator's call, or nil if there is nothing to
// do, and the indexes that it is about.
type judge func(context.Context, *tenure, *raftstate.State, raftstate.Order) (raftstate.Command, []string, error)

// operate takes operators' calls one at a time. If the log has the request
// already, the ticket is for the given indexes.
func (l *Leader) operate(ctx context.Context, request string, indexes []string, judge judge) (ticket Ticket, err error) {
	err = l.leading(ctx, func(ctx context.Context, t *tenure) error {
		t.operating.Lock()
		defer t.operating.Unlock()
		for {
			state, err := t.await(ctx, func(s *raftstate.State) bool { return s.Started() })
			if err != nil {
				return err
			} else if state.TornDown {
				return tornDown()
			}
			if ticket = (Ticket{Indexes: indexes, After: state.Applied}); request != "" && request == state.LastRequest {
				return nil
			}
			var command raftstate.Command
			command, ticket.Indexes, err = judge(ctx, t, state, raftstate.Order{Request: request, Basis: state.Operations})
			if err == nil && command != nil {
				err = t.propose(command)
			}
			// A stream that is being opened again is back in a moment.
			if !errors.Is(err, raftstate.ErrStale) && (!errors.Is(err, errNotConnected) || t.troubles.ofSource()) || !sleep(ctx, firstBackoff) {
				return err
			}
		}
	})
	return ticket, err
}

// Operation is an operator's command on an index's generations.
type Operation struct {
	// Request is a name for this call that a repeat of it has too.
	Request string `json:"request"`
	// Index may be empty, for all, with Pause and Resume.
	Index string `json:"index"`
	// Tenant is for Reindex and Rollback, NoSwap and Rate for Reindex.
	Tenant string `json:"tenant,omitempty"`
	NoSwap bool   `json:"no_swap,omitempty"`
	Rate   int    `json:"rate,omitempty"`
	// Force allows the loss of over half of the documents. For Swap it leaves out all
	// validation, and Replace takes the alias's name from whatever has it.
	Force   bool `json:"force,omitempty"`
	Replace bool `json:"replace,omitempty"`
	// Shown, unless nil, names the generations that Retire may drop.
	Shown []string `json:"shown,omitzero"`
}

// onLines applies an operation to the generation that choose gives of each of an
// index's lines. It is refused if it is for none of them.
func (l *Leader) onLines(ctx context.Context, o Operation, operation raftstate.Operation, choose func(raftstate.Line) (*raftstate.Generation, error)) (Ticket, error) {
	searchOnly := operation != raftstate.Pause && operation != raftstate.Resume
	ticket, err := l.operate(ctx, o.Request, []string{o.Index}, func(_ context.Context, t *tenure, state *raftstate.State, order raftstate.Order) (raftstate.Command, []string, error) {
		lines, err := findLines(state, o.Index)
		operate := &raftstate.Operate{
			Order: order, Operation: operation,
			Job: raftstate.Job{Tenant: o.Tenant, Swap: !o.NoSwap, Rate: o.Rate},
		}
		if operation == raftstate.SwapTo {
			operate.Job.Unchecked = o.Force
		} else if operation == raftstate.Reindex && o.Force {
			if state.Format() < raftstate.Format {
				return nil, nil, upgradePending("reindex cannot take --force")
			}
			operate.Job.Shrinks = true
		}
		var inapplicable error
		for _, line := range lines {
			if searchOnly && t.isWebhook(line.Main.Target) {
				inapplicable = cmp.Or(inapplicable, error(notForWebhooks(o.Index)))
				continue
			}
			g, refused := choose(line)
			if problem, is := errors.AsType[*model.Problem](refused); is && problem.Code == nothingToDo {
				inapplicable = refused
			} else if err = errors.Join(err, refused); refused == nil {
				operate.Generations = append(operate.Generations, g.ID)
			}
		}
		if err == nil && operate.Generations == nil {
			err = inapplicable
		}
		return operate, []string{o.Index}, err
	})
	ticket.SearchOnly = searchOnly
	return ticket, err
}

// nothingToDo is the code for a line that lacks what a command acts on. Other
// targets may have it.
const nothingToDo = "no_such_generation"

// Reindex builds the next generation from the store, or one tenant of it.
func (l *Leader) Reindex(ctx context.Context, o Operation) (Ticket, error) {
	return l.onLines(ctx, o, raftstate.Reindex, func(line raftstate.Line) (*raftstate.Generation, error) {
		newest := cmp.Or(line.Candidate, line.Main)
		switch {
		case line.Busy() != nil:
			return nil, busy(line.Busy())
		case newest.Halt != nil:
			return nil, haltOf(newest)
		case o.Tenant != "" && (newest.Plan.Tenant == nil || line.Main.Plan.Tenant == nil || !line.Main.Serving):
			return nil, refusal("no_tenants", "Give it tenant: in the file and run `waldex apply` first.", "index %s serves no tenant aliases", o.Index)
		}
		return line.Main, nil
	})
}

// Cancel drops the generation that is being built or waits beside the main one,
// or a change that has not taken effect yet.
func (l *Leader) Cancel(ctx context.Context, o Operation) (Ticket, error) {
	ticket, err := l.onLines(ctx, o, raftstate.Cancel, func(line raftstate.Line) (*raftstate.Generation, error) {
		if g := cmp.Or(line.Amendment, line.Candidate); g != nil {
			return g, nil
		} else if line.Previous != nil && line.Previous.Job != nil {
			return line.Previous, nil
		}
		return nil, refusal(nothingToDo, "`waldex status` shows the generations.", "index %s has no build to cancel", o.Index)
	})
	ticket.After = ^uint64(0) // the cancelling is this call's own
	return ticket, err
}

// Swap validates the generation that is ready, or was rolled back from, and moves the aliases to it.
func (l *Leader) Swap(ctx context.Context, o Operation) (Ticket, error) {
	if o.Replace && !o.Force {
		err := l.leading(ctx, func(ctx context.Context, t *tenure) error { return t.refuseReplacing(ctx, o.Index) })
		if err != nil {
			return Ticket{}, err
		}
	}
	if o.Replace {
		ticket, err := l.onLines(ctx, o, raftstate.TakeAlias, func(line raftstate.Line) (*raftstate.Generation, error) {
			if !line.Main.Serving {
				return nil, busy(line.Main)
			}
			return line.Main, nil
		})
		ticket.Takes = true
		return ticket, err
	}
	return l.onLines(ctx, o, raftstate.SwapTo, func(line raftstate.Line) (*raftstate.Generation, error) {
		next := line.Candidate
		switch {
		case line.Busy() != nil:
			return nil, busy(line.Busy())
		case next != nil:
		case line.Previous != nil && line.Previous.Number > line.Main.Number:
			next = line.Previous
		case !line.Main.Serving:
			next = line.Main
		default:
			return nil, refusal(nothingToDo, "Build one with `waldex reindex --no-swap`. To take the alias's name from another index, add --replace.",
				"index %s has no generation to move on to", o.Index)
		}
		if next.Halt != nil {
			return nil, haltOf(next)
		}
		return next, nil
	})
}

// Rollback moves the aliases back: those of tenants that have moved on, or else all.
func (l *Leader) Rollback(ctx context.Context, o Operation) (Ticket, error) {
	return l.onLines(ctx, o, raftstate.Rollback, func(line raftstate.Line) (*raftstate.Generation, error) {
		var moved []string
		if line.Candidate != nil {
			moved = line.Candidate.Tenants
		}
		switch previous := line.Previous; {
		case line.Busy() != nil:
			return nil, busy(line.Busy())
		case o.Tenant != "" && !slices.Contains(moved, o.Tenant):
			return nil, refusal(nothingToDo, "Without --tenant, the whole index is rolled back.", "that tenant of index %s has not been moved on by itself", o.Index)
		case moved != nil:
		case previous == nil || previous.Number > line.Main.Number:
			return nil, refusal(nothingToDo, "To go back to an earlier definition, put it in the file and run `waldex apply`.",
				"index %s has no earlier generation to go back to", o.Index)
		case previous.Halt != nil:
			return nil, haltOf(previous)
		case previous.Refilling():
			return nil, refusal("index_busy", "Try again when `waldex status` shows no backfill.", "%s has lost documents, and is being refilled", nameOf(previous))
		case previous.Waiting:
			return nil, refusal("index_busy", "Try again when `waldex status` shows no load.", "%s is waiting for a table to be read again", nameOf(previous))
		}
		return line.Main, nil
	})
}

// Retire drops the previous generation.
func (l *Leader) Retire(ctx context.Context, o Operation) (Ticket, error) {
	ticket, err := l.onLines(ctx, o, raftstate.Retire, func(line raftstate.Line) (*raftstate.Generation, error) {
		if line.Previous == nil {
			return nil, refusal(nothingToDo, "`waldex status` shows the generations.", "index %s has no previous generation", o.Index)
		} else if line.Previous.Job != nil {
			return nil, busy(line.Previous)
		} else if o.Shown != nil && !slices.Contains(o.Shown, nameOf(line.Previous)) {
			return nil, planChanged()
		}
		return line.Previous, nil
	})
	ticket.Drops = true
	return ticket, err
}

// Pause stops the writes to an index, or to all.
func (l *Leader) Pause(ctx context.Context, o Operation) (Ticket, error) {
	return l.onLines(ctx, o, raftstate.Pause, mainOf)
}

// Resume undoes Pause.
func (l *Leader) Resume(ctx context.Context, o Operation) (Ticket, error) {
	return l.onLines(ctx, o, raftstate.Resume, mainOf)
}

func mainOf(line raftstate.Line) (*raftstate.Generation, error) { return line.Main, nil }
