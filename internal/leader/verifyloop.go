package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/internal/verify"
	"waldex/raftstate"
)

// verifyAgainAfter is the longest pause after a scheduled comparison has failed.
const verifyAgainAfter = 5 * time.Minute

// verify runs the comparisons that are asked for, and those that are due.
func (t *tenure) verify(ctx context.Context) {
	var runs sync.WaitGroup
	defer runs.Wait()
	runs.Go(func() { supervise(ctx, t.Store, t.routines, t.keepTo) })
	runs.Go(func() { t.heal(ctx) })
	for {
		select {
		case run := <-t.verifier.starts:
			runs.Go(func() { run(ctx) })
		case <-ctx.Done():
			return
		}
	}
}

// routine is an index's samples, or its sweeps.
type routine struct {
	alias   string
	every   time.Duration
	options verify.Options
}

// settledDown is false for an index that is being built, paused or halted on any target.
func (t *tenure) settledDown(state *raftstate.State, alias string) bool {
	return !slices.ContainsFunc(t.searchMains(state, alias), func(main *raftstate.Generation) bool { return !main.Writable() || main.Job != nil })
}

// routines are those of the schedules that definitions give.
func (t *tenure) routines(state *raftstate.State) (routines []routine) {
	for _, g := range t.searchMains(state, "") {
		s := g.Plan.Verify
		if s == nil || !t.settledDown(state, g.Alias()) {
			continue
		}
		if s.Sample > 0 {
			routines = append(routines, routine{g.Alias(), s.Every, verify.Options{Sample: s.Sample, Repair: s.Repair}})
		}
		if s.Sweep > 0 {
			routines = append(routines, routine{g.Alias(), s.Sweep, verify.Options{Repair: s.Repair}})
		}
	}
	return routines
}

// due goes by the log, so that a restart neither repeats a sweep nor puts it off.
func (r routine) due(state *raftstate.State) time.Time {
	switch record := state.Verification(r.alias); {
	case record == nil:
		return time.Time{}
	case r.options.Sample > 0:
		return record.Last.Time.Add(r.every)
	default:
		return record.LastSweep.Add(r.every)
	}
}

func (t *tenure) keepTo(ctx context.Context, r routine) {
	failed := trouble{
		subject: "the scheduled sweep of index " + r.alias, code: "verify_failed", health: model.Degraded,
		fix: fmt.Sprintf("Drift goes unnoticed meanwhile. waldex tries again; `waldex verify %s` does so now.", r.alias),
	}
	if r.options.Sample > 0 {
		failed.subject = "the scheduled sample of index " + r.alias
	}
	defer t.troubles.clear(failed)
	for ctx.Err() == nil {
		if wait := time.Until(r.due(t.Store.State())); wait > 0 {
			t.troubles.clear(failed)
			sleep(ctx, wait)
			continue
		}
		began := time.Now()
		switch _, err := t.verifyIndex(ctx, r.alias, r.options, occasion{scheduled: true}); {
		case errors.Is(err, errCancelled):
			sleep(ctx, r.every)
		case err != nil && ctx.Err() == nil:
			t.troubles.fail(failed, began, err)
			sleep(ctx, min(r.every, verifyAgainAfter))
		}
	}
}

// verification adds to the status what an index's comparisons have found, and those under way.
func (r *reporter) verification(index *model.IndexStatus) {
	if index.Verification = r.state.Verification(index.Name); index.Verification != nil && index.Verification.Unrepaired > 0 {
		r.status.Report(model.Degraded, model.Problem{
			Code:    "drift",
			Message: fmt.Sprintf("index %s: %d of its documents were found to differ from Postgres", index.Name, index.Verification.Unrepaired),
			Fix:     fmt.Sprintf("Run `waldex verify %s` to see which, and with --repair to mend them. A full run that leaves none wrong ends this.", index.Name),
		})
	} else if lacking := r.state.Lacking(index.Name); lacking || r.state.Unswept(index.Name) {
		finding := "a sample found documents that differed from Postgres, so others may too"
		if lacking {
			finding = "a few of its documents were deleted in OpenSearch"
		}
		r.status.Report(model.Degraded, model.Problem{
			Code:    "drift",
			Message: fmt.Sprintf("index %s: %s", index.Name, finding),
			Fix:     fmt.Sprintf("By default a slow sweep repairs the rest. `waldex verify %s --repair` does so at full speed.", index.Name),
		})
	}
	for _, g := range r.state.Current() {
		if g.Alias() == index.Name && g.Refilling() {
			r.status.Report(model.Degraded, model.Problem{
				Code: "documents_lost", Message: subjectOf(g) + ": OpenSearch lost some of its documents, and all are being written again",
				Fix: "Nothing: this ends by itself. Searches may miss documents meanwhile. OpenSearch's log may show the cause.",
			})
		}
	}
	if r.tenure == nil {
		return
	}
	for _, c := range r.tenure.verifier.running() {
		if progress := c.job.Load(); progress != nil && c.alias == index.Name {
			job := model.Job{Kind: "verify", Subject: progress.subject, Done: progress.done[verify.Comparing].Load()}
			if listed := progress.done[verify.Listing].Load(); listed > 0 {
				job.Subject, job.Done = job.Subject+" (second pass)", listed
			}
			job.Total = max(job.Done, progress.total)
			r.status.Jobs = append(r.status.Jobs, job)
		}
	}
}
