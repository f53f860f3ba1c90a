package leader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/replication"
)

// source is one database, for a term.
type source struct {
	*tenure
	name string
	db   *replication.Source

	// trusted is set while the server is known to continue the stored history.
	trusted atomic.Bool
	reviews *shared
	fences  *fences
	// renewed is the last entry of the log for whose loads the stream was opened anew.
	renewed atomic.Uint64
	// chunks has room for the chunks that loads may hold in memory.
	chunks chan struct{}
	lag    lag

	mutex sync.Mutex
	// recent are the streamed commits that no query has yet waited to be visible.
	// While allRecent is unset, there may be others.
	recent    []uint32
	allRecent bool
	sights    *shared
}

func newSource(t *tenure, name string, db *replication.Source) *source {
	return &source{
		tenure: t, name: name, db: db, chunks: make(chan struct{}, chunksInMemory),
		reviews: newShared(), fences: newFences(), sights: newShared(),
	}
}

func (s *source) owner() replication.Owner {
	return replication.Owner{Cluster: s.term.Cluster, Term: s.term.Number}
}

func (s *source) stored() *raftstate.Source {
	return cmp.Or(s.Store.State().Sources[s.name], &raftstate.Source{})
}

// check gives the prerequisites that the primary fails. A replica's are left to
// the reads that need it, since a stream that stops makes the primary keep WAL.
func (s *source) check(ctx context.Context) error {
	findings, err := s.db.Check(ctx)
	if i := slices.IndexFunc(findings, func(f replication.Finding) bool { return f.Stalls }); i >= 0 {
		s.troubles.set(s.heldBack(), report{Problem: findings[i].Problem, health: model.Stalled})
	} else {
		s.troubles.clear(s.heldBack())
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
func (s *source) heldBack() trouble { return trouble{subject: sourceSubject(s.name)} }

var errNotConnected = errors.New("the stream is not connected")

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
	return s.sights.do(ctx, func() (err error) {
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
