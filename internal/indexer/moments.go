package indexer

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"waldex/internal/model"
	"waldex/internal/tick"
	"waldex/internal/worker"
	"waldex/raftstate"
)

const (
	// momentsEvery gathers moments that lie close together into one fence and one entry.
	momentsEvery = 250 * time.Millisecond
	// longestSleep bounds how late a moment is when the source's clock jumps ahead.
	longestSleep = time.Second
)

// timer has a generation's documents marked when their moments come. Only a commit moves
// now() on, so it sleeps until the source's clock is at the first, and writes a fence.
type timer struct {
	*Indexer
	revision worker.Revision
	source   string
	pace     *rate.Limiter
}

func (x *Indexer) keepTime(ctx context.Context, revision worker.Revision, g *raftstate.Generation) {
	source := model.VersionSource(g.Plan.Key.Table.Source)
	t := &timer{Indexer: x, revision: revision, source: source, pace: rate.NewLimiter(rate.Every(momentsEvery), 1)}
	failed := worker.Task{
		Subject: "the moments of " + worker.Subject(g), Code: "write_failed", Health: model.Stalled, Fix: "waldex keeps trying.",
	}.Of(g)
	x.term.Retry(ctx, failed, func(ctx context.Context) error {
		for {
			if err := t.step(ctx); err != nil {
				return err
			}
			x.term.Problems.Clear(failed)
		}
	})
}

// due is zero also once the revision has passed.
func (t *timer) due(state *raftstate.State) model.Moment {
	if t.revision.In(state) == nil {
		return 0
	}
	return state.Work[t.revision.ID].Due
}

func (t *timer) step(ctx context.Context) error {
	state, err := t.term.Await(ctx, t.revision.Topic(), func(s *raftstate.State) bool { return t.due(s) != 0 })
	if err != nil {
		return err
	}
	due, now := t.due(state), state.Now(t.source)
	if due.Reached(now) {
		if err := t.term.Propose(&raftstate.Lapse{Generation: t.revision.ID}); err != nil || t.due(t.term.State()).Reached(now) {
			return err
		}
		worker.Sleep(ctx, momentsEvery)
		return ctx.Err()
	}
	// With its clock not yet read, the source is asked at once.
	if clock := t.sources.Clock(t.source); clock != 0 && clock < due {
		asleep, wake := context.WithTimeout(ctx, min(due.Time().Sub(clock.Time()), tick.Next(longestSleep)))
		defer wake()
		// However this ends, the next step looks again.
		_, _ = t.term.Await(asleep, t.revision.Topic(), func(s *raftstate.State) bool { return t.due(s) != due })
		return ctx.Err()
	}
	return t.fence(ctx)
}

func (t *timer) fence(ctx context.Context) error {
	if err := t.pace.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fenceTimeout)
	defer cancel()
	if t.sources.Fence(ctx, t.source) != nil {
		return raftstate.ErrStale // The source reports what is wrong with it.
	}
	return nil
}

// noteDue records a document's next moment, or that it no longer has one. An unchanged one is
// recorded too, since a page from an older view may be about to replace it.
func (p *page) noteDue(doc model.Document) (err error) {
	kept := doc.Due
	if kept == 0 && p.view.Work[p.revision.ID].Due != 0 {
		kept, err = p.view.Due(p.revision.ID, doc.ID)
	}
	if kept != 0 {
		p.record.Dues = append(p.record.Dues, raftstate.Due{ID: doc.ID, Routing: doc.Routing, At: doc.Due})
	}
	return err
}
