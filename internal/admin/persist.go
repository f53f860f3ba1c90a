package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// scope gives the generations that a call waits for.
type scope func(*raftstate.State) []*raftstate.Generation

// persist makes attempts until one succeeds, ctx ends, or what it waits for needs an operator.
func (a *Admin) persist(ctx context.Context, awaited scope, attempt func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go a.cancelIfBlocked(ctx, awaited, cancel)

	err := attempt(ctx)
	for err != nil && !worker.IsBlocked(err) && !errors.Is(err, ErrAmbiguous) && !errors.Is(err, worker.ErrUnknown) && worker.Sleep(ctx, 2*worker.FirstBackoff) {
		err = attempt(ctx)
	}
	switch cause := context.Cause(ctx); {
	case err == nil || cause == nil:
		return err
	case model.IsProblem(cause):
		return cause
	default:
		return fmt.Errorf("%s: %w", a.waitingFor(), cause)
	}
}

// cancelIfBlocked heeds only what was found after the call: the operator may
// have fixed the cause of an earlier finding a moment ago.
func (a *Admin) cancelIfBlocked(ctx context.Context, awaited scope, cancel context.CancelCauseFunc) {
	called := time.Now()
	for more := true; more; more = worker.Sleep(ctx, 2*worker.FirstBackoff) {
		state := a.term.State()
		if state.TornDown {
			cancel(worker.TornDown())
		}
		for _, r := range a.term.Problems.List() {
			if r.Blocking.After(called) && (!state.Started() || slices.ContainsFunc(awaited(state), r.Task.Concerns)) {
				cancel(&r.Problem)
			}
		}
	}
}

// waitingFor says what a wait that has run out of time was held up by.
func (a *Admin) waitingFor() string {
	status := a.workers.Status()
	var reasons []string
	for _, problem := range status.Problems {
		reasons = append(reasons, problem.Message)
	}
	for _, job := range status.Jobs {
		reasons = append(reasons, fmt.Sprintf("%s of %s at %d of about %d", job.Kind, job.Subject, job.Done, job.Total))
	}
	for _, index := range status.Indexes {
		if index.Pending > 0 {
			reasons = append(reasons, fmt.Sprintf("index %s has about %d documents to write", index.Name, index.Pending))
		}
		if index.VectorsPending != nil && *index.VectorsPending > 0 {
			reasons = append(reasons, fmt.Sprintf("index %s waits for %d vectors", index.Name, *index.VectorsPending))
		}
	}
	if reasons == nil {
		return "the stream has not reached that position"
	}
	return strings.Join(reasons, "; ")
}
