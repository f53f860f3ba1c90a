package consensus

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"waldex/internal/certs"
	"waldex/testenv"
)

func loadPair(t *testing.T, dir, name string) tls.Certificate {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key"))
	testenv.Must(t, err)
	return pair
}

// operatorB has a member's name, so that only its role tells the two apart.
func operatorB(t *testing.T, dir string) tls.Certificate {
	_, err := certs.WriteOperator(dir, "b")
	testenv.Must(t, err)
	return loadPair(t, filepath.Join(dir, "b"), "tls")
}

// issuedElsewhere is operator b's as another tool would make it, with a member's usages too.
func issuedElsewhere(t *testing.T, dir string, life time.Duration) tls.Certificate {
	authority, pair := loadPair(t, dir, "ca"), loadPair(t, dir, "b")
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: "b", OrganizationalUnit: []string{"waldex-operator"}},
		NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(life), ExtKeyUsage: pair.Leaf.ExtKeyUsage,
	}, authority.Leaf, pair.Leaf.PublicKey, authority.PrivateKey)
	testenv.Must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: pair.PrivateKey}
}

func TestOperatorGivesCommandsAndIsNoMember(t *testing.T) {
	t.Parallel()
	c, ours, theirs := startWithTLS(t)
	a := c.members[0]

	call := func(why purpose, shown ...tls.Certificate) error {
		conn, err := tls.Dial("tcp", a.address(), &tls.Config{InsecureSkipVerify: true, Certificates: shown})
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := writeMessage(conn, request{memberInfo: c.members[1].info(), Purpose: why, To: a.dir.identity().ID}); err != nil {
			return err
		}
		return readMessage(conn, new(reply))
	}
	for origin, operator := range map[string]tls.Certificate{"waldex": operatorB(t, ours), "another tool": issuedElsewhere(t, ours, time.Hour)} {
		testenv.Must(t, call(forOperator, operator))
		conn, err := a.Operators().Accept()
		testenv.Must(t, err)
		if caller := conn.(operatorConn).Caller(); caller != "operator b at 127.0.0.1" {
			t.Errorf("the certificate from %s is taken for %s", origin, caller)
		}
		testenv.Must(t, conn.Close())
		for _, why := range []purpose{forReport, forRaft, forCheckpoint, forCommands} {
			if call(why, operator) == nil {
				t.Errorf("the certificate from %s was answered for %s", origin, why)
			}
		}
	}
	for name, shown := range map[string][]tls.Certificate{
		"no": nil, "an expired": {issuedElsewhere(t, ours, -time.Hour)}, "another CA's": {operatorB(t, theirs)},
	} {
		if call(forOperator, shown...) == nil {
			t.Errorf("an operator with %s certificate was answered", name)
		}
	}

	// An operator listens where b is expected.
	posing, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{operatorB(t, ours)}})
	testenv.Must(t, err)
	defer posing.Close()
	go func() {
		if conn, err := posing.Accept(); err == nil {
			defer conn.Close()
			if readMessage(conn, new(request)) == nil {
				_ = writeMessage(conn, reply{memberInfo: memberInfo{Name: "b"}})
			}
		}
	}()
	_, _, err = a.dial(t.Context(), "b", posing.Addr().String(), forCheckpoint, "")
	requireError(t, err, "is an operator, not a member")

	for _, ending := range []string{".crt", ".key"} {
		testenv.Must(t, os.Rename(filepath.Join(ours, "b", "tls"+ending), filepath.Join(ours, "b", "b"+ending)))
	}
	_, err = certs.Load(filepath.Join(ours, "b"), "b")
	requireError(t, err, "which no member may use")
}

func TestFirstReleaseRefusesAnOperator(t *testing.T) {
	dir := writeCerts(t, map[string]string{"a": "a.example:7300"})
	roots := x509.NewCertPool()
	roots.AddCert(loadPair(t, dir, "ca").Leaf)
	// This is all that it asks of a member's certificate.
	_, err := operatorB(t, dir).Leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	requireError(t, err, "critical extension")
}

func TestPortWithoutTLSTakesNoOperator(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.start()
	conn, err := net.Dial("tcp", c.members[0].address())
	testenv.Must(t, err)
	defer conn.Close()
	testenv.Must(t, writeMessage(conn, request{Purpose: forOperator}))
	if err := readMessage(conn, new(welcome)); err == nil || !strings.Contains(err.Error(), "EOF") {
		t.Errorf("got %v", err)
	}
}
