package consensus

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/tick"
)

// calmSurveyInterval spaces the surveys of a leader that hears every member.
// Each costs a TLS handshake for every member.
const calmSurveyInterval = 15 * time.Second

// tend surveys the others whenever this member leads or has no leader. As the
// leader it mends the membership; in both cases it looks out for a later epoch.
func (r *replica) tend(ctx context.Context) {
	n, led := r.node, time.Now()
	silent, calm := map[string]bool{}, false
	for ctx.Err() == nil {
		leader, pause := r.leaderID(), searchInterval
		if leader != "" {
			led = time.Now()
		}
		if leader != "" && (leader != r.self.ID || calm && r.hearsAllVoters() && time.Since(n.lastSurvey().ended) < calmSurveyInterval) {
			pause = tick.Next(time.Second)
		} else {
			calm = false
			view := n.survey(ctx, 0)
			for name, other := range view.peers {
				if other.Cluster == r.self.Cluster && other.Epoch > r.self.Epoch {
					r.fail(fmt.Errorf("%w, as member %s reports", errSuperseded, name))
				}
			}
			if r.leading() != nil && ctx.Err() == nil {
				r.logReachability(view, silent)
				if calm = r.mend(ctx, view); calm {
					pause = tick.Next(time.Second)
				}
			}
			if r.leaderID() == "" {
				n.logStanding(view, led)
			}
		}
		if !n.dir.identity().Joined && time.Since(led) > foundingTimeout {
			r.fail(errReopen)
		}
		sleep(ctx, pause)
	}
}

// hearsAllVoters reports whether every member has its vote and answers heartbeats.
func (r *replica) hearsAllVoters() bool {
	return !slices.ContainsFunc(r.servers(), func(s raft.Server) bool {
		return s.Suffrage != raft.Voter || s.ID != r.self.ID && time.Since(r.transport.followers.get(s.ID).heard) > leaderTimeout
	})
}

func (r *replica) logReachability(view survey, silent map[string]bool) {
	for name := range r.servers().byName() {
		err := view.peers[name].err
		if err != nil && !silent[name] {
			r.node.cfg.Logger.Warn("a member does not answer", "member", name, "error", err)
		} else if err == nil && silent[name] {
			r.node.cfg.Logger.Info("a member answers again", "member", name)
		}
		silent[name] = err != nil
	}
}

// mend takes in members that came back empty, and gives the vote to those that
// have caught up. It reports whether there is nothing more to wait for.
func (r *replica) mend(ctx context.Context, view survey) (settled bool) {
	r.reshaping.Lock()
	defer r.reshaping.Unlock()
	settled = r.publishAddress(ctx) == nil
	for name, server := range r.servers().byName() {
		member := view.peers[name]
		if name == r.self.Name || member.err != nil || member.address != hostPortOf(server) {
			continue
		}
		var err error
		switch {
		case member.ID != server.ID && r.mayJoin(member):
			r.node.cfg.Logger.Info("a member starts afresh, without a vote until it has caught up", "member", name)
			err = r.enrol(ctx, member.ID, member.address)
		case !member.runs(server.ID):
		case server.Suffrage == raft.Voter:
			continue
		case member.CaughtUp:
			// Enrolling again finishes what a former leader left half done.
			if err = r.enrol(ctx, server.ID, member.address); err == nil {
				err = change(ctx, func() raft.IndexFuture { return r.raft().AddVoter(server.ID, server.Address, 0, 0) })
			}
			if err == nil {
				r.node.cfg.Logger.Info("a member has caught up and has a vote", "member", name)
			}
		}
		if settled = false; err != nil {
			r.node.cfg.Logger.Debug("a change of membership failed, and will be tried again", "member", name, "error", err)
		}
	}
	return settled
}

func (r *replica) mayJoin(member peer) bool {
	return member.State == stateEmpty || member.State == stateMember && member.Cluster == r.self.Cluster && member.Epoch == r.self.Epoch
}
