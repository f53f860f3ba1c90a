package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"waldex/internal/model"
)

const (
	// headStart is how long a member has to answer before the next one is tried too.
	headStart = 300 * time.Millisecond
	// probeInterval is how often a long call makes sure that its member is still of use.
	probeInterval = 2 * time.Second
	// failoverTimeout is how long a call that lost its member looks for another.
	failoverTimeout = 15 * time.Second
	failoverPause   = 200 * time.Millisecond
	maxFailovers    = 5
	resolveTimeout  = 3 * time.Second
)

// DialMember opens a connection for commands. led is set if the member is in touch with
// a leader. A *model.Problem is a refusal, which trying again does not change.
type DialMember func(ctx context.Context, hostPort string) (conn net.Conn, led bool, err error)

// remote reaches a cluster through the members' ports.
type remote struct {
	servers []string
	dial    DialMember
	// last is the address that was chosen last, which is tried first.
	last atomic.Pointer[string]
}

// NewRemoteClient gives a client of the cluster that has members at these addresses.
// Its calls fail as Unreachable if none answers.
func NewRemoteClient(servers []string, dial DialMember) *Client {
	r := &remote{servers: servers, dial: dial}
	client := newClient("the member", callerGrace, r.connect)
	client.remote = true
	return client
}

// Remote reports whether the node is on another machine, where silence does not show that it has stopped.
func (c *Client) Remote() bool { return c.remote }

// postAgain sends a call to the next member when one goes away.
func (c *Client) postAgain(ctx context.Context, path string, request, reply any) error {
	var lost time.Time
	for failovers := 0; ; {
		err := c.post(ctx, path, request, reply)
		switch kind := KindOf(err); {
		case kind == Interrupted && failovers < maxFailovers:
			lost = time.Now()
			failovers++
		case kind != Unreachable || time.Since(lost) > failoverTimeout:
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(failoverPause):
		}
	}
}

type attempt struct {
	address string
	conn    net.Conn
	led     bool
	err     error
}

func (a attempt) close() {
	if a.conn != nil {
		_ = a.conn.Close()
	}
}

func (r *remote) connect(ctx context.Context) (net.Conn, error) {
	chosen, err := r.choose(ctx)
	if err != nil {
		return nil, err
	}
	open, closed := context.WithCancel(context.Background())
	go r.watch(open, chosen)
	return watchedConn{chosen.conn, closed}, nil
}

// addresses lists every address of every name, since one name may stand for all members.
func (r *remote) addresses(ctx context.Context) (addresses []string) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	for _, server := range r.servers {
		host, port, _ := net.SplitHostPort(server)
		// Dialing reports a name that does not resolve.
		if found, _ := net.DefaultResolver.LookupHost(ctx, host); len(found) > 1 {
			for _, ip := range found {
				addresses = append(addresses, net.JoinHostPort(ip, port))
			}
		} else {
			addresses = append(addresses, server)
		}
	}
	if last := r.last.Load(); last != nil {
		if i := slices.Index(addresses, *last); i > 0 {
			addresses[0], addresses[i] = addresses[i], addresses[0]
		}
	}
	return addresses
}

// choose connects to the first member that has a leader, or else to any.
func (r *remote) choose(ctx context.Context) (attempt, error) {
	waiting := r.addresses(ctx)
	results := make(chan attempt, len(waiting))
	var chosen attempt
	var failed []attempt
	running := 0
	for !chosen.led && running+len(waiting) > 0 {
		var next <-chan time.Time
		if len(waiting) > 0 {
			address := waiting[0]
			waiting, next = waiting[1:], time.After(headStart)
			running++
			go func() {
				conn, led, err := r.dial(ctx, address)
				results <- attempt{address, conn, led, err}
			}()
		}
		select {
		case <-next:
		case result := <-results:
			running--
			if result.err != nil {
				failed = append(failed, result)
			} else {
				chosen.close()
				chosen = result
			}
		}
	}
	go func() {
		for range running {
			(<-results).close()
		}
	}()
	if chosen.conn == nil {
		return chosen, unreachable(failed)
	}
	r.last.Store(&chosen.address)
	return chosen, nil
}

func unreachable(failed []attempt) *Error {
	failure := &Error{Kind: Unreachable, Fix: "See that the members run, and that --server has their addresses as in cluster.members, where cluster.tls must be set."}
	lines := []string{"no member can be reached"}
	for _, a := range failed {
		cause := a.err.Error()
		if refusal, ok := errors.AsType[*model.Problem](a.err); ok {
			cause, failure.Kind, failure.Code, failure.Fix = refusal.Message, Failed, refusal.Code, refusal.Fix
		} else if network, ok := errors.AsType[*net.OpError](a.err); ok {
			cause = network.Err.Error()
		}
		lines = append(lines, fmt.Sprintf("%s: %s", a.address, cause))
	}
	failure.Message = strings.Join(lines, "\n    ")
	return failure
}

// watch cuts a connection whose member is frozen or cut off while another has a leader.
// Nothing else would end a call that waits there.
func (r *remote) watch(open context.Context, used attempt) {
	for misses := 0; ; {
		select {
		case <-open.Done():
			return
		case <-time.After(probeInterval):
		}
		var probe attempt
		probe.conn, probe.led, _ = r.dial(open, used.address)
		probe.close()
		if probe.led {
			misses = 0
			continue
		}
		// One miss may be an election.
		if misses++; misses < 2 {
			continue
		}
		other, _ := r.choose(open)
		other.close()
		if other.led && other.address != used.address {
			used.close()
			return
		}
	}
}

// watchedConn ends its watch when it is closed.
type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
