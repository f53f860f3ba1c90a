package health

import (
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/replication"
)

// Sources are the member's databases.
type Sources interface {
	Has(source string) bool
	Lag(source string, stored model.LSN) (replication.Lag, time.Duration)
	Clock(source string) model.Moment
	Estimate(model.TableID) int64
}

// Reconciler knows which aliases could not be had.
type Reconciler interface {
	Aliases(model.GenerationID) worker.AliasOutcome
}

// Verifier knows the comparisons that are under way.
type Verifier interface {
	Jobs(alias string) []model.Job
}

// Monitor is what a leader knows beyond the log, for one term.
type Monitor struct {
	term       *worker.Term
	targets    *worker.Targets
	sources    Sources
	reconciler Reconciler
	verifier   Verifier
	paces      paces
}

// NewMonitor starts nothing.
func NewMonitor(term *worker.Term, targets *worker.Targets, sources Sources, reconciler Reconciler, verifier Verifier) *Monitor {
	return &Monitor{term: term, targets: targets, sources: sources, reconciler: reconciler, verifier: verifier}
}
