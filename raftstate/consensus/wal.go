package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	walfs "github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// logFiles is raft-wal with a checksum on every entry. The library checks only
// the last batch, and only when it opens.
type logFiles struct {
	*wal.WAL
	dir   string
	filer *segment.Filer
}

func openLogFiles(dir string, segmentBytes int64, logger hclog.Logger) (files *logFiles, err error) {
	meta := new(metadb.BoltMetaDB)
	defer func() {
		if err != nil {
			_ = meta.Close() // wal.Open leaves it open and locked.
			err = logDamage(err)
		}
	}()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // Bolt maps its file, even a truncated one.
	defer panicToError(&err)

	filer := segment.NewFiler(dir, walfs.New())
	if err := unsealTail(dir, meta, filer); err != nil {
		return nil, err
	}
	log, err := wal.Open(dir, wal.WithMetaStore(meta), wal.WithSegmentFiler(filer), wal.WithSegmentSize(int(segmentBytes)), wal.WithLogger(logger))
	if err != nil {
		return nil, err
	}
	return &logFiles{WAL: log, dir: dir, filer: filer}, nil
}

// unsealTail copies a full last segment into one with room to spare. If raft-wal
// stops between filling a segment and starting the next, it otherwise refuses
// every later append. Starting the next is not enough: the full one's index may be torn.
func unsealTail(dir string, meta types.MetaStore, filer *segment.Filer) error {
	state, err := meta.Load(dir)
	if err != nil || len(state.Segments) == 0 {
		return err
	}
	info := &state.Segments[len(state.Segments)-1]
	tail, err := filer.RecoverTail(*info)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // wal.Open makes it.
	} else if err != nil {
		return err
	}
	defer func() { _ = tail.Close() }()
	if sealed, _, err := tail.Sealed(); !sealed {
		return err
	}
	var entries []types.LogEntry
	const frameOverhead, room = 32, 4096
	size := room
	for index := info.MinIndex; index <= tail.LastIndex(); index++ {
		buffer, err := tail.GetLog(index)
		if err != nil {
			return err
		}
		entries = append(entries, types.LogEntry{Index: index, Data: slices.Clone(buffer.Bs)})
		size += len(buffer.Bs) + frameOverhead
		_ = buffer.Close()
	}
	info.ID, info.BaseIndex, info.SizeLimit = state.NextSegmentID, info.MinIndex, uint32(size)
	state.NextSegmentID++
	writer, err := filer.Create(*info)
	if err != nil {
		return err
	}
	if err := errors.Join(writer.Append(entries), writer.Close()); err != nil {
		return err
	}
	return meta.CommitState(state)
}

// logDamage counts a failure to read the log as damage, unless the machine
// rather than the files is at fault.
func logDamage(err error) error {
	for _, errno := range []error{syscall.EROFS, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, fs.ErrPermission, ErrDamaged} {
		if errors.Is(err, errno) || OutOfSpace(err) {
			return err
		}
	}
	return fmt.Errorf("%w: raft log: %w", ErrDamaged, err)
}

// panicToError is deferred around library code that panics on corrupt files.
func panicToError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("unreadable file: %v", cause)
	}
}

func checksum(entry *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64([]byte{byte(entry.Type)}, entry.Index)
	header = binary.BigEndian.AppendUint64(header, entry.Term)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, entry.Data))
}

func (f *logFiles) write(entries []*raft.Log) error {
	summed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = &raft.Log{Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data, Extensions: checksum(entry)}
	}
	return f.StoreLogs(summed)
}

// read returns raft.ErrLogNotFound only for an index outside the log.
func (f *logFiles) read(index uint64) (*raft.Log, error) {
	entry, err := f.readOnce(index)
	if err == nil {
		return entry, nil
	}
	if first, last := f.bounds(); index < first || index > last {
		return nil, raft.ErrLogNotFound
	}
	// The first attempt may have raced with a truncation and an append.
	entry, err = f.readOnce(index)
	if err != nil {
		return nil, logDamage(fmt.Errorf("entry %d: %w", index, err))
	}
	return entry, nil
}

func (f *logFiles) readOnce(index uint64) (entry *raft.Log, err error) {
	defer panicToError(&err)
	entry = new(raft.Log)
	if err := f.GetLog(index, entry); errors.Is(err, wal.ErrNotFound) {
		return nil, errors.New("missing")
	} else if err != nil {
		return nil, err
	}
	if entry.Index != index || !slices.Equal(entry.Extensions, checksum(entry)) {
		return nil, errors.New("wrong checksum")
	}
	entry.Extensions = nil
	return entry, nil
}

// bounds returns the first and the last index, or zeros for an empty log.
func (f *logFiles) bounds() (first, last uint64) {
	// Both calls fail only after Close.
	first, _ = f.FirstIndex()
	last, _ = f.LastIndex()
	return first, last
}

// startOfLast returns the first index of the newest segments that together take
// up size bytes, or zero if the whole log is smaller.
func (f *logFiles) startOfLast(size int64) uint64 {
	bases, err := f.filer.List()
	if err != nil {
		return 0
	}
	ids := slices.Sorted(maps.Keys(bases))
	// The newest segment is allocated in full and may hold nothing yet.
	for _, id := range slices.Backward(ids[:max(len(ids)-1, 0)]) {
		info, err := os.Stat(filepath.Join(f.dir, segment.FileName(types.SegmentInfo{ID: id, BaseIndex: bases[id]})))
		if err != nil {
			return 0
		}
		size -= info.Size()
		if size <= 0 {
			return bases[id]
		}
	}
	return 0
}
