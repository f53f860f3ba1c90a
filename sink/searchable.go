package sink

import (
	"context"
	"encoding/json"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Searchable is a target that keeps documents, and gives applications aliases to search them by.
type Searchable interface {
	Aliaser
	Reader
	Remover
	ShardReader
	// Check tests that the target answers, and is of a version that waldex supports.
	Check(context.Context) error
	Refresh(context.Context, Generation) error
	// RefreshAll is Refresh in a few requests. It does not say which generation an error is about.
	RefreshAll(context.Context, []Generation) error
	// Try finds which of some documents a plan's mapping refuses, and leaves nothing behind.
	// The fields that an existing generation has mapped count too.
	Try(ctx context.Context, index *plan.Index, existing *Generation, documents []model.Document) ([]Misfit, error)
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
	EachAddress(ctx context.Context, name string, among Routings, sample int, visit func([]Address) error) error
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
	LacksShard(context.Context, Generation) (bool, error)
	AwaitSegments(context.Context, Generation) error
}

// Aliases says what Point is to do besides pointing the plan's own names.
type Aliases struct {
	// Tenants get an alias each. One that has had an alias keeps it.
	Tenants []string
	// Existing is for tenants that are schemas or databases, and is sorted. Any other loses its alias.
	Existing []string
	// Moved are the tenants whose aliases point at Next.
	Next  *Generation
	Moved []string
	// Adopt takes names from another waldex cluster's indexes, and Replace from
	// anything. An index that has such a name is cloned before it gives way.
	Adopt, Replace bool
}

// Routings selects documents: those with Only one routing, or with any that is Not listed. The zero value selects all.
type Routings struct {
	Only string
	Not  []string
}

// Displaced is a name that something else has, and what a search of it finds.
type Displaced struct {
	Name string
	// Tenant is empty for the main alias.
	Tenant    string
	Documents int64
}

// Address is where a document lies.
type Address struct {
	ID      model.DocumentID `json:"_id"`
	Routing string           `json:"_routing,omitempty"`
}

// Copy is what an index holds under an id. Its Version is 0 if that is nothing.
type Copy struct {
	Address
	Index   string
	Version model.Version
	// Body is without _waldex. It is nil for a tombstone.
	Body []byte
	// IndexedAt is zero unless waldex wrote it.
	IndexedAt time.Time
}

// Written selects documents and tombstones that were written at a version and a
// time from which on, and at or below UpTo.
type Written struct {
	Version, UpTo model.Version
	Time          time.Time
}

// Misfit is a document that an index would not hold. Its Cause quotes no value.
type Misfit struct {
	ID    model.DocumentID
	Cause string
}
