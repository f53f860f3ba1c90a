package search

import (
	"context"
	"net/http"
	"strings"
	"time"

	"waldex/sink"
)

const replicaPollInterval = 25 * time.Millisecond

// AwaitSegments returns once the replicas can be searched for all that the last refresh made
// searchable. Under segment replication they copy its segments only after it has returned.
func (c *Cluster) AwaitSegments(ctx context.Context, gen sink.Generation) (err error) {
	defer public(&err, "wait for the replicas of "+gen.Name())
	var indexes map[string]struct {
		Settings struct {
			Index struct{ Replication struct{ Type string } }
		}
	}
	if err := c.ask(ctx, http.MethodGet, pathOf(gen.Name())+"?filter_path=*.settings.index.replication.type", nil, &indexes); err != nil {
		return err
	}
	if !strings.EqualFold(indexes[gen.Name()].Settings.Index.Replication.Type, "segment") {
		return nil
	}
	// A replica counts as not behind once its files are sent, and searches them only at the stage done.
	// Under steady writes the replicas may never all be current at one moment, and need not be.
	sent, current := map[[2]string]bool{}, map[[2]string]bool{}
	path := "/_cat/segment_replication" + pathOf(gen.Name()) + "?format=json&detailed=true&h=shardId,target_node,checkpoints_behind,stage"
	for look := 0; ; look++ {
		var replicas []struct {
			Shard  string `json:"shardId"`
			Node   string `json:"target_node"`
			Behind string `json:"checkpoints_behind"`
			Stage  string `json:"stage"`
		}
		if err := c.ask(ctx, http.MethodGet, path, nil, &replicas); err != nil {
			return err
		}
		// A replica is listed only once it has begun its first copy.
		done := look > 0
		for _, replica := range replicas {
			key := [2]string{replica.Shard, replica.Node}
			current[key] = current[key] || sent[key] && replica.Stage == "done"
			sent[key] = sent[key] || replica.Behind == "0"
			done = done && current[key]
		}
		if done {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(replicaPollInterval):
		}
	}
}
