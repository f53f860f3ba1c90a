package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// tenantSession is session for a tenant's database, which may be gone or barred at any time.
func (s *source) tenantSession(ctx context.Context) error {
	defer s.term.Problems.Clear(s.released())
	for {
		barred, unlisted := s.standing(ctx)
		if problem, ok := errors.AsType[*model.Problem](unlisted); ok && (problem.Code == codeForeign || problem.Code == codeRenamed) {
			return raftstate.ErrStale
		}
		if _, released := errors.AsType[letGo](barred); !released && barred != nil {
			return barred
		} else if !released {
			break
		}
		s.term.Problems.Clear(worker.SourceTask(s.name))
		s.term.Problems.Set(s.released(), model.Problem{Code: s.released().Code, Message: barred.Error(), Fix: s.released().Fix})
		if !worker.Sleep(ctx, listEvery/2) {
			return ctx.Err()
		}
	}
	s.term.Problems.Clear(s.released())
	err := s.session(ctx)
	if errors.Is(err, raftstate.ErrStale) {
		return err
	}
	// What is wrong with the whole server is reported once, and not for each database.
	if barred, unlisted := s.standing(ctx); barred != nil || unlisted != nil {
		return raftstate.ErrStale
	}
	return err
}

// standing gives why the database is barred now, and why that may be out of date.
func (s *source) standing(ctx context.Context) (barred, unlisted error) {
	unlisted = s.server.list(ctx)
	if listing := s.server.listing.Load(); listing != nil {
		barred = s.server.barred(s.term.State(), listing, model.DatabaseOf(s.name))
	}
	return barred, unlisted
}

func (s *source) released() worker.Task {
	return worker.Task{
		Source: s.name, Subject: plan.SourceSubject(s.name), Code: "database_released", Health: model.Degraded,
		Fix: "Drop, rename or clone it now. Its changes wait in its slot, and `waldex release --for 0` with its name ends this early.",
	}
}

// followAdoption claims a database's slot anew once its server has been adopted.
func (s *source) followAdoption(found replication.Server) error {
	was, adopted := s.stored(), s.server.stored().Origin
	moved := was.Origin.SystemID != found.Origin.SystemID || was.Origin.Slot != found.Origin.Slot
	if was.Slot == raftstate.Unclaimed || !moved || found.Origin.SystemID != adopted.SystemID || adopted.Slot != s.server.db.Slot() {
		return nil
	}
	return s.claim(raftstate.ClaimSlot{Origin: found.Origin, Reason: "the server was adopted"})
}

// leaveTenant is leave for a tenant's database.
func (s *source) leaveTenant(ctx context.Context) error {
	if err := s.dropTenantSlot(ctx); err != nil {
		return err
	}
	// A publication costs the database next to nothing, so it is not worth a second attempt.
	if !covered(s.term.State(), s.name) {
		if err := s.dropTenantPublication(ctx); err != nil {
			s.term.Logger.Warn("the publication of a former tenant was not dropped", "source", s.name, "reason", err)
		}
	}
	return s.term.Propose(&raftstate.ForgetSource{Source: s.name})
}

// dropTenantSlot needs no session in the database. One that was renamed has taken its slot along.
func (s *source) dropTenantSlot(ctx context.Context) error {
	if err := s.server.list(ctx); err != nil {
		return err
	}
	stored := s.stored()
	if stored.Slot == raftstate.Unclaimed {
		return nil
	}
	// A deposed leader must not drop the slot that its successor has made.
	if err := s.term.ConfirmLeadership(); err != nil {
		return err
	}
	if err := s.server.postgres.EvictFrom(ctx, stored.Origin.Slot, s.owner()); err != nil {
		return err
	}
	s.term.Logger.Info("dropping the slot", "source", s.name, "slot", stored.Origin.Slot)
	return s.server.postgres.DropSlotOf(ctx, stored.Origin.Slot)
}

func (s *source) dropTenantPublication(ctx context.Context) error {
	if barred, err := s.standing(ctx); err != nil || errors.Is(barred, errGone) {
		return err
	}
	return s.db.DropPublication(ctx)
}

// tearDownTenant is Ingester.TearDown for one database.
func (s *source) tearDownTenant(ctx context.Context, slotOnly bool) (left, failed error) {
	if failed = s.dropTenantSlot(ctx); failed != nil {
		return nil, failed
	}
	if slot := s.db.Slot(); s.stored().Slot == raftstate.Unclaimed && s.server.listing.Load().HasSlot(slot) {
		return notOurs(slot), nil
	}
	if !slotOnly {
		left = s.dropTenantPublication(ctx)
	}
	return left, nil
}

// LetGo ends the leader's sessions in the tenants' databases of that name, on any server, and keeps
// it out for a time. It returns once Postgres will let them be dropped, renamed or cloned.
func (in *Ingester) LetGo(ctx context.Context, database string, period time.Duration) error {
	var known []string
	listed := false
	for _, sv := range in.servers {
		if in.term.State().Sources[sv.name] == nil {
			continue
		}
		name := model.DatabaseSource(sv.name, database)
		// One that was made a moment ago must be in the log, or else it would be entered meanwhile.
		if state := in.term.State(); state.Sources[name] == nil && covered(state, name) {
			if err := sv.review(ctx); err != nil && !errors.Is(err, raftstate.ErrStale) {
				return err
			}
		}
		err := in.term.Propose(&raftstate.LetGo{Source: name, For: period})
		followed := err == nil
		if followed || errors.Is(err, raftstate.ErrStale) {
			err = sv.list(ctx)
		}
		if err == nil && followed && period > 0 {
			err = sv.postgres.EvictFrom(ctx, sv.postgres.SlotOf(database), sv.owner())
		}
		if err != nil {
			return err
		}
		// One that is not followed has no lasting session.
		listed, known = listed || followed || sv.listing.Load().Find(database) != nil, append(known, sv.followed(in.term.State())...)
	}
	if !listed {
		return fmt.Errorf("%w database %s: it is no tenant's%s", worker.ErrUnknown, plan.Show(database), plan.Suggest(database, known))
	}
	return nil
}
