package consensus

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"waldex/internal/certs"
	"waldex/internal/model"
)

// listen opens the member port. With TLS it takes all interfaces where the listed
// address is not the machine's own, as behind NAT, or is a host name: that may not
// resolve yet, or may come to mean another address.
func listen(hostPort string, secure bool) (net.Listener, error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, fmt.Errorf("cluster.members: %w", err)
	}
	own := hostPort
	if _, err := netip.ParseAddr(host); err != nil && secure && !onLoopback(hostPort) {
		own = ":" + port
	}
	listener, err := net.Listen("tcp", own)
	if secure && err != nil && !errors.Is(err, syscall.EADDRINUSE) {
		listener, err = net.Listen("tcp", ":"+port)
	}
	if err != nil {
		return nil, &model.Problem{
			Code:    "member_port",
			Message: fmt.Sprintf("cannot open the member port %s: %v", hostPort, err),
			Fix:     "stop the process that holds the port, or correct this member's address in cluster.members",
		}
	}
	return listener, nil
}

func onLoopback(hostPort string) bool {
	host, _, _ := net.SplitHostPort(hostPort)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (n *Node) acceptAll() {
	for {
		conn, err := n.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			n.warnRarely("cannot accept a connection on the member port", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			if err := n.handleConn(conn); err != nil {
				_ = conn.Close()
				if !isRoutine(err) {
					n.warnRarely("refused a connection on the member port", "from", conn.RemoteAddr().String(), "error", err)
				}
			}
		}()
	}
}

var errNotRunning = errors.New("the member asked for is not running")

// isRoutine tells port probes and members that come and go from real refusals.
func isRoutine(err error) bool {
	return errors.Is(err, errNotRunning) || errors.Is(err, net.ErrClosed) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// handleConn answers a handshake, and passes the connection on to its purpose.
func (n *Node) handleConn(conn net.Conn) error {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	conn, hello, err := n.readRequest(conn)
	if err != nil {
		return err
	}
	if hello.Purpose == forOperator {
		return n.admitOperator(conn)
	}
	own := n.info()
	answer := reply{memberInfo: own, Refusal: refusal(own, hello.memberInfo)}
	if answer.Refusal != nil {
		_ = writeMessage(conn, answer)
		return answer.Refusal
	}
	var serve func(net.Conn)
	switch hello.Purpose {
	case forReport:
		answer.report = n.report()
		serve = func(conn net.Conn) { _ = conn.Close() }
	case forCommands:
		serve = n.commands.deliver
	case forRaft, forCheckpoint:
		r := n.replicaFor(hello)
		if r == nil {
			return errNotRunning
		}
		conn, serve = r.streams.track(conn), r.streams.deliver
		if hello.Purpose == forCheckpoint {
			serve = r.receiveCheckpoint
		}
	default:
		return fmt.Errorf("unknown purpose %q", hello.Purpose)
	}
	if err := errors.Join(writeMessage(conn, answer), conn.SetDeadline(time.Time{})); err != nil {
		_ = conn.Close()
		return err
	}
	serve(conn)
	return nil
}

func (n *Node) readRequest(conn net.Conn) (net.Conn, request, error) {
	var hello request
	if n.credentials == nil {
		err := readMessage(conn, &hello)
		return conn, hello, err
	}
	secure := secureConn{tls.Server(conn, n.credentials.PortConfig())}
	if err := readMessage(secure, &hello); err != nil {
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			// A member without cluster.tls would otherwise see only a hang-up.
			refused := certificateRefused(fmt.Sprintf("member %s takes only TLS connections", n.cfg.Name))
			_ = writeMessage(plain.Conn, reply{memberInfo: memberInfo{Name: n.cfg.Name}, Refusal: refused})
		}
		return nil, hello, err
	}
	switch owner := certs.PeerName(secure.Conn); {
	case hello.Purpose == forOperator:
	case certs.PeerIsOperator(secure.Conn):
		return nil, hello, fmt.Errorf("operator %q called as member %q", owner, hello.Name)
	case owner != hello.Name:
		return nil, hello, fmt.Errorf("member %q called with the certificate of %q", hello.Name, owner)
	}
	return secure, hello, nil
}

// replicaFor returns the replica that raft traffic is meant for, or nil. An
// empty member joins the cluster that calls it by its raft id.
func (n *Node) replicaFor(hello request) *replica {
	if hello.To != n.dir.identity().ID || hello.Cluster == "" {
		return nil
	}
	r, state, _ := n.current()
	if state == stateEmpty {
		select {
		case n.invitations <- hello.memberInfo:
		default:
		}
		ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
		defer cancel()
		for r == nil && sleep(ctx, 5*time.Millisecond) {
			r, _, _ = n.current()
		}
	}
	if r == nil || r.self.ID != hello.To || r.self.Cluster != hello.Cluster || r.self.Epoch != hello.Epoch {
		return nil
	}
	return r
}

// Commands yields the connections that members open with DialLeader.
func (n *Node) Commands() net.Listener { return n.commands }

// DialLeader connects to the leader's Commands.
func (n *Node) DialLeader(ctx context.Context) (net.Conn, error) {
	name, hostPort := n.leader()
	if name == "" {
		return nil, errNoLeader
	}
	conn, _, err := n.dial(ctx, name, hostPort, forCommands, "")
	if err != nil {
		return nil, fmt.Errorf("reach the leader %s at %s: %w", name, hostPort, err)
	}
	return conn, nil
}
