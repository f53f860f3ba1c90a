package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// source is one database, for a term.
type source struct {
	term    *worker.Term
	planner Planner
	targets *worker.Targets
	meters  *metrics.Meters
	name    string
	db      Database
	// server is set for a tenant's database.
	server *server

	// trusted is set while the server is known to continue the stored history.
	trusted atomic.Bool
	reviews *worker.Coalescer
	// reviewed is the last entry of the log from before a review that succeeded.
	reviewed atomic.Uint64
	fences   *fences
	// renewed is the last entry of the log for whose loads the stream was opened anew.
	renewed atomic.Uint64
	// chunks has room for the chunks that loads may hold in memory.
	chunks *semaphore.Weighted
	// waiting lets loads share their wait for open transactions.
	waiting *worker.Coalescer
	// loads counts those that are under way.
	loads atomic.Int32
	// estimates has the rows that each model.TableID under load is thought to have.
	estimates sync.Map
	lag       lag

	mutex sync.Mutex
	// recent are the streamed commits that no query has yet waited to be visible.
	// While allRecent is unset, there may be others.
	recent     []uint32
	allRecent  bool
	visibility *worker.Coalescer
}

// another makes a source of the same term.
func (s *source) another(name string, db Database) *source {
	return &source{
		term: s.term, planner: s.planner, targets: s.targets, meters: s.meters, name: name, db: db,
		chunks: semaphore.NewWeighted(chunksInMemory * chunkBytes), waiting: worker.NewCoalescer(), fences: newFences(),
		reviews: worker.NewCoalescer(), visibility: worker.NewCoalescer(),
	}
}

func (s *source) owner() replication.Owner {
	return replication.Owner{Cluster: s.term.Cluster, Term: s.term.Number}
}

func (s *source) stored() *raftstate.Source {
	return cmp.Or(s.term.State().Sources[s.name], &raftstate.Source{})
}

// check gives the prerequisites that the primary fails. A replica's are left to
// the reads that need it, since a stream that stops makes the primary keep WAL.
func (s *source) check(ctx context.Context) error {
	findings, err := s.db.Check(ctx)
	if i := slices.IndexFunc(findings, func(f replication.Finding) bool { return f.Stalls }); i >= 0 {
		s.term.Problems.Set(s.heldBack(), findings[i].Problem)
	} else {
		s.term.Problems.Clear(s.heldBack())
	}
	return errors.Join(err, unmet(findings))
}

func unmet(findings []replication.Finding) (err error) {
	for _, finding := range findings {
		if !finding.Warning {
			err = errors.Join(err, &finding.Problem)
		}
	}
	return err
}

// heldBack is for a stream that is connected, and that Postgres sends nothing.
func (s *source) heldBack() worker.Task {
	return worker.Task{Subject: plan.SourceSubject(s.name), Health: model.Stalled}
}

// mostRecent bounds the commits that are remembered for a query to wait on.
const mostRecent = 100_000

// streamed notes a commit before it enters the log.
func (s *source) streamed(xid uint32) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.recent) == mostRecent {
		s.recent, s.allRecent = nil, false
	}
	if s.allRecent {
		s.recent = append(s.recent, xid)
	}
}

// awaitStreamed returns once other sessions can see every commit in the store. A
// commit is streamed a moment before that.
func (s *source) awaitStreamed(ctx context.Context, waiting func(what string)) error {
	return s.visibility.Do(ctx, func() (err error) {
		s.mutex.Lock()
		xids, complete := s.recent, s.allRecent
		s.recent, s.allRecent = nil, true
		s.mutex.Unlock()
		if !complete {
			err = s.db.AwaitVisible(ctx, waiting)
		} else if xids != nil {
			err = s.db.AwaitCommits(ctx, xids, waiting)
		}
		if err != nil {
			s.mutex.Lock()
			s.recent, s.allRecent = nil, false
			s.mutex.Unlock()
		}
		return err
	})
}
