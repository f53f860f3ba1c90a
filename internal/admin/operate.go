package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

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

// lineCall is an operation on one generation of each of an index's lines.
type lineCall struct {
	admin *Admin
	Operation
	operation raftstate.Operation
	choose    func(raftstate.Line) (*raftstate.Generation, error)
}

// onLines applies an operation to the generation that choose gives of each of an
// index's lines. It is refused if it is for none of them.
func (a *Admin) onLines(ctx context.Context, o Operation, operation raftstate.Operation, choose func(raftstate.Line) (*raftstate.Generation, error)) (Ticket, error) {
	c := lineCall{a, o, operation, choose}
	ticket, err := a.order(ctx, o.Request, []string{o.Index}, c)
	ticket.SearchOnly = c.needsAliases()
	return ticket, err
}

// needsAliases leaves out write-only targets. A receiver keeps the highest generation that it
// has seen, so its line has a main one alone: no candidate to cancel, and none to roll back to.
func (c lineCall) needsAliases() bool {
	return c.operation != raftstate.Pause && c.operation != raftstate.Resume
}

func (c lineCall) judge(_ context.Context, state *raftstate.State, order raftstate.Order) (raftstate.Command, []string, error) {
	operate := &raftstate.Operate{Order: order, Operation: c.operation, Job: raftstate.Job{Tenant: c.Tenant, Swap: !c.NoSwap, Rate: c.Rate}}
	if c.operation == raftstate.SwapTo {
		operate.Job.Unchecked = c.Force
	} else if c.operation == raftstate.Reindex && c.Force {
		if state.Format() < raftstate.Format {
			return nil, nil, worker.UpgradePending("reindex cannot take --force")
		}
		operate.Job.Shrinks = true
	}
	lines, err := worker.FindLines(state, c.Index)
	var inapplicable error
	for _, line := range lines {
		if c.needsAliases() && c.admin.targets.WriteOnly(line.Main.Target) {
			inapplicable = cmp.Or(inapplicable, error(noAliases(c.Index)))
			continue
		}
		g, refused := c.choose(line)
		problem, _ := errors.AsType[*model.Problem](refused)
		switch {
		case refused == nil:
			operate.Generations = append(operate.Generations, g.ID)
		case problem != nil && problem.Code == nothingToDo:
			inapplicable = refused
		default:
			err = errors.Join(err, refused)
		}
	}
	if err == nil && operate.Generations == nil {
		err = inapplicable
	}
	return operate, []string{c.Index}, err
}

// nothingToDo is the code for a line that lacks what a command acts on. Other
// targets may have it.
const nothingToDo = "no_such_generation"

func noAliases(index string) *model.Problem {
	return model.Problemf(nothingToDo, "To send its documents again, run `waldex backfill`.", "index %s has no target with aliases to move", index)
}

// Reindex builds the next generation from the store, or one tenant of it.
func (a *Admin) Reindex(ctx context.Context, o Operation) (Ticket, error) {
	return a.onLines(ctx, o, raftstate.Reindex, func(line raftstate.Line) (*raftstate.Generation, error) {
		newest := cmp.Or(line.Candidate, line.Main)
		switch {
		case line.Busy() != nil:
			return nil, busy(line.Busy())
		case newest.Halt != nil:
			return nil, worker.Halted(newest)
		case o.Tenant != "" && (newest.Plan.Tenant == nil || line.Main.Plan.Tenant == nil || !line.Main.Phase.HasAliases()):
			return nil, model.Problemf("no_tenants", "Give it tenant: in the file and run `waldex apply` first.", "index %s serves no tenant aliases", o.Index)
		}
		if err := worker.RequireTenant(a.term.State(), newest, o.Tenant); err != nil && newest.Surveyed {
			return nil, err
		}
		return line.Main, nil
	})
}

// Cancel drops the generation that is being built or waits beside the main one,
// or a change that has not taken effect yet.
func (a *Admin) Cancel(ctx context.Context, o Operation) (Ticket, error) {
	ticket, err := a.onLines(ctx, o, raftstate.Cancel, func(line raftstate.Line) (*raftstate.Generation, error) {
		if g := cmp.Or(line.Amendment, line.Candidate); g != nil {
			return g, nil
		} else if line.Previous != nil && line.Previous.Job != nil {
			return line.Previous, nil
		}
		return nil, model.Problemf(nothingToDo, "`waldex status` shows the generations.", "index %s has no build to cancel", o.Index)
	})
	ticket.After = ^uint64(0) // the cancelling is this call's own
	return ticket, err
}

// Swap validates the generation that is ready, or was rolled back from, and moves the aliases to it.
func (a *Admin) Swap(ctx context.Context, o Operation) (Ticket, error) {
	if o.Replace && !o.Force {
		if err := a.refuseReplacing(ctx, o.Index); err != nil {
			return Ticket{}, err
		}
	}
	if o.Replace {
		ticket, err := a.onLines(ctx, o, raftstate.TakeAlias, func(line raftstate.Line) (*raftstate.Generation, error) {
			if !line.Main.Phase.HasAliases() {
				return nil, busy(line.Main)
			}
			return line.Main, nil
		})
		ticket.Takes = true
		return ticket, err
	}
	return a.onLines(ctx, o, raftstate.SwapTo, func(line raftstate.Line) (*raftstate.Generation, error) {
		next := line.Candidate
		switch {
		case line.Busy() != nil:
			return nil, busy(line.Busy())
		case next != nil:
		case line.Previous != nil && line.Previous.Number > line.Main.Number:
			next = line.Previous
		case !line.Main.Phase.HasAliases():
			next = line.Main
		default:
			return nil, model.Problemf(nothingToDo, "Build one with `waldex reindex --no-swap`. To take the alias's name from another index, add --replace.",
				"index %s has no generation to move on to", o.Index)
		}
		if next.Halt != nil {
			return nil, worker.Halted(next)
		}
		return next, nil
	})
}

// Rollback moves the aliases back: those of tenants that have moved on, or else all.
func (a *Admin) Rollback(ctx context.Context, o Operation) (Ticket, error) {
	return a.onLines(ctx, o, raftstate.Rollback, func(line raftstate.Line) (*raftstate.Generation, error) {
		var moved []string
		if line.Candidate != nil {
			moved = line.Candidate.Tenants
		}
		switch previous := line.Previous; {
		case line.Busy() != nil:
			return nil, busy(line.Busy())
		case o.Tenant != "" && !slices.Contains(moved, o.Tenant):
			return nil, model.Problemf(nothingToDo, "Without --tenant, the whole index is rolled back.", "that tenant of index %s has not been moved on by itself", o.Index)
		case moved != nil:
		case previous == nil || previous.Number > line.Main.Number:
			return nil, model.Problemf(nothingToDo, "To go back to an earlier definition, put it in the file and run `waldex apply`.",
				"index %s has no earlier generation to go back to", o.Index)
		case previous.Halt != nil:
			return nil, worker.Halted(previous)
		case previous.Refilling():
			return nil, model.Problemf("index_busy", "Try again when `waldex status` shows no backfill.", "%s has lost documents, and is being refilled", previous.Name())
		case previous.Phase.Waiting():
			return nil, model.Problemf("index_busy", "Try again when `waldex status` shows no load.", "%s is waiting for a table to be read again", previous.Name())
		}
		return line.Main, nil
	})
}

// Retire drops the previous generation.
func (a *Admin) Retire(ctx context.Context, o Operation) (Ticket, error) {
	ticket, err := a.onLines(ctx, o, raftstate.Retire, func(line raftstate.Line) (*raftstate.Generation, error) {
		if line.Previous == nil {
			return nil, model.Problemf(nothingToDo, "`waldex status` shows the generations.", "index %s has no previous generation", o.Index)
		} else if line.Previous.Job != nil {
			return nil, busy(line.Previous)
		} else if o.Shown != nil && !slices.Contains(o.Shown, line.Previous.Name()) {
			return nil, planChanged()
		}
		return line.Previous, nil
	})
	ticket.Drops = true
	return ticket, err
}

// Pause stops the writes to an index, or to all.
func (a *Admin) Pause(ctx context.Context, o Operation) (Ticket, error) {
	return a.onLines(ctx, o, raftstate.Pause, mainOf)
}

// Resume undoes Pause.
func (a *Admin) Resume(ctx context.Context, o Operation) (Ticket, error) {
	return a.onLines(ctx, o, raftstate.Resume, mainOf)
}

func mainOf(line raftstate.Line) (*raftstate.Generation, error) { return line.Main, nil }
