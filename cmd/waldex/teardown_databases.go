package main

import (
	"context"
	"errors"
	"fmt"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// dismantleTenants drops the slots of the tenants' databases on a source's server, and unless
// slotOnly the publications there. It finds the slots by their names, so they go even if the
// definitions have changed. outcome is empty if there were none.
func dismantleTenants(ctx context.Context, source *replication.Source, definitions []*plan.Definition, slotOnly bool) (outcome string, failures error) {
	listing, err := source.Databases(ctx)
	if err != nil {
		return "", err
	}
	hadSlot := map[string]bool{}
	for _, slot := range listing.Slots {
		hadSlot[slot.Database] = true
		failures = errors.Join(failures, source.DropSlotOf(ctx, slot.Name))
		outcome = fmt.Sprintf("Dropped the replication slots of %d tenants' databases, listed at %s.", len(listing.Slots), printable(source.Address()))
	}
	if failures != nil || slotOnly {
		return outcome, failures
	}
	for _, db := range listing.Databases {
		if _, covered := plan.RequestOf(model.DatabaseSource(source.Name(), db.Name), definitions); (covered || hadSlot[db.Name]) && !db.Closed {
			failures = errors.Join(failures, source.Database(db.Name).DropPublication(ctx))
		}
	}
	return outcome, failures
}
