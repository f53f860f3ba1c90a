package leader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/replication"
	"waldex/sink"
)

// ErrAmbiguous says that a position could be of more than one database.
var ErrAmbiguous = errors.New("the position is ambiguous")

// Wait returns once all that was committed before the call, or up to a position
// of the unnamed or only source, is searchable or rejected. It fails with a *model.Problem
// where that needs an operator.
func (l *Leader) Wait(ctx context.Context, lsn model.LSN) error {
	awaited := func(state *raftstate.State) (generations []*raftstate.Generation) {
		for _, line := range l.config.lines(state, "", lsn != 0) {
			generations = append(generations, searched(line)...)
		}
		return generations
	}
	upTo := &position{lsn: lsn}
	return l.persist(ctx, awaited, func(ctx context.Context, t *tenure) error { return t.catchUp(ctx, upTo) })
}

// position is a place in one source's WAL. An lsn of 0 stands for the present of every source.
type position struct {
	lsn    model.LSN
	source string
}

// locate finds the position's source, and keeps to it if the sources change later.
func (p *position) locate(state *raftstate.State) error {
	if p.lsn == 0 || p.source != "" {
		return nil
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(state.Sources)), func(name string) bool { return !state.Needs(name) })
	switch {
	case len(names) == 0 || slices.Contains(names, model.DefaultSource):
		p.source = model.DefaultSource
	case len(names) == 1:
		p.source = names[0]
	default:
		return fmt.Errorf("%w: it could be of any of the sources %s; wait without one, or put its database under source: in the file",
			ErrAmbiguous, strings.Join(names, ", "))
	}
	return nil
}

// scope gives the generations that a call waits for.
type scope func(*raftstate.State) []*raftstate.Generation

// persist makes attempts until one succeeds, ctx ends, or what it waits for needs an operator.
func (l *Leader) persist(ctx context.Context, awaited scope, attempt func(context.Context, *tenure) error) error {
	return l.leading(ctx, func(ctx context.Context, t *tenure) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go t.cancelIfBlocked(ctx, awaited, cancel)

		err := attempt(ctx, t)
		for err != nil && !errors.As(err, new(halt)) && !errors.Is(err, ErrAmbiguous) && sleep(ctx, 2*firstBackoff) {
			err = attempt(ctx, t)
		}
		switch cause := context.Cause(ctx); {
		case err == nil || cause == nil:
			return err
		case needsOperator(cause):
			return cause
		default:
			return fmt.Errorf("%s: %w", l.waitingFor(), cause)
		}
	})
}

// halt is why a generation cannot catch up without an operator.
type halt struct{ *model.Problem }

func (h halt) Unwrap() error { return h.Problem }

// cancelIfBlocked heeds only what was found after the call: the operator may
// have mended the cause of an earlier finding a moment ago.
func (t *tenure) cancelIfBlocked(ctx context.Context, awaited scope, cancel context.CancelCauseFunc) {
	called := time.Now()
	for more := true; more; more = sleep(ctx, 2*firstBackoff) {
		state := t.Store.State()
		if state.TornDown {
			cancel(tornDown())
		}
		for _, r := range t.troubles.list() {
			if r.blocking.After(called) && (!state.Started() || slices.ContainsFunc(awaited(state), r.at.concerns)) {
				cancel(&r.Problem)
			}
		}
	}
}

func (t *tenure) catchUp(ctx context.Context, upTo *position) error {
	state, err := t.await(ctx, func(s *raftstate.State) bool { return s.Started() })
	if err != nil {
		return err
	}
	if err := upTo.locate(state); err != nil {
		return err
	}
	lsn := upTo.lsn
	sources, streaming := errgroup.WithContext(ctx)
	for name := range state.Sources {
		if s := t.sources[name]; s == nil {
			return unconfigured(name)
		} else if lsn == 0 {
			sources.Go(func() error { return s.catchUp(streaming) })
		} else if name == upTo.source {
			sources.Go(func() error { return s.reach(streaming, lsn) })
		}
	}
	if err := sources.Wait(); err != nil {
		return err
	}

	indexes, ctx := errgroup.WithContext(ctx)
	// A position is how an application waits to read its own writes, and no receiver may hold that up.
	for _, line := range t.lines(t.Store.State(), "", lsn != 0) {
		for _, g := range searched(line) {
			indexes.Go(func() error { return t.searchableOnReplicas(ctx, g) })
		}
	}
	return indexes.Wait()
}

// searchableOnReplicas is searchable for a search that any copy of a shard may answer.
func (t *tenure) searchableOnReplicas(ctx context.Context, g *raftstate.Generation) error {
	cluster := t.Targets[g.Target]
	if err := t.searchable(ctx, g.ID); err != nil || cluster == nil {
		return err
	}
	state := t.Store.State()
	if g = state.Generation(g.ID); g == nil || g.Retired {
		return raftstate.ErrStale
	}
	err := cluster.AwaitSegments(ctx, t.sinkIndex(state, g))
	if problem, ok := errors.AsType[*model.Problem](err); ok && sink.Forbidden(err) {
		return halt{problem}
	}
	return err
}

// searched lists the generations of a line that searches use, or may at any
// moment. One that is still being built beside the main one holds up no wait.
func searched(line raftstate.Line) []*raftstate.Generation {
	generations := []*raftstate.Generation{line.Main}
	for _, g := range []*raftstate.Generation{line.Candidate, line.Previous} {
		if g != nil && g.Halt == nil && (g.Job == nil || g.Tenants != nil) {
			generations = append(generations, g)
		}
	}
	return generations
}

// catchUp takes in the commits so far, and the schema changes, which the WAL
// does not show.
func (s *source) catchUp(ctx context.Context) error {
	if err := s.review(ctx); err != nil {
		return err
	}
	if err := halted(s.Store.State(), s.name); err != nil {
		return err
	}
	_, err := s.pass(ctx)
	return err
}

// halted gives the halt of an index that uses no source but this one. Another's
// may yet be lifted by its own source's review.
func halted(state *raftstate.State, source string) error {
	for _, g := range state.Current() {
		if g.Halt != nil && g.Role == raftstate.Main && slices.Equal(g.Sources, []string{source}) {
			return halt{haltOf(g)}
		}
	}
	return nil
}

// reach takes in the commits up to a position, which may have changed the schema too.
func (s *source) reach(ctx context.Context, lsn model.LSN) error {
	// A lock keeps only the publication from being mended, which an application need not wait for.
	if err := s.review(ctx); err != nil && !errors.Is(err, replication.ErrLocked) {
		return err
	}
	reached := func(state *raftstate.State) bool {
		stored := state.Sources[s.name]
		return stored == nil || stored.Position >= lsn // No index waits for a source that is gone.
	}
	if !reached(s.Store.State()) {
		// The position may be in WAL that nothing of ours has moved the stream past.
		if _, err := s.pass(ctx); err != nil {
			return err
		}
	}
	_, err := s.await(ctx, reached)
	return err
}

// searchable returns once what the store holds is found through a generation's alias.
func (t *tenure) searchable(ctx context.Context, id model.GenerationID) error {
	if err := t.settle(ctx, id); err != nil {
		return err
	}
	_, err := t.await(ctx, func(s *raftstate.State) bool {
		g := s.Generation(id)
		return g == nil || !g.Writable() || g.Job == nil || g.Role != raftstate.Main
	})
	if err == nil {
		err = t.tendNow(ctx, id)
	}
	if err != nil {
		return err
	}
	state := t.Store.State()
	switch g := state.Generation(id); {
	case g == nil || !g.Writable() || t.destination(g) == nil:
		return raftstate.ErrStale
	case g.Role == raftstate.Main && !g.Serving && g.Invalid != nil:
		return halt{invalidOf(g)}
	default:
		return t.destination(g).Refresh(ctx, t.sinkIndex(state, g))
	}
}

// extraRounds are for marks that a drain makes: a fan-out that moves to the bulk
// lane, and the second try of a reject.
const extraRounds = 2

// settle returns once a generation's tables are loaded and all that is marked
// has been written. A change can move a row out from under an older mark and
// leave the work to a newer one, so it takes a round for each level of joins.
func (t *tenure) settle(ctx context.Context, id model.GenerationID) error {
	var horizons [model.Lanes]raftstate.Epoch
	for round := 0; ; round++ {
		state, err := t.await(ctx, func(s *raftstate.State) bool {
			g := s.Generation(id)
			if g == nil || g.Retired || g.Halt != nil || g.Paused {
				return true
			}
			if !g.Writable() || s.Loading(g) || g.Since != nil {
				round, horizons = 0, [model.Lanes]raftstate.Epoch{}
				return false
			}
			for lane, horizon := range horizons {
				if !s.Work[id].Lanes[lane].Reached(horizon) {
					return false
				}
			}
			return true
		})
		if err != nil {
			return err
		}
		g := state.Generation(id)
		switch {
		case g == nil || g.Retired:
			return raftstate.ErrStale
		case g.Halt != nil:
			return halt{haltOf(g)}
		case g.Paused:
			return halt{pauseOf(g)}
		case round > g.Plan.Depth()+extraRounds:
			return nil
		}
		for lane := range horizons {
			horizons[lane] = state.Work[id].Lanes[lane].Horizon()
		}
	}
}

// waitingFor says what a wait that has run out of time was held up by.
func (l *Leader) waitingFor() string {
	status := l.Status(0)
	var reasons []string
	for _, problem := range status.Problems {
		reasons = append(reasons, problem.Message)
	}
	for _, job := range status.Jobs {
		reasons = append(reasons, fmt.Sprintf("%s of %s at %d of about %d", job.Kind, job.Subject, job.Done, job.Total))
	}
	for _, index := range status.Indexes {
		if index.Pending > 0 {
			reasons = append(reasons, fmt.Sprintf("index %s has about %d documents to write", index.Name, index.Pending))
		}
	}
	if reasons == nil {
		return "the stream has not reached that position"
	}
	return strings.Join(reasons, "; ")
}
