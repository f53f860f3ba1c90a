package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/raftstate"
	"waldex/replication"
	"waldex/sink"
)

const (
	// checkAttempts is how often a comparison starts, if its definition or tables keep changing under it.
	checkAttempts = 5
	// fencePatience is how long it bears with a source that takes no fence.
	fencePatience = 30 * time.Second
	// reloadAgainAfter keeps a schedule from reading the same tables in vain every few minutes.
	reloadAgainAfter = 6 * time.Hour
)

// check is the comparison of one line's main generation. It is its verify.Pipeline.
type check struct {
	*tenure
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

func (c *check) held() trouble {
	return trouble{
		subject: "verifying " + subjectOf(c.g), code: "verify_waiting", health: model.Degraded,
		fix: "It goes on by itself afterwards. If that is a transaction that was left open, end it.",
	}
}

// waiting keeps quiet about a sample that nobody asked for: an open transaction is no fault.
func (c *check) waiting(what string) {
	if c.healing != nil {
		c.healing.waited.Store(true)
	}
	if !c.healingSample() {
		c.troubles.waiting(c.held())(what)
	}
}

func (c *check) run(ctx context.Context, options verify.Options) (result verify.Result, err error) {
	ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil)
	c.alias, c.began = c.g.Alias(), time.Now()
	v := c.verifier
	v.mutex.Lock()
	v.checks[c] = true
	v.mutex.Unlock()
	defer func() {
		c.troubles.clear(c.held())
		v.mutex.Lock()
		defer v.mutex.Unlock()
		delete(v.checks, c)
		if result.Reloaded != nil && result.Repaired < result.Drift() {
			v.vainReloads[c.g.ID] = time.Now()
		}
	}()

	for range checkAttempts {
		result, err = c.attempt(ctx, options)
		switch {
		case ctx.Err() != nil:
			return result, context.Cause(ctx)
		case errors.Is(err, sink.ErrIndexMissing):
			_ = c.tendNow(ctx, c.g.ID) // The keeper reports its own failures.
		case !errors.Is(err, raftstate.ErrStale) && !errors.Is(err, replication.ErrTableChanged):
			return result, err
		}
	}
	return result, err
}

func (c *check) attempt(ctx context.Context, options verify.Options) (verify.Result, error) {
	main := c.Store.State().Line(c.alias, c.g.Target).Main
	if main == nil {
		return verify.Result{}, raftstate.ErrStale
	}
	c.g = main
	c.job.Store(c.newJob(0))
	if err := c.Settle(ctx); err != nil {
		return verify.Result{}, err
	}
	state := c.Store.State()
	g := state.Generation(c.g.ID)
	if g == nil || g.Retired {
		return verify.Result{}, raftstate.ErrStale
	}
	c.g = g
	ctx, stop := c.until(ctx, func(s *raftstate.State) bool {
		now := s.Generation(g.ID)
		return now == nil || now.Retired || now.Revision != g.Revision
	})
	defer stop()
	subject, err := c.subject(state)
	if err != nil {
		return verify.Result{}, err
	}
	job := c.newJob(subject.Rows)
	if options.Sample > 0 {
		job.total = min(job.total, int64(options.Sample))
	}
	c.job.Store(job)
	held := c.held()
	subject.Progress = func(pass verify.Pass, documents int) {
		job.done[pass].Add(int64(documents))
		c.troubles.clear(held)
	}
	result, err := verify.Run(ctx, subject, options)
	if result.Target = g.Target; err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

func (c *check) newJob(total int64) *checkJob {
	job := &checkJob{subject: nameOf(c.g), total: total}
	if c.g.Target != model.DefaultTarget {
		job.subject += " on " + c.g.Target
	}
	return job
}

func (c *check) subject(state *raftstate.State) (s verify.Subject, err error) {
	s = verify.Subject{
		Pipeline: c, Index: c.sinkIndex(state, c.g), Tables: map[model.TableID]*plan.Table{}, Sources: c.Sources, Turns: c.verifier.turns,
		Rows: state.Contents[state.Table(c.g.Plan.Key.Table).Space].Rows, Began: c.positions(state), Waiting: c.waiting,
		Unrefreshed: c.healingSample(),
	}
	if c.healing != nil {
		s.Spent = c.healing.spent
	}
	for _, edge := range c.g.Plan.Edges {
		if s.Tables[edge.Table] = state.Table(edge.Table).Schema; c.sources[edge.Table.Source] == nil {
			return s, unconfigured(edge.Table.Source)
		}
	}
	s.Target, err = c.target(c.g.Target)
	s.Evict = func(ctx context.Context, copies []sink.Copy) error {
		c.announceRepair()
		return c.evict(ctx, c.g.ID, copies)
	}
	return s, err
}

func (c *check) positions(state *raftstate.State) verify.Positions {
	at := verify.Positions{}
	for _, name := range c.g.Plan.Sources() {
		at[name] = state.Sources[name].Commit.End
	}
	return at
}

func (c *check) Version() (version model.Version) {
	state := c.Store.State()
	for _, name := range c.g.Sources {
		if source := state.Sources[name]; source != nil { // It goes with the last generation that needs it.
			version += model.Version(source.Commit.End)
		}
	}
	return version
}

func (c *check) Position(ctx context.Context) (model.Version, verify.Positions, error) {
	defer c.troubles.clear(c.held())
	state := c.Store.State()
	g := state.Generation(c.g.ID)
	if g == nil {
		return 0, nil, raftstate.ErrStale
	}
	err := c.eachSource(ctx, func(s *source) error { return s.awaitStreamed(ctx, c.waiting) })
	return state.Version(g), c.positions(state), err
}

func (c *check) Settle(ctx context.Context) error {
	if g := c.Store.State().Generation(c.g.ID); g != nil && g.Paused {
		return pauseOf(g)
	}
	err := c.eachSource(ctx, func(s *source) error {
		err := s.review(ctx)
		if err == nil {
			_, err = s.pass(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.settle(ctx, c.g.ID)
}

// eachSource outlasts a reconnect.
func (c *check) eachSource(ctx context.Context, do func(*source) error) error {
	for _, name := range c.g.Plan.Sources() {
		s := c.sources[name]
		if s == nil {
			return unconfigured(name)
		}
		err := do(s)
		for began := time.Now(); err != nil && !needsOperator(err) && time.Since(began) < fencePatience && sleep(ctx, 2*firstBackoff); {
			err = do(s)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", sourceSubject(name), err)
		}
	}
	return nil
}

// announceRepair leaves a trace of drift that the report of a run which is cut short would not.
func (c *check) announceRepair() {
	c.announced.Do(func() { c.Logger.Warn("repairing documents", "index", nameOf(c.g), "target", c.g.Target) })
}

func (c *check) Rewrite(addresses []sink.Address) error {
	c.announceRepair()
	for some := range slices.Chunk(addresses, marksPerEntry) {
		rewrite := &raftstate.Rewrite{Generation: c.g.ID}
		for _, address := range some {
			rewrite.Marks = append(rewrite.Marks, model.IDMark(address.ID, address.Routing))
		}
		if err := c.propose(rewrite); err != nil {
			return err
		}
	}
	return nil
}

func (c *check) Reload(tables []model.TableID) (bool, error) {
	c.verifier.mutex.Lock()
	inVain := c.verifier.vainReloads[c.g.ID]
	c.verifier.mutex.Unlock()
	// The default schedule leaves that to the sweep that follows its sample.
	if c.healingSample() || c.scheduled && time.Since(inVain) < reloadAgainAfter {
		return false, nil
	}
	return true, c.propose(&raftstate.Reload{Tables: tables, Reason: "verify found that its stored rows are wrong"})
}

func (c *check) Inspect(look func(verify.Store) error) error {
	view, err := c.Store.View()
	if err != nil {
		return err
	}
	defer view.Close()
	return look(generationView{view, c.g.ID})
}

// generationView is a verify.Store.
type generationView struct {
	*raftstate.View
	id model.GenerationID
}

func (v generationView) Reject(id model.DocumentID) (*model.Reject, error) {
	return v.Note(v.id, raftstate.Rejected, id)
}

func (v generationView) Lanes(marks []model.Mark) (lanes []model.Lane, err error) {
	for lane := range model.Lane(model.Lanes) {
		for _, mark := range marks {
			if marked, err := v.Marked(v.id, lane, mark); err != nil {
				return nil, err
			} else if marked {
				lanes = append(lanes, lane)
				break
			}
		}
	}
	return lanes, nil
}
