package consensus

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"testing"

	"waldex/internal/certs"
	"waldex/testenv"
)

func writeCerts(t *testing.T, members map[string]string) string {
	dir := t.TempDir()
	_, err := certs.Write(dir, members)
	testenv.Must(t, err)
	return dir
}

// startWithTLS also gives the members' certificates, and another authority's for the same names.
func startWithTLS(t *testing.T) (c *cluster, ours, theirs string) {
	c = newCluster(t, "a", "b", "c")
	ours, theirs = writeCerts(t, c.members[0].cfg.Members), writeCerts(t, c.members[0].cfg.Members)
	for _, m := range c.members {
		m.cfg.TLSDir = ours
	}
	c.start()
	c.write(1)
	c.awaitConverged()
	return c, ours, theirs
}

func TestMemberPortServesOnlyItsOwnCluster(t *testing.T) {
	t.Parallel()
	c, ours, theirs := startWithTLS(t)
	a := c.members[0]

	// call says hello to a, as a client that trusts any server.
	call := func(dir, owner string, from memberInfo, why purpose) (answer reply, err error) {
		conn, err := net.Dial("tcp", a.address())
		testenv.Must(t, err)
		defer conn.Close()
		if dir != "plain" {
			settings := &tls.Config{InsecureSkipVerify: true}
			if dir != "" {
				settings.Certificates = []tls.Certificate{loadPair(t, dir, owner)}
			}
			conn = tls.Client(conn, settings)
		}
		if err = writeMessage(conn, request{memberInfo: from, Purpose: why, To: a.dir.identity().ID}); err == nil {
			err = readMessage(conn, &answer)
		}
		if answer.Refusal != nil {
			err = answer.Refusal
		}
		return answer, err
	}
	b := c.members[1].info()
	foreign := b
	foreign.Cluster = "another"
	for _, why := range []purpose{forReport, forRaft, forCommands} {
		if _, err := call(ours, "b", b, why); err != nil {
			t.Errorf("a member's call for %s: %v", why, err)
		}
		for name, attempt := range map[string]func() (reply, error){
			"no TLS":                   func() (reply, error) { return call("plain", "", b, why) },
			"no certificate":           func() (reply, error) { return call("", "", b, why) },
			"another CA's certificate": func() (reply, error) { return call(theirs, "b", b, why) },
			"another's certificate":    func() (reply, error) { return call(ours, "c", b, why) },
			"another cluster's id":     func() (reply, error) { return call(ours, "b", foreign, why) },
		} {
			if answer, err := attempt(); err == nil || answer.ID != "" {
				t.Errorf("a call for %s with %s got %+v, %v", why, name, answer, err)
			}
		}
	}

	last := c.members[2]
	for _, dir := range []string{theirs, ""} {
		last.stop()
		last.cfg.TLSDir = dir
		last.start()
		a.reports("certificate_refused", "member c")
		last.reports("certificate_refused", "member a")
	}
	last.stop()
	last.cfg.TLSDir = ours
	last.start()
	c.awaitConverged()

	testenv.Must(t, os.WriteFile(filepath.Join(ours, "c.crt"), []byte("half a file"), 0o600))
	a.reports("certificate_unreadable", "member c")
}

func TestMemberOfAnotherClusterIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	c, other := runCluster(t), runCluster(t)
	ours, stray := c.members[2], other.members[2]
	ours.stop()
	stray.stop()
	ours.cfg.DataDir = stray.cfg.DataDir
	before := stray.dir.identity()
	ours.start()
	c.members[0].reports("other_cluster", "member c belongs to cluster "+before.Cluster)
	// Only once raft runs does it know the other cluster's addresses, and find no quorum there.
	ours.reports("no_quorum", "")
	ours.reports("other_cluster", "empty its data directory")
	c.write(2)
	if after := ours.dir.identity(); after != before || ours.Ready() {
		t.Errorf("its identity went from %+v to %+v", before, after)
	}
}

func TestNodeMustBeListedAndOwnItsPort(t *testing.T) {
	c := newCluster(t, "a", "b")
	cfg := c.members[0].cfg
	taken, err := net.Listen("tcp", cfg.Members["a"])
	testenv.Must(t, err)
	defer taken.Close()
	_, busy := Open(cfg)
	cfg.Name = "x"
	_, unlisted := Open(cfg)
	requireError(t, busy, "cannot open the member port")
	requireError(t, unlisted, "cluster.members has no such member")
}
