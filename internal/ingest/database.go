package ingest

import (
	"context"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// Database is what ingesting takes of a server. [Postgres] gives the real one.
type Database interface {
	Check(context.Context) ([]replication.Finding, error)
	CheckReplica(context.Context) []replication.Finding
	Inspect(context.Context) (replication.Server, error)
	Follows(model.Origin)
	Commits(context.Context) (replication.Commits, error)

	Slot() string
	HasSlot(ctx context.Context, name string) (bool, error)
	CreateSlot(ctx context.Context, owner replication.Owner, waiting func(what string)) (model.LSN, error)
	Evict(context.Context, replication.Owner) error
	DropSlot(context.Context) error
	Publish(context.Context, []replication.Use) error
	DropPublication(context.Context) error

	Open(ctx context.Context, owner replication.Owner, inspected model.Origin) (Stream, error)
	Fence(ctx context.Context, content string) error
	Lag(context.Context) (replication.Lag, error)
	AwaitVisible(ctx context.Context, waiting func(what string)) error
	AwaitCommits(ctx context.Context, xids []uint32, waiting func(what string)) error

	Estimate(context.Context, *plan.Table) int64
	ReadChunk(ctx context.Context, request replication.ChunkRequest, visit func(values [][]byte) error) (replication.Chunk, error)
	ReadWhole(ctx context.Context, table *plan.Table, columns []model.ColumnNum, visit func(*model.Snapshot, [][][]byte) error) error
	ReadKeys(ctx context.Context, table *plan.Table, columns []model.ColumnNum, keys [][]model.Value,
		after model.LSN, waiting func(what string), visit func(values [][]byte) error) error
	Ask(context.Context, replication.Asking) error
}

// Stream is a *replication.Stream.
type Stream interface {
	Receive(context.Context) (replication.Message, error)
	Confirm(model.LSN)
	AwaitConfirmed(context.Context, model.LSN) error
	AwaitStandbys(ctx context.Context, xids []uint32, waiting func(what string)) error
	Close()
}

// Postgres is a real server as a Database.
type Postgres struct{ *replication.Source }

// Open starts the stream at the slot's confirmed position.
func (p Postgres) Open(ctx context.Context, owner replication.Owner, inspected model.Origin) (Stream, error) {
	return p.Stream(ctx, owner, inspected)
}
