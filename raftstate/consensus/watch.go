package consensus

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/tick"
)

// What an idle member costs is the number of times that it wakes, so these are
// as long as a failover within three seconds allows.
const (
	// leaderTimeout is the silence after which followers elect another leader, and
	// after which a leader steps down.
	leaderTimeout = 1500 * time.Millisecond
	// heartbeatInterval is the least time between a busy leader's heartbeats, and half the most.
	heartbeatInterval = 250 * time.Millisecond
	// idleBeat is the time between an idle leader's. If its main loop gets stuck, one
	// gap may be a little over twice that, which must stay below leaderTimeout.
	idleBeat = 2 * heartbeatInterval
	// campaignGap lies between two followers' campaigns. Those who stand together
	// split the vote, which costs another one or two timeouts.
	campaignGap = 200 * time.Millisecond
	// commitNotice is how soon an idle leader tells followers what is committed.
	// Only their stores wait for that.
	commitNotice = time.Second
	// readyLag is how far behind the leader a member may be and count as caught up.
	readyLag = 4 * time.Second
	// eagerPause lies between two looks at something that is about to change.
	eagerPause = 50 * time.Millisecond
)

// setHeartbeatTimeout changes what raft takes as a follower's patience, and as
// ten times the least pause between a leader's heartbeats.
func (r *replica) setHeartbeatTimeout(timeout time.Duration) {
	settings := r.raft().ReloadableConfig()
	settings.HeartbeatTimeout, settings.ElectionTimeout = timeout, max(timeout, leaderTimeout+1)
	_ = r.raft().ReloadConfig(settings) // No timeout is below the leader's lease.
}

// beat sends an idle leader's heartbeats together, and with its other periodic
// work, where raft would wake for each follower at random. That needs raft's main
// loop, so raft's own timers take over if the loop is stuck or a member is silent.
func (r *replica) beat(idle bool) (pause time.Duration) {
	least, period := heartbeatInterval, time.Second
	if idle && !r.stuckFor(heartbeatInterval) && len(r.servers()) > 1 && r.hearsAllVoters() {
		ctx, cancel := context.WithTimeout(r.ctx, heartbeatInterval)
		defer cancel()
		if await(ctx, func() error { return r.raft().VerifyLeader().Error() }) == nil {
			least, period = idleBeat+eagerPause, idleBeat
		}
	}
	r.setHeartbeatTimeout(10 * least)
	return tick.Next(period)
}

// checkLeaderNow makes a follower see at once whether its leader is overdue.
// Raft looks only every one to two timeouts, and whenever the timeout is lowered.
func (r *replica) checkLeaderNow() {
	r.setHeartbeatTimeout(leaderTimeout + 1)
	r.setHeartbeatTimeout(leaderTimeout)
}

// patience is how long a follower bears a leader's silence before it campaigns.
func (s servers) patience(follower, leader raft.ServerID) time.Duration {
	candidates := slices.DeleteFunc(s.voters(), func(server raft.Server) bool { return server.ID == leader })
	turn := slices.IndexFunc(candidates, func(server raft.Server) bool { return server.ID == follower })
	return leaderTimeout + time.Duration(max(turn, 0))*campaignGap
}

// watchLeader notices a silent leader, and measures how far behind it this
// member is.
func (r *replica) watchLeader() {
	var goal, logged uint64
	var goalSet time.Time
	var known raft.ServerID
	for pause := eagerPause; sleep(r.ctx, pause); {
		leader := r.leaderID()
		if leader == r.self.ID {
			last := r.raft().LastIndex()
			known, logged, pause = leader, last, r.beat(last == logged)
			continue
		}
		r.setHeartbeatTimeout(leaderTimeout)
		if pause = eagerPause; leader == "" {
			known = leader
			continue
		}
		if leader != known {
			known = leader
			r.node.cfg.Logger.Info("following the leader", "leader", nameOf(leader))
		}
		if goal > 0 && r.applied() >= goal {
			r.caughtUp.Store(new(goalSet))
			goal = 0
		}
		if goal == 0 {
			goal, goalSet = r.transport.leaderCommit.Load(), time.Now()
		}
		if r.isCaughtUp() {
			pause = tick.Next(time.Second)
		}
		if left := r.servers().patience(r.self.ID, leader) - time.Since(r.raft().LastContact()); left > 0 {
			pause = min(pause, left)
		} else {
			r.checkLeaderNow()
		}
	}
}

// applied returns the index up to which the store lacks no command. The applier
// stops at the last one, so raft's own entries after it are added here. Raft's
// applied index will not do alone: it counts commands that are only queued.
func (r *replica) applied() uint64 {
	_, position, _ := r.applier.progress()
	for handed := r.raft().AppliedIndex(); position < handed; position++ {
		var next raft.Log
		if r.log.GetLog(position+1, &next) != nil || next.Type == raft.LogCommand {
			break
		}
	}
	return position
}

func (r *replica) isCaughtUp() bool {
	leader := r.leaderID()
	if leader == r.self.ID {
		return r.leading() != nil
	}
	at := r.caughtUp.Load()
	return leader != "" && at != nil && time.Since(*at) < readyLag
}
