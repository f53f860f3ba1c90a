package search

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"waldex/sink"
)

// Copying reports whether a replica of the index is being copied, or is yet to be.
// One that no node may take does not count.
func (c *Cluster) Copying(ctx context.Context, gen sink.Generation) (copying bool, err error) {
	defer public(&err, "look at the replicas of "+gen.Name())
	copying, err = c.copying(ctx, gen.Name())
	if errors.Is(err, errNotAllowed) {
		return false, sink.ErrReplicasUnknown
	}
	return copying, err
}

// shardHealth counts the copies of a shard that are not started.
type shardHealth struct {
	Initializing int `json:"initializing_shards"`
	Unassigned   int `json:"unassigned_shards"`
}

func (c *Cluster) copying(ctx context.Context, name string) (bool, error) {
	var health struct {
		shardHealth
		Indices map[string]struct{ Shards map[string]shardHealth }
	}
	path := "/_cluster/health" + pathOf(name) + "?level=shards&timeout=1s"
	if err := c.inquire(ctx, http.MethodGet, path, nil, &health); err != nil || health.Initializing > 0 {
		return err == nil, err
	}
	for key, shard := range health.Indices[name].Shards {
		if shard.Unassigned == 0 {
			continue
		}
		number, err := strconv.Atoi(key)
		if err != nil {
			return false, errGarbled
		}
		var explained struct {
			CanAllocate string `json:"can_allocate"`
		}
		// This is about an unassigned replica, if the shard still has one.
		replica := object{"index": name, "shard": number, "primary": false}
		if err := c.inquire(ctx, http.MethodPost, "/_cluster/allocation/explain?filter_path=can_allocate", replica, &explained); err != nil {
			return false, err
		}
		if explained.CanAllocate != "no" {
			return true, nil
		}
	}
	// A replica that was assigned meanwhile may be why the next has no node left.
	if health.Unassigned > 0 {
		err := c.inquire(ctx, http.MethodGet, path, nil, &health)
		return health.Initializing > 0, err
	}
	return false, nil
}
