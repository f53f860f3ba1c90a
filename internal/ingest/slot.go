package ingest

import (
	"context"
	"errors"
	"fmt"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// makeSlot replaces any slot of the claimed name. The publication comes first: a
// slot cannot decode WAL from before it.
func (s *source) makeSlot(ctx context.Context) (model.LSN, error) {
	at := worker.Task{
		Subject: plan.SourceSubject(s.name), Code: "slot_waiting", Health: model.Stalled,
		Fix: "Postgres makes a slot only once the transactions that are open have ended. Let that one end, or end it.",
	}
	defer s.term.Problems.Clear(at)
	revision := s.stored().Revision
	// A deposed leader must not drop the slot that its successor has made.
	if err := s.term.ConfirmLeadership(); err != nil {
		return 0, err
	}
	if err := s.db.DropSlot(ctx); err != nil {
		return 0, err
	}
	// An empty publication of the role's would keep the tables' owner from making it.
	if lack := s.planner.OwnersPublication(s.name); lack != nil {
		return 0, lack
	}
	if err := s.db.Publish(ctx, nil); err != nil {
		return 0, err
	}
	s.term.Problems.Clear(worker.SourceTask(s.name))
	if s.server != nil {
		if err := s.server.making.Acquire(ctx, 1); err != nil {
			return 0, err
		}
		defer s.server.making.Release(1)
	}
	lsn, err := s.db.CreateSlot(ctx, s.owner(), s.term.Problems.Waiting(at))
	if err != nil {
		return 0, err
	}
	s.term.Logger.Info("made the slot", "source", s.name, "slot", s.stored().Origin.Slot, "lsn", lsn)
	return lsn, s.term.Propose(&raftstate.SlotMade{Source: s.name, Revision: revision, At: lsn})
}

// leave drops the slot of a source that no index uses any more.
func (s *source) leave(ctx context.Context) error {
	ours, err := s.freeSlot(ctx, s.stored())
	if ours && err == nil {
		err = Dismantle(ctx, s.db, false)
	}
	if err != nil {
		return err
	}
	return s.term.Propose(&raftstate.ForgetSource{Source: s.name})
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

// Dismantle drops a slot, which must not be in use, and unless slotOnly also the
// publication that waldex made.
func Dismantle(ctx context.Context, db Database, slotOnly bool) error {
	if err := db.DropSlot(ctx); err != nil || slotOnly {
		return err
	}
	return db.DropPublication(ctx)
}

// TearDown dismantles what the log made in each source, once Run has ended. left
// says which slots it did not try to drop, and failed which it could not.
func (in *Ingester) TearDown(ctx context.Context, slotOnly bool) (left, failed error) {
	// Nothing reads any of the slots now, so a failure at one source must not leave the others'.
	for name, stored := range in.term.State().Sources {
		s := in.source(name)
		switch {
		case s == nil:
			left = errors.Join(left, worker.UnknownSource(model.FileSource(name)))
			continue
		case model.IsServer(name):
			continue
		case s.server != nil:
			untried, err := s.tearDownTenant(ctx, slotOnly)
			left, failed = errors.Join(left, untried), errors.Join(failed, err)
			continue
		}
		ours, err := s.freeSlot(ctx, stored)
		switch {
		case err != nil:
			left = errors.Join(left, err)
		case ours:
			failed = errors.Join(failed, Dismantle(ctx, s.db, slotOnly))
		default:
			left = errors.Join(left, s.foreignSlot(ctx))
		}
	}
	return left, failed
}

func (s *source) foreignSlot(ctx context.Context) error {
	if there, _ := s.db.HasSlot(ctx, s.db.Slot()); !there { // of a server that is down, nothing is ours
		return nil
	}
	return notOurs(s.db.Slot())
}

func notOurs(slot string) error {
	return &model.Problem{
		Code: "slot_not_ours", Message: fmt.Sprintf("the cluster is halted, but slot %s is still there: this cluster did not make it", slot),
		Fix: "If nothing else needs it, stop this node and run `waldex teardown` again.",
	}
}
