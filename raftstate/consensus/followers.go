package consensus

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// holdTimeout is how long the log is kept for a follower that stopped answering
// while it caught up after a checkpoint.
const holdTimeout = time.Minute

// follower is what the transport has seen of one peer.
type follower struct {
	// heard is when the last call that it accepted, in heardTerm, was sent.
	heard     time.Time
	heardTerm uint64
	// appended is when it last accepted an append, which brought it up to match.
	appended time.Time
	match    uint64

	// hold, unless zero, is an index that the log must keep for it: while a
	// checkpoint is being sent, and then until holdUntil.
	hold      uint64
	sending   bool
	holdUntil time.Time
}

type followers struct {
	mu   sync.Mutex
	byID map[raft.ServerID]follower
}

func (f *followers) get(id raft.ServerID) follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byID[id]
}

func (f *followers) update(id raft.ServerID, change func(*follower)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	peer := f.byID[id]
	change(&peer)
	f.byID[id] = peer
}

// accepted notes a successful append or heartbeat.
func (f *followers) accepted(id raft.ServerID, call *raft.AppendEntriesRequest, sent time.Time) {
	f.update(id, func(peer *follower) {
		if sent.After(peer.heard) {
			peer.heard, peer.heardTerm = sent, call.Term
		}
		if isHeartbeat(call) {
			return
		}
		peer.appended, peer.match = time.Now(), call.PrevLogEntry+uint64(len(call.Entries))
		if peer.match >= call.LeaderCommitIndex {
			peer.hold = 0
		} else if peer.hold > 0 {
			peer.hold, peer.holdUntil = peer.match, time.Now().Add(holdTimeout)
		}
	})
}

// lowestHold returns the first index that the log must keep for followers.
func (f *followers) lowestHold() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	lowest := uint64(math.MaxUint64)
	for _, peer := range f.byID {
		if peer.hold > 0 && (peer.sending || time.Now().Before(peer.holdUntil)) {
			lowest = min(lowest, peer.hold)
		}
	}
	return lowest
}

func isHeartbeat(call *raft.AppendEntriesRequest) bool {
	return call.PrevLogEntry == 0 && len(call.Entries) == 0 && call.LeaderCommitIndex == 0
}
