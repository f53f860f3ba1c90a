package simulation

import (
	"context"
	"errors"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/sink"
)

// comparer stands in for package verify, which joins in SQL. It asks the same of the verifier.
type comparer struct{ *simulation }

func (c comparer) Run(ctx context.Context, subject verify.Subject, options verify.Options) (result verify.Result, err error) {
	wrong, err := c.look(ctx, subject)
	if result.Stale = int64(len(wrong)); err != nil || wrong == nil || !options.Repair {
		return result, err
	}
	var blocking []sink.Copy
	err = subject.Target.Get(ctx, subject.Index, wrong, func(i int, found sink.Copy) {
		// Where there is nothing, the index may still remember a version.
		if found.Address = wrong[i]; found.Version == 0 || found.Version > subject.Version() {
			blocking = append(blocking, found)
		}
	})
	if err == nil && blocking != nil {
		err = subject.Evict(ctx, blocking)
	}
	if err = errors.Join(err, subject.Rewrite(wrong)); err != nil {
		return result, err
	}
	left, err := c.look(ctx, subject)
	result.Repaired = int64(len(slices.DeleteFunc(wrong, func(at sink.Address) bool { return slices.Contains(left, at) })))
	c.locked(func() { c.saw["a repair"] += int(result.Repaired) })
	return result, err
}

// look gives the addresses that lack a commit from before the call.
func (c comparer) look(ctx context.Context, subject verify.Subject) (wrong []sink.Address, err error) {
	var from model.LSN
	c.locked(func() { from = c.postgres.end() })
	if err := subject.CatchUp(ctx); err != nil {
		return nil, err
	}
	c.locked(func() {
		c.checkFresh("the verifier has waited for it", subject.Index.Name(), from, false)
		wrong = c.stale(subject.Index.Name(), from, false)
	})
	return wrong, nil
}

// Foresee leaves out filters, and gives no sample.
func (c comparer) Foresee(ctx context.Context, p *plan.Index, _ map[model.TableID]*plan.Table) (verify.Forecast, error) {
	return query(ctx, c.postgres, false, func() (verify.Forecast, error) {
		return verify.Forecast{Documents: int64(len(c.postgres.at(c.postgres.end()).rows[p.Key.Table.OID]))}, nil
	})
}

func (comparer) Explain(context.Context, verify.Subject, model.DocumentID) (verify.Explanation, error) {
	return verify.Explanation{}, errors.ErrUnsupported
}
