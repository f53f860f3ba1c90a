package admin

import (
	"context"
	"errors"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Bootstrap gives an empty cluster its first definitions. It changes nothing in Postgres or
// in a target, and waits for a database that is down. Its error is one that only another
// file, or an operator, can fix.
func (a *Admin) Bootstrap(ctx context.Context, definitions []*plan.Definition) error {
	if a.term.State().Started() {
		return nil
	}
	if len(definitions) == 0 {
		return &plan.Error{Message: "indexes is required, with at least one index, until the cluster has started from a file"}
	}
	sources, planner := a.workers.Sources, a.workers.Planner
	catalogs, requests := plan.Catalogs{}, plan.Requests(definitions)
	names := slices.Sorted(maps.Keys(requests))
	err := a.retryOnEach(ctx, names, func(name string) (err error) {
		if err := sources.Check(ctx, followedAs(name, definitions)); err != nil {
			return err
		}
		if err := sources.CheckReplica(ctx, name); err != nil {
			return err
		}
		catalogs[name], err = planner.Catalog(ctx, name, requests[name])
		return err
	})
	if err != nil || ctx.Err() != nil {
		return err
	}
	built, tables, err := planner.Plan(definitions, catalogs)
	if err != nil {
		return err
	}
	err = a.retryOnEach(ctx, names, func(name string) error {
		return planner.CanPublish(ctx, name, catalogs[name], everyPlan(definitions, built))
	})
	if err != nil || ctx.Err() != nil {
		return err
	}

	first := &raftstate.Define{Tables: tables}
	silent := silentTargets{}
	for i, definition := range definitions {
		for _, target := range definition.Targets() {
			if err := a.checkTarget(ctx, target, built[i].Model, silent); err != nil {
				return err
			}
		}
		first.First = append(first.First, raftstate.Planned{Definition: definition, Plan: built[i].Model})
	}
	err = a.term.Propose(first)
	if errors.Is(err, model.ErrEntryTooLarge) {
		return model.Problemf("too_many_indexes", "Start with some of them, and add the others with `waldex apply`.",
			"the file's indexes cannot be started at once: %v", err)
	} else if err == nil {
		a.term.Logger.Info("started from the file's definitions", "indexes", len(built), "tables", len(tables))
	}
	return nil
}

// retryOnEach tries a step on each source until it succeeds or ctx ends. It gives up only on a refusal.
func (a *Admin) retryOnEach(ctx context.Context, sources []string, step func(source string) error) (refusal error) {
	for _, name := range sources {
		a.term.Retry(ctx, worker.SourceTask(name), func(context.Context) error {
			err := step(name)
			if model.IsProblem(err) {
				refusal, err = err, nil
			}
			return err
		})
		if refusal != nil || ctx.Err() != nil {
			break
		}
	}
	return refusal
}
