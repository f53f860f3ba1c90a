package consensus

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/certs"
	"waldex/internal/model"
)

const (
	handshakeTimeout = 3 * time.Second
	maxMessageBytes  = 64 << 10
)

// purpose says what a connection carries after its handshake.
type purpose string

const (
	forReport     purpose = "report"
	forRaft       purpose = "raft"
	forCheckpoint purpose = "checkpoint"
	forCommands   purpose = "commands"
	// forOperator is the only purpose that an operator's certificate may have.
	forOperator purpose = "operator"
)

// memberInfo is what both sides of a handshake say of themselves.
type memberInfo struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Format is that of its data, and Reads the newest that it could follow.
	Format model.Format `json:"format"`
	Reads  model.Format `json:"reads,omitempty"`
	// Cluster is empty while the member belongs to none.
	Cluster string `json:"cluster"`
	Epoch   int64  `json:"epoch"`
}

// request opens a connection.
type request struct {
	memberInfo
	Purpose purpose `json:"purpose"`
	// To is the incarnation of the member that raft traffic is meant for.
	To raft.ServerID `json:"to,omitempty"`
}

// reply answers a request. With a refusal it has no report.
type reply struct {
	memberInfo
	report
	Refusal *model.Problem `json:"refusal,omitempty"`
}

func writeMessage(w io.Writer, message any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// readMessage reads nothing beyond the message.
func readMessage(r io.Reader, into any) error {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxMessageBytes {
		return errors.New("the other side does not speak waldex's member protocol, or only one side has cluster.tls")
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func (n *Node) info() memberInfo {
	id := n.dir.identity()
	return memberInfo{Name: id.Name, Version: n.cfg.Version, Format: id.Format, Reads: n.cfg.Format, Cluster: id.Cluster, Epoch: id.Epoch}
}

// dial connects to the named member. A refusal comes back as a *model.Problem,
// along with the memberInfo if the member sent one.
func (n *Node) dial(ctx context.Context, name, hostPort string, why purpose, to raft.ServerID) (net.Conn, reply, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := n.cfg.connect(ctx, "tcp", hostPort)
	if err != nil {
		return nil, reply{}, err
	}
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn, answer, err := n.greet(raw, name, hostPort, request{memberInfo: n.info(), Purpose: why, To: to})
	if !keep() {
		return nil, reply{}, fmt.Errorf("the handshake did not finish: %w", os.ErrDeadlineExceeded)
	}
	if err != nil {
		_ = raw.Close()
		return nil, answer, err
	}
	return conn, answer, nil
}

func (n *Node) greet(conn net.Conn, name, hostPort string, hello request) (net.Conn, reply, error) {
	if n.credentials != nil {
		secure := secureConn{tls.Client(conn, n.credentials.Config())}
		if err := secure.Handshake(); err != nil {
			return nil, reply{}, explainTLS(name, hostPort, err)
		}
		if owner := certs.PeerName(secure.Conn); owner != name {
			return nil, reply{}, wrongMember(name, hostPort, owner)
		}
		conn = secure
	}
	var answer reply
	if err := writeMessage(conn, hello); err != nil {
		return nil, reply{}, err
	}
	if err := readMessage(conn, &answer); err != nil {
		// Under TLS 1.3 a client hears only now that its certificate was refused.
		return nil, reply{}, explainTLS(name, hostPort, err)
	}
	if answer.Name != name {
		return nil, reply{}, wrongMember(name, hostPort, answer.Name)
	}
	if answer.Refusal != nil {
		return nil, answer, answer.Refusal
	}
	return conn, answer, nil
}

// secureConn closes at once. A tls.Conn first sends an alert, which can wait for
// five seconds on a frozen peer.
type secureConn struct{ *tls.Conn }

func (c secureConn) Close() error { return c.NetConn().Close() }

func isTLSFailure(err error) bool {
	var network *net.OpError
	alert := errors.As(err, &network) && network.Op == "remote error"
	return alert || errors.Is(err, certs.ErrUntrusted) || errors.As(err, new(tls.RecordHeaderError))
}

func explainTLS(name, hostPort string, err error) error {
	if !isTLSFailure(err) {
		return err
	}
	return certificateRefused(fmt.Sprintf("the TLS handshake with member %s at %s failed: %v", name, hostPort, err))
}

func certificateRefused(message string) *model.Problem {
	return &model.Problem{
		Code:    "certificate_refused",
		Message: message,
		Fix:     "set cluster.tls on every member, give each the same ca.crt and its own files from one `waldex certs` directory, and check the clocks",
	}
}

func wrongMember(name, hostPort, found string) error {
	return &model.Problem{
		Code:    "wrong_member",
		Message: fmt.Sprintf("%s should be member %s, but answers as %q", hostPort, name, found),
		Fix:     "correct the address in cluster.members, or that node's node.name",
	}
}

const codeOtherCluster = "other_cluster"

// refusal says why a member will not serve a caller, if it will not.
func refusal(member, caller memberInfo) *model.Problem {
	switch {
	case member.Cluster != "" && caller.Cluster != "" && member.Cluster != caller.Cluster:
		return &model.Problem{
			Code:    codeOtherCluster,
			Message: fmt.Sprintf("member %s belongs to cluster %s, and member %s to cluster %s", member.Name, member.Cluster, caller.Name, caller.Cluster),
			Fix:     "correct the addresses in cluster.members; to move a node into the other cluster, stop it, empty its data directory and start it again",
		}
	case caller.Format > member.reads():
		return formatMismatch(member, caller)
	}
	return nil
}
