package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// raiseEvery is how often the members are asked, while one of them has an older release.
const raiseEvery = time.Second

// Members are those of the cluster.
type Members interface {
	// Behind lists those that do not answer that they read a format.
	Behind(context.Context, model.Format) []string
}

// Raise takes the cluster to the next format, once every member can follow.
func (a *Admin) Raise(ctx context.Context, members Members, definitions []*plan.Definition) {
	pending := worker.Task{Subject: "the upgrade", Health: model.Degraded}
	defer a.term.Problems.Clear(pending)
	for next := a.term.State().Format() + 1; next <= raftstate.Format && ctx.Err() == nil; worker.Sleep(ctx, raiseEvery) {
		if behind := members.Behind(ctx, next); len(behind) > 0 {
			what := fmt.Sprintf("it waits for %s: `apply`, the new defaults and the correction of documents are held back", strings.Join(behind, ", "))
			a.term.Problems.Fail(pending, time.Now(), worker.UpgradePending(what))
			continue
		}
		if len(definitions) == 0 {
			a.term.Problems.Fail(pending, time.Now(), worker.UpgradePending("it needs the indexes in the leader's file, to see which keep their tombstones"))
			continue
		}
		raise := &raftstate.Raise{To: next}
		for _, definition := range definitions {
			if !definition.HardDeletes {
				raise.Tombstones = append(raise.Tombstones, definition.Name)
			}
		}
		if a.term.ProposeIn(next, raise) == nil {
			a.term.Logger.Info("raised the cluster's data format", "format", next)
			return
		}
	}
}

// replanTimeout bounds the wait for plans whose source may be down.
const replanTimeout = 10 * time.Second

// awaitUpgradedPlans keeps what an upgrade is about to change from being taken for a change of the file.
func (a *Admin) awaitUpgradedPlans(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, replanTimeout)
	defer cancel()
	due := func(g *raftstate.Generation) bool {
		return g.Plan.Inherited && g.Halt == nil && !slices.ContainsFunc(g.Sources, a.down)
	}
	// After a time-out the comparison shows the difference, which is true.
	_, _ = a.term.Await(ctx, raftstate.Structure, func(s *raftstate.State) bool { return !slices.ContainsFunc(s.Current(), due) })
}
