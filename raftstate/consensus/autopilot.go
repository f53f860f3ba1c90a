package consensus

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/tick"
)

// stablePollInterval spaces the polls of a leader that hears every member.
// Each costs a TLS handshake for every member.
const stablePollInterval = 15 * time.Second

// runAutopilot polls the others whenever this member leads or has no leader. As the
// leader it reconciles the membership; in both cases it looks out for a later epoch.
func (r *replica) runAutopilot(ctx context.Context) {
	n, leaderSeen := r.node, time.Now()
	unreachable, stable := map[string]bool{}, false
	for ctx.Err() == nil {
		leader := r.leaderID()
		if leader != "" {
			leaderSeen = time.Now()
		}
		follows := leader != "" && leader != r.self.ID
		stable = stable && leader == r.self.ID && r.hearsAllVoters() && time.Since(n.lastPoll().ended) < stablePollInterval
		if !follows && !stable {
			view := n.poll(ctx, 0)
			r.checkEpoch(view)
			if r.leading() != nil && ctx.Err() == nil {
				r.logReachability(view, unreachable)
				stable = r.reconcileMembers(ctx, view)
			}
			if r.leaderID() == "" {
				n.logLeaderless(view, leaderSeen)
			}
		}
		if !n.dir.identity().Joined && time.Since(leaderSeen) > foundingTimeout {
			r.fail(errReopen)
		}
		if follows || stable {
			sleep(ctx, tick.Next(time.Second))
		} else {
			sleep(ctx, searchInterval)
		}
	}
}

func (r *replica) checkEpoch(view poll) {
	for name, other := range view.peers {
		if other.Cluster == r.self.Cluster && other.Epoch > r.self.Epoch {
			r.fail(fmt.Errorf("%w, as member %s reports", errSuperseded, name))
		}
	}
}

// hearsAllVoters reports whether every member has its vote and answers heartbeats.
func (r *replica) hearsAllVoters() bool {
	return !slices.ContainsFunc(r.servers(), func(s raft.Server) bool {
		return s.Suffrage != raft.Voter || s.ID != r.self.ID && time.Since(r.transport.followers.get(s.ID).heard) > leaderTimeout
	})
}

func (r *replica) logReachability(view poll, unreachable map[string]bool) {
	for name := range r.servers().byName() {
		err := view.peers[name].err
		if err != nil && !unreachable[name] {
			r.node.cfg.Logger.Warn("a member does not answer", "member", name, "error", err)
		} else if err == nil && unreachable[name] {
			r.node.cfg.Logger.Info("a member answers again", "member", name)
		}
		unreachable[name] = err != nil
	}
}

// reconcileMembers takes in members that came back empty, and gives the vote to those
// that have caught up. It reports whether there is nothing more to wait for.
func (r *replica) reconcileMembers(ctx context.Context, view poll) (stable bool) {
	r.changingMembers.Lock()
	defer r.changingMembers.Unlock()
	stable = r.publishAddress(ctx) == nil
	for name, server := range r.servers().byName() {
		member := view.peers[name]
		if name == r.self.Name || member.err != nil || member.address != hostPortOf(server) {
			continue
		}
		var err error
		switch {
		case member.ID != server.ID && r.mayJoin(member):
			r.node.cfg.Logger.Info("a member starts afresh, without a vote until it has caught up", "member", name)
			err = r.replaceID(ctx, member.ID, member.address)
		case !member.runs(server.ID):
		case server.Suffrage == raft.Voter:
			continue
		case member.CaughtUp:
			err = r.promote(ctx, server)
		}
		stable = false
		if err != nil {
			r.node.cfg.Logger.Debug("a change of membership failed, and will be tried again", "member", name, "error", err)
		}
	}
	return stable
}

func (r *replica) promote(ctx context.Context, server raft.Server) error {
	// A former leader may have left the member's earlier id in.
	if err := r.removeIDs(ctx, nameOf(server.ID), server.ID); err != nil {
		return err
	}
	if err := change(ctx, func() raft.IndexFuture { return r.raft().AddVoter(server.ID, server.Address, 0, 0) }); err != nil {
		return err
	}
	r.node.cfg.Logger.Info("a member has caught up and has a vote", "member", nameOf(server.ID))
	return nil
}

func (r *replica) mayJoin(member peer) bool {
	return member.State == stateEmpty || member.State == stateMember && member.Cluster == r.self.Cluster && member.Epoch == r.self.Epoch
}
