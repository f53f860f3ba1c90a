package indexer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

const (
	// retryEvery is the pause between two tries of what an ingest pipeline has failed on.
	retryEvery = 10 * time.Second
	// giveUpAfter is how long those must fail, while other documents pass, before the old copy goes.
	giveUpAfter = time.Minute
	// retriesPerRound bounds a round in which there is no sign that the pipeline has changed.
	retriesPerRound = 500
	// probes is how many other documents are sent to see if they pass, and
	// probeSample among how many they are looked for.
	probes      = 5
	probeSample = 1000
)

// pipeline is what this term has seen of a generation's ingest pipeline.
type pipeline struct {
	// passingSince is the first of an unbroken row of rounds in which other documents passed.
	passingSince atomic.Pointer[time.Time]
}

// singlesOut reports whether a document has failed for long enough while others passed.
func (p *pipeline) singlesOut(reject *model.Reject) bool {
	since := p.passingSince.Load()
	return since != nil && time.Since(*since) >= giveUpAfter && time.Since(reject.FailingSince) >= giveUpAfter
}

func (p *pipeline) observe(passing bool) {
	if passing {
		p.passingSince.CompareAndSwap(nil, new(time.Now()))
	} else {
		p.passingSince.Store(nil)
	}
}

// retrier has the documents sent again that an ingest pipeline failed on. The same answer
// comes from a pipeline that is out of order and from one that refuses just that document,
// so it also sends a few others.
type retrier struct {
	// drain is used for its pages alone.
	*drain
	search sink.Searchable
	// after is where the next round goes on among the rejects.
	after model.DocumentID
	// others are the documents that were last picked as probes.
	others []sink.Address
}

func (r *retrier) run(ctx context.Context) error {
	if err := r.compile(); err != nil {
		return err
	}
	defer r.pipeline.observe(false)
	for before := int64(0); ; {
		state, err := r.term.Await(ctx, r.revision.Topic(), func(s *raftstate.State) bool {
			if r.revision.In(s) == nil || s.Work[r.revision.ID].Retried == 0 {
				r.pipeline.observe(false)
				return false
			}
			return true
		})
		if err != nil {
			return err
		}
		// Where some have passed, the rest may too.
		left := state.Work[r.revision.ID].Retried
		recovering := left < before
		before = left
		if !worker.Sleep(ctx, retryEvery) {
			return ctx.Err()
		}
		if err := r.round(ctx, recovering); err != nil {
			return err
		}
		r.term.Problems.Clear(r.failed)
	}
}

// round marks rejects, and returns when the live lane has dealt with them.
func (r *retrier) round(ctx context.Context, all bool) error {
	kept := false
	if err := r.eachRetried(func(reject model.Reject) bool {
		kept = !reject.Removed
		return !kept
	}); err != nil {
		return err
	}
	passing := kept && r.othersPass(ctx)
	r.pipeline.observe(passing)

	var marks []model.Mark
	var failure error
	send := func() {
		if marks != nil && failure == nil {
			failure = r.term.Propose(&raftstate.Retry{Generation: r.revision.ID, Marks: marks})
		}
		marks = nil
	}
	after, room := r.after, retriesPerRound
	r.after = ""
	err := r.eachRetried(func(reject model.Reject) bool {
		inTurn := reject.ID > after && room > 0
		if inTurn {
			room--
			if room == 0 {
				r.after = reject.ID
			}
		}
		if inTurn || all || passing && !reject.Removed {
			marks = append(marks, model.IDMark(reject.ID, reject.Routing))
		}
		if len(marks) == worker.MarksPerEntry {
			send()
		}
		return failure == nil && (room > 0 || all || passing)
	})
	send()
	if err != nil {
		return err
	} else if failure != nil {
		return failure
	}

	work := r.term.State().Work[r.revision.ID]
	if work == nil {
		return raftstate.ErrStale
	}
	horizon := work.Lanes[model.Live].Horizon()
	_, err = r.term.Await(ctx, r.revision.Topic(), func(s *raftstate.State) bool {
		return r.revision.In(s) != nil && s.Work[r.revision.ID].Lanes[model.Live].Reached(horizon)
	})
	return err
}

func (r *retrier) eachRetried(visit func(model.Reject) (more bool)) error {
	view, err := r.term.View()
	if err != nil {
		return err
	}
	defer view.Close()
	return view.EachReject(r.revision.ID, func(reject model.Reject) bool { return !reject.Retried() || visit(reject) })
}

// othersPass writes a few documents that the index holds once more. Nothing is recorded of
// that, so an outage makes no rejects of them, and any failure is only a lack of evidence.
func (r *retrier) othersPass(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*retryEvery)
	defer cancel()
	if len(r.others) > 0 && r.sendOthers(ctx) {
		return true
	}
	r.others = nil
	err := r.search.EachAddress(ctx, r.index.Name(), sink.Routings{}, probeSample, func(page []sink.Address) error {
		r.others = append(r.others, page...)
		return nil
	})
	return err == nil && r.sendOthers(ctx)
}

func (r *retrier) sendOthers(ctx context.Context) (passed bool) {
	p, err := r.openPage(ctx)
	if err != nil {
		return false
	}
	view := p.view
	defer view.Close()
	p.turn.forced = true
	r.others = slices.DeleteFunc(r.others, func(at sink.Address) bool {
		rejected, err := view.HasNote(r.revision.ID, raftstate.Rejected, at.ID)
		return rejected || err != nil || view.Parks(view.Generation(r.revision.ID), model.IDMark(at.ID, at.Routing))
	})
	r.others = r.others[:min(len(r.others), probes)]

	documents := p.newCollector()
	for _, mark := range worker.MarksOf(r.others) {
		if err == nil {
			_, _, err = documents.Add(mark, nil, probes)
		}
	}
	if err == nil {
		err = documents.Documents(p.add)
	}
	if err == nil {
		err = p.complete()
	}
	if err != nil {
		p.abandon()
		return false
	}
	defer p.cancel()
	defer p.turn.end(false, nil)
	p.batch.KeepOld = true
	_, err = p.batch.Flush()
	return err == nil && p.batch.Passed()
}
