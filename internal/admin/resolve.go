package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// resolve plans the definitions against the catalogs as they are now.
func (a *Admin) resolve(ctx context.Context, state *raftstate.State, definitions []*plan.Definition) ([]plan.Built, []*plan.Table, plan.Catalogs, error) {
	planner := a.workers.Planner
	catalogs, requests := plan.Catalogs{}, plan.Requests(definitions)
	names := slices.Sorted(maps.Keys(requests))
	for _, name := range names {
		err := a.awaitSource(ctx, state, followedAs(name, definitions))
		if err == nil {
			catalogs[name], err = planner.Catalog(ctx, name, requests[name])
		}
		if err != nil {
			return nil, nil, nil, err
		}
	}
	built, tables, err := planner.Plan(definitions, catalogs)
	for i := 0; i < len(names) && err == nil; i++ {
		err = planner.CanPublish(ctx, names[i], catalogs[names[i]], everyPlan(definitions, built))
	}
	return built, tables, catalogs, err
}

// followedAs names a source of the file as the log knows it.
func followedAs(name string, definitions []*plan.Definition) string {
	if plan.OnlyLists(name, definitions) {
		return model.ServerSource(name)
	}
	return name
}

// reconnectTimeout gives a stream time to open again, as it does after the schema
// change that an apply often follows.
const reconnectTimeout = 10 * time.Second

// awaitSource fails unless a source is fit to be planned against.
func (a *Admin) awaitSource(ctx context.Context, state *raftstate.State, name string) error {
	sources := a.workers.Sources
	if !sources.Has(name) {
		return model.Problemf("source_unconfigured", "Put it in every member's file, and have each read it with `systemctl reload waldex` or SIGHUP.",
			"the leader's settings have no source %s", model.FileSource(name))
	} else if state.Sources[name] == nil {
		return sources.Check(ctx, name)
	}
	ctx, cancel := context.WithTimeout(ctx, reconnectTimeout)
	defer cancel()
	for !sources.Connected(name) {
		if !worker.Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("%s: %w; `waldex status` says why", plan.SourceSubject(name), worker.ErrNotConnected)
		}
	}
	return nil
}

// silentTargets have let a command's question time out. It does not wait for them again, index after index.
type silentTargets map[string]bool

// checkTarget lets a target that is down pass: the rows can be loaded meanwhile.
func (a *Admin) checkTarget(ctx context.Context, name string, p *plan.Index, silent silentTargets) error {
	if silent[name] {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*worker.LastBackoff)
	defer cancel()
	target, err := a.targets.Require(name)
	if err == nil {
		err = target.Accepts(ctx, p)
	}
	if !model.IsProblem(err) {
		silent[name] = ctx.Err() != nil
		return nil
	}
	return err
}
