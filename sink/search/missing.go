package search

import (
	"context"
	"errors"
	"net/http"
)

var errNodeBehind = errors.New("one node does not know the index that the cluster has, and may be cut off from the others")

// confirmMissing fails unless an index that describe did not find is truly gone. Two things hide
// one that is there. A role for other indexes has it left out, where it could be refused. And from
// Elasticsearch 9.1 on, a node describes indexes from its own copy of the cluster's state.
func (c *Cluster) confirmMissing(ctx context.Context, name string) error {
	var indexes map[string]struct{}
	err := c.ask(ctx, http.MethodGet, pathOf(name)+"?filter_path=*.settings.index.uuid", nil, &indexes)
	if err != nil && !refused(err, "index_not_found_exception") {
		return err
	}
	health, err := c.health(ctx, name)
	if err != nil && !errors.Is(err, errNotAllowed) {
		return err
	}
	_, described := indexes[name]
	if _, managed := health.Indices[name]; described || managed {
		return errNodeBehind
	}
	return nil
}
