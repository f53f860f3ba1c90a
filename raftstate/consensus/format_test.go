package consensus

import (
	"fmt"
	"slices"
	"testing"

	"waldex/testenv"
)

func (m *member) upgrade() {
	m.stop()
	m.cfg.Version, m.cfg.Format = "2.0", 2
	m.start()
}

func (c *cluster) raise() {
	c.write(1)
	testenv.Eventually(c.t, func() error { return c.term.Load().Propose([]byte(raiseWord))() })
}

func (c *cluster) requireBehind(want ...string) {
	c.t.Helper()
	testenv.Eventually(c.t, func() error {
		if behind := c.term.Load().Behind(c.t.Context(), 2); !slices.Equal(behind, want) {
			return fmt.Errorf("%v are behind, and should be %v", behind, want)
		}
		return nil
	})
}

func TestMembersOfTwoReleasesWorkTogetherUntilTheFormatIsRaised(t *testing.T) {
	t.Parallel()
	c := runCluster(t)
	a, b, last := c.members[0], c.members[1], c.members[2]
	a.upgrade()
	b.upgrade()
	last.stop()
	c.write(1) // by an upgraded leader
	last.start()
	c.awaitConverged()
	c.requireBehind("c")

	// One that is down may come back with either release.
	last.upgrade()
	c.requireBehind()
	last.stop()
	c.requireBehind("c")

	c.raise()
	last.cfg.Version, last.cfg.Format = "1.0", 1
	last.start()
	a.reports("format_mismatch", "upgrade waldex on member c")
	last.reports("format_mismatch", "member c (waldex 1.0, format 1) cannot read format 2")
	if slices.Contains(last.machine.read().Words, raiseWord) {
		t.Error("the older member applied an entry of a newer format")
	}
	last.upgrade()
	c.awaitConverged()
}

func TestAnOlderReleaseOpensTheDirectoryUntilTheFormatIsRaised(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	a := c.prepare("a", nil)
	older := a.cfg
	a.start()
	a.upgrade()
	c.write(1)
	a.stop()
	n, err := Open(older)
	testenv.Must(t, err)
	n.Close()

	a.start()
	c.raise()
	a.stop()
	_, err = Open(older)
	requireError(t, err, "has format 2, and this waldex reads up to format 1")
}
