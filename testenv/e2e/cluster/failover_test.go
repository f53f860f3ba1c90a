package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestFailover(t *testing.T) {
	t.Parallel()
	s := newShop(t)

	s.step(t, "started in any order", func(t *testing.T) {
		for _, name := range []string{"c", "a"} {
			testenv.Must(t, s.Node(name).Start())
		}
		awaitProblem(t, s.Node("c"), "waiting_to_found", "b does not answer")
		testenv.Must(t, get(s.Node("c"), "/healthz", http.StatusOK, ""))
		testenv.Must(t, get(s.Node("c"), "/readyz", http.StatusServiceUnavailable, ""))
		testenv.Must(t, s.Start())
		s.Node("b").Wait(t)
	})

	s.step(t, "leader killed", func(t *testing.T) {
		leader := s.Leader(t)
		leader.Kill()
		s.awaitWriting(t)
		// A member that is slow to answer counts as unreachable too, for that one status.
		testenv.Eventually(t, func() error {
			status := awaitProblem(t, s.Others(leader)[0], "member_unreachable", "member "+leader.Name)
			wrong := func(member model.MemberStatus) bool {
				up := member.Name != leader.Name
				return member.Reachable != up || up != (member.DiskFreeBytes > 0) || (member.Role == "leader") != (member.Name == status.Leader)
			}
			if len(status.Members) != 3 || status.Health == model.Healthy || slices.ContainsFunc(status.Members, wrong) {
				return fmt.Errorf("with %s killed, the status is %+v", leader.Name, status)
			}
			return nil
		})
		testenv.Must(t, leader.Start())
	})

	s.step(t, "leader frozen while it holds the slot", func(t *testing.T) {
		leader := s.Leader(t)
		leader.Freeze()
		// A call that is passed to the frozen member must end at its successor.
		testenv.Must(t, s.Others(leader)[0].CLI("wait", "--timeout", "2m").Err())
		s.awaitWriting(t)
		const reader = "SELECT active_pid FROM pg_replication_slots WHERE database = current_database()"
		walsender, terms := testenv.Value[int](t, s.db, reader), s.logged(t, "this member leads")
		leader.Thaw()
		s.awaitReady(t)
		s.awaitWriting(t)
		if testenv.Value[int](t, s.db, reader) != walsender && s.logged(t, "this member leads") == terms {
			t.Error("the woken member took the slot from the leader")
		}
	})

	s.step(t, "rolling restart", func(t *testing.T) {
		restart := func(node *testenv.Node) (lastRun string) {
			if code := node.Terminate(); code != 0 {
				t.Errorf("%s exited with %d", node.Name, code)
			}
			lastRun = node.Log(t)[strings.LastIndex(node.Log(t), "msg=started"):]
			s.awaitWriting(t)
			testenv.Must(t, node.Start())
			s.awaitReady(t)
			return lastRun
		}
		for _, node := range s.Others(s.Leader(t)) {
			restart(node)
		}
		// A leader stops without a successor if electing one takes seconds.
		testenv.Eventually(t, func() error {
			if log := restart(s.Leader(t)); !strings.Contains(log, "handed the leadership over") {
				return fmt.Errorf("the leader did not hand over:\n%s", log)
			}
			return nil
		})
	})

	s.step(t, "leader wiped", func(t *testing.T) {
		leader := s.Leader(t)
		testenv.Must(t, leader.Wipe())
		testenv.Must(t, leader.Start())
		s.awaitReady(t)
		transfer(t, leader, leader)
	})

	// The stores have no log of their own, so kill -9 takes from them what a
	// power cut would.
	s.step(t, "all killed at once", func(t *testing.T) {
		s.awaitWriting(t)
		for _, node := range s.Nodes {
			node.Signal(syscall.SIGKILL)
		}
		for _, node := range s.Nodes {
			node.Kill()
		}
		testenv.Must(t, s.Start())
	})

	s.requireOneSlot(t)
	if founded := s.logged(t, "founding a cluster"); founded != 1 {
		t.Errorf("%d clusters were founded", founded)
	}
}

// transfer makes a member lead, so that documents come from its store.
func transfer(t *testing.T, through, to *testenv.Node) {
	t.Helper()
	insist(t, through.Command("member", "transfer", to.Name))
}
