package search

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"waldex/sink"
)

// WouldDisplace lists what a Point with Replace would take the main alias's name, or a tenant's, from.
func (c *Cluster) WouldDisplace(ctx context.Context, gen sink.Generation, tenants []string) (displaced []sink.Displaced, err error) {
	defer public(&err, "count what has the name "+gen.Alias)
	patterns, tenantOf := []string{gen.Alias}, map[string]string{gen.Alias: ""}
	if naming := gen.Plan.Tenant; naming != nil {
		patterns = append(patterns, naming.Pattern())
		for _, tenant := range tenants {
			tenantOf[naming.AliasOf(tenant)] = tenant
		}
	}
	indexes, err := c.describe(ctx, patterns...)
	if err != nil {
		return nil, err
	}
	held := map[string]bool{}
	for name, index := range indexes {
		if m, _ := index.meta(); m.Cluster != gen.Stamp.Cluster {
			held[name] = true
			for alias := range index.Aliases {
				held[alias] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tenantOf)) {
		if !held[name] {
			continue
		}
		var reply struct{ Count int64 }
		if err := c.ask(ctx, http.MethodGet, pathOf(name)+"/_count", nil, &reply); err != nil {
			return nil, err
		}
		displaced = append(displaced, sink.Displaced{Name: name, Tenant: tenantOf[name], Documents: reply.Count})
	}
	return displaced, nil
}
