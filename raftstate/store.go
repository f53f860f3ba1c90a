package raftstate

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate/consensus"
)

// errClosed says that the store is not open, as while a snapshot replaces it.
var errClosed = errors.New("the store is not open")

var errPartial = errors.New("this member stopped in the middle of a transaction, and has not applied the rest yet; try again once the cluster has a leader")

const stuckAfter = time.Minute

// Store is the state machine of one member.
type Store struct {
	logger *slog.Logger
	fs     vfs.FS
	state  atomic.Pointer[State]
	topics subscriptions
	failed chan error

	// open is held to read by whatever uses db, and to write by Open and Close.
	open sync.RWMutex
	db   *pebble.DB
	// broken is closed at the open database's first failure.
	broken <-chan struct{}
	// stuck ends the process unless a broken database is closed in time.
	stuck atomic.Pointer[time.Timer]
	// applying is held while an entry is applied.
	applying sync.Mutex
	// partial is set while db has part of an entry, which outlasts applying after a crash or a failure.
	partial bool
	// beforeBatch is where tests cut the power in the middle of an entry.
	beforeBatch func()
}

var _ consensus.Machine = (*Store)(nil)

// New gives a store for a consensus node to open.
func New(logger *slog.Logger) *Store {
	s := &Store{logger: logger, fs: vfs.Default, failed: make(chan error, 1), beforeBatch: func() {}}
	s.state.Store(emptyState())
	s.topics.channels = map[Topic]chan struct{}{}
	return s
}

func emptyState() *State { return (&State{Layout: &Layout{}, format: model.FirstFormat}).successor() }

// State is the latest state. It never waits for an entry to be applied.
func (s *Store) State() *State { return s.state.Load() }

// Applied is the index of the last entry that the store holds whole.
func (s *Store) Applied() uint64 { return s.State().Applied }

// Format is that of what the store holds.
func (s *Store) Format() model.Format { return s.State().format }

// Failed delivers failures that no caller of Apply is told of.
func (s *Store) Failed() <-chan error { return s.failed }

// Open opens or makes the store in dir.
func (s *Store) Open(dir string) error {
	s.open.Lock()
	defer s.open.Unlock()
	defer func() {
		if s.db == nil {
			s.disarm()
		}
	}()
	select {
	case <-s.failed: // of the files that were here before
	default:
	}
	broken := make(chan struct{})
	var once sync.Once
	db, err := openPebble(dir, s.fs, s.logger, s.State, func(err error) {
		once.Do(func() {
			s.failed <- err
			close(broken)
			// A write that waits for a flush which keeps failing never returns, and holds up Close.
			s.stuck.Store(time.AfterFunc(stuckAfter, func() { pebbleLogger{s.logger}.Fatalf("%v", err) }))
		})
	})
	if err != nil {
		return err
	}
	state, err := readState(db)
	if err != nil {
		return errors.Join(classify(err), db.Close())
	}
	s.db, s.broken, s.partial = db, broken, state.Step > 0
	s.state.Store(state)
	s.topics.notifyAll()
	return nil
}

// Apply applies one entry of the log, unless the store already holds it.
func (s *Store) Apply(index uint64, entry []byte) (refusal, failure error) {
	command, now, err := decode(entry)
	if err != nil {
		return nil, err
	}
	failure = s.between(func() error {
		if index <= s.Applied() {
			return nil
		}
		s.partial = true
		a := s.begin(index, model.Format(entry[0]), now)
		refusal = command.apply(a)
		a.finish()
		if a.failure == nil {
			s.partial = false
			s.state.Store(a.State)
			s.topics.notify(a.changedTopics())
		}
		return a.failure
	})
	return refusal, failure
}

// between runs do on the open database, while no entry is being applied.
func (s *Store) between(do func() error) error {
	s.open.RLock()
	defer s.open.RUnlock()
	if s.db == nil {
		return errClosed
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	return classify(do())
}

// View gives the rows, marks and state as they are now. The caller closes it.
func (s *Store) View() (*View, error) {
	s.open.RLock()
	if s.db == nil {
		s.open.RUnlock()
		return nil, errClosed
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	if s.partial {
		s.open.RUnlock()
		return nil, errPartial
	}
	return &View{State: s.State(), snapshot: s.db.NewSnapshot(), paths: map[*plan.Lookup]*path{}, release: s.open.RUnlock}, nil
}

// Flush makes all that was applied durable.
func (s *Store) Flush() error {
	s.open.RLock()
	defer s.open.RUnlock()
	if s.db == nil {
		return errClosed
	}
	return s.flush()
}

// flush gives up where Pebble would try for ever, as on a full disk.
func (s *Store) flush() error {
	flushed, err := s.db.AsyncFlush()
	if err != nil {
		return classify(err)
	}
	select {
	case <-flushed:
		return nil
	case <-s.broken:
		return errors.New("the store cannot write its files")
	}
}

// Checkpoint links the store's files into dir, for a follower.
func (s *Store) Checkpoint(dir string) (applied uint64, err error) {
	err = s.between(func() error {
		if err := s.flush(); err != nil {
			return err
		}
		applied = s.Applied()
		return s.db.Checkpoint(dir)
	})
	return applied, err
}

// Close flushes and closes the store, once every view is closed.
func (s *Store) Close() error {
	s.open.Lock()
	defer s.open.Unlock()
	if s.db == nil {
		return nil
	}
	err := errors.Join(s.flush(), s.db.Close())
	s.db = nil
	s.disarm()
	return err
}

func (s *Store) disarm() {
	if timer := s.stuck.Swap(nil); timer != nil {
		timer.Stop()
	}
}
