package leader

import (
	"context"
	"errors"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// begin gives an empty cluster the file's definitions. It changes nothing in
// Postgres or OpenSearch, and waits for a database that is down. Its error is
// one that only another file, or an operator, can mend.
func (t *tenure) begin(ctx context.Context) (refusal error) {
	if t.Store.State().Started() {
		return nil
	}
	// attempt tries again unless the failure is a refusal.
	attempt := func(at trouble, do func(context.Context) error) bool {
		t.retry(ctx, at, func(ctx context.Context) error {
			err := do(ctx)
			if needsOperator(err) {
				refusal, err = err, nil
			}
			return err
		})
		return refusal == nil && ctx.Err() == nil
	}

	catalogs, requests := plan.Catalogs{}, plan.Requests(t.Definitions)
	names := slices.Sorted(maps.Keys(requests))
	for _, name := range names {
		if !attempt(sourceTrouble(name), func(ctx context.Context) (err error) {
			if err = t.sources[name].check(ctx); err == nil {
				err = unmet(t.Sources[name].CheckReplica(ctx))
			}
			if err == nil {
				catalogs[name], err = t.Sources[name].Catalog(ctx, requests[name])
			}
			return err
		}) {
			return refusal
		}
	}

	first := &raftstate.Define{}
	var plans []*plan.Index
	for _, definition := range t.Definitions {
		p, err := plan.Build(definition, catalogs)
		refusal = errors.Join(refusal, err)
		plans, first.First = append(plans, p), append(first.First, raftstate.Planned{Definition: definition, Plan: p})
	}
	if refusal != nil {
		return refusal
	}
	for _, name := range names {
		uses := usesOf(name, catalogs[name], plans)
		for _, use := range uses {
			first.Tables = append(first.Tables, use.Table)
		}
		if !attempt(sourceTrouble(name), func(ctx context.Context) error { return t.sources[name].canPublish(ctx, uses) }) {
			return refusal
		}
	}
	for i, definition := range t.Definitions {
		for _, target := range definition.Targets() {
			if err := t.checkTarget(ctx, target, plans[i]); err != nil {
				return err
			}
		}
	}
	if t.propose(first) == nil {
		t.Logger.Info("started from the file's definitions", "indexes", len(plans), "tables", len(first.Tables))
	}
	return nil
}

// checkTarget lets an OpenSearch that is down pass: the rows can be loaded meanwhile.
func (t *tenure) checkTarget(ctx context.Context, name string, p *plan.Index) error {
	if hook := t.Webhooks[name]; hook != nil {
		return hook.CheckSecret() // no state of a receiver is a reason to keep the other targets waiting
	}
	ctx, cancel := context.WithTimeout(ctx, 2*lastBackoff)
	defer cancel()
	target, err := t.target(name)
	if err == nil {
		err = target.Check(ctx)
	}
	if err == nil {
		err = target.CheckIndex(ctx, p)
	}
	if err == nil {
		_, err = target.CheckURLs(ctx)
	}
	if !needsOperator(err) {
		return nil
	}
	return err
}

func needsOperator(err error) bool {
	_, is := errors.AsType[*model.Problem](err)
	return is
}
