package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/tick"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

const (
	// listEvery is how soon a database that is made, dropped or closed is noticed.
	listEvery = time.Second
	// slotsAtOnce is how many of a server's slots are made at a time. Each takes a connection.
	slotsAtOnce = 4
)

// server has the tenants' databases of one source. As a source itself it has
// no slot and no stream: it lists them, and has the version that they share.
type server struct {
	*source
	postgres *replication.Source
	// making has room for the slots that are being made.
	making   *semaphore.Weighted
	listings *worker.Coalescer
	listing  atomic.Pointer[replication.Listing]

	surveying worker.Mutex
	// probed has when a survey last looked into each database.
	probed map[string]probe

	databasesMutex sync.Mutex
	databases      map[string]*source
}

func newServer(own *source, postgres *replication.Source) *server {
	return &server{
		source: own, postgres: postgres, making: semaphore.NewWeighted(slotsAtOnce),
		listings: worker.NewCoalescer(), probed: map[string]probe{}, databases: map[string]*source{},
	}
}

// database gives the source of one of the server's databases.
func (sv *server) database(name string) *source {
	sv.databasesMutex.Lock()
	defer sv.databasesMutex.Unlock()
	if sv.databases[name] == nil {
		s := sv.another(model.DatabaseSource(sv.name, name), Postgres{sv.postgres.Database(name)})
		// However many load at once, they take the memory and the connections of one.
		s.server, s.chunks = sv, sv.chunks
		sv.databases[name] = s
	}
	return sv.databases[name]
}

// followed lists the server's databases that the log has.
func (sv *server) followed(state *raftstate.State) (databases []string) {
	for name := range state.Sources {
		if name != sv.name && model.VersionSource(name) == sv.name {
			databases = append(databases, model.DatabaseOf(name))
		}
	}
	return databases
}

// furthest gives the origin of the database that has reached the server's latest timeline.
func (sv *server) furthest(state *raftstate.State) (origin model.Origin) {
	systemID := sv.stored().Origin.SystemID
	for _, name := range sv.followed(state) {
		if its := state.Sources[model.DatabaseSource(sv.name, name)].Origin; its.SystemID == systemID && its.Timeline > origin.Timeline {
			origin = its
		}
	}
	return origin
}

// run keeps the log's tenants those of the server, until ctx ends.
func (sv *server) run(ctx context.Context) {
	defer worker.Start(ctx, sv.measureLag)()
	defer worker.Start(ctx, sv.keepSurveying)()
	slots := newSlotGuard(sv)
	defer slots.close()
	defer sv.trusted.Store(false)
	defer sv.unbar()
	for more := true; more; more = worker.Sleep(ctx, tick.Next(listEvery)) {
		sv.term.Retry(ctx, worker.SourceTask(sv.name), func(ctx context.Context) error {
			before := sv.term.State()
			if err := sv.list(ctx); err != nil {
				return err
			}
			slots.watch(ctx, before, sv.listing.Load())
			return nil
		})
	}
}

// list reads the server's databases as they are at the call, and keeps out of those that it must.
func (sv *server) list(ctx context.Context) error {
	return sv.listings.Do(ctx, func() error {
		sv.postgres.DatabasesFollow(sv.furthest(sv.term.State()))
		listing, err := sv.postgres.Databases(ctx)
		if err == nil {
			err = sv.recognise(listing)
		}
		if ctx.Err() == nil {
			sv.trusted.Store(err == nil)
		}
		if err != nil {
			return err
		}
		sv.listing.Store(listing)
		state := sv.term.State()
		sv.databasesMutex.Lock()
		defer sv.databasesMutex.Unlock()
		for name, s := range sv.databases {
			if state.Sources[s.name] == nil && listing.Find(name) == nil {
				delete(sv.databases, name)
				sv.postgres.Forget(name)
			} else {
				sv.postgres.Database(name).Bar(sv.barred(state, listing, name))
			}
		}
		return nil
	})
}

// unbar is for when nothing lists the databases any more, since the reasons would then go out of date.
func (sv *server) unbar() {
	sv.databasesMutex.Lock()
	defer sv.databasesMutex.Unlock()
	for name := range sv.databases {
		sv.postgres.Database(name).Bar(nil)
	}
}

// recognise refuses another server than the log knows. All tenants would seem to be gone from it.
func (sv *server) recognise(listing *replication.Listing) error {
	state := sv.term.State()
	switch stored := state.Sources[sv.name]; {
	case stored == nil:
		return raftstate.ErrStale
	case stored.Slot == raftstate.Unclaimed && state.TornDown:
	case stored.Slot == raftstate.Unclaimed:
		return sv.term.Propose(&raftstate.ClaimSlot{Source: sv.name, Origin: listing.Origin})
	case stored.Origin.SystemID != listing.Origin.SystemID:
		return model.Problemf(codeForeign, fixForeign, "this is system %s, not the system %s that the indexes were built from",
			listing.Origin.SystemID, stored.Origin.SystemID)
	case stored.Origin.Slot != listing.Origin.Slot:
		return model.Problemf(codeRenamed, fixRenamed+" The default comes from the URL's database.",
			"the file names slot %s, and the slots of the tenants' databases are named after %s", listing.Origin.Slot, stored.Origin.Slot)
	}
	return nil
}

// adoption is Ingester.Adoption for a server. Its databases follow by themselves.
func (sv *server) adoption(ctx context.Context, adopt bool) (*raftstate.ClaimSlot, error) {
	listing, err := sv.postgres.Databases(ctx)
	if err != nil {
		return nil, err
	}
	if err := sv.recognise(listing); !model.IsProblem(err) || !adopt {
		return nil, err
	}
	state := sv.term.State()
	for _, name := range sv.followed(state) {
		from, to := state.Sources[model.DatabaseSource(sv.name, name)].Origin, listing.Origin
		to.Slot = sv.postgres.SlotOf(name)
		if err := leavesNoSlot(ctx, sv.db, from, to); err != nil {
			return nil, err
		}
	}
	return &raftstate.ClaimSlot{Source: sv.name, Origin: listing.Origin, Reason: "the server was adopted", Forked: true}, nil
}

// errGone is for a database that was dropped, renamed or made a template. Its tenant is about to go.
var errGone = fmt.Errorf("the database is gone: %w", raftstate.ErrStale)

// letGo is why a database is left alone until a time.
type letGo struct{ until time.Time }

func (l letGo) Error() string {
	return "waldex has let go of it until " + l.until.UTC().Format(time.RFC3339)
}

// barred gives the reason why a database may have no session of ours, if there is one.
func (sv *server) barred(state *raftstate.State, listing *replication.Listing, name string) error {
	listed, stored := listing.Find(name), state.Sources[model.DatabaseSource(sv.name, name)]
	switch {
	case name == listing.Origin.Database:
		return replication.ListingIsTenant(model.DatabaseSource(sv.name, name))
	case listed == nil:
		return errGone
	case stored != nil && stored.Origin.SystemID == listing.Origin.SystemID && stored.Origin.DatabaseOID != listed.OID:
		return errGone // and another has its name
	case stored != nil && time.Now().Before(stored.LetGoUntil):
		return letGo{stored.LetGoUntil}
	case listed.Closed:
		return model.Problemf("database_closed", "Its documents stay as they were. Drop it, or allow connections again with ALTER DATABASE.",
			"%s: it does not allow connections", plan.SourceSubject(model.DatabaseSource(sv.name, name)))
	}
	return nil
}

// check leaves out what only a slot in the listing database would need.
func (sv *server) check(ctx context.Context) error {
	findings, err := sv.db.Check(ctx)
	return errors.Join(err, unmet(replication.WithoutSlot(findings)))
}

// leave forgets the server after its databases.
func (sv *server) leave(ctx context.Context) error {
	if _, err := sv.term.Await(ctx, raftstate.Structure, func(s *raftstate.State) bool { return sv.followed(s) == nil }); err != nil {
		return err
	}
	sv.unbar()
	return sv.term.Propose(&raftstate.ForgetSource{Source: sv.name})
}
