package verifier

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// Sources are the member's databases, as far as their streams go.
type Sources interface {
	Has(source string) bool
	Review(ctx context.Context, source string) error
	Fence(ctx context.Context, source string) error
	AwaitVisible(ctx context.Context, source string, waiting func(what string)) error
}

// Reconciler looks into an index that has gone missing.
type Reconciler interface {
	Sync(context.Context, model.GenerationID) error
}

// Evicter replaces documents whose version is too high to be written over.
type Evicter interface {
	Evict(context.Context, model.GenerationID, []sink.Copy) error
}

// Verifier has the comparisons of one term.
type Verifier struct {
	term       *worker.Term
	targets    *worker.Targets
	comparer   Comparer
	sources    Sources
	reconciler Reconciler
	evicter    Evicter

	turns verify.Turns
	// starts leads to Run, which owns the goroutines of requests.
	starts chan func(context.Context)

	mutex    sync.Mutex
	requests map[string]*requested
	checks   map[*check]bool
	// uselessReloads has, by generation, when reading its tables again last left it wrong.
	uselessReloads map[model.GenerationID]time.Time
}

// New starts nothing.
func New(term *worker.Term, targets *worker.Targets, comparer Comparer, sources Sources, reconciler Reconciler, evicter Evicter) *Verifier {
	return &Verifier{
		term: term, targets: targets, comparer: comparer, sources: sources, reconciler: reconciler, evicter: evicter,
		turns: verify.NewTurns(), starts: make(chan func(context.Context)),
		requests: map[string]*requested{}, checks: map[*check]bool{}, uselessReloads: map[model.GenerationID]time.Time{},
	}
}

// Run makes the comparisons that are asked for, and those that are due.
func (v *Verifier) Run(ctx context.Context) {
	var runs sync.WaitGroup
	defer runs.Wait()
	runs.Go(func() { worker.SuperviseIndexes(ctx, v.term, v.routines, v.runRoutine) })
	runs.Go(func() { v.heal(ctx) })
	for {
		select {
		case run := <-v.starts:
			runs.Go(func() { run(ctx) })
		case <-ctx.Done():
			return
		}
	}
}

// searchMains lists the main generations of an index, or of each for "", that are in OpenSearch.
func (v *Verifier) searchMains(state *raftstate.State, index string) (mains []*raftstate.Generation) {
	for _, line := range v.targets.Lines(state, index, true) {
		mains = append(mains, line.Main)
	}
	return mains
}

// verifyIndex compares an index on each of its targets, and records the outcome in the log.
func (v *Verifier) verifyIndex(ctx context.Context, alias string, options verify.Options, why occasion) (results []verify.Result, err error) {
	began := time.Now()
	record := &raftstate.Verified{Alias: alias, Run: model.VerifyRun{Sweep: options.Sample == 0}, Heals: why.healingSample()}
	for _, main := range v.searchMains(v.term.State(), alias) {
		c := &check{Verifier: v, g: main, occasion: why}
		result, err := c.run(ctx, options)
		if err != nil {
			return results, err
		}
		results = append(results, result)
		record.Run.Add(result.VerifyCounts)
		record.Found = append(record.Found, raftstate.GenerationCounts{Generation: c.g.ID, VerifyCounts: result.VerifyCounts})
	}
	if options.Against != "" || results == nil {
		return results, nil
	}
	run := &record.Run
	run.Time, run.Seconds = time.Now().UTC().Truncate(time.Millisecond), model.Seconds(time.Since(began))
	if run.Drift() > 0 {
		v.term.Logger.Warn("the index differs from Postgres", "index", alias, "checked", run.Checked,
			"missing", run.Missing, "stale", run.Stale, "extra", run.Extra, "repaired", run.Repaired)
	} else if run.Sweep && !slices.ContainsFunc(results, func(r verify.Result) bool { return !r.Whole() }) {
		v.term.Logger.Info("the index equals Postgres", "index", alias, "checked", run.Checked)
	}
	return results, v.term.Propose(record)
}

func (v *Verifier) running() []*check {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return slices.SortedFunc(maps.Keys(v.checks), func(a, b *check) int { return a.began.Compare(b.began) })
}

// Jobs gives the progress of an index's comparisons.
func (v *Verifier) Jobs(alias string) (jobs []model.Job) {
	for _, c := range v.running() {
		progress := c.job.Load()
		if progress == nil || c.alias != alias {
			continue
		}
		job := model.Job{Kind: "verify", Subject: progress.subject, Done: progress.done[verify.Comparing].Load()}
		if listed := progress.done[verify.Listing].Load(); listed > 0 {
			job.Subject, job.Done = job.Subject+" (second pass)", listed
		}
		job.Total = max(job.Done, progress.total)
		jobs = append(jobs, job)
	}
	return jobs
}
