package audit

import (
	"context"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

const (
	lookForShardsEvery = 20 * time.Second
	// A node is waited for as long as it would take to do the build's work again, within these bounds.
	// The lower is what the engines themselves give a node to come back.
	leastNodePatience, mostNodePatience = time.Minute, 15 * time.Minute
)

// restartIfLost begins a build again in a new index once a node has stayed away with one of its
// shards. A build has no replicas, so it would otherwise wait for that node for ever.
func (a *Auditor) restartIfLost(ctx context.Context, g *raftstate.Generation) {
	target := a.targets.Searchable(g.Target)
	// Where searches use the index, its other shards are still worth having.
	if target == nil || g.Phase.HasAliases() || g.Tenants != nil || g.Phase.Role() == lifecycle.Previous {
		return
	}
	lost := worker.Task{
		Subject: "the build of " + worker.Subject(g), Code: "opensearch_shard_lost", Health: model.Degraded,
		Fix: "Bring back the node that had the shard. If it is gone for good, delete the index " + g.Name() + " to have the build start again at once.",
	}.Of(g)
	defer a.term.Problems.Clear(lost)
	var deadline time.Time
	began := time.Now()
	if state := a.term.State(); state.Work[g.ID] != nil {
		// The build may have begun under another leader.
		if pending, since := state.Pending(g); pending > 0 {
			began = since
		}
	}
	for worker.Sleep(ctx, lookForShardsEvery) {
		switch lacks, err := target.LacksShard(ctx, a.targets.Generation(a.term.State(), g)); {
		case err != nil: // the build's own requests report an outage
		case !lacks:
			deadline = time.Time{}
			a.term.Problems.Clear(lost)
		case deadline.IsZero():
			deadline = time.Now().Add(min(max(time.Since(began), leastNodePatience), mostNodePatience))
			a.term.Problems.Set(lost, *model.Problemf(lost.Code, lost.Fix,
				"no node has one of its shards, so it starts again in a new index after %s", deadline.UTC().Format(time.RFC3339)))
		case time.Now().After(deadline):
			a.term.Logger.Warn("a shard of the build has not come back, so the build starts again", "index", g.Name(), "target", g.Target)
			if a.term.Propose(&raftstate.Progress{Generation: g.ID, Step: raftstate.Replace}) == nil {
				return
			}
		}
	}
}
