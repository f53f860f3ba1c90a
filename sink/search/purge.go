package search

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"waldex/sink"
)

var isTombstone = object{"term": object{"_waldex.deleted": true}}

// Purge deletes the searchable tombstones that were written more than olderThan
// ago, and counts them. It stops at the first failure; the next call goes on.
func (c *Cluster) Purge(ctx context.Context, gen sink.Generation, olderThan time.Duration) (purged int, err error) {
	if err := c.ShutOut(ctx, gen); err != nil {
		return 0, err
	}
	defer public(&err, "purge tombstones of "+gen.Name())
	if err := c.requireOurs(ctx, gen); err != nil {
		return 0, err
	}
	// By this clock, which also wrote indexed_at, not by the engine's.
	before := time.Now().Add(-olderThan).UnixMilli()
	return c.purge(ctx, gen, object{"range": object{"_waldex.indexed_at": object{"lte": before, "format": "epoch_millis"}}})
}

// EachTombstone visits, a page at a time, where all tombstones lie.
func (c *Cluster) EachTombstone(ctx context.Context, gen sink.Generation, visit func([]sink.Address) error) (err error) {
	defer public(&err, "find the tombstones of "+gen.Name())
	if err := c.refresh(ctx, gen); err != nil {
		return err
	}
	return c.eachAddress(ctx, gen, []object{isTombstone}, func(page []address) error {
		var addresses []sink.Address
		for _, hit := range page {
			addresses = append(addresses, sink.Address{ID: hit.ID, Routing: hit.Routing})
		}
		return visit(addresses)
	})
}

// PurgeAll leaves no tombstone for a search to find, and counts those that it deleted.
func (c *Cluster) PurgeAll(ctx context.Context, gen sink.Generation) (purged int, err error) {
	defer public(&err, "purge tombstones of "+gen.Name())
	if err := c.requireOurs(ctx, gen); err != nil {
		return 0, err
	}
	return c.purgeAll(ctx, gen)
}

func (c *Cluster) purgeAll(ctx context.Context, gen sink.Generation) (purged int, err error) {
	if err := c.refresh(ctx, gen); err != nil {
		return 0, err
	}
	if purged, err = c.purge(ctx, gen, object{"match_all": object{}}); err != nil {
		return purged, err
	}
	return purged, c.refresh(ctx, gen)
}

// RemoveTombstones deletes all tombstones in those generations of an alias whose
// stamp is ours, and counts them. It is for indexes that are no longer fed.
func (c *Cluster) RemoveTombstones(ctx context.Context, alias string, ours func(sink.Stamp) bool) (removed int, err error) {
	defer public(&err, "remove tombstones of "+alias)
	indexes, err := c.describe(ctx, alias+"_v*")
	if err != nil {
		return 0, err
	}
	for name, index := range indexes {
		m, stamped := index.meta()
		gen := sink.Generation{Alias: alias, Number: m.Generation, Stamp: m.Stamp}
		if !stamped || !ours(m.Stamp) || m.Alias != alias || gen.Name() != name {
			continue
		}
		if m.Format > indexFormat {
			return removed, fmt.Errorf("index %s has format %d and this waldex knows format %d; run the version that wrote it, or a later one", name, m.Format, indexFormat)
		}
		if m.Format >= fencedFormat {
			gen.Fence = sink.NewFence(nil) // only deletes are sent, and they begin no epoch
		}
		if err := c.requireOurs(ctx, gen); err != nil {
			return removed, err
		}
		// Without its tombstones, the index must take no late write.
		if actions := removeWriteAliases(gen, index.epochs(gen)); gen.Fence != nil && actions != nil {
			if err := c.changeAliases(ctx, actions); err != nil {
				return removed, err
			}
		}
		n, err := c.purgeAll(ctx, gen)
		if removed += n; err != nil {
			return removed, err
		}
	}
	return removed, nil
}

func (c *Cluster) purge(ctx context.Context, gen sink.Generation, among object) (purged int, err error) {
	err = c.eachAddress(ctx, gen, []object{isTombstone, among}, func(tombstones []address) error {
		n, err := c.deleteTombstones(ctx, gen, tombstones)
		purged += n
		return err
	})
	return purged, err
}

// deleteTombstones deletes each at its own version, which spares a document that
// was written since the search.
func (c *Cluster) deleteTombstones(ctx context.Context, gen sink.Generation, tombstones []address) (deleted int, err error) {
	var body []byte
	for _, t := range tombstones {
		body = appendAction(body, "delete", "", sink.Address{ID: t.ID, Routing: t.Routing}, t.Version, "external_gte")
	}
	reply, err := c.send(ctx, bulkCall(lastingAlias(gen), body))
	if err != nil {
		return 0, err
	}
	results, err := c.parseResults(reply, len(tombstones))
	for _, result := range results {
		failure := result.failure(gen)
		if failure == nil && result.Status == http.StatusOK {
			deleted++
		} else if failure != nil && !errors.Is(err, sink.ErrIndexMissing) {
			err = failure
		}
	}
	return deleted, err
}
