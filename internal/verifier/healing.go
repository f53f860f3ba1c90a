package verifier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/tick"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// The default schedule is for each index that has no verify key. It samples, and
// sweeps an index that is known to have drift. Both repair.
const (
	// healEvery is how often one index may be started on, which also bounds what many indexes cost waldex.
	healEvery = 15 * time.Second
	// healRest is the pause after a run, in times what Postgres worked for it. Samples
	// and sweeps then have 0.4% of one connection each, whatever the tables' indexes.
	healRest = 250
	// sweepPace is the same within a sweep.
	sweepPace = 10
	// sampleTimeout ends a sample that is held up, since the other indexes' wait behind it.
	sampleTimeout = 3 * time.Minute
	// healFailures in a row are more than an outage, which is reported by what it stops.
	healFailures = 3
)

// heal keeps the default schedule.
func (v *Verifier) heal(ctx context.Context) {
	var sweeps sync.WaitGroup
	sweeps.Go(func() { v.runSchedule(ctx, "sweep", sweepDue, v.healSweep) })
	v.runSchedule(ctx, "sample", sampleDue, v.healSample)
	sweeps.Wait()
}

// healed lists the aliases that the default schedule is for, and that can be compared now. A query
// that is refreshed may rightly differ in between, and has all its documents written again anyway.
func (v *Verifier) healed(state *raftstate.State) (aliases []string) {
	if state.Format() < 2 {
		return nil
	}
	for _, g := range v.searchMains(state, "") {
		if g.Plan.Verify == nil && g.Plan.Refresh == 0 && verify.Comparable(g.Plan) && v.steady(state, g.Alias()) {
			aliases = append(aliases, g.Alias())
		}
	}
	return slices.Compact(aliases)
}

// A dueFunc gives the time from which an index wants a run, if it does.
type dueFunc func(state *raftstate.State, alias string) (from time.Time, wanted bool)

func sampleDue(state *raftstate.State, alias string) (time.Time, bool) {
	for _, line := range state.Lines(alias) {
		if state.Rewriting(line.Main.ID) {
			return time.Time{}, false
		}
	}
	return routine{alias, plan.DefaultEvery, verify.Options{Sample: plan.DefaultSample}}.due(state), true
}

func sweepDue(state *raftstate.State, alias string) (time.Time, bool) {
	record := state.Verification(alias)
	wanted := state.Lacking(alias) || record != nil && (record.Unrepaired > 0 || state.Unswept(alias))
	return routine{alias: alias, every: plan.DefaultEvery}.due(state), wanted
}

// schedule gives indexes their turns at one kind of run, within one budget. It reads no clock.
type schedule struct {
	// rested is when the budget allows the next run.
	rested time.Time
	// notBefore has an entry for each index on the schedule.
	notBefore map[string]time.Time
}

// next gives the index that has been due for longest, or "". One that is new on the
// schedule has just been built, resumed or taken over, and is left alone for a period.
func (r *schedule) next(now time.Time, aliases []string, due func(alias string) (time.Time, bool)) (chosen string) {
	earlier, earliest := r.notBefore, now
	r.notBefore = map[string]time.Time{}
	for _, alias := range aliases {
		r.notBefore[alias] = earlier[alias]
		if earlier[alias].IsZero() {
			r.notBefore[alias] = now.Add(plan.DefaultEvery)
		}
		from, wanted := due(alias)
		from = later(from, r.notBefore[alias])
		if wanted && from.Before(earliest) && !now.Before(r.rested) {
			chosen, earliest = alias, from
		}
	}
	return chosen
}

// ran records a run for which Postgres worked so long, and after which its index is to pause.
func (r *schedule) ran(now time.Time, alias string, worked, pause time.Duration) {
	r.rested, r.notBefore[alias] = now.Add(healRest*worked), now.Add(pause)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// healing is one run of the default schedule.
type healing struct {
	sweep bool
	// worked is Postgres's time, and waited is set if a transaction or a replica held it up.
	worked atomic.Int64
	waited atomic.Bool
	pacing sync.Mutex
}

// spent makes a sweep's workers pause one after the other, so that they share its pace.
func (h *healing) spent(ctx context.Context, worked time.Duration) {
	h.worked.Add(int64(worked))
	if h.sweep {
		h.pacing.Lock()
		defer h.pacing.Unlock()
		worker.Sleep(ctx, sweepPace*worked)
	}
}

func (v *Verifier) runSchedule(ctx context.Context, kind string, due dueFunc, run func(context.Context, string, *healing) (pause time.Duration, err error)) {
	failed := func(alias string) worker.Task {
		return worker.Task{
			Subject: fmt.Sprintf("the scheduled %s of index %s", kind, alias), Code: "verify_failed", Health: model.Degraded,
			Fix: fmt.Sprintf("Drift goes unnoticed meanwhile. waldex tries again; `waldex verify %s` does so now.", alias),
		}
	}
	var r schedule
	failures := map[string]int{}
	clearFailures := func(over func(alias string) bool) {
		for alias := range failures {
			if over(alias) {
				v.term.Problems.Clear(failed(alias))
				delete(failures, alias)
			}
		}
	}
	defer clearFailures(func(string) bool { return true })
	for worker.Sleep(ctx, tick.Next(healEvery)) {
		state, began := v.term.State(), time.Now()
		aliases := v.healed(state)
		clearFailures(func(alias string) bool {
			from, wanted := due(state, alias)
			return !slices.Contains(aliases, alias) || !wanted || from.After(began)
		})
		alias := r.next(began, aliases, func(alias string) (time.Time, bool) { return due(state, alias) })
		if alias == "" {
			continue
		}
		h := &healing{}
		pause, err := run(ctx, alias, h)
		r.ran(time.Now(), alias, time.Duration(h.worked.Load()), pause)
		if err == nil {
			clearFailures(func(failing string) bool { return failing == alias })
		} else if ctx.Err() == nil && !errors.Is(err, errCancelled) && !h.waited.Load() {
			failures[alias]++
			if failures[alias] >= healFailures {
				v.term.Problems.Fail(failed(alias), began, err)
			}
		}
	}
}

var errSlowSample = fmt.Errorf("it took more than %v; index the columns that the definition joins on", sampleTimeout)

func (v *Verifier) healSample(ctx context.Context, alias string, h *healing) (time.Duration, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, sampleTimeout, errSlowSample)
	defer cancel()
	_, err := v.verifyIndex(ctx, alias, verify.Options{Sample: plan.DefaultSample, Repair: true}, occasion{scheduled: true, healing: h})
	return plan.DefaultEvery, err
}

func (v *Verifier) healSweep(ctx context.Context, alias string, h *healing) (time.Duration, error) {
	h.sweep = true
	results, err := v.verifyIndex(ctx, alias, verify.Options{Repair: true}, occasion{scheduled: true, healing: h})
	if errors.Is(err, errCancelled) || slices.ContainsFunc(results, func(r verify.Result) bool { return r.Repaired < r.Drift() }) {
		return reloadAgainAfter, err
	}
	return plan.DefaultEvery, err
}
