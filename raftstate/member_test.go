package raftstate

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file is the simulation's raft: one log, applied by a member that crashes
// and by a twin that never does.

type logEntry struct {
	data    []byte
	refused bool
}

type member struct {
	*Store
	disk *vfs.MemFS
	dir  string
}

func (s *simulation) openMember(disk *vfs.MemFS, dir string) member {
	m := member{Store: New(slog.New(slog.DiscardHandler)), disk: disk, dir: dir}
	m.fs = disk
	s.must(m.Open(dir))
	return m
}

// propose appends a command to the log, and reports whether it was accepted.
func (s *simulation) propose(command Command) bool {
	index := uint64(len(s.log) + 1)
	data := Encode(command, time.Unix(int64(index), 0))
	check := s.watchEntry()
	refusal, failure := s.twin.Apply(index, data)
	s.tracef("entry %d: %T %.240s: %v", index, command, mustJSON(command), refusal)
	if s.must(failure); refusal != nil && !errors.Is(refusal, ErrStale) {
		s.Fatal(refusal)
	}
	check()
	s.log = append(s.log, logEntry{data, refusal != nil})
	s.replay()
	return refusal == nil
}

// replay applies what the member lacks of the log. Between two batches of an entry
// it may lose its power, just after Pebble has flushed.
func (s *simulation) replay() {
	crashed := false
	for int(s.member.Applied()) < len(s.log) {
		m, next := s.member, s.member.Applied()+1
		var disk *vfs.MemFS
		batches := 0
		m.beforeBatch = func() {
			if batches++; batches > 1 && disk == nil && s.oneIn(60) {
				s.must(m.flush())
				disk = m.disk.CrashClone(vfs.CrashCloneCfg{})
				s.tracef("crash before batch %d of entry %d", batches, next)
			}
		}
		view, _ := m.View()
		refusal, failure := m.Apply(next, s.log[next-1].data)
		var earlier []string
		if view != nil && disk != nil {
			earlier = s.rowsOf(view)
		}
		if view != nil {
			view.Close()
		}
		if s.must(failure); (refusal != nil) != s.log[next-1].refused {
			s.Fatalf("the member and its twin disagree whether entry %d is refused", next)
		}
		if disk != nil {
			s.reopen(disk, m.dir)
			s.requireWholeOrNoView(earlier)
			s.saw["a crash inside an entry"]++
			crashed = true
		}
	}
	if crashed {
		s.requireSameBytes()
	}
}

func (s *simulation) rowsOf(view *View) (rows []string) {
	s.must(scan(view.snapshot, []byte{byte(areaRow)}, nil, func(key, row []byte) (bool, error) {
		rows = append(rows, string(key)+string(row))
		return true, nil
	}))
	return rows
}

// requireWholeOrNoView is for a member that has crashed inside an entry, and has not been sent it again.
func (s *simulation) requireWholeOrNoView(earlier []string) {
	view, err := s.member.View()
	if errors.Is(err, errPartial) {
		s.saw["a crash inside a transaction"]++
		return
	}
	s.must(err)
	defer view.Close()
	if !slices.Equal(s.rowsOf(view), earlier) {
		s.Fatal("after a crash, a view shows part of an entry")
	}
}

func (s *simulation) reopen(disk *vfs.MemFS, dir string) {
	s.must(s.member.Close())
	s.member = s.openMember(disk, dir)
}

func (s *simulation) flushMember() { s.must(s.member.Flush()) }

// crash loses what was not flushed, or starts again from a checkpoint as a follower does.
func (s *simulation) crash() {
	dir := s.member.dir
	if s.oneIn(4) {
		dir += "+"
		_, err := s.member.Checkpoint(dir)
		s.must(err)
	}
	s.reopen(s.member.disk.CrashClone(vfs.CrashCloneCfg{}), dir)
	s.tracef("crash, back to entry %d", s.member.Applied())
	if applied := s.member.Applied(); applied > 0 {
		// Raft begins at its last snapshot, which may be older than the store.
		refusal, failure := s.member.Apply(applied, s.log[applied-1].data)
		s.must(errors.Join(refusal, failure))
	}
	s.replay()
	s.requireSameBytes()
	s.changeLeader()
}

func (s *simulation) dump(m member) (pairs [][]byte) {
	iter, err := m.db.NewIter(nil)
	s.must(err)
	for more := iter.First(); more; more = iter.Next() {
		pairs = append(pairs, fmt.Appendf(nil, "%x = %s", iter.Key(), iter.Value()))
	}
	s.must(iter.Close())
	return append(pairs, []byte("the end"))
}

func (s *simulation) requireSameBytes() {
	ours, theirs := s.dump(s.member), s.dump(s.twin)
	for i := range min(len(ours), len(theirs)) {
		if !bytes.Equal(ours[i], theirs[i]) {
			s.Fatalf("a member that crashed holds\n%q\nwhere one that did not holds\n%q", ours[i], theirs[i])
		}
	}
}

func Encode(command Command, now time.Time) []byte { return EncodeIn(Format, command, now) }
