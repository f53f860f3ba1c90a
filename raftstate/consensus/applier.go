package consensus

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"
)

// applier feeds committed entries from the log to the store. As raft's FSM it
// only notes how far the log is committed, so a slow Machine delays neither
// votes nor appends, and its backlog stays on disk.
type applier struct {
	// ctx ends with the replica.
	ctx   context.Context
	log   *raftLog
	store *store
	// resolve hears the outcome of each command, with the term of its entry.
	resolve func(term uint64, refusal error)

	mu sync.Mutex
	// committed is the index of the last committed command.
	committed uint64
	// position is the index up to which the store has every command.
	position uint64
	moved    chan struct{}
}

func (a *applier) advance(committed, position uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.committed, a.position = max(a.committed, committed), max(a.position, position)
	close(a.moved)
	a.moved = make(chan struct{})
}

func (a *applier) progress() (committed, position uint64, moved <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.committed, a.position, a.moved
}

// catchUp waits until the store has all that is committed now.
func (a *applier) catchUp(ctx context.Context) error {
	goal, position, moved := a.progress()
	for position < goal {
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
		_, position, moved = a.progress()
	}
	return nil
}

func (a *applier) run() error {
	for a.ctx.Err() == nil {
		committed, position, moved := a.progress()
		if position >= committed {
			select {
			case <-moved:
			case <-a.ctx.Done():
			}
			continue
		}
		if held := a.store.durable.Load(); position < held {
			a.advance(0, held)
			continue
		}
		if err := a.applyEntry(position + 1); err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) applyEntry(index uint64) error {
	entry, err := a.log.read(index)
	if err != nil {
		if _, position, _ := a.progress(); position >= index {
			return nil // A snapshot has passed it.
		}
		return fmt.Errorf("read entry %d: %w", index, err)
	}
	if entry.Type == raft.LogCommand {
		refusal, failure := a.store.apply(index, entry.Data)
		if failure != nil {
			return fmt.Errorf("apply entry %d: %w", index, failure)
		}
		a.resolve(entry.Term, refusal)
	}
	a.advance(0, index)
	return nil
}

func (a *applier) Apply(entry *raft.Log) any {
	a.advance(entry.Index, 0)
	return nil
}

func (a *applier) Snapshot() (raft.FSMSnapshot, error) { return a, nil }

// Persist runs beside Apply, some time after raft has chosen the snapshot's index.
func (a *applier) Persist(sink raft.SnapshotSink) error {
	if err := a.catchUp(a.ctx); err != nil {
		return err
	}
	applied, err := a.store.flush()
	if err != nil {
		return err
	}
	sink.(*markerSink).takenHere(applied)
	return nil
}

func (a *applier) Release() {}

// Restore has nothing left to do: the checkpoint went into the store before raft
// heard of the snapshot.
func (a *applier) Restore(io.ReadCloser) error { return nil }
