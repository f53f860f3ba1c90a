package ingest

import (
	"context"
	"errors"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/tick"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// reviewEvery is how soon a change that is not in the WAL is noticed.
const reviewEvery = 3 * time.Second

// watch looks at the catalog and the settings. Only a failed prerequisite ends
// the session: the stream need not stop because a query failed.
func (s *source) watch(ctx context.Context) error {
	at := worker.Task{
		Subject: plan.SourceSubject(s.name), Code: "catalog_unread", Health: model.Degraded,
		Fix: "Schema changes go unnoticed meanwhile. Check that the role can open ordinary connections; waldex keeps trying.",
	}
	defer s.term.Problems.Clear(at)
	var last reviewed
	for worker.Sleep(ctx, tick.Next(reviewEvery)) {
		began := time.Now()
		err := s.check(ctx)
		if model.IsProblem(err) {
			return err
		} else if err == nil {
			err = s.reviewUnlessQuiet(ctx, &last)
		}
		if err == nil {
			s.term.Problems.Clear(at)
		} else if errors.Is(err, replication.ErrLocked) {
			s.term.Problems.Fail(at, began, model.Problemf("publication_locked", "Let that end. Changes flow meanwhile, and table loads wait.", "%v", err))
		} else if ctx.Err() == nil && !errors.Is(err, raftstate.ErrStale) {
			s.term.Problems.Fail(at, began, err)
		}
	}
	return nil
}

// quietReviewEvery is for what changes with no commit, such as a search_path in postgresql.conf.
const quietReviewEvery = 30 * time.Second

// reviewed is how the server stood just before a review that succeeded.
type reviewed struct {
	commits replication.Commits
	at      time.Time
}

// reviewUnlessQuiet spares a server on which nothing has committed the reading of every table's catalog.
func (s *source) reviewUnlessQuiet(ctx context.Context, last *reviewed) (err error) {
	now := reviewed{at: time.Now()}
	if now.commits, err = s.db.Commits(ctx); err != nil {
		return err
	}
	if now.commits == last.commits && now.at.Sub(last.at) < quietReviewEvery && s.planner.Agrees(s.name) {
		return nil
	}
	if err = s.review(ctx); err != nil {
		now = reviewed{}
	}
	*last = now
	return err
}

// review has the planner look at the catalog as it is at the call.
func (s *source) review(ctx context.Context) error {
	return s.reviews.Do(ctx, func() error {
		// A database that the log does not have yet has no history to continue.
		if !s.trusted.Load() && (s.server == nil || s.term.State().Sources[s.name] != nil) {
			return worker.ErrNotConnected
		}
		before := s.term.State().Applied
		err := s.planner.Review(ctx, s.name)
		if err == nil {
			s.reviewed.Store(before)
		}
		return err
	})
}
