package consensus

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"waldex/testenv"
)

func (m *member) names() (names []string) {
	for _, status := range m.Members(m.cluster.t.Context()) {
		names = append(names, status.Name)
	}
	return names
}

func TestFoundingWaitsForEveryMemberAndHappensOnce(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a", "b", "c")
	a, b, last := c.members[0], c.members[1], c.members[2]
	b.start()
	a.start()
	a.reports("waiting_to_found", "c does not answer")
	last.start()
	c.write(3)
	c.awaitConverged()
	founded := c.term.Load().Cluster

	// The founder and one more come back empty, with the third down and then up.
	for _, m := range c.members {
		m.stop()
	}
	a.wipe()
	b.wipe()
	a.start()
	b.start()
	a.reports("waiting_to_found", "c does not answer")
	last.start()
	a.reports("no_quorum", "a, b")
	time.Sleep(2 * leaderTimeout)
	for _, m := range c.members {
		if m.Leader() != "" {
			t.Fatalf("%s follows %s", m.cfg.Name, m.Leader())
		}
	}

	requireError(t, Recover(t.Context(), last.cfg), "in use")
	a.stop()
	requireError(t, Recover(t.Context(), a.cfg), "is empty")
	last.stop()
	testenv.Must(t, Recover(t.Context(), last.cfg))
	c.start()
	a.reports("not_a_member", "waldex member add a")
	for _, m := range []*member{a, b} {
		testenv.Must(t, c.ask(func(leader *member) error { return leader.Add(t.Context(), m.cfg.Name, m.address()) }))
	}
	c.write(1)
	c.awaitConverged()
	if now := c.term.Load().Cluster; now != founded {
		t.Errorf("cluster %s became %s", founded, now)
	}
}

func TestFormerMembersGiveWayToARecoveredOne(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	_, followers := c.leader()
	survivor := followers[0]
	survivor.stop()
	c.leader()
	var calls atomic.Int32
	unlucky := survivor.cfg
	unlucky.connect = func(ctx context.Context, network, address string) (net.Conn, error) {
		if calls.Add(1) <= 2 { // Both others are busy at first.
			<-ctx.Done()
		}
		return survivor.connect(ctx, network, address)
	}
	requireError(t, Recover(t.Context(), unlucky), "needs no recovery")
	former := c.running()
	for _, m := range former {
		m.stop()
	}
	testenv.Must(t, Recover(t.Context(), survivor.cfg))
	survivor.start()
	c.write(2)

	c.start() // The two would be a quorum of the old cluster.
	for _, m := range former {
		m.reports("not_a_member", "waldex member add")
		testenv.Must(t, survivor.Add(t.Context(), m.cfg.Name, m.address()))
	}
	c.awaitConverged()
	if !former[0].dir.has(asideDir, logDir) {
		t.Error("the former member's log was not kept")
	}
}

func TestMembersAreAddedMovedAndRemoved(t *testing.T) {
	t.Parallel()
	c, ctx := runCluster(t), t.Context()
	c.trimLog()
	add := func(name, address string) error {
		return c.ask(func(leader *member) error { return leader.Add(ctx, name, address) })
	}
	remove := func(name string) error { return c.ask(func(leader *member) error { return leader.Remove(ctx, name) }) }
	transfer := func(name string) error {
		return c.ask(func(leader *member) error { return leader.Transfer(ctx, name) })
	}

	addresses := maps.Clone(c.members[0].cfg.Members)
	addresses["d"] = testenv.FreeAddress(t)
	requireError(t, add("d", "no port"), "HOST:PORT")
	requireError(t, add("d d/@", addresses["d"]), "name")
	requireError(t, add("d", addresses["b"]), "is the address of member b")
	requireError(t, add("b", addresses["d"]), "nothing answers")
	requireError(t, remove("d"), "name one of a, b, c")
	requireError(t, transfer("d"), "name one of a, b, c")

	testenv.Must(t, add("d", addresses["d"]))
	requireError(t, transfer("d"), "not answering, or is still catching up")
	d := c.prepare("d", addresses)
	d.start()
	c.awaitConverged()

	d.stop()
	d.cfg.Members = maps.Clone(addresses)
	d.cfg.Members["d"] = testenv.FreeAddress(t)
	d.start()
	testenv.Must(t, add("d", d.address()))
	c.write(1)
	c.awaitConverged()
	testenv.Eventually(t, func() error { return transfer("d") })

	testenv.Eventually(t, func() error { return remove("d") }) // It leads.
	d.reports("not_a_member", "waldex member add d")
	d.stop()
	c.write(1)
	c.awaitConverged()

	leader, followers := c.leader()
	followers[0].stop()
	requireError(t, remove(followers[1].cfg.Name), "too few members are running")
	testenv.Eventually(t, func() error { return remove(followers[0].cfg.Name) })
	testenv.Eventually(t, func() error { return remove(followers[1].cfg.Name) })
	requireError(t, remove(leader.cfg.Name), "the only member with a vote")
	if names := leader.names(); !slices.Equal(names, []string{leader.cfg.Name}) {
		t.Errorf("the members are %v", names)
	}
}

func TestClusterOfOneGrows(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	a := c.prepare("a", nil)
	a.start()
	c.write(3)
	addresses := map[string]string{"a": testenv.FreeAddress(t), "b": testenv.FreeAddress(t)}
	requireError(t, a.Add(t.Context(), "b", addresses["b"]), "has no member port")

	a.stop()
	a.cfg.Members = addresses
	c.prepare("b", addresses)
	c.start()
	testenv.Must(t, c.ask(func(leader *member) error { return leader.Add(t.Context(), "b", addresses["b"]) }))
	c.awaitConverged()

	a.stop()
	a.cfg.Members = nil
	a.start()
	requireError(t, a.failure(), "put cluster.members back")
}
