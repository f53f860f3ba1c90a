package verifier

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
	"waldex/sink"
)

const (
	// checkAttempts is how often a comparison starts, if its definition or tables keep changing under it.
	checkAttempts = 5
	// fenceTimeout is how long it bears with a source that takes no fence.
	fenceTimeout = 30 * time.Second
	// reloadAgainAfter keeps a schedule from reading the same tables, to no effect, every few minutes.
	reloadAgainAfter = 6 * time.Hour
)

// check is the comparison of one line's main generation. It is its verify.Pipeline.
type check struct {
	*Verifier
	// g is as it was when the present attempt began.
	g *raftstate.Generation
	occasion
	announced sync.Once

	// These are for other goroutines.
	alias  string
	began  time.Time
	cancel context.CancelCauseFunc
	job    atomic.Pointer[checkJob]
}

// occasion is why a comparison is made. The zero value is that someone asked.
type occasion struct {
	scheduled bool
	// healing is set on the default schedule.
	healing *healing
}

func (o occasion) healingSample() bool { return o.healing != nil && !o.healing.sweep }

// checkJob is the progress of one attempt, by verify.Pass.
type checkJob struct {
	subject string
	total   int64
	done    [2]atomic.Int64
}

func (c *check) held() worker.Task {
	return worker.Task{
		Subject: "verifying " + worker.Subject(c.g), Code: "verify_waiting", Health: model.Degraded,
		Fix: "It goes on by itself afterwards. If that is a transaction that was left open, end it.",
	}
}

// waiting keeps quiet about a sample that nobody asked for: an open transaction is no fault.
func (c *check) waiting(what string) {
	if c.healing != nil {
		c.healing.waited.Store(true)
	}
	if !c.healingSample() {
		c.term.Problems.Waiting(c.held())(what)
	}
}

func (c *check) run(ctx context.Context, options verify.Options) (result verify.Result, err error) {
	ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil)
	c.alias, c.began = c.g.Alias(), time.Now()
	v := c.Verifier
	v.mutex.Lock()
	v.checks[c] = true
	v.mutex.Unlock()
	defer func() {
		c.term.Problems.Clear(c.held())
		v.mutex.Lock()
		defer v.mutex.Unlock()
		delete(v.checks, c)
		if result.Reloaded != nil && result.Repaired < result.Drift() {
			v.uselessReloads[c.g.ID] = time.Now()
		}
	}()

	for range checkAttempts {
		result, err = c.attempt(ctx, options)
		switch {
		case ctx.Err() != nil:
			return result, context.Cause(ctx)
		case errors.Is(err, sink.ErrIndexMissing):
			_ = c.reconciler.Sync(ctx, c.g.ID) // The reconciler reports its own failures.
		case !errors.Is(err, raftstate.ErrStale) && !errors.Is(err, replication.ErrTableChanged):
			return result, err
		}
	}
	return result, err
}

func (c *check) attempt(ctx context.Context, options verify.Options) (verify.Result, error) {
	main := c.term.State().Line(c.alias, c.g.Target).Main
	if main == nil {
		return verify.Result{}, raftstate.ErrStale
	}
	c.g = main
	c.job.Store(c.newJob(0))
	if err := c.CatchUp(ctx); err != nil {
		return verify.Result{}, err
	}
	state := c.term.State()
	g := state.Generation(c.g.ID)
	if g == nil || g.Phase.Retired() {
		return verify.Result{}, raftstate.ErrStale
	}
	c.g = g
	ctx, stop := c.term.Until(ctx, raftstate.Generations(c.alias), func(s *raftstate.State) bool {
		now := s.Generation(g.ID)
		return now == nil || now.Phase.Retired() || now.Revision != g.Revision
	})
	defer stop()
	job := c.newJob(state.RootRows(g))
	if options.Sample > 0 {
		job.total = min(job.total, int64(options.Sample))
	}
	c.job.Store(job)
	held := c.held()
	progress := func(pass verify.Pass, documents int) {
		job.done[pass].Add(int64(documents))
		c.term.Problems.Clear(held)
	}
	result, err := c.compare(ctx, state, options, progress)
	result.Target = g.Target
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

func (c *check) compare(ctx context.Context, state *raftstate.State, options verify.Options, progress func(verify.Pass, int)) (verify.Result, error) {
	if c.g.HasParts() {
		return c.compareTenants(ctx, options, progress)
	}
	subject, err := c.subject(state)
	if err != nil {
		return verify.Result{}, err
	}
	subject.Progress = progress
	return c.comparer.Run(ctx, subject, options)
}

func (c *check) newJob(total int64) *checkJob {
	return &checkJob{subject: c.g.Name() + worker.OnTarget(c.g), total: total}
}

func (c *check) subject(state *raftstate.State) (s verify.Subject, err error) {
	s = verify.Subject{
		Pipeline: c, Index: c.targets.Generation(state, c.g), Tables: map[model.TableID]*plan.Table{}, Turns: c.turns,
		Rows: state.RootRows(c.g), Began: c.positions(state), Waiting: c.waiting,
		Unrefreshed: c.healingSample(), Now: c.now,
	}
	if c.healing != nil {
		s.Spent = c.healing.spent
	}
	for _, edge := range c.g.Plan.Edges {
		if state.Table(edge.Table) == nil { // Its tenant has just gone.
			return s, raftstate.ErrStale
		}
		s.Tables[edge.Table] = state.Table(edge.Table).Schema
	}
	if err := c.requireSources(c.g.Plan); err != nil {
		return s, err
	}
	s.Target, err = c.targets.RequireSearchable(c.g.Target)
	s.Evict = func(ctx context.Context, copies []sink.Copy) error {
		c.announceRepair()
		return c.evicter.Evict(ctx, c.g.ID, copies)
	}
	return s, err
}
