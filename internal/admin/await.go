package admin

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Await returns once a ticket's work has ended and shows in searches. It fails
// with a *model.Problem if the work did, or needs an operator.
func (a *Admin) Await(ctx context.Context, ticket Ticket) error {
	awaited := func(state *raftstate.State) []*raftstate.Generation {
		return slices.DeleteFunc(slices.Clone(state.Generations), func(g *raftstate.Generation) bool { return !a.covers(ticket, g) })
	}
	return a.persist(ctx, awaited, func(ctx context.Context) error {
		indexes, ctx := errgroup.WithContext(ctx)
		for _, alias := range ticket.Indexes {
			indexes.Go(func() error { return a.awaitIndex(ctx, alias, ticket) })
		}
		return indexes.Wait()
	})
}

// covers reports whether a generation has a part in a ticket's work.
func (a *Admin) covers(ticket Ticket, g *raftstate.Generation) bool {
	return slices.Contains(ticket.Indexes, g.Alias()) && (ticket.Target == "" || ticket.Target == g.Target) &&
		(!ticket.SearchOnly || !a.targets.WriteOnly(g.Target))
}

func (a *Admin) linesOf(ticket Ticket, state *raftstate.State, alias string) []raftstate.Line {
	return slices.DeleteFunc(state.Lines(alias), func(line raftstate.Line) bool { return !a.covers(ticket, line.Main) })
}

// dropPoll is how often awaitDrops looks, since a failed drop leaves no entry to wake it.
const dropPoll = 50 * time.Millisecond

// awaitDrops waits for an index's retired generations to go. One that needs an
// operator stays in status, and fails only a command whose purpose was to drop.
func (a *Admin) awaitDrops(ctx context.Context, alias string, ticket Ticket) error {
	for ; ctx.Err() == nil; worker.Sleep(ctx, dropPoll) {
		done := true
		for _, g := range a.term.State().GenerationsOf(alias) {
			if !g.Phase.Retired() || !a.covers(ticket, g) {
				continue
			}
			if problem := a.term.Problems.Diagnosis(worker.DropTask(g)); problem == nil {
				done = false
			} else if ticket.Drops {
				return worker.Blocked{Problem: problem}
			}
		}
		if done {
			return nil
		}
	}
	return context.Cause(ctx)
}

func (a *Admin) awaitIndex(ctx context.Context, alias string, ticket Ticket) error {
	after := ticket.After
	var stuck *model.Problem
	state, err := a.term.Await(ctx, raftstate.Generations(alias), func(s *raftstate.State) (done bool) {
		done = true
		for _, line := range a.linesOf(ticket, s, alias) {
			switch g := line.Busy(); {
			case line.Main.Cancelled > after:
				stuck = model.Problemf("job_cancelled", "Start it again if it is still wanted.", "the work on index %s was cancelled", alias)
			case g == nil:
			case g.Halt != nil:
				stuck = worker.Halted(g)
			case g.Paused && g.Phase.Role() != lifecycle.Amendment:
				stuck = worker.Paused(g)
			default:
				done = false
			}
		}
		return done || stuck != nil
	})
	if err != nil {
		return err
	} else if stuck != nil {
		return worker.Blocked{Problem: stuck}
	} else if err := a.awaitDrops(ctx, alias, ticket); err != nil {
		return err
	}
	for _, line := range a.linesOf(ticket, state, alias) {
		for _, g := range searched(line) {
			if g.Invalid != nil && g.JobFinished > after {
				return worker.Blocked{Problem: worker.Invalid(g)}
			}
			// The aliases move whether or not writes are paused or halted.
			step := a.searchable
			if g.Paused || g.Halt != nil {
				step = a.workers.Reconciler.Sync
			}
			if err := step(ctx, g.ID); err != nil {
				return err
			}
		}
		if ticket.Takes {
			if err := a.requireName(ctx, line.Main); err != nil {
				return err
			}
		}
	}
	return nil
}

// requireName fails unless a `swap --replace` that has been acted on took the names.
func (a *Admin) requireName(ctx context.Context, g *raftstate.Generation) error {
	if err := a.workers.Reconciler.Sync(ctx, g.ID); err != nil {
		return err
	}
	switch outcome := a.workers.Reconciler.Aliases(g.ID); {
	case outcome.Refused != nil:
		return worker.Blocked{Problem: outcome.Refused}
	case outcome.Taken:
		return worker.Blocked{Problem: model.Problemf("alias_taken", "Run the command again for the reason. An index that a waldex made is never replaced: delete that yourself.",
			"something else still has the name %s", g.Alias())}
	}
	return nil
}
