package verifier

import (
	"context"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/replication"
)

// Comparer is what package verify does by joining in SQL. [Postgres] is the real one.
type Comparer interface {
	Run(context.Context, verify.Subject, verify.Options) (verify.Result, error)
	Explain(context.Context, verify.Subject, model.DocumentID) (verify.Explanation, error)
	Foresee(context.Context, *plan.Index, map[model.TableID]*plan.Table) (verify.Forecast, error)
}

// Postgres is the member's databases, by name.
type Postgres map[string]*replication.Source

// Run compares a generation with the databases.
func (p Postgres) Run(ctx context.Context, subject verify.Subject, options verify.Options) (verify.Result, error) {
	subject.Sources = p
	return verify.Run(ctx, subject, options)
}

// Explain looks at one id.
func (p Postgres) Explain(ctx context.Context, subject verify.Subject, id model.DocumentID) (verify.Explanation, error) {
	subject.Sources = p
	return verify.Explain(ctx, subject, id)
}

// Foresee reads all of a plan's root rows.
func (p Postgres) Foresee(ctx context.Context, index *plan.Index, tables map[model.TableID]*plan.Table) (verify.Forecast, error) {
	return verify.Foresee(ctx, index, tables, p, 0)
}
