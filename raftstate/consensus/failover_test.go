package consensus

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestNewLeaderWaitsForItsMachine(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	leader, followers := c.leader()
	for _, m := range followers {
		m.machine.gate.Lock()
	}
	c.write(5)
	old := c.term.Load()
	leader.stop()
	testenv.Eventually(t, func() error {
		if name := followers[0].Leader(); name == "" || name == leader.cfg.Name {
			return errNoLeader
		}
		return nil
	})
	time.Sleep(leaderTimeout)
	if c.term.Load() != old {
		t.Error("a member began to lead while its Machine lacked committed entries")
	}
	for _, m := range followers {
		m.machine.gate.Unlock()
	}
	c.write(1)
	c.awaitConverged()
}

func TestCutOffLeaderCommitsNothingAndGivesWay(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	leader, _ := c.leader()
	old := c.term.Load()
	testenv.Must(t, old.Verify())
	leader.cut.Store(true)
	committed := old.Propose([]byte("lost"))
	if err := old.Verify(); !errors.Is(err, model.ErrNotLeader) {
		t.Errorf("Verify gave %v", err)
	}
	if err := committed(); !errors.Is(err, model.ErrNotLeader) {
		t.Errorf("the proposal gave %v", err)
	}
	leader.reports("no_quorum", "member recover")
	c.write(3)
	if next := c.term.Load(); next.Number <= old.Number || next.Cluster != old.Cluster {
		t.Errorf("term %d of cluster %s follows term %d of %s", next.Number, next.Cluster, old.Number, old.Cluster)
	}

	leader.cut.Store(false)
	c.awaitConverged()
	if slices.Contains(leader.machine.read().Words, "lost") {
		t.Error("an entry that no quorum held was applied")
	}
}

func TestStoppingLeaderHasASuccessorBeforeItEnds(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	stop := c.load()
	for range 3 {
		testenv.Eventually(t, func() (err error) {
			leader, followers := c.leader()
			began := time.Now()
			leader.stop()
			if !slices.ContainsFunc(followers, func(m *member) bool { return m.Leader() == m.cfg.Name }) {
				err = fmt.Errorf("nobody leads when %s has stopped", leader.cfg.Name)
				// It may give up only on an election that takes too long.
				if time.Since(began) < leaderTimeout {
					t.Error(err)
				}
			}
			leader.start()
			testenv.Eventually(t, leader.ready)
			return err
		})
	}
	stop()
	c.awaitConverged()
}

func (m *member) ready() error {
	if !m.Ready() {
		return errors.New(m.cfg.Name + " is not ready")
	}
	return nil
}

func TestFollowersCampaignOneAfterTheOther(t *testing.T) {
	members := servers{voter("a/1", ""), voter("b/1", ""), voter("c/1", "")}
	for i, leader := range members {
		others := slices.Delete(slices.Clone(members), i, i+1)
		first, second := members.electionDelay(others[0].ID, leader.ID), members.electionDelay(others[1].ID, leader.ID)
		if first != leaderTimeout || second != first+campaignGap {
			t.Errorf("without %s, the others campaign after %s and %s", leader.ID, first, second)
		}
	}
}

// The log must be kept for a member whose checkpoint is under way, or it would
// need another as soon as it had that one.
func TestLogOutlastsASlowCheckpointUnderLoad(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	_, followers := c.leader()
	away := followers[0]
	away.stop()
	c.trimLog()

	stop := c.load()
	slow := func() {
		for goal := c.words.Load() + 4*testKeepBytes/2000; c.words.Load() < goal && sleep(t.Context(), 50*time.Millisecond); {
		}
		sleep(t.Context(), 2*time.Second)
	}
	for _, m := range c.running() {
		m.machine.sending.Store(&slow)
	}
	away.start()
	testenv.Eventually(t, away.ready)
	stop()
	c.awaitConverged()
	if !away.dir.has(markerFile) || away.dir.identity().Installed == 0 {
		t.Error("the member caught up without a checkpoint")
	}
	for _, m := range c.members {
		if made := m.machine.checkpoints.Load(); made > 1 {
			t.Errorf("%s made %d checkpoints", m.cfg.Name, made)
		}
	}

	// What came as a checkpoint is as good as a log after a restart.
	for _, m := range c.members {
		m.stop()
	}
	c.start()
	c.write(1)
	c.awaitConverged()
}

func TestRaftTimesItsOwnHeartbeatsUnlessAllIsIdleAndWell(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	await := func(idle bool) {
		t.Helper()
		testenv.Eventually(t, func() error {
			least := c.term.Load().replica.raft().ReloadableConfig().HeartbeatTimeout / 10
			if idle && least <= idleHeartbeatInterval || !idle && least != heartbeatInterval {
				return fmt.Errorf("raft waits %v between heartbeats, with idle %t", least, idle)
			}
			return nil
		})
	}
	await(true)
	stop := c.load()
	await(false)
	stop()
	await(true)
	_, followers := c.leader()
	followers[0].cut.Store(true)
	await(false)
}
