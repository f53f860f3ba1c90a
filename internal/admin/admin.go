package admin

import (
	"context"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Sources are the member's databases.
type Sources interface {
	Has(source string) bool
	Connected(source string) bool
	Clock(source string) model.Moment
	Check(ctx context.Context, source string) error
	CheckReplica(ctx context.Context, source string) error
	Review(ctx context.Context, source string) error
	Fence(ctx context.Context, source string) error
	Adoption(ctx context.Context, source string, adopt bool) (*raftstate.ClaimSlot, error)
	LetGo(ctx context.Context, database string, period time.Duration) error
	TearDown(ctx context.Context, slotOnly bool) (left, failed error)
}

// Planner resolves definitions against the catalogs.
type Planner interface {
	Catalog(ctx context.Context, source string, request plan.Request) (*plan.Catalog, error)
	Plan([]*plan.Definition, plan.Catalogs) ([]plan.Built, []*plan.Table, error)
	CanPublish(ctx context.Context, source string, catalog *plan.Catalog, plans []*plan.Index) error
}

// Reconciler moves aliases.
type Reconciler interface {
	Sync(context.Context, model.GenerationID) error
	Drifted(context.Context, []*raftstate.Generation) []*raftstate.Generation
	Aliases(model.GenerationID) worker.AliasOutcome
}

// Counter counts the documents that a generation has.
type Counter interface {
	Indexed(ctx context.Context, state *raftstate.State, g *raftstate.Generation, tenant string) (int64, error)
	Served(context.Context, *raftstate.State, *raftstate.Generation) int64
}

// Forecaster counts the documents that a plan would give.
type Forecaster interface {
	Foresee(context.Context, *plan.Index, map[model.TableID]*plan.Table) (verify.Forecast, error)
}

// Workers is what commands need of the rest of the leader.
type Workers struct {
	Sources    Sources
	Planner    Planner
	Reconciler Reconciler
	Counter    Counter
	Forecaster Forecaster
	// Embedders are the names of the member's.
	Embedders []string
	Status    func() model.Status
	// Running is held for as long as any of them runs.
	Running sync.Locker
}

// Admin takes the commands of one term.
type Admin struct {
	term    *worker.Term
	targets *worker.Targets
	workers Workers
	// ordering is held while a command is judged and proposed.
	ordering  worker.Mutex
	refreshed refreshed
}

// New starts nothing.
func New(term *worker.Term, targets *worker.Targets, workers Workers) *Admin {
	return &Admin{term: term, targets: targets, workers: workers}
}
