package consensus

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/model"
)

const (
	// appendBytes ends a batch of entries; the one that crosses it is still sent.
	appendBytes = 1 << 20
	callTimeout = 10 * time.Second
	// pooledConns is one for heartbeats and one for appends.
	pooledConns = 2
)

// transport is raft's network transport, with payloads and checkpoints added on
// the way out, and with the library's slow paths around failures shortened.
type transport struct {
	*raft.NetworkTransport
	replica   *replica
	followers followers
	calls     chan raft.RPC
	// leaderCommit is the commit index that a leader last told this member.
	leaderCommit atomic.Uint64
}

func newTransport(r *replica) *transport {
	return &transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: r.streams, Logger: r.logger, MaxPool: pooledConns, Timeout: callTimeout,
			// A pipeline would bypass AppendEntries below.
			MaxRPCsInFlight: 1,
		}),
		replica:   r,
		followers: followers{byID: map[raft.ServerID]follower{}},
		calls:     make(chan raft.RPC),
	}
}

func (t *transport) Consumer() <-chan raft.RPC { return t.calls }

// SetHeartbeatHandler keeps heartbeats off raft's main loop, which waits for the
// disk. One that raises the term does take the main loop: handled beside it, it
// would let a deposed leader append an entry under its successor's term.
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(func(call raft.RPC) {
		if call.Command.(*raft.AppendEntriesRequest).Term > t.replica.raft().CurrentTerm() {
			t.enqueue(call)
		} else {
			handle(call)
		}
	})
}

func (t *transport) enqueue(call raft.RPC) {
	select {
	case t.calls <- call:
	case <-t.replica.ctx.Done():
	}
}

// relay passes incoming calls to raft's main loop.
func (t *transport) relay() {
	for {
		select {
		case call := <-t.NetworkTransport.Consumer():
			if !t.intercept(call) {
				t.enqueue(call)
			}
		case <-t.replica.ctx.Done():
			return
		}
	}
}

// intercept reports whether it has answered the call.
func (t *transport) intercept(call raft.RPC) bool {
	switch command := call.Command.(type) {
	case *raft.AppendEntriesRequest:
		t.leaderCommit.Store(max(t.leaderCommit.Load(), command.LeaderCommitIndex))
		// Entries beyond this batch are not known to be the leader's.
		command.LeaderCommitIndex = min(command.LeaderCommitIndex, command.PrevLogEntry+uint64(len(command.Entries)))
	case *raft.InstallSnapshotRequest:
		// Raft would drop the whole log, with entries that it has acknowledged.
		if command.Term == t.replica.raft().CurrentTerm() && t.replica.log.holds(command.LastLogIndex, command.LastLogTerm) {
			_, err := io.Copy(io.Discard, call.Reader)
			call.Respond(&raft.InstallSnapshotResponse{Term: command.Term, Success: err == nil}, err)
			return true
		}
	}
	return false
}

// AppendEntries repeats a call that failed as soon as the follower is back.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, call *raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse) error {
	err := t.sendInParts(id, target, *call, answer)
	if err == nil || isHeartbeat(call) {
		return err
	}
	t.awaitReturn(id, target, call.Term)
	again := *call
	// By the old commit index, the follower would believe that it has caught up.
	again.LeaderCommitIndex = t.replica.raft().CommitIndex()
	if !t.replica.leadsIn(call.Term) {
		return err
	}
	return t.sendInParts(id, target, again, answer)
}

// sendInParts sends a call's entries with their data, in calls of about appendBytes.
// The answer is that of the last part, or of the first that was refused.
func (t *transport) sendInParts(id raft.ServerID, target raft.ServerAddress, part raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse) (err error) {
	for headers := part.Entries; ; {
		part.Entries, err = t.loadEntries(headers)
		if err != nil {
			return err
		}
		sent := time.Now()
		if err := t.NetworkTransport.AppendEntries(id, target, &part, answer); err != nil || !answer.Success {
			return err
		}
		t.followers.accepted(id, &part, sent)
		headers = headers[len(part.Entries):]
		if len(headers) == 0 {
			return nil
		}
		last := part.Entries[len(part.Entries)-1]
		part.PrevLogEntry, part.PrevLogTerm = last.Index, last.Term
	}
}

// loadEntries reads the first entries, up to appendBytes of them.
func (t *transport) loadEntries(headers []*raft.Log) (entries []*raft.Log, err error) {
	for size := 0; size < appendBytes && len(entries) < len(headers); {
		header := headers[len(entries)]
		entry, err := t.replica.log.read(header.Index)
		if err != nil {
			return nil, err
		}
		if entry.Term != header.Term {
			return nil, model.ErrNotLeader
		}
		entries = append(entries, entry)
		size += len(entry.Data)
	}
	return entries, nil
}

// awaitReturn waits until a follower answers a heartbeat, or no longer matters.
// Left to count failures, raft would back off for up to ten seconds, and a
// member that is back would be of no use to the quorum for that long.
func (t *transport) awaitReturn(id raft.ServerID, target raft.ServerAddress, term uint64) {
	failed := time.Now()
	t.followers.update(id, func(peer *follower) { peer.appended = time.Time{} })
	for t.followers.get(id).heard.Before(failed) && t.replica.leadsIn(term) &&
		slices.ContainsFunc(t.replica.servers(), func(s raft.Server) bool { return s.Address == target }) &&
		sleep(t.replica.ctx, shortPause) {
	}
}

// InstallSnapshot sends the store on a connection of its own, so that the
// follower's main loop stays free, and then the marker.
func (t *transport) InstallSnapshot(id raft.ServerID, target raft.ServerAddress, call *raft.InstallSnapshotRequest, answer *raft.InstallSnapshotResponse, data io.Reader) error {
	content := make([]byte, markerBytes)
	if _, err := io.ReadFull(data, content); err != nil {
		return err
	}
	t.followers.update(id, func(peer *follower) { peer.hold, peer.sending = call.LastLogIndex, true })
	err := t.replica.sendCheckpoint(target, binary.BigEndian.Uint64(content))
	if err == nil {
		err = t.NetworkTransport.InstallSnapshot(id, target, call, answer, bytes.NewReader(content))
	}
	t.followers.update(id, func(peer *follower) {
		peer.sending, peer.holdUntil = false, time.Now().Add(holdTimeout)
		if err != nil {
			peer.hold = 0
		}
	})
	if err != nil {
		t.awaitReturn(id, target, call.Term)
	}
	return err
}

// retryStaleConns repeats a call that may have met pooled connections to an
// earlier process. Raft would sit out an election timeout instead.
func retryStaleConns(call func() error) error {
	err := call()
	for i := 0; i < pooledConns && err != nil && !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, context.DeadlineExceeded); i++ {
		err = call()
	}
	return err
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, call *raft.RequestVoteRequest, answer *raft.RequestVoteResponse) error {
	return retryStaleConns(func() error { return t.NetworkTransport.RequestVote(id, target, call, answer) })
}

// RequestPreVote asks a second time once every follower has had its turn. A peer
// refuses until it has given up on the leader too, and may be unable to win itself.
func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, call *raft.RequestPreVoteRequest, answer *raft.RequestPreVoteResponse) error {
	ask := func() error { return t.NetworkTransport.RequestPreVote(id, target, call, answer) }
	if err := retryStaleConns(ask); err != nil || answer.Granted || answer.Term > call.Term {
		return err
	}
	turns := time.Duration(len(t.replica.servers().voters()) - 1)
	if sleep(t.replica.ctx, turns*campaignGap) && t.replica.raft().State() == raft.Candidate {
		return ask()
	}
	return nil
}

// TimeoutNow gives up early, since raft takes no proposal while it lasts.
func (t *transport) TimeoutNow(id raft.ServerID, target raft.ServerAddress, call *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	ctx, cancel := context.WithTimeout(t.replica.ctx, leaderTimeout)
	defer cancel()
	return await(ctx, func() error {
		return retryStaleConns(func() error { return t.NetworkTransport.TimeoutNow(id, target, call, new(raft.TimeoutNowResponse)) })
	})
}
