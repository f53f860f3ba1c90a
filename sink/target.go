package sink

import (
	"context"
	"encoding/json"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Target is where documents go. It is safe for concurrent use, and every call is safe to repeat.
type Target interface {
	// Accepts gives a *model.Problem if the target cannot take an index.
	Accepts(context.Context, *plan.Index) error
	// Compare lists what it takes to bring a generation to its next plan.
	Compare(ctx context.Context, gen Generation, next *plan.Index) ([]plan.Change, error)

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
	// Trouble says what holds up a generation's batches at this moment, or is nil.
	Trouble(Generation) *model.Problem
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

// Searchable is a target that keeps documents, and gives applications aliases to search them by.
type Searchable interface {
	Aliaser
	Reader
	Remover
	ShardReader
	// Check tests that the target answers, and is of a version that waldex supports.
	Check(context.Context) error
	Refresh(context.Context, Generation) error
	// Try finds which of some documents a plan's mapping refuses, and leaves nothing behind.
	Try(ctx context.Context, index *plan.Index, amends *Generation, documents []model.Document) ([]Misfit, error)
}

// Aliaser moves the names that applications search.
type Aliaser interface {
	Point(context.Context, Generation, Aliases) (taken int, err error)
	Unpoint(context.Context, Generation) error
	WouldDisplace(ctx context.Context, gen Generation, tenants []string) ([]Displaced, error)
}

// Reader reads documents back.
type Reader interface {
	Get(ctx context.Context, gen Generation, addresses []Address, visit func(i int, found Copy)) error
	Find(ctx context.Context, name string, ids []model.DocumentID, bodies bool, visit func(Copy)) error
	EachAddress(ctx context.Context, name string, sample int, visit func([]Address) error) error
	EachWritten(ctx context.Context, gen Generation, w Written, visit func(id model.DocumentID, routing string) error) error
	Count(ctx context.Context, gen Generation, tenant string, query json.RawMessage) (int64, error)
	CountNewer(context.Context, Generation, model.Version) (int64, error)
	// AltersDocuments reports whether they may come back otherwise than they were sent.
	AltersDocuments(context.Context, Generation) (bool, error)
	Pipelines(context.Context, Generation) ([]string, error)
	Simulate(ctx context.Context, gen Generation, pipelines []string, documents []Copy) ([][]byte, error)
}

// Remover does what deletes need besides being sent.
type Remover interface {
	ShutOut(context.Context, Generation) error
	Evict(ctx context.Context, gen Generation, addresses []Address, present func() model.Version) error
	EachTombstone(ctx context.Context, gen Generation, visit func([]Address) error) error
	Purge(ctx context.Context, gen Generation, olderThan time.Duration) (int, error)
	PurgeAll(context.Context, Generation) (int, error)
	RemoveTombstones(ctx context.Context, alias string, ours func(Stamp) bool) (int, error)
}

// ShardReader says where an index's shards and their replicas stand.
type ShardReader interface {
	Shards(ctx context.Context, names []string) (map[string]model.Shards, error)
	SyncsLater(context.Context, Generation) (bool, error)
	Copying(context.Context, Generation) (bool, error)
	AwaitSegments(context.Context, Generation) error
}
