package ingest

import (
	"context"
	"slices"
	"time"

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
	// Knows reports whether every generation that covers a tenant's database has a part for it, or is known to need none.
	Knows(source string) bool
	// ReviewServer takes the databases that a state's definitions cover, each with any reason why it cannot be read.
	ReviewServer(source string, state *raftstate.State, databases map[string]*model.Problem, more bool) error
}

// Ingester follows all of the member's sources, for one term.
type Ingester struct {
	term    *worker.Term
	sources map[string]*source
	// servers has one for each of those, by model.ServerSource.
	servers map[string]*server
}

// New starts nothing.
func New(term *worker.Term, databases map[string]Database, planner Planner, targets *worker.Targets, meters *metrics.Meters) *Ingester {
	in := &Ingester{term: term, sources: map[string]*source{}, servers: map[string]*server{}}
	shared := &source{term: term, planner: planner, targets: targets, meters: meters}
	for name, db := range databases {
		in.sources[name] = shared.another(name, db)
		if postgres, ok := db.(Postgres); ok {
			server := model.ServerSource(name)
			in.servers[server] = newServer(shared.another(server, db), postgres.Source)
		}
	}
	return in
}

// source is nil unless the member's file has the source, or the one that the name is derived from.
func (in *Ingester) source(name string) *source {
	switch sv := in.servers[model.VersionSource(name)]; {
	case sv == nil:
		return in.sources[name]
	case sv.name == name:
		return sv.source
	default:
		return sv.database(model.DatabaseOf(name))
	}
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
	s, sv, task := in.source(f.name), in.servers[f.name], worker.SourceTask(f.name)
	switch {
	case s == nil:
		in.term.Retry(ctx, task, func(context.Context) error { return worker.UnknownSource(model.FileSource(f.name)) })
	case sv != nil && f.needed:
		sv.run(ctx)
	case sv != nil:
		in.term.Retry(ctx, task, sv.leave)
	case s.server != nil && f.needed:
		defer worker.Start(ctx, s.measureLag)()
		in.term.Retry(ctx, task, s.tenantSession)
	case s.server != nil:
		in.term.Retry(ctx, task, s.leaveTenant)
	case f.needed:
		defer worker.Start(ctx, s.measureLag)()
		in.term.Retry(ctx, task, s.session)
	default:
		in.term.Retry(ctx, task, s.leave)
	}
}

// trim has the store drop from its rows the columns that went out of use.
func (in *Ingester) trim(ctx context.Context) {
	for ctx.Err() == nil {
		changed, state := in.term.Changed(raftstate.Structure), in.term.State()
		if i := slices.IndexFunc(state.Tables, func(t *raftstate.Table) bool { return state.Contents[t.Space].Untrimmed != nil }); i >= 0 {
			if in.term.Propose(&raftstate.Trim{Table: state.Tables[i].Schema.ID}) != nil {
				worker.Sleep(ctx, worker.LastBackoff)
			}
			continue
		}
		select {
		case <-changed:
			// Each of thousands of loads ends with a change, and a look covers all tables.
			worker.Sleep(ctx, worker.FirstBackoff)
		case <-ctx.Done():
		}
	}
}

// on runs do for a source that the member's file has.
func (in *Ingester) on(name string, do func(*source) error) error {
	if s := in.source(name); s != nil {
		return do(s)
	}
	return worker.UnknownSource(model.FileSource(name))
}

// Has reports whether the member's file has a source.
func (in *Ingester) Has(name string) bool { return in.sources[model.FileSource(name)] != nil }

// Connected reports whether a source's server is known to continue the stored history.
func (in *Ingester) Connected(name string) bool {
	return in.Has(name) && in.source(name).trusted.Load()
}

// Check gives the prerequisites that a source's primary fails.
func (in *Ingester) Check(ctx context.Context, name string) error {
	if sv := in.servers[name]; sv != nil {
		return sv.check(ctx)
	}
	return in.on(name, func(s *source) error { return s.check(ctx) })
}

// CheckReplica is Check for its replica, if it has one.
func (in *Ingester) CheckReplica(ctx context.Context, name string) error {
	return in.on(name, func(s *source) error { return unmet(s.db.CheckReplica(ctx)) })
}

// Review returns once the log has a source's schema changes so far, which the WAL does not show.
// For a server, those are the tenants that have come and gone.
func (in *Ingester) Review(ctx context.Context, name string) error {
	if sv := in.servers[name]; sv != nil {
		return sv.review(ctx)
	}
	return in.on(name, func(s *source) error { return s.review(ctx) })
}

// Fence returns once the store has every commit of a source from before the call, and one more.
// A server has no commits of its own, so that only raises its version and its time.
func (in *Ingester) Fence(ctx context.Context, name string) error {
	if sv := in.servers[name]; sv != nil {
		return in.term.Propose(&raftstate.Tick{Source: name, Clock: sv.lag.clock()})
	}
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
	return in.source(name).lag.behind(stored)
}

// Clock gives the time on a source's server, which is read once a second. It is zero until it has been.
func (in *Ingester) Clock(name string) model.Moment {
	if s := in.source(model.VersionSource(name)); s != nil {
		return s.lag.clock()
	}
	return 0
}

// Estimate guesses the rows of a table that is being loaded. It gives 0 if it cannot.
func (in *Ingester) Estimate(table model.TableID) (rows int64) {
	if s := in.source(table.Source); s != nil {
		estimate, _ := s.estimates.Load(table)
		rows, _ = estimate.(int64)
	}
	return rows
}
