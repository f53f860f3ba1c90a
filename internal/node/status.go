package node

import (
	"context"
	"slices"
	"time"

	"waldex/internal/metrics"
	"waldex/internal/model"
)

// scrapeTimeout bounds the questions to other members behind one reading of the metrics.
const scrapeTimeout = 3 * time.Second

// status is this member's own view of the cluster.
func (n *Node) status(ctx context.Context) model.Status {
	members, problems := n.raft.Members(ctx), n.raft.Problems(ctx)
	status := n.leader.Status(n.leaderless())
	status.Members = members
	// The name is taken from the list, so that the two agree during an election.
	if i := slices.IndexFunc(members, func(m model.MemberStatus) bool { return m.Role == "leader" }); i >= 0 {
		status.Leader = members[i].Name
	}
	// The cluster's problems come first, since the others may follow from them.
	others := status.Problems
	status.Problems = []model.Problem{}
	for _, problem := range problems {
		health := model.Degraded
		if problem.Stalls {
			health = model.Stalled
		}
		status.Report(health, problem.Problem)
	}
	if refusal := n.refusedReload.Load(); refusal != nil {
		status.Report(model.Degraded, *refusal)
	}
	status.Problems = append(status.Problems, others...)
	return status
}

// leaderless is how long this member has known no leader. It is as exact as calls are frequent.
func (n *Node) leaderless() time.Duration {
	if n.raft.Leader() != "" {
		n.leaderSeen.Store(new(time.Now()))
		return 0
	}
	return time.Since(*n.leaderSeen.Load())
}

// Jobs lists the work under way, if this member leads.
func (n *Node) Jobs(context.Context) []model.Job {
	if n.leaderless() > 0 || n.raft.Leader() != n.name {
		return nil
	}
	return n.leader.Jobs()
}

func (n *Node) forMetrics() metrics.Member {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	return metrics.Member{Name: n.name, Version: Version, Ready: n.raft.Ready(), Applied: n.store.Applied(), Status: n.status(ctx)}
}
