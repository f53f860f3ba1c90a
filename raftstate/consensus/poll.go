package consensus

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/model"
)

// pollTimeout is how long a member has to report.
const pollTimeout = 900 * time.Millisecond

// report is what a member tells any other that asks.
type report struct {
	ID    raft.ServerID `json:"id,omitempty"`
	State state         `json:"state,omitempty"`
	// Listed are the names in its config file.
	Listed []string `json:"listed,omitempty"`
	// Servers is its latest raft configuration.
	Servers  servers `json:"servers,omitempty"`
	Term     uint64  `json:"term,omitempty"`
	Leads    bool    `json:"leads,omitempty"`
	CaughtUp bool    `json:"caught_up,omitempty"`
	// Durable is the applied index that its store holds durably.
	Durable  uint64 `json:"durable,omitempty"`
	DiskFree uint64 `json:"disk_free,omitempty"`
	// CertExpires is zero without TLS.
	CertExpires time.Time `json:"cert_expires,omitzero"`
	CertError   string    `json:"cert_error,omitempty"`
}

// report waits for neither raft nor the Machine.
func (n *Node) report() report {
	r, state, _ := n.current()
	own := report{ID: n.dir.identity().ID, State: state, Listed: n.listedNames(), DiskFree: n.dir.freeBytes()}
	if r != nil {
		own.Servers, own.Term = r.servers(), r.raft().CurrentTerm()
		own.Leads, own.CaughtUp, own.Durable = r.leadsIn(own.Term), r.isCaughtUp(), r.store.durable.Load()
	}
	if n.credentials != nil {
		expires, err := n.credentials.Check()
		own.CertExpires = expires
		if err != nil {
			own.CertError = err.Error()
		}
	}
	return own
}

// peer is one member's answer, or why there is none.
type peer struct {
	reply
	address string
	err     error
}

// runs reports whether the peer takes part in raft under this id.
func (p peer) runs(id raft.ServerID) bool { return p.ID == id && p.State == stateMember }

func (n *Node) ask(ctx context.Context, name, hostPort string) peer {
	conn, answer, err := n.dial(ctx, name, hostPort, forReport, "")
	if err == nil {
		_ = conn.Close()
	}
	return peer{reply: answer, address: hostPort, err: err}
}

// poll is the answers of all known members, this one among them, by name.
type poll struct {
	peers map[string]peer
	ended time.Time
}

func (s poll) running(id raft.ServerID) bool { return s.peers[nameOf(id)].runs(id) }

// leader returns the member with the most recent claim to lead.
func (s poll) leader() (best peer, found bool) {
	for _, p := range s.peers {
		if p.Leads && (!found || p.Epoch > best.Epoch || p.Epoch == best.Epoch && p.Term > best.Term) {
			best, found = p, true
		}
	}
	return best, found
}

func (n *Node) lastPoll() poll {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.polled
}

// membership returns the best known raft configuration, or nil.
func (n *Node) membership(view poll) servers {
	var own servers
	if r, _, _ := n.current(); r != nil {
		own = r.servers()
		if r.isCaughtUp() {
			return own
		}
	}
	if leader, found := view.leader(); found {
		return leader.Servers
	}
	for _, name := range n.listedNames() {
		if len(own) == 0 {
			own = view.peers[name].Servers
		}
	}
	return own
}

// poll asks every member that is listed or in the cluster. It reuses a poll
// that ended at most maxAge before the call, or since.
func (n *Node) poll(ctx context.Context, maxAge time.Duration) poll {
	oldest := time.Now().Add(-maxAge)
	view := n.lastPoll()
	if view.ended.Before(oldest) {
		select {
		case n.polling <- struct{}{}:
			view = n.lastPoll()
			if view.ended.Before(oldest) {
				view = n.askAll(ctx, view)
			}
			<-n.polling
		case <-ctx.Done():
		}
	}
	peers := map[string]peer{}
	maps.Copy(peers, view.peers)
	peers[n.cfg.Name] = peer{reply: reply{memberInfo: n.info(), report: n.report()}, address: n.address()}
	return poll{peers: peers, ended: view.ended}
}

func (n *Node) askAll(ctx context.Context, last poll) poll {
	addresses := map[string]string{}
	maps.Copy(addresses, n.cfg.Members)
	for name, server := range n.membership(last).byName() {
		if hostPort := hostPortOf(server); hostPort != "" {
			addresses[name] = hostPort
		}
	}
	delete(addresses, n.cfg.Name)
	leaderless := n.Leader() == ""

	asking, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	view := poll{peers: map[string]peer{}}
	var mu sync.Mutex
	var all sync.WaitGroup
	for name, hostPort := range addresses {
		all.Go(func() {
			answer := n.ask(asking, name, hostPort)
			// Another cluster's data directory has that cluster's addresses, where nothing seems wrong.
			if listed := n.cfg.Members[name]; leaderless && listed != "" && listed != hostPort {
				if refused, is := errors.AsType[*model.Problem](n.ask(asking, name, listed).err); is && refused.Code == codeOtherCluster {
					answer = peer{address: hostPort, err: refused}
				}
			}
			mu.Lock()
			defer mu.Unlock()
			view.peers[name] = answer
		})
	}
	all.Wait()
	view.ended = time.Now()
	if ctx.Err() == nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.polled = view
	}
	return view
}
