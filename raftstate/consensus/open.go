package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft-wal/metadb"
)

// segmentsKept is the number of files over which the kept log is spread.
const segmentsKept = 8

// openReplica opens the store and the log, and checks that they fit together.
func openReplica(n *Node) (*replica, error) {
	if n.dir.damage != nil {
		return nil, n.dir.damage
	}
	r := &replica{node: n, logger: libraryLogger(n.cfg.Logger), failure: make(chan error, 1), started: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.store = &store{machine: n.cfg.Machine, dir: n.dir, fail: r.fail}
	r.markers = &markers{store: r.store, saved: r.markerSaved}
	r.log = &raftLog{dir: n.dir, markers: r.markers, admit: r.admit, broken: r.logBroken}
	r.applier = &applier{ctx: r.ctx, log: r.log, store: r.store, resolve: r.resolve, moved: make(chan struct{})}
	for _, step := range []func() error{r.store.open, r.markers.load, r.openLog, r.check, r.repair} {
		if err := step(); err != nil {
			_ = r.close()
			return nil, err
		}
	}
	r.applier.advance(0, r.markers.latest().Index)
	return r, nil
}

func (r *replica) close() error {
	r.cancel()
	err := r.store.close()
	if r.log.files != nil {
		err = errors.Join(err, r.log.files.Close())
	}
	return err
}

func (r *replica) logBroken(err error) {
	if r.streams != nil {
		_ = r.streams.Close()
	}
	r.fail(err)
}

func (r *replica) markerSaved(saved marker) {
	r.applier.advance(0, saved.Index)
	if _, last := r.log.files.bounds(); saved.Received && last >= saved.Index {
		// Raft is about to delete the log, yet goes on believing in its last entry.
		r.fail(errReopen)
	}
}

func (r *replica) openLog() (err error) {
	dir := r.node.dir
	if !dir.has(logDir, metadb.FileName) {
		if dir.identity().Joined {
			return fmt.Errorf("%w: %s is missing", ErrDamaged, dir.path(logDir, metadb.FileName))
		}
		// Votes are kept with the log, so a new log needs a new raft id.
		if dir.identity().Cluster != "" {
			if err := dir.update(func(id *identity) { id.ID = newID(id.Name) }); err != nil {
				return err
			}
		}
		if err := os.MkdirAll(dir.path(logDir), 0o700); err != nil {
			return err
		}
	}
	r.log.files, err = openLogFiles(dir.path(logDir), r.node.cfg.keepBytes/segmentsKept, r.logger)
	return err
}

// check finds files that are each readable but have lost something.
func (r *replica) check() error {
	self, snapshot, applied := r.node.dir.identity(), r.markers.latest(), r.store.durable.Load()
	first, last := r.log.files.bounds()
	switch {
	case applied < snapshot.Applied:
		return fmt.Errorf("%w: the store is at entry %d, and once held entry %d", ErrDamaged, applied, snapshot.Applied)
	case first > snapshot.Index+1:
		return fmt.Errorf("%w: the raft log starts at entry %d, and the snapshot ends at %d", ErrDamaged, first, snapshot.Index)
	case last < snapshot.Index && !snapshot.Received,
		applied > max(last, snapshot.Index, self.Installed),
		self.Joined && max(last, snapshot.Index, self.Installed) <= 1:
		return fmt.Errorf("%w: the raft log has lost the entries after %d", ErrDamaged, last)
	}
	for index := snapshot.Index + 1; index <= last; index++ {
		entry, err := r.log.files.read(index)
		if err != nil {
			return err
		}
		r.log.added(entry)
	}
	return nil
}

// repair finishes what a crash interrupted.
func (r *replica) repair() error {
	dir, snapshot := r.node.dir, r.markers.latest()
	if err := errors.Join(os.RemoveAll(dir.path(transferDir)), os.Mkdir(dir.path(transferDir), 0o700)); err != nil {
		return err
	}
	first, last := r.log.files.bounds()
	if snapshot.Received && first > 0 && first <= snapshot.Index {
		if entry, err := r.log.files.read(snapshot.Index); err != nil || entry.Term != snapshot.Term {
			if err := r.log.DeleteRange(first, last); err != nil {
				return err
			}
		}
	}
	if max(last, snapshot.Index) > 1 {
		return dir.markJoined()
	}
	return nil
}

// libraryLogger passes on raft's own messages at debug level. They repeat with
// every heartbeat that fails, and the node reports what an operator needs.
func libraryLogger(logger *slog.Logger) hclog.Logger {
	if !logger.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	output := slog.NewLogLogger(logger.Handler(), slog.LevelDebug).Writer()
	return hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Debug, Output: output, DisableTime: true})
}
