package leader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/internal/tick"
	"waldex/raftstate"
	"waldex/replication"
)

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
func (t *tenure) follow(ctx context.Context, f following) {
	name, s := f.name, t.sources[f.name]
	if s == nil {
		t.retry(ctx, sourceTrouble(name), func(context.Context) error { return unconfigured(name) })
		return
	}
	if !f.needed {
		t.retry(ctx, sourceTrouble(name), s.leave)
		return
	}
	defer start(ctx, s.measureLag)()
	t.retry(ctx, sourceTrouble(name), s.session)
}

// leave drops the slot of a source that no index uses any more.
func (s *source) leave(ctx context.Context) error {
	ours, err := s.freeSlot(ctx, s.stored())
	if ours && err == nil {
		err = Dismantle(ctx, map[string]*replication.Source{s.name: s.db}, false)
	}
	if err != nil {
		return err
	}
	return s.propose(&raftstate.ForgetSource{Source: s.name})
}

// freeSlot ends the use of the slot, if the log made one on this server.
func (s *source) freeSlot(ctx context.Context, stored *raftstate.Source) (ours bool, err error) {
	if stored == nil || stored.Slot == raftstate.Unclaimed {
		return false, nil
	}
	server, err := s.db.Inspect(ctx)
	if err == nil {
		err = recognise(server, stored)
	}
	if err == nil {
		err = s.db.Evict(ctx, s.owner())
	}
	return true, err
}

func unconfigured(name string) error {
	return &model.Problem{
		Code:    "source_unconfigured",
		Message: "the cluster's definitions use it, and this member's file does not say where it is",
		Fix:     fmt.Sprintf("Put %s back under sources: in the file, and restart this member.", name),
	}
}

// session connects, and then streams, watches and loads until one of them fails
// or the stream must be opened again.
func (s *source) session(ctx context.Context) error {
	defer s.trusted.Store(false)
	defer s.troubles.clear(s.heldBack())
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	state := s.Store.State()
	stored := state.Sources[s.name]
	if stored == nil {
		return raftstate.ErrStale
	}
	ctx, stop := s.until(ctx, func(now *raftstate.State) bool {
		return now.Sources[s.name] == nil || now.Sources[s.name].Revision != stored.Revision
	})
	defer stop()

	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return s.stream(ctx, state, c) })
	loops.Go(func() error { return s.watch(ctx) })
	loops.Go(func() error {
		supervise(ctx, s.Store, s.wantedLoads, func(ctx context.Context, id raftstate.LoadID) { s.load(ctx, c, id) })
		return nil
	})
	err = loops.Wait()

	claim := raftstate.ClaimSlot{Origin: stored.Origin}
	switch {
	case errors.Is(err, replication.ErrGap):
		claim.Reason = "the publication was missing for part of the WAL"
	case errors.Is(err, replication.ErrUnsendable):
		claim.Reason = replication.ErrUnsendable.Error()
	case errors.Is(err, errForked):
		claim.Reason, claim.Forked = "the server was restored to an earlier state", true
	default:
		return context.Cause(ctx)
	}
	return errors.Join(raftstate.ErrStale, s.claim(claim))
}

// connect finds out whether the server continues what is stored, does what that
// calls for, and leaves a slot that is ours and free.
func (s *source) connect(ctx context.Context) (*connection, error) {
	s.db.Follows(s.stored().Origin)
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	server, err := s.db.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	stored := s.stored()
	if err := recognise(server, stored); err != nil {
		return nil, err
	}
	if server.Slot != nil {
		// The last leader may confirm more until it is gone.
		if err = s.db.Evict(ctx, s.owner()); err == nil {
			server, err = s.db.Inspect(ctx)
		}
	}
	if err == nil {
		err = s.settleHistory(ctx, server, stored)
	}
	if err != nil {
		return nil, err
	}

	s.db.Follows(server.Origin)
	s.trusted.Store(true)
	c := &connection{staleCaches: server.StaleCaches, renewed: s.renewed.Load(), renewals: make(chan renewal)}
	// A lock on one table must not keep the slot from moving. watch tries again.
	err = s.review(ctx)
	if s.stored().Slot == raftstate.Made && (err == nil || errors.Is(err, replication.ErrLocked)) {
		c.slot = server.Slot.Confirmed
		return c, nil
	} else if err != nil {
		return nil, err
	}
	c.slot, err = s.makeSlot(ctx)
	return c, err
}

// recognise refuses a database or a slot that the log does not know.
func recognise(server replication.Server, stored *raftstate.Source) error {
	switch {
	case stored.Slot == raftstate.Unclaimed && server.Slot == nil:
		return nil
	case stored.Slot == raftstate.Unclaimed:
		return &model.Problem{
			Code:    "slot_not_ours",
			Message: fmt.Sprintf("slot %s is there already, and this cluster did not make it", server.Origin.Slot),
			Fix:     "If something else uses it, set another slot: in the file. If it is left from a waldex whose data is gone, run `waldex resync --adopt`.",
		}
	case server.Origin.Slot != stored.Origin.Slot && server.Origin.Database == stored.Origin.Database:
		return &model.Problem{
			Code:    "slot_renamed",
			Message: fmt.Sprintf("the file names slot %s, and the cluster follows slot %s", server.Origin.Slot, stored.Origin.Slot),
			Fix:     "Put the old name back. To change it, run `waldex teardown` under the old name, and `waldex resync --adopt` under the new.",
		}
	case server.Judge(stored.Origin, 0, 0) == replication.Foreign:
		return &model.Problem{
			Code: "source_foreign",
			Message: fmt.Sprintf("this is database %s of system %s, not the database %s of system %s that the indexes were built from",
				server.Origin.Database, server.Origin.SystemID, stored.Origin.Database, stored.Origin.SystemID),
			Fix: "Check the URL. If the data has moved here, as after a dump and restore or a major upgrade, run `waldex resync --adopt`.",
		}
	}
	return nil
}

// settleHistory records in the log what the server's history means for the store.
func (s *source) settleHistory(ctx context.Context, server replication.Server, stored *raftstate.Source) error {
	if stored.Slot == raftstate.Unclaimed {
		return s.propose(&raftstate.ClaimSlot{Source: s.name, Origin: server.Origin})
	}
	loss, reason := lossOf(server.Slot, stored)
	switch verdict := server.Judge(stored.Origin, stored.Commit.End, stored.Position); {
	case verdict == replication.Forked:
		return s.claim(raftstate.ClaimSlot{Origin: server.Origin, Reason: "the server lost commits that had been streamed", Forked: true, Loss: loss})
	case verdict == replication.SlotLost && stored.Slot == raftstate.Made:
		if s.forgot(ctx, server.Slot) {
			reason = "the slot is ahead of the store, and the indexes may be too, as after a data directory was restored"
			return s.claim(raftstate.ClaimSlot{Origin: server.Origin, Reason: reason, Forked: true})
		}
		// Members that were lost may have indexed rows that this store never held and
		// that are gone again, which no reading of the tables would find.
		return s.claim(raftstate.ClaimSlot{Origin: server.Origin, Reason: reason, Forked: s.term.Recovered, Loss: loss})
	case stored.Slot == raftstate.Claimed && server.Origin != stored.Origin:
		return s.claim(raftstate.ClaimSlot{Origin: server.Origin, Reason: reason})
	case server.Origin != stored.Origin:
		s.Logger.Info("following a promoted standby", "source", s.name, "timeline", server.Origin.Timeline)
		fallthrough
	case stored.Slot == raftstate.Made && stored.Position > server.Flushed:
		return s.propose(&raftstate.Follow{Source: s.name, Origin: server.Origin, Confirmed: server.Slot.Confirmed})
	}
	return nil
}

func (s *source) claim(claim raftstate.ClaimSlot) error {
	s.Logger.Warn("making a new slot and reading the tables again", "source", s.name, "reason", claim.Reason, "new_generations", claim.Forked)
	claim.Source = s.name
	return s.propose(&claim)
}

// makeSlot replaces any slot of the claimed name. The publication comes first: a
// slot cannot decode WAL from before it.
func (s *source) makeSlot(ctx context.Context) (model.LSN, error) {
	at := trouble{
		subject: sourceSubject(s.name), code: "slot_waiting", health: model.Stalled,
		fix: "Postgres makes a slot only once the transactions that are open have ended. Let that one end, or end it.",
	}
	defer s.troubles.clear(at)
	revision := s.stored().Revision
	// A deposed leader must not drop the slot that its successor has made.
	if err := s.term.Verify(); err != nil {
		return 0, err
	}
	if err := s.db.DropSlot(ctx); err != nil {
		return 0, err
	}
	// An empty publication of the role's would keep the tables' owner from making it.
	if lack := s.ownersPublication(); lack != nil {
		return 0, lack
	}
	if err := s.db.Publish(ctx, nil); err != nil {
		return 0, err
	}
	s.troubles.clear(sourceTrouble(s.name))
	lsn, err := s.db.CreateSlot(ctx, s.owner(), s.troubles.waiting(at))
	if err != nil {
		return 0, err
	}
	s.Logger.Info("made the slot", "source", s.name, "slot", s.stored().Origin.Slot, "lsn", lsn)
	return lsn, s.propose(&raftstate.SlotMade{Source: s.name, Revision: revision, At: lsn})
}

// ownersPublication gives the problem of a publication that someone else must make.
func (s *source) ownersPublication() *model.Problem {
	s.planning.Lock()
	defer s.planning.Unlock()
	for _, lack := range s.surveys[s.name].lacks {
		if lack.Code == "publication_missing" && !lack.Mendable {
			return &lack.Problem
		}
	}
	return nil
}

// reviewEvery is how soon a change that is not in the WAL is noticed.
const reviewEvery = 3 * time.Second

// watch looks at the catalog and the settings. Only a failed prerequisite ends
// the session: the stream need not stop because a query failed.
func (s *source) watch(ctx context.Context) error {
	at := trouble{
		subject: sourceSubject(s.name), code: "catalog_unread", health: model.Degraded,
		fix: "Schema changes go unnoticed meanwhile. Check that the role can open ordinary connections; waldex keeps trying.",
	}
	defer s.troubles.clear(at)
	for sleep(ctx, tick.Next(reviewEvery)) {
		began := time.Now()
		err := s.check(ctx)
		if needsOperator(err) {
			return err
		} else if err == nil {
			err = s.review(ctx)
		}
		if err == nil {
			s.troubles.clear(at)
		} else if errors.Is(err, replication.ErrLocked) {
			s.troubles.fail(at, began, refusal("publication_locked", "Let that end. Changes flow meanwhile, and table loads wait.", "%v", err))
		} else if ctx.Err() == nil && !errors.Is(err, raftstate.ErrStale) {
			s.troubles.fail(at, began, err)
		}
	}
	return nil
}
