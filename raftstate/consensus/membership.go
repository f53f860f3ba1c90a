package consensus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/model"
)

// memberName keeps out what no node can be called.
var memberName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)

func change(ctx context.Context, request func() raft.IndexFuture) error {
	err := await(ctx, func() error { return request().Error() })
	if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipLost) || errors.Is(err, raft.ErrRaftShutdown) {
		return model.ErrNotLeader
	}
	return err
}

// addNonvoter adds a server without a vote, or moves one that is there and leaves its
// vote as it is.
func (r *replica) addNonvoter(ctx context.Context, id raft.ServerID, hostPort string) error {
	address := raftAddress(id, hostPort)
	if slices.ContainsFunc(r.servers(), func(s raft.Server) bool { return s.Address == address }) {
		return nil
	}
	return change(ctx, func() raft.IndexFuture { return r.raft().AddNonvoter(id, address, 0, 0) })
}

// replaceID makes id the only incarnation of its member. It adds before it
// removes, so that a failover in between cannot drop the member.
func (r *replica) replaceID(ctx context.Context, id raft.ServerID, hostPort string) error {
	if err := r.addNonvoter(ctx, id, hostPort); err != nil {
		return err
	}
	return r.removeIDs(ctx, nameOf(id), id)
}

// removeIDs removes every incarnation of a member but one.
func (r *replica) removeIDs(ctx context.Context, name string, except raft.ServerID) error {
	for _, server := range r.servers() {
		if nameOf(server.ID) == name && server.ID != except {
			if err := change(ctx, func() raft.IndexFuture { return r.raft().RemoveServer(server.ID, 0, 0) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// publishAddress lets a cluster of one take its address from the config file, so
// that it can grow.
func (r *replica) publishAddress(ctx context.Context) error {
	if len(r.servers()) > 1 {
		return nil
	}
	return r.addNonvoter(ctx, r.self.ID, r.node.address())
}

// asLeader runs a change of membership, alone and only while this member leads.
func (n *Node) asLeader(ctx context.Context, do func(context.Context, *Term) error) error {
	r, _, _ := n.current()
	if r == nil {
		return model.ErrNotLeader
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	r.changingMembers.Lock()
	defer r.changingMembers.Unlock()
	// A leader that was just elected is still catching up.
	for {
		if t := r.leading(); t != nil {
			return do(ctx, t)
		}
		if r.raft().State() != raft.Leader {
			return model.ErrNotLeader
		}
		if !sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func refuseChange(fix, format string, args ...any) error {
	return &model.Problem{Code: "member_change_refused", Message: fmt.Sprintf(format, args...), Fix: fix}
}

func unknownMember(name string, members servers) error {
	names := strings.Join(slices.Sorted(maps.Keys(members.byName())), ", ")
	return refuseChange("name one of "+names, "the cluster has no member %q", name)
}

// Add makes a node a member, or moves a member to another address. The node may
// be started before or after; it gets its vote once it has caught up. On a
// follower, Add returns model.ErrNotLeader.
func (n *Node) Add(ctx context.Context, name, address string) error {
	return n.asLeader(ctx, func(ctx context.Context, t *Term) error {
		r := t.replica
		if err := r.publishAddress(ctx); err != nil {
			return err
		}
		id, err := r.checkAdd(ctx, name, address)
		if err != nil {
			return err
		}
		n.cfg.Logger.Info("adding a member", "member", name, "address", address)
		return r.replaceID(ctx, id, address)
	})
}

// checkAdd returns the raft id under which a node may be added.
func (r *replica) checkAdd(ctx context.Context, name, address string) (raft.ServerID, error) {
	n := r.node
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.ParseUint(port, 10, 17); !memberName.MatchString(name) || err != nil || host == "" || strings.Contains(host, "@") || number == 0 || number > 65535 {
		return "", refuseChange("give a name and an address, as in `waldex member add d d.example:7300`", "%q at %q is not a name and a HOST:PORT", name, address)
	}
	if n.listener == nil {
		return "", refuseChange("list this node and the new one in cluster.members, restart this node, and add the member again", "this cluster of one has no member port")
	}
	if len(n.cfg.Members) == 1 && name != n.cfg.Name {
		// With its disk lost, it would ask nobody and found a second cluster.
		return "", refuseChange("list the new member in cluster.members, restart this node, and add the member again", "this node's file lists only itself")
	}
	if n.credentials == nil && !onLoopback(address) {
		return "", refuseChange("run `waldex certs`, set cluster.tls on every member and restart them", "%s is not on loopback, and the members do not use TLS", address)
	}
	members := r.servers().byName()
	for other, server := range members {
		if other != name && hostPortOf(server) == address {
			return "", refuseChange("choose another address, or remove that member first", "%s is the address of member %s", address, other)
		}
	}
	existing, exists := members[name]
	if exists && hostPortOf(existing) == address {
		return existing.ID, nil
	}

	node := n.ask(ctx, name, address)
	switch {
	case model.IsProblem(node.err):
		return "", node.err
	case exists && node.ID == existing.ID:
		return node.ID, nil
	case exists && node.err != nil:
		return "", refuseChange("start the member at its new address first", "member %s is at %s, and nothing answers at %s: %v", name, hostPortOf(existing), address, node.err)
	case exists && (name == r.self.Name || n.ask(ctx, name, hostPortOf(existing)).runs(existing.ID)):
		return "", refuseChange("stop it first, or give the new node another name", "member %s is still running at %s", name, hostPortOf(existing))
	case r.mayJoin(node):
		return node.ID, nil
	}
	// No node has this id. It keeps the place until reconcileMembers meets the real one.
	return newID(name), nil
}

// Remove takes a member out of the cluster until it is added again. It refuses
// if the rest would have no quorum. On a follower it returns model.ErrNotLeader.
func (n *Node) Remove(ctx context.Context, name string) error {
	return n.asLeader(ctx, func(ctx context.Context, t *Term) error {
		members := t.replica.servers()
		if _, exists := members.byName()[name]; !exists {
			return unknownMember(name, members)
		}
		rest := slices.DeleteFunc(slices.Clone(members), func(s raft.Server) bool { return nameOf(s.ID) == name })
		if len(rest.voters()) == 0 {
			return refuseChange("add another member first, and let it catch up", "%s is the only member with a vote", name)
		}
		if view := n.askAll(ctx, poll{}); !rest.quorum(func(id raft.ServerID) bool { return id == t.replica.self.ID || view.running(id) }) {
			return refuseChange("bring back or remove the unreachable members first; `waldex member list` shows them", "without %s, too few members are running for a quorum", name)
		}
		n.cfg.Logger.Info("removing a member", "member", name)
		return t.replica.removeIDs(ctx, name, "")
	})
}

// Transfer hands leadership to the named member or, given "", to the one best
// placed, and returns once that member is elected. On a follower it returns
// model.ErrNotLeader.
func (n *Node) Transfer(ctx context.Context, name string) error {
	return n.asLeader(ctx, func(ctx context.Context, t *Term) error {
		members := t.replica.servers()
		if _, exists := members.byName()[name]; !exists && name != "" {
			return unknownMember(name, members)
		}
		if name == n.cfg.Name {
			return nil
		}
		return await(ctx, func() error { return t.transfer(name) })
	})
}
