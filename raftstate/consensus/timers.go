package consensus

import (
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
	// idleHeartbeatInterval is the time between an idle leader's. If its main loop gets stuck, one
	// gap may be a little over twice that, which must stay below leaderTimeout.
	idleHeartbeatInterval = 2 * heartbeatInterval
	// campaignGap lies between two followers' campaigns. Those who stand together
	// split the vote, which costs another one or two timeouts.
	campaignGap = 200 * time.Millisecond
	// commitNotice is how soon an idle leader tells followers what is committed.
	// Only their stores wait for that.
	commitNotice = time.Second
	// readyLag is how far behind the leader a member may be and count as caught up.
	readyLag = 4 * time.Second
	// shortPause lies between two looks at something that is about to change.
	shortPause = 50 * time.Millisecond
)

// setHeartbeatTimeout changes what raft takes as a follower's wait for its
// leader, and as ten times the least pause between a leader's heartbeats.
func (r *replica) setHeartbeatTimeout(timeout time.Duration) {
	settings := r.raft().ReloadableConfig()
	settings.HeartbeatTimeout, settings.ElectionTimeout = timeout, max(timeout, leaderTimeout+1)
	_ = r.raft().ReloadConfig(settings) // No timeout is below the leader's lease.
}

// probe asks raft's main loop whether this member leads, so that Alive can tell if
// the loop is stuck. A leader finds out by sending every follower a heartbeat.
func (r *replica) probe() {
	r.probed.Store(new(time.Now()))
	_ = await(r.ctx, func() error { return r.raft().VerifyLeader().Error() }) // Any answer will do.
	r.probed.Store(nil)
}

// paceHeartbeats returns the time to a leader's next probe. While all is idle and well
// those are the only heartbeats: they go out together, and with the other periodic
// work, where raft would wake for each follower at random.
func (r *replica) paceHeartbeats(idle bool) time.Duration {
	if idle && len(r.servers()) > 1 && r.hearsAllVoters() {
		r.setHeartbeatTimeout(10 * (idleHeartbeatInterval + shortPause))
		return tick.Next(idleHeartbeatInterval)
	}
	r.setHeartbeatTimeout(10 * heartbeatInterval)
	return tick.Next(time.Second)
}

// checkLeaderNow makes a follower see at once whether its leader is overdue.
// Raft looks only every one to two timeouts, and whenever the timeout is lowered.
func (r *replica) checkLeaderNow() {
	r.setHeartbeatTimeout(leaderTimeout + 1)
	r.setHeartbeatTimeout(leaderTimeout)
}

// electionDelay is how long a leader must be silent before a follower campaigns.
func (s servers) electionDelay(follower, leader raft.ServerID) time.Duration {
	candidates := slices.DeleteFunc(s.voters(), func(server raft.Server) bool { return server.ID == leader })
	turn := slices.IndexFunc(candidates, func(server raft.Server) bool { return server.ID == follower })
	return leaderTimeout + time.Duration(max(turn, 0))*campaignGap
}

// runTimers paces a leader's heartbeats, and has a follower watch its leader.
func (r *replica) runTimers() {
	var following leaderWatch
	var lastIndex uint64
	for pause := shortPause; sleep(r.ctx, pause); {
		leader := r.leaderID()
		if leader == r.self.ID {
			idle := r.raft().LastIndex() == lastIndex
			lastIndex, following.leader = r.raft().LastIndex(), leader
			pause = r.paceHeartbeats(idle)
		} else {
			r.setHeartbeatTimeout(leaderTimeout)
			pause = r.watchLeader(leader, &following)
		}
		began := time.Now()
		r.probe()
		pause -= time.Since(began)
	}
}

// leaderWatch is what a follower remembers from one look at its leader to the next.
type leaderWatch struct {
	leader raft.ServerID
	// commit, unless zero, is the leader's commit index as of seen, which the store has yet to reach.
	commit uint64
	seen   time.Time
}

// watchLeader notices a silent leader, and measures how far behind it this
// member is. It returns the time to the next look.
func (r *replica) watchLeader(leader raft.ServerID, w *leaderWatch) time.Duration {
	if leader != w.leader && leader != "" {
		r.node.cfg.Logger.Info("following the leader", "leader", nameOf(leader))
	}
	w.leader = leader
	if leader == "" {
		return shortPause
	}
	if w.commit > 0 && r.applied() >= w.commit {
		r.caughtUp.Store(new(w.seen))
		w.commit = 0
	}
	if w.commit == 0 {
		w.commit, w.seen = r.transport.leaderCommit.Load(), time.Now()
	}
	left := r.servers().electionDelay(r.self.ID, leader) - time.Since(r.raft().LastContact())
	switch {
	case left <= 0:
		r.checkLeaderNow()
		return shortPause
	case r.isCaughtUp():
		return min(left, tick.Next(time.Second))
	}
	return min(left, shortPause)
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
