package leader

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/raftstate"
)

// Await returns once a ticket's work has ended and shows in searches. It fails
// with a *model.Problem if the work did, or needs an operator.
func (l *Leader) Await(ctx context.Context, ticket Ticket) error {
	awaited := func(state *raftstate.State) []*raftstate.Generation {
		return slices.DeleteFunc(slices.Clone(state.Generations), func(g *raftstate.Generation) bool { return !l.config.covers(ticket, g) })
	}
	return l.persist(ctx, awaited, func(ctx context.Context, t *tenure) error {
		indexes, ctx := errgroup.WithContext(ctx)
		for _, alias := range ticket.Indexes {
			indexes.Go(func() error { return t.awaitIndex(ctx, alias, ticket) })
		}
		return indexes.Wait()
	})
}

// covers reports whether a generation has a part in a ticket's work.
func (c *Config) covers(ticket Ticket, g *raftstate.Generation) bool {
	return slices.Contains(ticket.Indexes, g.Alias()) && (ticket.Target == "" || ticket.Target == g.Target) &&
		(!ticket.SearchOnly || !c.isWebhook(g.Target))
}

func (c *Config) linesOf(ticket Ticket, state *raftstate.State, alias string) []raftstate.Line {
	return slices.DeleteFunc(state.Lines(alias), func(line raftstate.Line) bool { return !c.covers(ticket, line.Main) })
}

// dropPoll is how often awaitDrops looks, since a failed drop leaves no entry to wake it.
const dropPoll = 50 * time.Millisecond

// awaitDrops waits for an index's retired generations to go. One that needs an
// operator stays in status, and fails only a command whose purpose was to drop.
func (t *tenure) awaitDrops(ctx context.Context, alias string, ticket Ticket) error {
	for ; ctx.Err() == nil; sleep(ctx, dropPoll) {
		done := true
		for _, g := range t.Store.State().Generations {
			if !g.Retired || g.Alias() != alias || !t.covers(ticket, g) {
				continue
			}
			if problem := t.troubles.diagnosis(dropTrouble(g)); problem == nil {
				done = false
			} else if ticket.Drops {
				return halt{problem}
			}
		}
		if done {
			return nil
		}
	}
	return context.Cause(ctx)
}

func (t *tenure) awaitIndex(ctx context.Context, alias string, ticket Ticket) error {
	after := ticket.After
	var stuck *model.Problem
	state, err := t.await(ctx, func(s *raftstate.State) (done bool) {
		done = true
		for _, line := range t.linesOf(ticket, s, alias) {
			switch g := line.Busy(); {
			case line.Main.Cancelled > after:
				stuck = refusal("job_cancelled", "Start it again if it is still wanted.", "the work on index %s was cancelled", alias)
			case g == nil:
			case g.Halt != nil:
				stuck = haltOf(g)
			case g.Paused && g.Role != raftstate.Amendment:
				stuck = pauseOf(g)
			default:
				done = false
			}
		}
		return done || stuck != nil
	})
	if err != nil {
		return err
	} else if stuck != nil {
		return halt{stuck}
	} else if err := t.awaitDrops(ctx, alias, ticket); err != nil {
		return err
	}
	for _, line := range t.linesOf(ticket, state, alias) {
		for _, g := range searched(line) {
			if g.Invalid != nil && g.Concluded > after {
				return halt{invalidOf(g)}
			}
			// The aliases move whether or not writes are paused or halted.
			step := t.searchable
			if g.Paused || g.Halt != nil {
				step = t.tendNow
			}
			if err := step(ctx, g.ID); err != nil {
				return err
			}
		}
		if ticket.Takes {
			if err := t.requireName(ctx, line.Main); err != nil {
				return err
			}
		}
	}
	return nil
}

// requireName fails unless a `swap --replace` that has been acted on took the names.
func (t *tenure) requireName(ctx context.Context, g *raftstate.Generation) error {
	kept, is := t.keepers.Load(g.ID)
	if !is {
		return raftstate.ErrStale
	}
	k := kept.(*keeper)
	if err := k.tend(ctx); err != nil {
		return err
	}
	if problem := k.refused.Load(); problem != nil {
		return halt{problem}
	} else if k.aliasTaken.Load() {
		return halt{refusal("alias_taken", "Run the command again for the reason. An index that a waldex made is never replaced: delete that yourself.",
			"something else still has the name %s", g.Alias())}
	}
	return nil
}
