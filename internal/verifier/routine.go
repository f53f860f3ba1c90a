package verifier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// verifyAgainAfter is the longest pause after a scheduled comparison has failed.
const verifyAgainAfter = 5 * time.Minute

// routine is an index's samples, or its sweeps.
type routine struct {
	alias   string
	every   time.Duration
	options verify.Options
}

// steady is false for an index that is being built, paused or halted on any target.
func (v *Verifier) steady(state *raftstate.State, alias string) bool {
	return !slices.ContainsFunc(v.searchMains(state, alias), func(main *raftstate.Generation) bool { return !main.Writable() || main.Job != nil })
}

// routines are those of the schedules that definitions give.
func (v *Verifier) routines(state *raftstate.State, alias string) (routines []routine) {
	for _, g := range v.searchMains(state, alias) {
		s := g.Plan.Verify
		if s == nil || !v.steady(state, g.Alias()) {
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

func (v *Verifier) runRoutine(ctx context.Context, r routine) {
	failed := worker.Task{
		Subject: "the scheduled sweep of index " + r.alias, Code: "verify_failed", Health: model.Degraded,
		Fix: fmt.Sprintf("Drift goes unnoticed meanwhile. waldex tries again; `waldex verify %s` does so now.", r.alias),
	}
	if r.options.Sample > 0 {
		failed.Subject = "the scheduled sample of index " + r.alias
	}
	defer v.term.Problems.Clear(failed)
	for ctx.Err() == nil {
		if wait := time.Until(r.due(v.term.State())); wait > 0 {
			v.term.Problems.Clear(failed)
			worker.Sleep(ctx, wait)
			continue
		}
		began := time.Now()
		switch _, err := v.verifyIndex(ctx, r.alias, r.options, occasion{scheduled: true}); {
		case errors.Is(err, errCancelled):
			worker.Sleep(ctx, r.every)
		case err != nil && ctx.Err() == nil:
			v.term.Problems.Fail(failed, began, err)
			worker.Sleep(ctx, min(r.every, verifyAgainAfter))
		}
	}
}
