package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"waldex/raftstate"
	"waldex/sink"
)

// Teardown halts the cluster until a Resync, and then dismantles what it made.
func (a *Admin) Teardown(ctx context.Context, slotOnly bool) error {
	if err := a.term.Propose(&raftstate.TearDown{}); err != nil {
		return err
	}
	a.workers.Running.Lock()
	defer a.workers.Running.Unlock()
	left, err := a.workers.Sources.TearDown(ctx, slotOnly)
	if err != nil || slotOnly {
		return errors.Join(err, left)
	}
	aliases := map[sink.Searchable][]string{}
	for _, line := range a.term.State().Lines("") {
		if target := a.targets.Searchable(line.Main.Target); target != nil {
			aliases[target] = append(aliases[target], line.Main.Alias())
		}
	}
	return errors.Join(RemoveTombstones(ctx, aliases, func(stamp sink.Stamp) bool { return stamp.Cluster == a.term.Cluster }), left)
}

// Release returns once a tenant's database can be dropped, renamed or cloned, which it can be for a time.
func (a *Admin) Release(ctx context.Context, database string, period time.Duration) error {
	if _, err := a.term.AwaitStarted(ctx); err != nil {
		return err
	}
	return a.workers.Sources.LetGo(ctx, database, period)
}

// RemoveTombstones follows the dropping of the slots, in those indexes behind the aliases whose stamp is ours.
func RemoveTombstones(ctx context.Context, aliases map[sink.Searchable][]string, ours func(sink.Stamp) bool) (failures error) {
	for target, names := range aliases {
		for _, alias := range names {
			if _, err := target.RemoveTombstones(ctx, alias, ours); err != nil {
				failures = errors.Join(failures, fmt.Errorf("the slot is dropped, but index %s still has its tombstones; run teardown again: %w", alias, err))
			}
		}
	}
	return failures
}
