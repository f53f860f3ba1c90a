package consensus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/model"
)

const (
	// searchInterval is the pause between polls while a member is outside a cluster.
	searchInterval = 200 * time.Millisecond
	// foundingTimeout is how long a member gives a new cluster to get going.
	foundingTimeout = 5 * time.Second
)

var errSuperseded = errors.New("the cluster was recovered from another member")

func (n *Node) listedNames() []string { return slices.Sorted(maps.Keys(n.cfg.Members)) }

// findCluster returns once this empty member has founded a cluster, or has been
// called into one, or has failed, or ctx has ended.
func (r *replica) findCluster(ctx context.Context) error {
	n := r.node
	// A founding entry that led nowhere. The votes stay.
	if err := r.log.DeleteRange(1, 1); err != nil {
		return err
	}
	if err := n.dir.update(func(id *identity) { id.Cluster, id.Epoch = "", 0 }); err != nil {
		return err
	}
	select {
	case <-n.invitations:
	default:
	}
	n.enter(nil, stateEmpty, nil)

	searching, stop := context.WithCancel(ctx)
	defer stop()
	founders := make(chan servers, 1)
	go func() { founders <- n.awaitFounders(searching) }()
	select {
	case err := <-r.failure:
		return err
	case inviter := <-n.invitations:
		n.cfg.Logger.Info("joining the cluster", "cluster", inviter.Cluster, "called_by", inviter.Name)
		return n.dir.update(func(id *identity) { id.Cluster, id.Epoch = inviter.Cluster, inviter.Epoch })
	case first := <-founders:
		if first == nil {
			return nil
		}
		return r.bootstrap(first)
	}
}

// awaitFounders returns the first configuration once it falls to this member to
// found the cluster, or nil when ctx ends.
func (n *Node) awaitFounders(ctx context.Context) servers {
	names := n.listedNames()
	if len(names) <= 1 {
		return servers{voter(n.dir.identity().ID, n.address())}
	}
	for began := time.Now(); ; {
		view := n.poll(ctx, 0)
		if names[0] == n.cfg.Name && len(n.foundingObstacles(view)) == 0 {
			var first servers
			for _, name := range names {
				first = append(first, voter(view.peers[name].ID, n.cfg.Members[name]))
			}
			return first
		}
		n.logLeaderless(view, began)
		if !sleep(ctx, searchInterval) {
			return nil
		}
	}
}

// foundingObstacles says which listed members do not agree to a new cluster.
func (n *Node) foundingObstacles(view poll) (obstacles []string) {
	names := n.listedNames()
	for _, name := range names {
		switch member, asked := view.peers[name]; {
		case !asked || member.err != nil:
			obstacles = append(obstacles, name+" does not answer")
		case member.State != stateEmpty:
			obstacles = append(obstacles, name+" is not empty")
		case !slices.Equal(member.Listed, names):
			obstacles = append(obstacles, name+" has other names in cluster.members")
		case member.reads() != n.cfg.Format:
			obstacles = append(obstacles, name+" runs another version of waldex")
		}
	}
	return obstacles
}

// bootstrap writes the founding entry. The others learn of it when this member asks
// for their votes.
func (r *replica) bootstrap(first servers) error {
	cluster := randomID()
	if err := r.node.dir.update(func(id *identity) { id.Cluster = cluster }); err != nil {
		return err
	}
	r.node.cfg.Logger.Info("founding a cluster", "cluster", cluster, "members", len(first))
	// Raft is not shown the real stable store. Votes from a founding that led nowhere
	// must stay there, and it would refuse them.
	return raft.BootstrapCluster(r.raftConfig(), r.log, raft.NewInmemStore(), r.markers, nil, raft.Configuration{Servers: first})
}

// startOver empties a member whose files are of no more use, as soon as the
// others can restore it.
func (n *Node) startOver(ctx context.Context, cause error) error {
	if len(n.cfg.Members) <= 1 && !errors.Is(cause, errSuperseded) {
		return &model.Problem{
			Code:    "member_damaged",
			Message: fmt.Sprintf("the data directory %s cannot be used, and there is no other member to restore it from: %v", n.dir.root, cause),
			Fix:     "check the disk, move the directory away and start waldex again; it then has to read every table anew, as docs/recovery.md describes",
		}
	}
	n.cfg.Logger.Error("this member's data cannot be used; it will be restored from the others", "cause", cause)
	n.enter(nil, stateUnusable, cause)
	for began := time.Now(); ; {
		view := n.poll(ctx, 0)
		leader, found := view.leader()
		if found && leader.Epoch >= n.dir.identity().Epoch && leader.Format <= n.cfg.Format && leader.Servers.quorum(view.running) {
			n.cfg.Logger.Warn("setting this member's files aside; delete them once it has rejoined", "directory", n.dir.path(asideDir))
			defer n.enter(nil, stateStarting, nil)
			return n.dir.setAside()
		}
		n.logLeaderless(view, began)
		if !sleep(ctx, searchInterval) {
			return nil
		}
	}
}

// logLeaderless says why a member has been without a leader since began.
func (n *Node) logLeaderless(view poll, began time.Time) {
	if time.Since(began) < 2*leaderTimeout {
		return
	}
	for _, problem := range n.problems(view) {
		n.warnRarely(problem.Message, "code", problem.Code, "fix", problem.Fix)
	}
}

// checkPort stops a member of a larger cluster that has opened no port.
func (r *replica) checkPort() error {
	if members := r.servers(); r.node.listener != nil || len(members) == 1 && members.has(r.self.ID) {
		return nil
	}
	return &model.Problem{
		Code:    "not_listed",
		Message: fmt.Sprintf("the data directory %s belongs to a cluster with other members, and the config has no cluster.members", r.node.dir.root),
		Fix:     "put cluster.members back or, if the others are gone for good, run `waldex member recover`",
	}
}
