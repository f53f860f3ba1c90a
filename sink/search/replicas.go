package search

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"waldex/sink"
)

// Copying reports whether a replica of the index is being copied, or is yet to be.
// One that no node may take does not count. One that waits only for allocation
// to be switched on again, as in a rolling restart, gives [sink.ErrAllocationOff].
func (c *Cluster) Copying(ctx context.Context, gen sink.Generation) (copying bool, err error) {
	defer public(&err, "look at the replicas of "+gen.Name())
	copying, err = c.copying(ctx, gen.Name())
	if errors.Is(err, errNotAllowed) {
		return false, sink.ErrReplicasUnknown
	}
	return copying, err
}

func (c *Cluster) copying(ctx context.Context, name string) (bool, error) {
	health, err := c.health(ctx, name)
	if err != nil || health.Initializing > 0 {
		return err == nil, err
	}
	// In order, so that the same state gives the same answer.
	shards := health.Indices[name].Shards
	for _, number := range slices.Sorted(maps.Keys(shards)) {
		shard := shards[number]
		if shard.Unassigned == 0 {
			continue
		}
		switch replica, err := c.explain(ctx, name, number, false); {
		case err != nil:
			return false, err
		case replica.CanAllocate != "no" || !shard.PrimaryActive:
			return true, nil
		case replica.onlyForbiddenBy("enable"):
			return false, sink.ErrAllocationOff
		}
	}
	// A replica that was assigned meanwhile may be why the next has no node left.
	if health.Unassigned > 0 {
		health, err = c.health(ctx, name)
	}
	return health.Initializing > 0, err
}

// LacksShard reports whether no node of the cluster has a copy of one of the index's
// shards. It is false where the role may not ask.
func (c *Cluster) LacksShard(ctx context.Context, gen sink.Generation) (lacks bool, err error) {
	defer public(&err, "look at the shards of "+gen.Name())
	health, err := c.health(ctx, gen.Name())
	for number, shard := range health.Indices[gen.Name()].Shards {
		if err == nil && !lacks && !shard.PrimaryActive {
			var primary allocation
			primary, err = c.explain(ctx, gen.Name(), number, true)
			lacks = primary.CanAllocate == "no_valid_shard_copy"
		}
	}
	if errors.Is(err, errNotAllowed) {
		return false, nil
	}
	return lacks, err
}

// notStarted counts the copies of shards that serve no request yet.
type notStarted struct {
	Initializing int `json:"initializing_shards"`
	Unassigned   int `json:"unassigned_shards"`
}

type indexHealth struct {
	notStarted
	Indices map[string]struct {
		Shards map[int]struct {
			notStarted
			PrimaryActive bool `json:"primary_active"`
		}
	}
}

// health is answered by the cluster manager. For an index that is not there it gives errNotAllowed.
func (c *Cluster) health(ctx context.Context, name string) (health indexHealth, err error) {
	err = c.inquire(ctx, http.MethodGet, "/_cluster/health"+pathOf(name)+"?level=shards&timeout=1s", nil, &health)
	return health, err
}

// allocation says why a copy of a shard has no node. It is empty for one that has.
type allocation struct {
	CanAllocate string         `json:"can_allocate"`
	Nodes       []nodeDecision `json:"node_allocation_decisions"`
}

type nodeDecision struct {
	Deciders []struct{ Decider, Decision string }
}

// explain is about a shard's primary, or else an unassigned replica if it has one.
func (c *Cluster) explain(ctx context.Context, name string, shard int, primary bool) (a allocation, err error) {
	const path = "/_cluster/allocation/explain?filter_path=can_allocate,node_allocation_decisions.deciders"
	err = c.inquire(ctx, http.MethodPost, path, object{"index": name, "shard": shard, "primary": primary}, &a)
	return a, err
}

// onlyForbiddenBy reports whether some node would take the copy but for that decider.
func (a allocation) onlyForbiddenBy(decider string) bool {
	return slices.ContainsFunc(a.Nodes, func(node nodeDecision) bool {
		var against []string
		for _, d := range node.Deciders {
			if d.Decision == "NO" {
				against = append(against, d.Decider)
			}
		}
		return slices.Equal(against, []string{decider})
	})
}
