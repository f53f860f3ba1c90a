package verifier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Request asks for one index, or each for "", to be compared.
type Request struct {
	// Request is a name for this call that a repeat of it has too. A new leader
	// does not know it, and starts again.
	Request string `json:"request"`
	Index   string `json:"index"`
	verify.Options
	NoWait bool `json:"no_wait,omitempty"`
}

// Report is what `waldex verify --json` prints.
type Report struct {
	Indexes []verify.Result `json:"indexes"`
	// Problems say why an index is not among them.
	Problems []model.Problem `json:"problems,omitempty"`
}

// keepReports is how long a finished request can still be asked for.
const keepReports = 10 * time.Minute

type requested struct {
	done   chan struct{}
	report Report
}

var errCancelled = model.Problemf("verify_cancelled", "Run it again.", "the comparison was cancelled")

// Verify starts a comparison, which goes on without its caller, and waits for its report.
func (v *Verifier) Verify(ctx context.Context, request Request) (Report, error) {
	state, err := v.term.AwaitStarted(ctx)
	if err != nil {
		return Report{}, err
	}
	aliases, err := v.verifiable(state, request.Index, request.CountBy)
	if err != nil {
		return Report{}, err
	}
	started, err := v.startVerify(ctx, request, aliases)
	if err != nil || request.NoWait {
		return Report{}, err
	}
	select {
	case <-started.done:
		if ctx.Err() != nil || started.report.Indexes == nil {
			return Report{}, model.ErrNotLeader
		}
		return started.report, nil
	case <-ctx.Done():
		return Report{}, ctx.Err()
	}
}

// verifiable gives the aliases that a request is for.
func (v *Verifier) verifiable(state *raftstate.State, index, field string) (aliases []string, err error) {
	if _, err := worker.FindLines(state, index); err != nil {
		return nil, err
	} else if state.TornDown {
		return nil, worker.TornDown()
	}
	for _, g := range v.searchMains(state, index) {
		if has, others := verify.HasField(g.Plan, field); !has && field != "" {
			return nil, fmt.Errorf("%w field %q in index %s%s", worker.ErrUnknown, field, g.Alias(), plan.Suggest(field, others))
		}
		aliases = append(aliases, g.Alias())
	}
	if aliases == nil {
		return nil, model.Problemf("nothing_to_verify", "Only OpenSearch and Elasticsearch can be asked what they hold.", "%s has no target that can be read back", cmp.Or(index, "the cluster"))
	}
	return slices.Compact(aliases), nil
}

func (v *Verifier) startVerify(ctx context.Context, request Request, aliases []string) (*requested, error) {
	v.mutex.Lock()
	started, known := v.requests[request.Request]
	if !known {
		started = &requested{done: make(chan struct{})}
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
		if report := v.verifyEach(ctx, aliases, request.Options); ctx.Err() == nil {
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
func (v *Verifier) verifyEach(ctx context.Context, aliases []string, options verify.Options) Report {
	report := Report{Indexes: []verify.Result{}}
	for _, alias := range aliases {
		results, err := v.verifyIndex(ctx, alias, options, occasion{})
		report.Indexes = append(report.Indexes, results...)
		if err == nil || ctx.Err() != nil {
			continue
		}
		problem := model.Problem{Code: "verify_failed", Message: err.Error(), Fix: "`waldex status` may show the cause. Run it again once that is fixed."}
		if known, is := errors.AsType[*model.Problem](err); is {
			problem = *known
		}
		problem.Message = fmt.Sprintf("cannot verify %s: %s", alias, problem.Message)
		v.term.Logger.Warn(problem.Message, "code", problem.Code)
		report.Problems = append(report.Problems, problem)
		if errors.Is(err, errCancelled) {
			break
		}
	}
	return report
}

// Cancel ends the comparisons of an index, or of each for "", and counts them.
func (v *Verifier) Cancel(index string) (cancelled int64, err error) {
	for _, c := range v.running() {
		if index == "" || c.alias == index {
			c.cancel(errCancelled)
			cancelled++
		}
	}
	_, err = worker.FindLines(v.term.State(), index)
	return cancelled, err
}

const explainFenceTimeout = 2 * time.Second

// Explain looks at one id of an index, on the default target if it goes there.
func (v *Verifier) Explain(ctx context.Context, index string, id model.DocumentID) (verify.Explanation, error) {
	state := v.term.State()
	if _, err := v.verifiable(state, index, ""); err != nil {
		return verify.Explanation{}, err
	}
	mains := v.searchMains(state, index)
	g := mains[max(0, slices.IndexFunc(mains, func(g *raftstate.Generation) bool { return worker.OnTarget(g) == "" }))]
	if g.Halt != nil {
		return verify.Explanation{}, worker.Halted(g)
	} else if g.Identity == "" || g.Phase.Waiting() {
		return verify.Explanation{}, model.Problemf("index_building", "`waldex status` shows how far that has come, and `waldex preview` what the document will be.",
			"%s is waiting for its tables or its index", worker.Subject(g))
	}
	g, err := holderOf(state, g, id)
	if err != nil {
		return verify.Explanation{}, err
	}
	if g.Plan.Timed {
		// Nothing else moves now() on for a paused index. A stream that is held up leaves it as it is.
		briefly, cancel := context.WithTimeout(ctx, explainFenceTimeout)
		_ = v.sources.Fence(briefly, model.VersionSource(g.Plan.Key.Table.Source))
		cancel()
	}
	c := &check{Verifier: v, g: g}
	subject, err := c.subject(state)
	if err != nil {
		return verify.Explanation{}, err
	}
	defer v.term.Problems.Clear(c.held())
	explanation, err := v.comparer.Explain(ctx, subject, id)
	explanation.Target = g.Target
	return explanation, err
}
