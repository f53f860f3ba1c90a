package search

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"waldex/internal/model"
	"waldex/sink"
)

// Shards describes, by name, the active primary shards of those indexes that are
// there and open. It is no search, so it wakes no idle shard.
func (c *Cluster) Shards(ctx context.Context, names []string) (indexes map[string]model.Shards, err error) {
	defer public(&err, "read the statistics of shards")
	all, indexes := map[string]model.Shards{}, map[string]model.Shards{}
	err = c.askAbout(names, func(list string) error { return c.readShards(ctx, pathOf(list), all) })
	for _, name := range names {
		if shards, there := all[name]; there {
			indexes[name] = shards
		}
	}
	return indexes, err
}

// recovery is how a copy of a shard came to be on its node.
type recovery struct {
	ID      int
	Type    string
	Started int64 `json:"start_time_in_millis"`
	Target  struct{ ID string }
}

type shardStatistics struct {
	Routing struct {
		State, Node string
		Primary     bool
	}
	Indexing struct {
		Deletes int64 `json:"delete_total"`
	}
	Commit struct {
		Data struct {
			History string `json:"history_uuid"`
		} `json:"user_data"`
	}
	Sequence *struct {
		Last int64 `json:"max_seq_no"`
		Safe int64 `json:"global_checkpoint"`
	} `json:"seq_no"`
}

func (s shardStatistics) leads() bool {
	active := s.Routing.State == "STARTED" || s.Routing.State == "RELOCATING"
	return active && s.Routing.Primary && s.Sequence != nil && s.Commit.Data.History != ""
}

func (c *Cluster) readShards(ctx context.Context, path string, into map[string]model.Shards) error {
	const (
		ofRecoveries = "/_recovery?ignore_unavailable=true&filter_path=*.shards.id,*.shards.type,*.shards.start_time_in_millis,*.shards.target.id"
		ofStatistics = "/_stats/indexing?level=shards&ignore_unavailable=true&filter_path=indices.*.shards.*.routing," +
			"indices.*.shards.*.indexing.delete_total,indices.*.shards.*.commit.user_data.history_uuid,indices.*.shards.*.seq_no"
	)
	var recoveries map[string]struct{ Shards []recovery }
	if err := c.ask(ctx, http.MethodGet, path+ofRecoveries, nil, &recoveries); err != nil {
		return err
	}
	var statistics struct {
		Indices map[string]struct{ Shards map[int][]shardStatistics }
	}
	if err := c.ask(ctx, http.MethodGet, path+ofStatistics, nil, &statistics); err != nil {
		return err
	}
	for name, index := range statistics.Indices {
		into[name] = model.Shards{}
		for _, r := range recoveries[name].Shards {
			for _, s := range index.Shards[r.ID] {
				// As a relocation ends, both nodes may claim the primary.
				if other, twice := into[name][r.ID]; s.leads() && s.Routing.Node == r.Target.ID && (!twice || s.Sequence.Last > other.Last) {
					into[name][r.ID] = model.Shard{
						History: s.Commit.Data.History, Last: s.Sequence.Last, Safe: s.Sequence.Safe, Deletes: s.Indexing.Deletes,
						Copy: fmt.Sprint(r.Target.ID, "/", r.Started), Reopened: r.Type == "EXISTING_STORE",
					}
				}
			}
		}
	}
	return nil
}

// SyncsLater reports whether an index acknowledges writes before they are on disk.
func (c *Cluster) SyncsLater(ctx context.Context, gen sink.Generation) (later bool, err error) {
	defer public(&err, "read the settings of index "+gen.Name())
	var indexes map[string]struct {
		Settings struct {
			Index struct{ Translog struct{ Durability string } }
		}
	}
	err = c.ask(ctx, http.MethodGet, pathOf(gen.Name())+"?filter_path=*.settings.index.translog.durability", nil, &indexes)
	return strings.EqualFold(indexes[gen.Name()].Settings.Index.Translog.Durability, "async"), err
}
