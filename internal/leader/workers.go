package leader

import (
	"context"
	"maps"
	"slices"
	"sync"

	"waldex/internal/admin"
	"waldex/internal/audit"
	"waldex/internal/embedder"
	"waldex/internal/health"
	"waldex/internal/indexer"
	"waldex/internal/ingest"
	"waldex/internal/model"
	"waldex/internal/reconcile"
	"waldex/internal/schema"
	"waldex/internal/verifier"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Workers are those of one term. The exported ones take commands.
type Workers struct {
	Admin    *admin.Admin
	Verifier *verifier.Verifier

	// leading ends with the term, or at a reload.
	leading context.Context
	term    *worker.Term
	monitor *health.Monitor
	loops   []func(context.Context)
	// running is held while the loops run.
	running sync.Mutex
}

// newWorkers makes each worker after those that it calls.
func (l *Leader) newWorkers(leading context.Context, c Config, t Term) *Workers {
	term := &worker.Term{
		Log: log{c.Store, t.Raft}, Cluster: t.Cluster, Number: t.Number, Recovered: t.Recovered,
		Problems: worker.NewProblems(c.Logger), Logger: c.Logger,
	}
	catalogs, streams := map[string]schema.Database{}, map[string]ingest.Database{}
	for name, source := range c.Sources {
		catalogs[name], streams[name] = source, source
	}
	w := &Workers{leading: leading, term: term}

	targets := worker.NewTargets(term, c.Targets)
	planner := schema.New(term, catalogs, targets)
	ingester := ingest.New(term, streams, planner, targets, c.Meters)
	reconciler := reconcile.New(term, targets)
	writer := indexer.New(term, targets, ingester, reconciler, c.Meters)
	w.Verifier = verifier.New(term, targets, c.SQL, ingester, reconciler, writer)
	auditor := audit.New(term, targets, reconciler, w.Verifier)
	w.monitor = health.NewMonitor(term, targets, ingester, reconciler, w.Verifier)
	w.Admin = admin.New(term, targets, admin.Workers{
		Sources: ingester, Planner: planner, Reconciler: reconciler, Counter: auditor, Forecaster: w.Verifier,
		Embedders: slices.Collect(maps.Keys(c.Embedders)), Status: func() model.Status { return l.Status(0) }, Running: &w.running,
	})

	w.loops = []func(context.Context){
		ingester.Run, reconciler.Run, writer.Run, w.Verifier.Run, auditor.Run, embedder.New(term, c.Embedders).Run,
		func(ctx context.Context) { w.Admin.Raise(ctx, t.Raft, c.Definitions) },
		func(ctx context.Context) { w.monitor.Notify(ctx, c.Notifier, c.ClusterStatus) },
	}
	return w
}

// log is the store and the raft term, as a worker.Log.
type log struct {
	*raftstate.Store
	raft Raft
}

func (l log) Append(entry []byte) (wait func() error) { return l.raft.Propose(entry) }

func (l log) ConfirmLeadership() error { return l.raft.Verify() }
