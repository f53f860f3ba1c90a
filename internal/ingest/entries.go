package ingest

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// write proposes the pieces, with as many whole transactions in an entry as are
// waiting. A bare position goes the same way as they do, so it is never
// confirmed ahead of the changes before it.
func (p *pipe) write(ctx context.Context, slots *semaphore.Weighted, proposals chan<- proposal) error {
	var (
		held          *piece
		logged, heard model.LSN
		advance       <-chan time.Time
		gathering     = rate.NewLimiter(entriesPerSecond, burstAllowance)
	)
	// take gives the next piece that is not a position, or nil if none is waiting.
	take := func() *piece {
		for held == nil && len(p.pieces) > 0 {
			held = p.accept(<-p.pieces, &heard)
		}
		next := held
		held = nil
		return next
	}
	for slots.Acquire(ctx, 1) == nil {
		next, due := take(), false
		for next == nil && !due {
			if advance == nil && heard > max(logged, p.place.After) {
				advance = time.After(advanceEvery)
			}
			select {
			case received := <-p.pieces:
				next = p.accept(received, &heard)
			case <-advance:
				advance, due = nil, heard > p.place.After
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		switch {
		case next == nil:
			logged = heard
			proposals <- proposal{wait: p.term.Submit(&raftstate.Advance{Place: p.place, To: heard}), confirm: heard}
		case next.commit.End == 0:
			proposals <- proposal{wait: p.term.Submit(&raftstate.Part{Place: p.place, Number: next.parts, Changes: next.changes})}
		case next.commit.End <= p.place.After:
			// Postgres restarted just before the stream was opened, and the slot fell back.
			// Applying a transaction twice would corrupt kept TOAST values.
			return raftstate.ErrStale
		default:
			entry := &raftstate.Transactions{
				Place: p.place, Parts: next.parts, Large: next.large(), Since: next.commit.Time, Last: next.commit, Changes: next.changes,
			}
			fence, writers := next.fence, next.appendWriter(nil)
			for next.small() && len(entry.Changes) < entryBytes {
				next = take()
				if next == nil || !next.small() {
					held = next
					break
				}
				entry.Changes, entry.Last = append(entry.Changes, next.changes...), next.commit
				fence, writers = max(fence, next.fence), next.appendWriter(writers)
			}
			if err := p.awaitStandbys(ctx, writers); err != nil {
				return err
			}
			proposals <- proposal{wait: p.term.Submit(entry), confirm: entry.Last.End, fence: fence}
			p.place.After = entry.Last.End
			if next == nil && !hasUrgent(p.term.State()) {
				p.gather(ctx, gathering.Reserve())
			}
		}
	}
	return ctx.Err()
}

// standbyGrace is how long a commit may wait for a standby before status says so.
const standbyGrace = 2 * time.Second

// awaitStandbys keeps out of the log what a synchronous failover could still undo.
func (p *pipe) awaitStandbys(ctx context.Context, xids []uint32) error {
	at := worker.Task{
		Subject: plan.SourceSubject(p.name), Code: "commit_waiting", Health: model.Stalled,
		Fix: "That commit waits for a synchronous standby, and later changes wait behind it. Start the standby, or take it out of synchronous_standby_names.",
	}
	defer p.term.Problems.Clear(at)
	began := time.Now()
	return p.conn.AwaitStandbys(ctx, xids, func(what string) {
		if time.Since(began) > standbyGrace {
			p.term.Problems.Waiting(at)(what)
		}
	})
}

// gather lets changes pile up until the next entry's turn, or until a fence comes.
func (p *pipe) gather(ctx context.Context, turn *rate.Reservation) {
	select {
	case <-time.After(turn.Delay()):
	case <-p.fenced:
		turn.Cancel()
	case <-ctx.Done():
	}
}

// hasUrgent reports whether any change may be one that must wait for no timer.
func hasUrgent(state *raftstate.State) bool {
	return slices.ContainsFunc(state.Generations, func(g *raftstate.Generation) bool { return len(g.Definition.Urgent) > 0 })
}

// accept frees a piece's room. It gives nil for a position, which goes to heard.
func (p *pipe) accept(next piece, heard *model.LSN) *piece {
	p.room.Release(next.weight())
	if next.changes == nil && next.commit.End == 0 {
		*heard = max(*heard, next.position)
		return nil
	}
	return &next
}
