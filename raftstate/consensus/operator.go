package consensus

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"waldex/internal/certs"
)

// welcome answers an operator's request. It has nothing that raft traffic would need.
type welcome struct {
	// Led is set if the member is in touch with a leader.
	Led bool `json:"led"`
}

// operatorConn is a connection that carries an operator's commands.
type operatorConn struct {
	net.Conn
	caller string
}

// Caller says whose certificate opened the connection, and from where.
func (c operatorConn) Caller() string { return c.caller }

// Operators yields the connections that DialAsOperator opens. Each has a method Caller.
func (n *Node) Operators() net.Listener { return n.operators }

func (n *Node) admitOperator(conn net.Conn) error {
	secure, isSecure := conn.(secureConn)
	if !isSecure {
		return errors.New("an operator's commands need cluster.tls")
	}
	role := "member"
	if certs.PeerIsOperator(secure.Conn) {
		role = "operator"
	}
	if err := errors.Join(writeMessage(conn, welcome{Led: n.Ready() && n.Leader() != ""}), conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	n.operators.deliver(operatorConn{conn, fmt.Sprintf("%s %s at %s", role, certs.PeerName(secure.Conn), host)})
	return nil
}

// DialAsOperator connects to the Operators of whichever member has the address. led is
// set if that member is in touch with a leader. A failure of TLS is a *model.Problem.
func DialAsOperator(ctx context.Context, hostPort string, credentials *certs.Credentials) (conn net.Conn, led bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort)
	if err != nil {
		return nil, false, err
	}
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn = secureConn{tls.Client(raw, credentials.Config())}
	var answer welcome
	if err = writeMessage(conn, request{Purpose: forOperator}); err == nil {
		err = readMessage(conn, &answer)
	}
	if !keep() {
		return nil, false, fmt.Errorf("the handshake did not finish: %w", os.ErrDeadlineExceeded)
	}
	if err == nil {
		return conn, answer.Led, nil
	}
	_ = raw.Close()
	if isTLSFailure(err) {
		refused := certificateRefused(fmt.Sprintf("the TLS handshake failed: %v", err))
		refused.Fix = "Name a member's port, not the HTTP port. The members need cluster.tls and waldex 0.2.0 or later, " +
			"and --tls a folder that `waldex certs DIR --operator NAME` wrote with their CA. Check the clocks too."
		err = refused
	}
	return nil, false, err
}
