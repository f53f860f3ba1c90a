package verifier

import (
	"context"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// querySample is how many rows show whether an index that SQL defines is short.
const querySample = 1000

// EstimateMissing asks Postgres for a sample of a generation's documents, and gives
// how many its index then seems to lack.
func (v *Verifier) EstimateMissing(ctx context.Context, state *raftstate.State, g *raftstate.Generation) (int64, error) {
	sampler := &check{Verifier: v, g: g}
	defer v.term.Problems.Clear(sampler.held())
	subject, err := sampler.subject(state)
	if err != nil {
		return 0, err
	}
	subject.Progress = func(verify.Pass, int) {}
	result, err := v.comparer.Run(ctx, subject, verify.Options{Sample: querySample})
	return result.Missing * max(subject.Rows, querySample) / querySample, err
}

// Foresee asks Postgres how many documents a plan gives.
func (v *Verifier) Foresee(ctx context.Context, p *plan.Index, tables map[model.TableID]*plan.Table) (verify.Forecast, error) {
	if err := v.requireSources(p); err != nil {
		return verify.Forecast{}, err
	}
	return v.comparer.Foresee(ctx, p, tables)
}

func (v *Verifier) requireSources(p *plan.Index) error {
	for _, name := range p.Sources() {
		if !v.sources.Has(name) {
			return worker.UnknownSource(name)
		}
	}
	return nil
}
