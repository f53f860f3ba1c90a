package raftstate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/raftstate/consensus"
)

// Pebble counts its memtables against the cache, so cacheBytes bounds both.
const (
	cacheBytes    = 64 << 20
	memtableBytes = 8 << 20
)

// mostOpenFiles are those of about 8 GB. To open one costs more than to read a row from it.
const mostOpenFiles = 10_000

// openPebble opens the database with its own log off, since raft's restores
// whatever a crash loses. It tells fail of what goes wrong in the background.
func openPebble(dir string, files vfs.FS, logger *slog.Logger, state func() *State, fail func(error)) (*pebble.DB, error) {
	var descriptors syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors); err != nil {
		return nil, err
	}
	options := &pebble.Options{
		MaxOpenFiles:                int(min(descriptors.Cur/2, mostOpenFiles)),
		FS:                          files,
		DisableWAL:                  true,
		FormatMajorVersion:          pebble.FormatTableFormatV6,
		CacheSize:                   cacheBytes,
		MemTableSize:                memtableBytes,
		MemTableStopWritesThreshold: 3,
		L0CompactionThreshold:       8,
		L0StopWritesThreshold:       24,
		// With one at a time, writes would stop for as long as a large table's compaction takes.
		CompactionConcurrencyRange: func() (lower, upper int) { return 1, 2 },
		Logger:                     pebbleLogger{logger},
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { fail(damaged(info.Details)) },
			BackgroundError: func(err error) {
				lasting := errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrNotExist)
				if lasting || pebble.IsCorruptionError(err) || consensus.OutOfSpace(err) {
					fail(classify(err))
				} else {
					logger.Warn("the store could not finish work in the background", "error", err)
				}
			},
		},
	}
	options.Levels[0] = pebble.LevelOptions{BlockSize: 8 << 10, FilterPolicy: bloom.FilterPolicy(10)}
	options.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, state().fileEnd(start), nil
	}
	db, err := pebble.Open(dir, options)
	var system syscall.Errno
	if err != nil && (!errors.As(err, &system) || errors.Is(err, fs.ErrNotExist)) {
		// What the system did not refuse was wrong in the files themselves.
		return nil, damaged(err)
	}
	return db, err
}

// ownFileRows is the size from which a table is worth files of its own. Each costs an fsync and a descriptor.
const ownFileRows = 10_000

// fileEnd gives the key before which a file must end. A large table and each of its indexes are
// kept apart, so that compacting the changes to one does not rewrite its neighbours.
func (s *State) fileEnd(start []byte) []byte {
	of, end := area(start[0]), prefixEnd(start[:1])
	keepApart := func(large space) {
		prefix := of.prefix(uint32(large))
		for _, edge := range [][]byte{prefix, prefixEnd(prefix)} {
			if bytes.Compare(start, edge) < 0 && bytes.Compare(edge, end) < 0 {
				end = edge
			}
		}
	}
	for _, t := range s.Tables {
		switch {
		case s.Contents[t.Space].Rows < ownFileRows:
		case of == areaRow:
			keepApart(s.rowSpace(t))
		case of == areaBundle:
			keepApart(t.Space)
		case of == areaIndex:
			for _, index := range t.Indexes {
				keepApart(index.Space)
			}
		}
	}
	return end
}

func damaged(err error) error { return fmt.Errorf("%w: %w", consensus.ErrDamaged, err) }

func classify(err error) error {
	if err != nil && pebble.IsCorruptionError(err) {
		return damaged(err)
	}
	return err
}

type pebbleLogger struct{ *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) { l.Debug(fmt.Sprintf(format, args...)) }

func (l pebbleLogger) Errorf(format string, args ...any) { l.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return: Pebble calls it when it cannot go on safely.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.Error("the store failed; check the disk under the data directory, and that it has room", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
