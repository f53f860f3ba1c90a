package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/model"
)

const (
	// statusAge lets Members and Problems share one poll.
	statusAge     = 200 * time.Millisecond
	lowDiskBytes  = 1 << 30
	expiryWarning = 30 * 24 * time.Hour
	// stuckAfter is how long raft's main loop may leave a probe unanswered.
	stuckAfter = 15 * time.Second
)

// Problem is something wrong with the cluster.
type Problem struct {
	model.Problem
	// Stalls means that nothing can be committed while it lasts.
	Stalls bool
}

// Leader returns the name of the leader, or "" if this member knows of none.
func (n *Node) Leader() string {
	name, _ := n.leader()
	return name
}

func (n *Node) leader() (name, hostPort string) {
	r, _, _ := n.current()
	if r != nil {
		if address, id := r.raft().LeaderWithID(); id != "" {
			_, hostPort = splitAddress(address)
			if server, known := r.servers().byName()[nameOf(id)]; known && r.isCaughtUp() {
				hostPort = hostPortOf(server)
			}
			return nameOf(id), hostPort
		}
	}
	// No leader calls a member that is outside the cluster, so that one asks around.
	view := n.lastPoll()
	if leader, found := view.leader(); found && time.Since(view.ended) < 2*pollTimeout && (r == nil || !leader.Servers.has(r.self.ID)) {
		return leader.Name, leader.address
	}
	return "", ""
}

// Ready reports whether this member has a vote and is caught up with a leader.
func (n *Node) Ready() bool {
	r, _, _ := n.current()
	return r != nil && r.isCaughtUp() && r.servers().voters().has(r.self.ID)
}

// Alive reports false if raft's main loop is stuck, as on a disk that hangs. A
// member that lacks a quorum, or whose Machine is busy, is alive.
func (n *Node) Alive() bool {
	r, _, _ := n.current()
	if r == nil {
		return true
	}
	probed := r.probed.Load()
	return probed == nil || time.Since(*probed) < stuckAfter
}

// Members lists the cluster by name, or the config's members before there is
// one. A role is leader, follower, joining (without a vote so far) or damaged.
// It needs no leader, and takes about a second at most.
func (n *Node) Members(ctx context.Context) []model.MemberStatus {
	return n.members(n.pollForStatus(ctx))
}

// pollForStatus polls again if the membership has changed since the last time.
func (n *Node) pollForStatus(ctx context.Context) poll {
	view := n.poll(ctx, statusAge)
	for name, server := range n.membership(view).byName() {
		if name != n.cfg.Name && view.peers[name].address != hostPortOf(server) {
			return n.poll(ctx, 0)
		}
	}
	return view
}

func (n *Node) members(view poll) []model.MemberStatus {
	members, leader := n.membership(view).byName(), n.Leader()
	if len(members) == 0 {
		members[n.cfg.Name] = raft.Server{Address: raftAddress("", n.address())}
		for name, hostPort := range n.cfg.Members {
			members[name] = raft.Server{Address: raftAddress("", hostPort)}
		}
	}
	var list []model.MemberStatus
	for _, name := range slices.Sorted(maps.Keys(members)) {
		server, member := members[name], view.peers[name]
		status := model.MemberStatus{
			Name: name, Address: hostPortOf(server), Role: "follower",
			Reachable: member.State != "", Version: member.Version, DiskFreeBytes: member.DiskFree,
		}
		switch {
		case name == leader:
			status.Role = "leader"
		case member.State == stateUnusable:
			status.Role = "damaged"
		case server.ID == "", server.Suffrage != raft.Voter, status.Reachable && member.ID != server.ID:
			status.Role = "joining"
		}
		list = append(list, status)
	}
	return list
}

// Problems lists what is wrong with the cluster and its members, as this member
// sees it. It needs no leader, and takes about a second at most.
func (n *Node) Problems(ctx context.Context) []Problem { return n.problems(n.pollForStatus(ctx)) }

func (n *Node) problems(view poll) []Problem {
	var problems []Problem
	members := n.membership(view)
	if n.Leader() == "" {
		problems = append(problems, Problem{Problem: n.whyLeaderless(view, members), Stalls: true})
	} else if _, member := members.byName()[n.cfg.Name]; !member && len(members) > 0 {
		problems = append(problems, Problem{Problem: model.Problem{
			Code:    "not_a_member",
			Message: fmt.Sprintf("node %s is not a member of the cluster", n.cfg.Name),
			Fix:     fmt.Sprintf("run `waldex member add %s %s`, or stop this node", n.cfg.Name, n.address()),
		}})
	}
	for _, status := range n.members(view) {
		for _, problem := range n.memberProblems(status, view.peers[status.Name], n.Leader() != "") {
			problems = append(problems, Problem{Problem: problem})
		}
	}
	return problems
}

func (n *Node) whyLeaderless(view poll, members servers) model.Problem {
	own := view.peers[n.cfg.Name]
	founded := len(members) > 0
	for _, member := range view.peers {
		founded = founded || member.Cluster != "" || member.State == stateUnusable
	}
	switch obstacles := n.foundingObstacles(view); {
	case !founded && own.State == stateEmpty && len(obstacles) > 0:
		return model.Problem{
			Code:    "waiting_to_found",
			Message: "a new cluster is founded once every listed member answers that it is empty, but " + strings.Join(obstacles, ", "),
			Fix:     "start waldex on every member, with the same cluster.members, and let them reach each other's member port",
		}
	case !founded, own.State == stateStarting, members.quorum(view.running):
		return model.Problem{
			Code:    "no_leader",
			Message: "no leader has been elected yet",
			Fix:     "wait a few seconds; if it lasts, check that every member reaches every other member's port",
		}
	}
	message := "too few members are running with their data for a quorum"
	if voters := members.voters(); len(voters) > 0 {
		var absent []string
		for _, server := range voters {
			if !view.running(server.ID) {
				absent = append(absent, nameOf(server.ID))
			}
		}
		message = fmt.Sprintf("a quorum needs %d of %d members, and these are unreachable or without their data: %s", len(voters)/2+1, len(voters), strings.Join(absent, ", "))
	}
	return model.Problem{
		Code:    "no_quorum",
		Message: message + "; nothing is indexed or confirmed, and Postgres keeps its WAL",
		Fix:     "bring the missing members back; if their data is gone for good, stop a surviving member and run `waldex member recover` there",
	}
}

func (n *Node) memberProblems(status model.MemberStatus, member peer, led bool) (problems []model.Problem) {
	report := func(code, fix, format string, args ...any) {
		problems = append(problems, model.Problem{Code: code, Message: fmt.Sprintf(format, args...), Fix: fix})
	}
	name := status.Name
	var refused *model.Problem
	switch {
	case errors.As(member.err, &refused):
		return []model.Problem{*refused}
	case !status.Reachable:
		report("member_unreachable", fmt.Sprintf("start waldex there and check the network or, if it is gone for good, run `waldex member remove %s`", name),
			"member %s at %s does not answer: %v", name, status.Address, cmp.Or(member.err, errors.New("it has not been asked yet")))
		return problems
	case member.Format > n.cfg.Format:
		problems = append(problems, *formatMismatch(n.info(), member.memberInfo))
	case member.State == stateUnusable:
		cause := "its log says why"
		if _, _, unusable := n.current(); name == n.cfg.Name && unusable != nil {
			cause = unusable.Error()
		}
		report("member_damaged", "it rejoins by itself once the others have a quorum; check its disk", "member %s cannot use its data: %s", name, cause)
	case status.Role == "joining" && led:
		report("member_joining", "wait, and stop no other member meanwhile", "member %s is catching up, and has no vote until it has", name)
	}
	if member.DiskFree < lowDiskBytes {
		report("low_disk", "free space on the disk of its data directory, or enlarge it; the member stops when it is full",
			"member %s has %d MiB of free disk", name, member.DiskFree>>20)
	}
	if !member.CertExpires.IsZero() && time.Until(member.CertExpires) < expiryWarning {
		report("certificate_expiring", fmt.Sprintf("delete %s.crt where ca.key is kept, run `waldex certs` there, and copy the new file to the member; it needs no restart", name),
			"the certificate of member %s, or its CA, is valid only until %s", name, member.CertExpires.UTC().Format(time.RFC3339))
	}
	if member.CertError != "" {
		report("certificate_unreadable", "fix the files in cluster.tls before that member restarts",
			"member %s goes on with the certificate that it had, because its files are unusable: %s", name, member.CertError)
	}
	return problems
}
