package consensus

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
)

// entryWeight is added to each entry's size when deciding on a snapshot, so that
// many small entries do not make for a long replay.
const entryWeight = 2048

var errLogFailed = errors.New("the raft log has failed")

// raftLog is the log and the stable store as raft sees them.
//
// Commands come back without their data. Raft's limits count entries, so it
// would otherwise hold any amount of them in memory.
//
// Raft panics on some storage errors. Those are hidden from it, which is safe
// because broken has by then cut the replica off from the others.
type raftLog struct {
	files   *logFiles
	dir     *dataDir
	markers *markers
	// admit vets a command that this member appends as leader.
	admit  func(*raft.Log) error
	broken func(error)

	failed atomic.Bool
	// unsnapshotted is the weight of the entries since the last snapshot.
	unsnapshotted atomic.Int64

	mu sync.Mutex
	// headers are those of the newest commands, and spare raft the reading of their data.
	headers [4096]header
}

// header stands for a command.
type header struct{ index, term uint64 }

func (l *raftLog) fail(err error) error {
	if errors.Is(err, wal.ErrSealed) && l.dir.freeBytes() < lowDiskBytes {
		// raft-wal only logs why it could not start the next segment.
		err = syscall.ENOSPC
	}
	l.failed.Store(true)
	l.broken(err)
	return err
}

// change runs a write, unless an earlier one has failed.
func (l *raftLog) change(write func() error) error {
	if l.failed.Load() {
		return errLogFailed
	}
	if err := write(); err != nil {
		return l.fail(fmt.Errorf("write the raft log: %w", err))
	}
	return nil
}

func (l *raftLog) added(entry *raft.Log) {
	l.unsnapshotted.Add(int64(len(entry.Data)) + entryWeight)
	if entry.Type == raft.LogCommand {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.headers[entry.Index%uint64(len(l.headers))] = header{entry.Index, entry.Term}
	}
}

// read returns an entry with its data.
func (l *raftLog) read(index uint64) (*raft.Log, error) {
	entry, err := l.files.read(index)
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		return nil, l.fail(err)
	}
	return entry, err
}

// holds reports whether the log, or the snapshot before it, covers an entry.
func (l *raftLog) holds(index, term uint64) bool {
	var entry raft.Log
	return index <= l.markers.latest().Index || l.GetLog(index, &entry) == nil && entry.Term == term
}

func (l *raftLog) GetLog(index uint64, into *raft.Log) error {
	l.mu.Lock()
	known := l.headers[index%uint64(len(l.headers))]
	l.mu.Unlock()
	if known.index == index && index > 0 {
		*into = raft.Log{Index: index, Term: known.term, Type: raft.LogCommand}
		return nil
	}

	entry, err := l.read(index)
	switch marker := l.markers.latest(); {
	case err == nil:
		*into = *entry
		if into.Type == raft.LogCommand {
			into.Data = nil
		}
	case !errors.Is(err, raft.ErrLogNotFound):
		*into = raft.Log{Index: index, Type: raft.LogNoop}
	case index == marker.Index && index > 1:
		// A follower needs this term to replace the entry just after its snapshot.
		*into = raft.Log{Index: index, Term: marker.Term, Type: raft.LogNoop}
	default:
		return raft.ErrLogNotFound
	}
	return nil
}

func (l *raftLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *raftLog) StoreLogs(entries []*raft.Log) error {
	for _, entry := range entries {
		if len(entry.Extensions) > 0 {
			if err := l.admit(entry); err != nil {
				return err
			}
		}
	}
	return l.change(func() error {
		if err := l.files.write(entries); err != nil {
			return err
		}
		for _, entry := range entries {
			l.added(entry)
		}
		if entries[len(entries)-1].Index > 1 {
			return l.dir.markJoined()
		}
		return nil
	})
}

func (l *raftLog) DeleteRange(from, to uint64) error {
	l.mu.Lock()
	for i, known := range &l.headers {
		if from <= known.index && known.index <= to {
			l.headers[i] = header{}
		}
	}
	l.mu.Unlock()
	return l.change(func() error { return l.files.DeleteRange(from, to) })
}

func (l *raftLog) FirstIndex() (uint64, error)          { return l.files.FirstIndex() }
func (l *raftLog) LastIndex() (uint64, error)           { return l.files.LastIndex() }
func (l *raftLog) IsMonotonic() bool                    { return true }
func (l *raftLog) Get(key []byte) ([]byte, error)       { return l.files.Get(key) }
func (l *raftLog) GetUint64(key []byte) (uint64, error) { return l.files.GetUint64(key) }

func (l *raftLog) Set(key, value []byte) error {
	return l.change(func() error { return l.files.Set(key, value) })
}

func (l *raftLog) SetUint64(key []byte, value uint64) error {
	_ = l.change(func() error { return l.files.SetUint64(key, value) }) // Raft would panic.
	return nil
}
