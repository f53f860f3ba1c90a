package check

import (
	"context"
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/internal/node"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/sink"
)

const (
	// sampleRows is how many of a table's first rows the documents to try are drawn from.
	sampleRows = 20_000
	// readPatience ends the reading of a table that is locked, or of slow joins.
	readPatience = 30 * time.Second
)

// sample builds some real documents. What keeps it from that is a warning, since
// the node waits such things out.
func (r *Report) sample(ctx context.Context, index *plan.Index, catalogs plan.Catalogs, sources node.Sources) verify.Forecast {
	tables, catalogs := map[model.TableID]*plan.Table{}, plan.WithDatabases(catalogs)
	for id := range plan.Uses(index) {
		tables[id] = catalogs[id.Source].Tables[id.OID]
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	forecast, err := verify.Foresee(ctx, index, tables, sources, sampleRows)
	if err != nil {
		r.warn(model.Problem{
			Code: "documents_untried", Message: fmt.Sprintf("index %s: no document could be built to try: %v", index.Name, err),
			Fix: "Fix that, and run `waldex check` again.",
		})
		return verify.Forecast{}
	}
	return forecast
}

// try fails if most of the documents would be rejects, and warns if some would.
func (r *Report) try(ctx context.Context, target sink.Searchable, index *plan.Index, forecast verify.Forecast) error {
	misfits, err := target.Try(ctx, index, nil, forecast.Sample)
	if err != nil || misfits == nil && forecast.Failed == 0 {
		return sink.Explain(err)
	}
	rows, kept := forecast.Documents+forecast.Failed, forecast.Without(len(misfits))
	problem := &model.Problem{
		Code:    "documents_unfit",
		Message: fmt.Sprintf("index %s: about %d of %d documents would be rejects", index.Name, rows-kept, rows),
		Fix:     "Some rows have no id, or where fails on them: correct id or where, or the rows.",
	}
	if misfits != nil {
		problem.Message += fmt.Sprintf(", such as %s: %s", plan.Show(string(misfits[0].ID)), misfits[0].Cause)
		problem.Fix = fmt.Sprintf("Correct the mappings or the fields, or the rows. `waldex preview %s ID` shows a document.", index.Name)
	}
	if 2*kept < rows {
		return problem
	}
	r.warn(*problem)
	return nil
}
