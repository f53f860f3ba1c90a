package verifier

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
	"waldex/sink"
)

// A sample is spread over about sampledTenants tenants, and over mostSampledTenants if they are small.
const sampledTenants, mostSampledTenants = 10, 100

// compareTenants compares one schema or database after another, and then looks for documents that are
// no tenant's. Those of a tenant that is halted or cut off, or changes its tables meanwhile, count as unchecked.
func (c *check) compareTenants(ctx context.Context, options verify.Options, progress func(verify.Pass, int)) (verify.Result, error) {
	g := c.g
	parts, each := c.term.State().Parts(g), options
	others := sink.Routings{Not: []string{}}
	for _, part := range parts {
		others.Not = append(others.Not, part.Tenant)
	}
	if options.Sample > 0 {
		rand.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		parts = parts[:min(len(parts), mostSampledTenants)]
		each.Sample = (options.Sample-1)/max(1, min(len(parts), sampledTenants)) + 1
	}
	var results []verify.Result
	var last *check
	var checked int64
	run := func(of *check, among sink.Routings, options verify.Options) error {
		subject, err := of.subject(c.term.State())
		if err != nil {
			return err
		}
		subject.Progress, subject.Among = progress, among
		subject.IsTenant = func(routing string) bool { return c.term.State().Part(g, routing) != nil }
		defer c.term.Problems.Clear(of.held())
		result, err := c.comparer.Run(ctx, subject, options)
		if err == nil {
			results, checked = append(results, result), checked+result.Checked
		}
		return err
	}
	for _, part := range parts {
		state := c.term.State()
		if part = state.Part(g, part.Tenant); part == nil {
			continue
		}
		tenant := &check{Verifier: c.Verifier, g: g.AsTenant(part), occasion: c.occasion}
		err := replication.ErrTableChanged
		switch {
		case part.Held() || c.term.Problems.CutOff(part):
		case options.Against != "": // which takes no rows, so that any tenant's plan serves for the whole index
			if err := run(tenant, sink.Routings{}, options); err != nil {
				return verify.Result{}, err
			}
			return results[0], nil
		default:
			err = run(tenant, sink.Routings{Only: part.Tenant}, each)
		}
		switch now := c.term.State().Part(g, part.Tenant); {
		case err == nil:
			last = tenant
		case ctx.Err() == nil && (errors.Is(err, replication.ErrTableChanged) || now == nil || now.Held()):
			results = append(results, verify.Result{Unchecked: max(1, state.RootRows(part))})
		default:
			return verify.Result{}, fmt.Errorf("tenant %s: %w", plan.Show(part.Tenant), err)
		}
		if options.Sample > 0 && checked >= int64(options.Sample) {
			break
		}
	}
	if last != nil {
		if err := run(last, others, options); err != nil {
			return verify.Result{}, err
		}
	}
	result := verify.Merge(results)
	result.Name, result.Generation, result.Against = g.Alias(), g.Name(), options.Against
	return result, nil
}

// sourceNames lists those that the compared documents' rows are in.
func (c *check) sourceNames() (names []string) {
	for _, p := range c.term.State().Plans(c.g) {
		names = append(names, p.Sources()...)
	}
	if c.g.HasParts() {
		names = slices.DeleteFunc(names, c.term.Problems.DatabaseCutOff)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// holderOf gives a generation as the tenant has it whose id this is.
func holderOf(state *raftstate.State, g *raftstate.Generation, id model.DocumentID) (*raftstate.Generation, error) {
	if !g.HasParts() {
		return g, nil
	}
	switch part, err := worker.PartOfID(state, g, id); {
	case err != nil:
		return nil, err
	case part.Held():
		return nil, model.Problemf("index_building", "`waldex status` shows how far that has come.", "%s: tenant %s is waiting for its tables", worker.Subject(g), plan.Show(part.Tenant))
	default:
		return g.AsTenant(part), nil
	}
}
