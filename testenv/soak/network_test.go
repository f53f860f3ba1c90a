//go:build soak

package soak

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"waldex/testenv"
)

const (
	// hub is the test's own address, where Postgres and OpenSearch listen.
	hub        = "10.77.0.1"
	memberPort = "7300"
	isolated   = "WALDEX_SOAK_ISOLATED"
)

var addresses = map[string]string{"a": "10.77.0.11", "b": "10.77.0.12", "c": "10.77.0.13"}

// TestMain runs the tests again in new network and mount namespaces, so that the
// machine's own network is never touched and nothing is left to clean up.
func TestMain(m *testing.M) {
	if os.Getenv(isolated) != "" {
		testenv.Main(m)
	}
	err := runIsolated()
	if testenv.Shutdown(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func runIsolated() error {
	if _, err := exec.LookPath("ip"); err != nil || os.Geteuid() != 0 {
		return errors.New("making network namespaces needs root, and ip from iproute2")
	}
	// Nothing can be downloaded from inside.
	binary, err := testenv.Binary()
	if err = errors.Join(err, testenv.InstallServers()); err != nil {
		return err
	}
	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Env = append(os.Environ(), isolated+"=1", "WALDEX_TEST_BINARY="+binary)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	return again.Run()
}

// network is a bridge, with a namespace for each member.
type network struct {
	t *testing.T
	// undos undo the cuts that are in place.
	undos []string
}

func newNetwork(t *testing.T) *network {
	n := &network{t: t}
	// ip keeps the namespaces' names under /run.
	testenv.Must(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
	n.ip("link set lo up", "link add hub type bridge", "address add "+hub+"/24 dev hub", "link set hub address 02:00:00:00:00:01 up")
	for name, address := range addresses {
		n.ip("netns add "+name, "link add to-"+name+" type veth peer name eth0 netns "+name, "link set to-"+name+" master hub up",
			"-n "+name+" address add "+address+"/24 dev eth0", "-n "+name+" link set eth0 up", "-n "+name+" link set lo up")
	}
	return n
}

func (n *network) ip(commands ...string) {
	n.t.Helper()
	for _, command := range commands {
		if output, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
			n.t.Fatalf("ip %s: %v: %s", command, err, output)
		}
	}
}

// drop loses a member's packets to an address in silence, by sending them to a
// hardware address that nobody has. Packets still come the other way.
func (n *network) drop(from, to string) {
	n.ip(fmt.Sprintf("-n %s neighbour replace %s lladdr 02:00:00:00:00:ff dev eth0 nud permanent", from, to))
	n.undos = append(n.undos, fmt.Sprintf("-n %s neighbour delete %s dev eth0", from, to))
}

// sever drops the packets between two members, both ways.
func (n *network) sever(one, other string) {
	n.drop(one, addresses[other])
	n.drop(other, addresses[one])
}

// mute keeps a member from calling another, though it still answers that one's calls.
func (n *network) mute(from, to string) {
	rule := fmt.Sprintf("-n %s rule %%s to %s ipproto tcp dport %s blackhole", from, addresses[to], memberPort)
	n.ip(fmt.Sprintf(rule, "add"))
	n.undos = append(n.undos, fmt.Sprintf(rule, "delete"))
}

func (n *network) heal() {
	n.ip(n.undos...)
	n.undos = nil
}
