package consensus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

var errStoreClosed = errors.New("the store is closed")

// store is the Machine and its directory.
type store struct {
	machine Machine
	dir     *dataDir
	fail    func(error)
	// durable is an applied index that survives a crash.
	durable atomic.Uint64

	// inUse is held for reading by whoever uses the Machine without mu: a Term,
	// or a checkpoint being made.
	inUse sync.RWMutex
	mu    sync.Mutex
	// closing is nil while the Machine is closed.
	closing chan struct{}
}

// open finishes the install of a checkpoint, if one is under way, and opens the
// Machine.
func (s *store) open() error {
	if s.dir.has(nextStoreDir) {
		if err := os.RemoveAll(s.dir.path(storeDir)); err != nil {
			return err
		}
		if err := renameDurably(s.dir.path(nextStoreDir), s.dir.path(storeDir)); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(s.dir.path(storeDir), 0o700); err != nil {
		return err
	}
	if err := s.machine.Open(s.dir.path(storeDir)); err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	if err := s.recordFormat(); err != nil {
		return errors.Join(err, s.machine.Close())
	}
	s.durable.Store(s.machine.Applied())
	s.closing = make(chan struct{})
	go func(failed <-chan error, closing <-chan struct{}) {
		select {
		case err := <-failed:
			if err != nil {
				s.fail(err)
			}
		case <-closing:
		}
	}(s.machine.Failed(), s.closing)
	return nil
}

// close needs mu, or that nothing else runs.
func (s *store) close() error {
	if s.closing == nil {
		return nil
	}
	close(s.closing)
	s.closing = nil
	return s.machine.Close()
}

// apply skips an entry that the Machine holds already.
func (s *store) apply(index uint64, entry []byte) (refusal, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing == nil {
		return nil, errStoreClosed
	}
	if index <= s.machine.Applied() {
		return nil, nil
	}
	refusal, failure = s.machine.Apply(index, entry)
	return refusal, errors.Join(failure, s.recordFormat())
}

// flush returns the applied index that is now durable.
func (s *store) flush() (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing == nil {
		return 0, errStoreClosed
	}
	applied := s.machine.Applied()
	if err := s.machine.Flush(); err != nil {
		err = fmt.Errorf("flush the store: %w", err)
		s.fail(err)
		return 0, err
	}
	s.durable.Store(applied)
	return applied, nil
}

func (s *store) checkpoint(dir string) (uint64, error) {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closing == nil {
		return 0, errStoreClosed
	}
	return s.machine.Checkpoint(dir)
}

// install makes the store durably hold at least what the checkpoint in dir does.
// A checkpoint has only committed entries, so this is safe whatever raft's state.
func (s *store) install(ctx context.Context, dir string, applied uint64) error {
	for {
		if held, err := s.flush(); err != nil || held >= applied {
			return err
		}
		// Lock would wait for ever if this member became the leader meanwhile.
		if s.inUse.TryLock() {
			break
		}
		if !sleep(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
	defer s.inUse.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.machine.Applied() >= applied {
		return errors.New("the store has overtaken the checkpoint")
	}
	err := s.replace(dir, applied)
	if err != nil {
		s.fail(fmt.Errorf("install a checkpoint: %w", err))
	}
	return err
}

func (s *store) replace(dir string, applied uint64) error {
	if err := s.dir.update(func(id *identity) { id.Joined, id.Installed = true, applied }); err != nil {
		return err
	}
	// From this rename on, a restart completes the install.
	if err := renameDurably(dir, s.dir.path(nextStoreDir)); err != nil {
		return err
	}
	if err := s.close(); err != nil {
		return err
	}
	return s.open()
}
