package ingest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/tick"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

const (
	// probeEvery is how often a database that is not yet a tenant is looked into, while the server has commits.
	probeEvery   = 2 * time.Second
	probesAtOnce = 4
	// cutOffAfter is how long a database may fail to connect, for no known cause, before no build waits for it.
	cutOffAfter = 10 * time.Second
)

// probe is what surveys remember of a database.
type probe struct {
	reviewed
	// answered is when it was last seen with no problem, or else first seen.
	answered time.Time
}

func (sv *server) keepSurveying(ctx context.Context) {
	at := worker.Task{
		Source: sv.name, Subject: plan.SourceSubject(sv.name), Code: "catalog_unread", Health: model.Degraded,
		Fix: "Tenants that come or go are not noticed meanwhile. waldex keeps trying.",
	}
	defer sv.term.Problems.Clear(sv.overLimit())
	// The server's own loop has listed them by then, or reports why not.
	for pause := worker.FirstBackoff; worker.Sleep(ctx, pause); pause = tick.Next(listEvery) + worker.FirstBackoff {
		sv.term.Retry(ctx, at, func(ctx context.Context) error { return sv.survey(ctx, false) })
	}
}

// review returns once the log has the tenants that the server had at the call.
func (sv *server) review(ctx context.Context) error {
	if err := sv.list(ctx); err != nil {
		return err
	}
	return sv.survey(ctx, true)
}

// survey has the planner look into the listed databases that have no session to do so, and
// drop the tenants of those that are not listed. It gives raftstate.ErrStale while some are undecided.
func (sv *server) survey(ctx context.Context, thorough bool) error {
	if err := sv.surveying.LockUnless(ctx); err != nil {
		return err
	}
	defer sv.surveying.Unlock()
	state, listing := sv.term.State(), sv.listing.Load()
	if !sv.trusted.Load() || listing == nil {
		return raftstate.ErrStale
	}
	names, replaced := sv.candidates(state, listing)
	undecided := replaced

	var mutex sync.Mutex
	present, probed := map[string]*model.Problem{}, map[string]probe{}
	var probes errgroup.Group
	probes.SetLimit(probesAtOnce)
	for _, name := range names {
		s, last := sv.database(name), sv.probed[name]
		age := time.Since(last.at)
		due := age > quietReviewEvery || (thorough || age > probeEvery) && last.commits != listing.Commits
		probes.Go(func() error {
			var err error
			if !sv.planner.Knows(s.name) || due && state.Sources[s.name] == nil {
				last.reviewed = reviewed{commits: listing.Commits, at: time.Now()}
				if err = s.review(ctx); err != nil {
					last.commits = ""
				}
			}
			if last.answered.IsZero() || !sv.term.Problems.DatabaseCutOff(s.name) {
				last.answered = time.Now()
			}
			problem := s.whyUnread(state, err, time.Since(last.answered))
			mutex.Lock()
			defer mutex.Unlock()
			present[name], probed[name] = problem, last
			undecided = undecided || err != nil && problem == nil
			return nil
		})
	}
	_ = probes.Wait() // none fails
	if sv.probed = probed; ctx.Err() != nil {
		return ctx.Err()
	}
	if err := sv.planner.ReviewServer(sv.name, state, present, replaced); err != nil || !undecided {
		return err
	}
	return raftstate.ErrStale
}

// candidates lists the databases that a definition covers, up to the limit. replaced is set
// if one of them must wait until an earlier database of its name has been forgotten.
func (sv *server) candidates(state *raftstate.State, listing *replication.Listing) (names []string, replaced bool) {
	var others []string
	for _, db := range listing.Databases {
		name := model.DatabaseSource(sv.name, db.Name)
		switch {
		case !covered(state, name):
		case state.Sources[name] == nil:
			if !db.Closed {
				others = append(others, db.Name)
			}
		case errors.Is(sv.barred(state, listing, db.Name), errGone) || !state.Needs(name):
			replaced = true
		default:
			names = append(names, db.Name)
		}
	}
	// The listing leaves out its own database, but a tenant that the URL has come to name is not gone.
	if own := model.DatabaseSource(sv.name, listing.Origin.Database); covered(state, own) && state.Needs(own) {
		names = append(names, listing.Origin.Database)
	}
	room := max(0, model.MaxDatabases-len(names))
	if len(others) > room {
		sv.term.Problems.Set(sv.overLimit(), *replication.TooManyDatabases(len(names)+len(others), others[room]))
		others = others[:room]
	} else {
		sv.term.Problems.Clear(sv.overLimit())
	}
	return append(names, others...), replaced
}

func covered(state *raftstate.State, source string) bool {
	return slices.ContainsFunc(state.Generations, func(g *raftstate.Generation) bool { return !g.Phase.Retired() && g.Definition.Covers(source) })
}

func (sv *server) overLimit() worker.Task {
	return worker.Task{Subject: plan.SourceSubject(sv.name), Code: "too_many_databases", Health: model.Degraded}
}

// whyUnread says what keeps a database from being read, given the outcome of
// any review and how long it has had a problem. It gives nil for what may pass by itself.
func (s *source) whyUnread(state *raftstate.State, err error, failing time.Duration) *model.Problem {
	task := worker.SourceTask(s.name)
	switch problem, _ := errors.AsType[*model.Problem](err); {
	case state.Sources[s.name] != nil && !s.trusted.Load():
		for _, report := range s.term.Problems.List() {
			if report.Task == task && (report.Code != task.Code || failing > cutOffAfter) {
				return &report.Problem
			}
		}
	case state.Sources[s.name] != nil:
	case problem != nil:
		return problem
	case err != nil && !errors.Is(err, raftstate.ErrStale) && !errors.Is(err, replication.ErrLocked) && !errors.Is(err, worker.ErrNotConnected):
		return &model.Problem{Code: task.Code, Message: err.Error(), Fix: task.Fix}
	}
	return nil
}
