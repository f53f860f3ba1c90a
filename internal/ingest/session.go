package ingest

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// session connects, and then streams, watches and loads until one of them fails
// or the stream must be opened again.
func (s *source) session(ctx context.Context) error {
	defer s.trusted.Store(false)
	defer s.term.Problems.Clear(s.heldBack())
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	state := s.term.State()
	stored := state.Sources[s.name]
	if stored == nil {
		return raftstate.ErrStale
	}
	ctx, stop := s.term.Until(ctx, raftstate.Structure, func(now *raftstate.State) bool {
		return now.Sources[s.name] == nil || now.Sources[s.name].Revision != stored.Revision
	})
	defer stop()

	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return s.stream(ctx, state, c) })
	loops.Go(func() error { return s.watch(ctx) })
	loops.Go(func() error {
		worker.Supervise(ctx, s.term, s.wantedLoads, func(ctx context.Context, id raftstate.LoadID) { s.load(ctx, c, id) })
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
		claim.Reason, claim.Forked = "the server was restored to an earlier state", s.mayRepeatVersions()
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
	if err == nil && s.server != nil {
		err = s.followAdoption(server)
	}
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
		err = s.recordHistory(ctx, server, stored)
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

// connection is what a session knows of its server and walsender.
type connection struct {
	// slot is the position that the stream starts at.
	slot        model.LSN
	staleCaches bool
	// renewed is the last entry of the log for whose loads the walsender is new enough.
	renewed  uint64
	renewals chan renewal
	together together
}

func (c *connection) serves(load raftstate.LoadID) bool {
	return !c.staleCaches || load.Load <= c.renewed
}
