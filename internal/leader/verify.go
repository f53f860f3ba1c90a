package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/raftstate"
	"waldex/raftstate/consensus"
)

// VerifyRequest asks for one index, or each for "", to be compared.
type VerifyRequest struct {
	// Request is a name for this call that a repeat of it has too. A new leader
	// does not know it, and starts again.
	Request string `json:"request"`
	Index   string `json:"index"`
	verify.Options
	NoWait bool `json:"no_wait,omitempty"`
}

// VerifyReport is what `waldex verify --json` prints.
type VerifyReport struct {
	Indexes []verify.Result `json:"indexes"`
	// Problems say why an index is not among them.
	Problems []model.Problem `json:"problems,omitempty"`
}

// keepReports is how long a finished request can still be asked for.
const keepReports = 10 * time.Minute

// verifier has the comparisons of one term.
type verifier struct {
	turns verify.Turns
	// starts leads to the loop that owns the goroutines of requests.
	starts chan func(context.Context)

	mutex    sync.Mutex
	requests map[string]*verifyRequest
	checks   map[*check]bool
	// vainReloads has, by generation, when reading its tables again last left it wrong.
	vainReloads map[model.GenerationID]time.Time
}

func newVerifier() *verifier {
	return &verifier{
		turns: verify.NewTurns(), starts: make(chan func(context.Context)),
		requests: map[string]*verifyRequest{}, checks: map[*check]bool{}, vainReloads: map[model.GenerationID]time.Time{},
	}
}

type verifyRequest struct {
	done   chan struct{}
	report VerifyReport
}

var errCancelled = refusal("verify_cancelled", "Run it again.", "the comparison was cancelled")

// Verify starts a comparison, which goes on without its caller, and waits for its report.
func (l *Leader) Verify(ctx context.Context, request VerifyRequest) (report VerifyReport, err error) {
	err = l.leading(ctx, func(ctx context.Context, t *tenure) error {
		state, err := t.await(ctx, func(s *raftstate.State) bool { return s.Started() })
		if err != nil {
			return err
		}
		aliases, err := t.verifiable(state, request.Index, request.CountBy)
		if err != nil {
			return err
		}
		started, err := t.startVerify(ctx, request, aliases)
		if err != nil || request.NoWait {
			return err
		}
		select {
		case <-started.done:
			if report = started.report; ctx.Err() == nil && report.Indexes != nil {
				return nil
			}
			return consensus.ErrNotLeader
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return report, err
}

// searchMains lists the main generations of an index, or of each for "", that are in OpenSearch.
func (t *tenure) searchMains(state *raftstate.State, index string) (mains []*raftstate.Generation) {
	for _, line := range t.lines(state, index, true) {
		mains = append(mains, line.Main)
	}
	return mains
}

// verifiable gives the aliases that a request is for.
func (t *tenure) verifiable(state *raftstate.State, index, field string) (aliases []string, err error) {
	if _, err := findLines(state, index); err != nil {
		return nil, err
	} else if state.TornDown {
		return nil, tornDown()
	}
	for _, g := range t.searchMains(state, index) {
		if has, others := verify.HasField(g.Plan, field); !has && field != "" {
			return nil, fmt.Errorf("%w field %q in index %s%s", ErrUnknown, field, g.Alias(), plan.Suggest(field, others))
		}
		aliases = append(aliases, g.Alias())
	}
	if aliases == nil {
		return nil, refusal("nothing_to_verify", "Only OpenSearch can be asked what it holds.", "%s goes to webhooks alone", cmp.Or(index, "every index"))
	}
	return slices.Compact(aliases), nil
}

func (t *tenure) startVerify(ctx context.Context, request VerifyRequest, aliases []string) (*verifyRequest, error) {
	v := t.verifier
	v.mutex.Lock()
	started, known := v.requests[request.Request]
	if !known {
		started = &verifyRequest{done: make(chan struct{})}
		v.requests[request.Request] = started
	}
	v.mutex.Unlock()
	if known {
		return started, nil
	}
	forget := func() {
		v.mutex.Lock()
		defer v.mutex.Unlock()
		delete(v.requests, request.Request)
	}
	run := func(ctx context.Context) {
		defer close(started.done)
		if report := t.verifyEach(ctx, aliases, request.Options); ctx.Err() == nil {
			started.report = report
			time.AfterFunc(keepReports, forget)
		} else {
			forget()
		}
	}
	select {
	case v.starts <- run:
		return started, nil
	case <-ctx.Done():
		forget()
		close(started.done)
		return nil, ctx.Err()
	}
}

// verifyEach goes on after an index that cannot be compared.
func (t *tenure) verifyEach(ctx context.Context, aliases []string, options verify.Options) VerifyReport {
	report := VerifyReport{Indexes: []verify.Result{}}
	for _, alias := range aliases {
		results, err := t.verifyIndex(ctx, alias, options, occasion{})
		if report.Indexes = append(report.Indexes, results...); err == nil || ctx.Err() != nil {
			continue
		}
		problem := model.Problem{Code: "verify_failed", Message: err.Error(), Fix: "`waldex status` may show the cause. Run it again once that is mended."}
		if known, is := errors.AsType[*model.Problem](err); is {
			problem = *known
		}
		problem.Message = fmt.Sprintf("cannot verify %s: %s", alias, problem.Message)
		t.Logger.Warn(problem.Message, "code", problem.Code)
		if report.Problems = append(report.Problems, problem); errors.Is(err, errCancelled) {
			break
		}
	}
	return report
}

// verifyIndex compares an index on each of its targets, and records the outcome in the log.
func (t *tenure) verifyIndex(ctx context.Context, alias string, options verify.Options, why occasion) (results []verify.Result, err error) {
	began := time.Now()
	record := &raftstate.Verified{Alias: alias, Run: model.VerifyRun{Sweep: options.Sample == 0}, Heals: why.healingSample()}
	for _, main := range t.searchMains(t.Store.State(), alias) {
		c := &check{tenure: t, g: main, occasion: why}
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
	if run.Time, run.Seconds = time.Now().UTC().Truncate(time.Millisecond), seconds(time.Since(began)); run.Drift() > 0 {
		t.Logger.Warn("the index differs from Postgres", "index", alias, "checked", run.Checked,
			"missing", run.Missing, "stale", run.Stale, "extra", run.Extra, "repaired", run.Repaired)
	} else if run.Sweep && !slices.ContainsFunc(results, func(r verify.Result) bool { return !r.Whole() }) {
		t.Logger.Info("the index equals Postgres", "index", alias, "checked", run.Checked)
	}
	return results, t.propose(record)
}

// CancelVerify ends the comparisons of an index, or of each for "", and counts them.
func (l *Leader) CancelVerify(ctx context.Context, index string) (cancelled int64, err error) {
	err = l.leading(ctx, func(_ context.Context, t *tenure) error {
		for _, c := range t.verifier.running() {
			if index == "" || c.alias == index {
				c.cancel(errCancelled)
				cancelled++
			}
		}
		_, err := findLines(t.Store.State(), index)
		return err
	})
	return cancelled, err
}

func (v *verifier) running() []*check {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return slices.SortedFunc(maps.Keys(v.checks), func(a, b *check) int { return a.began.Compare(b.began) })
}

// Explain looks at one id of an index, on the default target if it goes there.
func (l *Leader) Explain(ctx context.Context, index string, id model.DocumentID) (explanation verify.Explanation, err error) {
	err = l.leading(ctx, func(ctx context.Context, t *tenure) error {
		state := t.Store.State()
		if _, err := t.verifiable(state, index, ""); err != nil {
			return err
		}
		mains := t.searchMains(state, index)
		g := mains[max(0, slices.IndexFunc(mains, func(g *raftstate.Generation) bool { return g.Target == model.DefaultTarget }))]
		if g.Halt != nil {
			return haltOf(g)
		} else if g.Identity == "" || g.Waiting {
			return refusal("index_building", "`waldex status` shows how far that has come, and `waldex preview` what the document will be.",
				"%s is waiting for its tables or its index", subjectOf(g))
		}
		c := &check{tenure: t, g: g}
		subject, err := c.subject(state)
		if err != nil {
			return err
		}
		defer t.troubles.clear(c.held())
		explanation, err = verify.Explain(ctx, subject, id)
		explanation.Target = g.Target
		return err
	})
	return explanation, err
}
