package consensus

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft-wal/metadb"

	"waldex/internal/model"
	"waldex/testenv"
)

func (m *member) eachSegment(change func(path string) error) error {
	paths, err := filepath.Glob(m.path(logDir, "*.wal"))
	for _, path := range paths {
		err = errors.Join(err, change(path))
	}
	return err
}

// flipBits changes the payload of every entry, and leaves the framing whole.
func flipBits(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, bytes.ReplaceAll(content, bytes.Repeat([]byte(" "), 2000), bytes.Repeat([]byte("!"), 2000)), 0o600)
}

// stopLeaderPastItsSnapshot returns a member that will read commands from its log
// when it starts. A snapshot can come at any moment and cover them all.
func (c *cluster) stopLeaderPastItsSnapshot() *member {
	for {
		c.write(2)
		c.awaitConverged()
		leader, _ := c.leader()
		leader.stop()
		var snapshot marker
		testenv.Must(c.t, readJSON(leader.path(markerFile), &snapshot))
		if snapshot.Applied < leader.machine.Applied() {
			return leader
		}
		leader.start()
	}
}

func TestDamagedMemberRejoinsUnderANewID(t *testing.T) {
	t.Parallel()
	garble := func(names ...string) func(*member) error {
		return func(m *member) error { return os.WriteFile(m.path(names...), []byte("\x00garbled"), 0o600) }
	}
	remove := func(names ...string) func(*member) error {
		return func(m *member) error { return os.RemoveAll(m.path(names...)) }
	}
	for name, damage := range map[string]func(*member) error{
		"all deleted":       remove(),
		"store deleted":     remove(storeDir),
		"store garbled":     garble(storeDir, listFile),
		"log deleted":       remove(logDir),
		"log's index":       garble(logDir, metadb.FileName),
		"segments deleted":  func(m *member) error { return m.eachSegment(os.Remove) },
		"entries garbled":   func(m *member) error { return m.eachSegment(flipBits) },
		"snapshot deleted":  remove(markerFile),
		"identity deleted":  remove(identityFile),
		"identity garbled":  garble(identityFile),
		"segments cut back": func(m *member) error { return m.eachSegment(func(path string) error { return os.Truncate(path, 100) }) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := runCluster(t)
			c.trimLog()
			victim := c.stopLeaderPastItsSnapshot()
			before := victim.dir.identity().ID
			testenv.Must(t, damage(victim))
			victim.start()
			c.write(2)
			c.awaitConverged()
			if victim.dir.identity().ID == before {
				t.Errorf("it still votes as %s", before)
			}
			testenv.Eventually(t, func() error {
				if r, _, _ := victim.current(); r == nil || len(r.servers()) != 3 {
					return errors.New("its former id is still in the cluster")
				}
				return nil
			})
		})
	}
}

// A start reads only what follows the snapshot. Earlier entries serve followers alone.
func TestDamageBehindTheSnapshotIsFoundBeforeAFollowerGetsIt(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	behind, victim, sound := c.members[0], c.members[1], c.members[2]
	behind.stop()
	c.write(5)
	// raft-wal checks its last batch when it opens, so that one must stay whole.
	testenv.Eventually(t, func() error { return c.term.Load().Propose([]byte("short"))() })
	c.awaitConverged()
	r, _, _ := victim.current()
	testenv.Must(t, r.raft().Snapshot().Error())
	before := victim.dir.identity().ID
	victim.stop()
	testenv.Must(t, victim.eachSegment(flipBits))
	victim.start()
	c.write(1)
	c.awaitConverged()
	if now := victim.dir.identity().ID; now != before {
		t.Fatalf("%s became %s before anything read the damaged entries", before, now)
	}

	sound.stop()
	behind.start()
	behind.reports("member_damaged", "member "+victim.cfg.Name)
	sound.start()
	c.awaitConverged()
	if victim.dir.identity().ID == before {
		t.Errorf("it still votes as %s", before)
	}
}

func TestEmptyMemberHasNoVoteUntilItHasCaughtUp(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	leader, followers := c.leader()
	empty := followers[0]
	empty.wipe()
	empty.machine.gate.Lock()
	empty.start()
	leader.reports("member_joining", "member "+empty.cfg.Name)
	c.write(2)
	followers[1].stop()
	if err := c.propose(); !errors.Is(err, model.ErrNotLeader) {
		t.Errorf("with one voter and one member that is joining, a proposal gave %v", err)
	}
	empty.machine.gate.Unlock()
	c.start()
	c.awaitConverged()
}

func TestCommandThatRaftHasOnlyQueuedIsNotCountedAsApplied(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	_, followers := c.leader()
	slow := followers[0]
	r, _, _ := slow.current()
	slow.machine.gate.Lock()
	defer slow.machine.gate.Unlock()
	c.write(1)
	var queued uint64
	testenv.Eventually(t, func() error {
		r.applier.mu.Lock()
		defer r.applier.mu.Unlock()
		if queued = r.applier.committed; queued <= slow.machine.Applied() || r.raft().AppliedIndex() < queued {
			return errors.New("the command has not arrived")
		}
		r.applier.committed = r.applier.position // As it is until raft's FSM goroutine gets its turn.
		return nil
	})
	if applied := r.applied(); applied >= queued {
		t.Errorf("the store lacks entry %d, and counts as being at %d", queued, applied)
	}
}

func TestDamagedFilesStayUntilOthersCanReplaceThem(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	for _, m := range c.members {
		m.stop()
	}
	a := c.members[0]
	testenv.Must(t, os.WriteFile(a.path(storeDir, listFile), []byte("garbled"), 0o600))
	requireError(t, Recover(t.Context(), a.cfg), "no data to recover")
	a.start()
	c.members[1].start()
	c.members[1].reports("member_damaged", "member a")
	c.members[1].reports("no_quorum", "a, c")
	if a.dir.has(asideDir) {
		t.Error("the files were set aside without a quorum")
	}
	c.start()
	c.awaitConverged()
	if kept, err := os.ReadFile(a.path(asideDir, storeDir, listFile)); string(kept) != "garbled" {
		t.Errorf("the damaged file was not kept: %v", err)
	}
}

func TestDataDirectoryIsOneMembersAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	a := c.prepare("a", nil)
	testenv.Must(t, os.Mkdir(a.cfg.DataDir, 0o755))
	a.start()
	c.write(2)
	if info, err := os.Stat(a.cfg.DataDir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is %v, %v", info, err)
	}
	open := func(change func(*Config)) error {
		cfg := a.cfg
		change(&cfg)
		_, err := Open(cfg)
		return err
	}
	requireError(t, open(func(*Config) {}), "in use by another waldex process")
	a.stop()
	requireError(t, open(func(cfg *Config) { cfg.Name = "b" }), `belongs to member "a"`)

	// Before a snapshot, the log alone restores the store.
	testenv.Must(t, os.RemoveAll(a.path(storeDir)))
	a.start()
	c.awaitConverged()

	a.stop()
	testenv.Must(t, os.RemoveAll(a.path(logDir)))
	a.start()
	requireError(t, a.failure(), "no other member to restore it from")
}

// Such as /var/lib, given by mistake: its mode and its files are not ours to change.
func TestDirectoryWithOthersFilesIsRefused(t *testing.T) {
	a := newCluster(t).prepare("a", nil)
	testenv.Must(t, os.MkdirAll(a.path("postgresql"), 0o700))
	testenv.Must(t, os.Chmod(a.path(), 0o755))
	_, err := Open(a.cfg)
	requireError(t, err, `holds other files, such as "postgresql"`)
	if info, err := os.Stat(a.path()); err != nil || info.Mode().Perm() != 0o755 {
		t.Errorf("the directory is now %v, %v", info, err)
	}
}
