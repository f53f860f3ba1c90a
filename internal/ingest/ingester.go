package ingest

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// Planner keeps plans and publications true of the catalog.
type Planner interface {
	Review(ctx context.Context, source string) error
	Agrees(source string) bool
	OwnersPublication(source string) *model.Problem
}

// Ingester follows all of the member's sources, for one term.
type Ingester struct {
	term    *worker.Term
	sources map[string]*source
}

// New starts nothing.
func New(term *worker.Term, databases map[string]Database, planner Planner, targets *worker.Targets, meters *metrics.Meters) *Ingester {
	in := &Ingester{term: term, sources: map[string]*source{}}
	for name, db := range databases {
		in.sources[name] = &source{
			term: term, planner: planner, targets: targets, meters: meters, name: name, db: db,
			chunks: make(chan struct{}, chunksInMemory), waiting: semaphore.NewWeighted(waitingLoads), fences: newFences(),
			reviews: worker.NewCoalescer(), visibility: worker.NewCoalescer(),
		}
	}
	return in
}

// Run works until ctx ends.
func (in *Ingester) Run(ctx context.Context) {
	defer worker.Start(ctx, in.trim)()
	defer worker.Start(ctx, in.maintain)()
	worker.Supervise(ctx, in.term, followedSources, in.follow)
}

// following is a source, and whether any generation still needs it.
type following struct {
	name   string
	needed bool
}

func followedSources(state *raftstate.State) []following {
	var sources []following
	for name := range state.Sources {
		sources = append(sources, following{name, state.Needs(name)})
	}
	return sources
}

// follow keeps a session with a source going.
func (in *Ingester) follow(ctx context.Context, f following) {
	name, s := f.name, in.sources[f.name]
	if s == nil {
		in.term.Retry(ctx, worker.SourceTask(name), func(context.Context) error { return worker.UnknownSource(name) })
		return
	}
	if !f.needed {
		in.term.Retry(ctx, worker.SourceTask(name), s.leave)
		return
	}
	defer worker.Start(ctx, s.measureLag)()
	in.term.Retry(ctx, worker.SourceTask(name), s.session)
}

// trim has the store drop from its rows the columns that went out of use.
func (in *Ingester) trim(ctx context.Context) {
	for ctx.Err() == nil {
		var table model.TableID
		_, err := in.term.Await(ctx, raftstate.Structure, func(s *raftstate.State) bool {
			i := slices.IndexFunc(s.Tables, func(t *raftstate.Table) bool { return s.Contents[t.Space].Untrimmed != nil })
			if i >= 0 {
				table = s.Tables[i].Schema.ID
			}
			return i >= 0
		})
		if err == nil && in.term.Propose(&raftstate.Trim{Table: table}) != nil {
			worker.Sleep(ctx, worker.LastBackoff)
		}
	}
}

// on runs do for a source that the member's file has.
func (in *Ingester) on(name string, do func(*source) error) error {
	if s := in.sources[name]; s != nil {
		return do(s)
	}
	return worker.UnknownSource(name)
}

// Has reports whether the member's file has a source.
func (in *Ingester) Has(name string) bool { return in.sources[name] != nil }

// Connected reports whether a source's server is known to continue the stored history.
func (in *Ingester) Connected(name string) bool {
	return in.Has(name) && in.sources[name].trusted.Load()
}

// Check gives the prerequisites that a source's primary fails.
func (in *Ingester) Check(ctx context.Context, name string) error {
	return in.on(name, func(s *source) error { return s.check(ctx) })
}

// CheckReplica is Check for its replica, if it has one.
func (in *Ingester) CheckReplica(ctx context.Context, name string) error {
	return in.on(name, func(s *source) error { return unmet(s.db.CheckReplica(ctx)) })
}

// Review returns once the log has a source's schema changes so far, which the WAL does not show.
func (in *Ingester) Review(ctx context.Context, name string) error {
	return in.on(name, func(s *source) error { return s.review(ctx) })
}

// Fence returns once the store has every commit of a source from before the call, and one more.
func (in *Ingester) Fence(ctx context.Context, name string) error {
	return in.on(name, func(s *source) error {
		_, err := s.passFence(ctx)
		return err
	})
}

// AwaitVisible returns once a source's other sessions can see every commit in the store.
func (in *Ingester) AwaitVisible(ctx context.Context, name string, waiting func(what string)) error {
	return in.on(name, func(s *source) error { return s.awaitStreamed(ctx, waiting) })
}

// Ask runs a definition's query, on a state at least as new as the store's.
func (in *Ingester) Ask(ctx context.Context, name string, asking replication.Asking) error {
	return in.on(name, func(s *source) error {
		if !s.trusted.Load() {
			return worker.ErrNotConnected
		}
		if err := s.awaitStreamed(ctx, asking.Waiting); err != nil {
			return err
		}
		return s.db.Ask(ctx, asking)
	})
}

// Lag gives a source's last measurement, and how far a stored position is behind it.
func (in *Ingester) Lag(name string, stored model.LSN) (replication.Lag, time.Duration) {
	return in.sources[name].lag.behind(stored)
}

// Clock gives the time on a source's server, which is read once a second. It is zero until it has been.
func (in *Ingester) Clock(name string) model.Moment {
	if s := in.sources[name]; s != nil {
		return s.lag.clock()
	}
	return 0
}

// Estimate guesses the rows of a table that is being loaded. It gives 0 if it cannot.
func (in *Ingester) Estimate(table model.TableID) (rows int64) {
	if s := in.sources[table.Source]; s != nil {
		estimate, _ := s.estimates.Load(table)
		rows, _ = estimate.(int64)
	}
	return rows
}
