package consensus

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// connQueue is a listener for connections that have passed the handshake.
type connQueue struct {
	address string
	conns   chan net.Conn
	// open ends with Close.
	open   context.Context
	cancel context.CancelFunc
}

func newConnQueue(address string) *connQueue {
	open, cancel := context.WithCancel(context.Background())
	return &connQueue{address: address, conns: make(chan net.Conn), open: open, cancel: cancel}
}

func (q *connQueue) deliver(conn net.Conn) {
	select {
	case q.conns <- conn:
		return
	case <-q.open.Done():
	case <-time.After(handshakeTimeout):
	}
	_ = conn.Close()
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.open.Done():
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.cancel()
	return nil
}

func (q *connQueue) Addr() net.Addr { return &net.UnixAddr{Net: "waldex", Name: q.address} }

// streamLayer makes one replica's connections. Closing it cuts the replica off for
// good, where raft's own transport would let calls under way go on.
type streamLayer struct {
	*connQueue
	node *Node
}

func (s *streamLayer) Dial(target raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	return s.dial(target, forRaft)
}

func (s *streamLayer) dial(target raft.ServerAddress, why purpose) (net.Conn, error) {
	id, hostPort := splitAddress(target)
	conn, _, err := s.node.dial(s.open, nameOf(id), hostPort, why, id)
	if err != nil {
		return nil, err
	}
	return s.track(conn), nil
}

func (s *streamLayer) track(conn net.Conn) net.Conn {
	return &trackedConn{Conn: conn, open: s.open, untrack: context.AfterFunc(s.open, func() { _ = conn.Close() })}
}

// trackedConn is closed with its streamLayer.
type trackedConn struct {
	net.Conn
	open    context.Context
	untrack func() bool
}

// Write fails from the moment of the cut. The connection itself is closed a little later.
func (c *trackedConn) Write(p []byte) (int, error) {
	if c.open.Err() != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *trackedConn) Close() error {
	c.untrack()
	return c.Conn.Close()
}
