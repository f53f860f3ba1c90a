//go:build soak

package kubernetes

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"waldex/testenv"
)

// hubAddress is where pods find this process: their name server, Postgres and OpenSearch.
const hubAddress = "10.88.0.1"

// A namespace is a network namespace that lasts while its file is open or a process is in it.
type namespace struct{ *os.File }

// onOwnThread runs work on a thread that it may move to another namespace, and moves the thread back.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		own, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			done <- err
			return
		}
		defer own.Close()
		err = work()
		if unix.Setns(int(own.Fd()), syscall.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

func newNamespace() (n namespace, err error) {
	err = onOwnThread(func() (err error) {
		if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace needs root: %w", err)
		}
		n.File, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return n, err
}

// inside runs open in the namespace, where the sockets that it makes then stay.
func (n namespace) inside(open func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(n.Fd()), syscall.CLONE_NEWNET); err != nil {
			return err
		}
		return open()
	})
}

func (n namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.Fd()) }

func (n namespace) ip(commands ...string) error {
	cmd := exec.Command("nsenter", "--net="+n.path(), "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, output)
	}
	return nil
}

// network is a bridge in a namespace of its own.
type network struct {
	hub     namespace
	plugged atomic.Int32
}

func newNetwork(t *testing.T) *network {
	hub, err := newNamespace()
	testenv.Must(t, err)
	t.Cleanup(func() { _ = hub.Close() })
	// Without an address of its own, a bridge takes a port's, which changes as pods come and go.
	testenv.Must(t, hub.ip("link add hub address 02:00:00:00:00:01 type bridge", "address add "+hubAddress+"/24 dev hub", "link set hub up"))
	return &network{hub: hub}
}

// plug makes a pod's namespace, with an address that no pod has had.
func (n *network) plug() (pod namespace, address string, err error) {
	number := n.plugged.Add(1) + 1
	address = fmt.Sprint("10.88.0.", number)
	pod, err = newNamespace()
	if err == nil {
		err = n.hub.ip(fmt.Sprintf("link add pod%d up master hub type veth peer name eth0 netns %s", number, pod.path()))
	}
	if err == nil {
		err = pod.ip("address add "+address+"/24 dev eth0", "link set eth0 up", "link set lo up")
	}
	return pod, address, err
}

// dial connects to a pod, by its address.
func (n *network) dial(ctx context.Context, protocol, address string) (conn net.Conn, err error) {
	err = n.hub.inside(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, protocol, address)
		return err
	})
	return conn, err
}

// relay lets pods reach a server on this machine's loopback, at a port of the hub.
func (n *network) relay(t *testing.T, port, server string) {
	var listener net.Listener
	testenv.Must(t, n.hub.inside(func() (err error) {
		listener, err = net.Listen("tcp", net.JoinHostPort(hubAddress, port))
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", server); err == nil {
				go pass(near, far)
				go pass(far, near)
			} else {
				_ = near.Close()
			}
		}
	}()
}
