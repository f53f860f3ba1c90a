package sink

import (
	"context"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Target is where documents go. It is safe for concurrent use, and every call is idempotent.
type Target interface {
	// Diagnose tries the connection for `waldex check`, given the names of the target's indexes.
	Diagnose(ctx context.Context, indexes []string) []Finding
	// Accepts gives a *model.Problem if the target cannot take an index.
	Accepts(context.Context, *plan.Index) error
	// Compare lists what it takes to bring a generation to its next plan. It makes no
	// request for one without an Identity.
	Compare(ctx context.Context, gen Generation, next *plan.Index) ([]plan.Change, error)
	// Fit is the target's [plan.Fit]. It makes no request.
	Fit(made, next *plan.Index) error

	// Create makes a generation, set up for a build, and gives its identity. It gives
	// [ErrTaken] if the generation's number cannot be had.
	Create(context.Context, Generation) (identity string, err error)
	// Issued reports whether an identity can be one that Create gave.
	Issued(identity string) bool
	// Examine says what the target has of a generation, and puts back what only waldex uses.
	Examine(context.Context, Generation) (Found, error)
	// Drifted says of each generation whether Examine or Point may have work to do. It
	// changes nothing, and its number of requests does not follow that of the generations.
	Drifted(context.Context, []Wanted) ([]bool, error)
	// Configure gives a generation what its plan has beyond the earlier one.
	Configure(ctx context.Context, gen Generation, earlier *plan.Index) error
	// Finish ends a build.
	Finish(context.Context, Generation) error
	// Drop removes a generation, and does nothing if that is gone.
	Drop(context.Context, Generation) error

	// NewBatch starts a batch, which must end with Flush. It retries until ctx ends.
	NewBatch(ctx context.Context, gen Generation, lane model.Lane, version model.Version) *Batch
	// Refresh makes all that was acknowledged visible.
	Refresh(context.Context, Generation) error
	// Problem says what holds up a generation's batches at this moment, or is nil.
	Problem(Generation) *model.Problem
	// Unreachable gives the problem's code and the advice for a call that did not get through.
	Unreachable() (code, fix string)

	// Searchable is nil for a target that cannot be read back.
	Searchable() Searchable
	Close()
}

// Wanted is how the log wants a generation to stand in its target.
type Wanted struct {
	Generation
	// Aliases is nil unless it serves searches.
	Aliases *Aliases
}

// Finding is the outcome of one test, such as that of the subject "OpenSearch".
type Finding struct {
	Subject string
	// Err has one *model.Problem or more, if the test failed.
	Err      error
	Warnings []model.Problem
}
