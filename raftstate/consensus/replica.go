package consensus

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"waldex/internal/tick"
)

// errReopen ends a replica so that a new one starts from the same files.
var errReopen = errors.New("the replica must be opened again")

// replica is the open files of a member, and the raft instance over them.
type replica struct {
	node   *Node
	logger hclog.Logger
	// ctx lasts until the replica has handed over and is about to shut down.
	ctx    context.Context
	cancel context.CancelFunc
	// failure holds the first reason to end the replica.
	failure chan error

	store   *store
	markers *markers
	log     *raftLog
	applier *applier

	// The rest is set by run.
	self      identity
	streams   *streamLayer
	transport *transport
	instance  *raft.Raft
	started   chan struct{}

	term atomic.Pointer[Term]
	// receiving is held while a checkpoint comes in.
	receiving sync.Mutex
	// changingMembers is held during a change of membership.
	changingMembers sync.Mutex
	// caughtUp is when the leader had committed no more than the store has now.
	caughtUp atomic.Pointer[time.Time]
	// probed is when the main loop was sent a probe that it has yet to answer.
	probed atomic.Pointer[time.Time]
}

func (r *replica) fail(err error) {
	select {
	case r.failure <- err:
	default:
	}
}

// raft is for goroutines that raft.NewRaft starts before it has returned, too.
func (r *replica) raft() *raft.Raft {
	<-r.started
	return r.instance
}

func (r *replica) servers() servers { return r.raft().GetConfiguration().Configuration().Servers }

func (r *replica) leaderID() raft.ServerID {
	_, id := r.raft().LeaderWithID()
	return id
}

func (r *replica) raftConfig() *raft.Config {
	return &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            r.node.dir.identity().ID,
		Logger:             r.logger,
		HeartbeatTimeout:   leaderTimeout,
		LeaderLeaseTimeout: leaderTimeout,
		ElectionTimeout:    leaderTimeout + 1, // See checkLeaderNow.
		CommitTimeout:      commitNotice,
		MaxAppendEntries:   64,
		BatchApplyCh:       true,
		NoLegacyTelemetry:  true,
		// compact takes the snapshots and trims the log.
		SnapshotInterval:         time.Hour,
		SnapshotThreshold:        math.MaxUint64,
		TrailingLogs:             math.MaxUint64,
		NoSnapshotRestoreOnStart: true,
	}
}

func (r *replica) start() (err error) {
	r.self = r.node.dir.identity()
	r.streams = &streamLayer{newConnQueue(string(raftAddress(r.self.ID, r.node.address()))), r.node}
	r.transport = newTransport(r)
	r.instance, err = raft.NewRaft(r.raftConfig(), r.applier, r.log, r.log, r.markers, r.transport)
	if err != nil {
		return errors.Join(err, r.transport.Close())
	}
	r.instance.RegisterObserver(raft.NewObserver(nil, false, r.observe))
	close(r.started)
	return nil
}

// run takes part in the cluster until ctx ends or the replica fails.
func (r *replica) run(ctx context.Context, lead func(context.Context, *Term)) error {
	if err := r.start(); err != nil {
		return err
	}
	ctx, stopLeading := context.WithCancel(ctx)
	var work sync.WaitGroup
	work.Go(r.transport.relay)
	work.Go(func() { r.fail(r.applier.run()) })
	work.Go(func() { r.serveTerms(ctx, lead) })
	work.Go(func() { r.runAutopilot(ctx) })
	work.Go(r.runTimers)
	work.Go(r.compact)
	r.node.enter(r, stateMember, nil)

	err := r.checkPort()
	if err == nil {
		if len(r.servers().voters()) == 1 || r.raft().LastIndex() == 1 {
			r.checkLeaderNow() // The only voter, or the founder, has nobody to wait for.
		}
		select {
		case <-ctx.Done():
		case err = <-r.failure:
		}
	}
	stopLeading()
	if r.raft().State() == raft.Leader && len(r.servers().voters()) > 1 && !r.log.failed.Load() {
		if err := r.handOver(""); err != nil {
			r.node.cfg.Logger.Warn("stopping without a successor", "error", err)
		} else {
			r.node.cfg.Logger.Info("handed the leadership over", "leader", nameOf(r.leaderID()))
		}
	}

	r.node.enter(nil, stateStarting, nil)
	r.cancel()
	_ = r.transport.Close()         // It fails calls to frozen peers, which Shutdown waits for.
	_ = r.raft().Shutdown().Error() // Neither returns an error.
	work.Wait()
	r.receiving.Lock() // It is never unlocked, so no checkpoint comes in later.
	if err == nil {
		_, err = r.store.flush()
	}
	return err
}

// compact takes a snapshot whenever the log has grown by half of what is kept,
// and trims the log behind it.
func (r *replica) compact() {
	keep := r.node.cfg.keepBytes
	// keptFrom takes a listing of the files, so it is found again only when the log has changed.
	var keptFrom, keptFirst, keptLast uint64
	for sleep(r.ctx, tick.Next(time.Second)) {
		if grown := r.log.unsnapshotted.Load(); grown >= keep/2 {
			// A snapshot that fails is tried again; a disk that fails ends the replica.
			if await(r.ctx, func() error { return r.raft().Snapshot().Error() }) == nil {
				r.log.unsnapshotted.Add(-grown)
			}
		}
		first, last := r.log.files.bounds()
		if first != keptFirst || last != keptLast {
			keptFrom, keptFirst, keptLast = r.log.files.startOfLast(keep), first, last
		}
		from := min(keptFrom, r.markers.latest().Index)
		// A follower that is too slow must not fill the leader's disk.
		if r.node.dir.freeBytes() > uint64(4*keep) {
			from = min(from, r.transport.followers.lowestHold())
		}
		if first > 0 && first < from {
			_ = r.log.DeleteRange(first, from-1) // It reports its own failure.
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// await stops waiting for a call when ctx ends. Raft's futures take no context,
// and some are never answered after a shutdown.
func await(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
