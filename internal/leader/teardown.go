package leader

import (
	"context"
	"errors"
	"fmt"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/replication"
	"waldex/sink"
)

// Teardown halts the cluster until a Resync, and then dismantles what it made.
func (l *Leader) Teardown(ctx context.Context, slotOnly bool) error {
	return l.leading(ctx, func(ctx context.Context, t *tenure) error {
		if err := t.propose(&raftstate.TearDown{}); err != nil {
			return err
		}
		t.working.Lock()
		defer t.working.Unlock()
		state := t.Store.State()
		ours := map[string]*replication.Source{}
		var left error
		// Nothing reads any of the slots now, so a failure at one source must not leave the others'.
		for name, stored := range state.Sources {
			if s := t.sources[name]; s == nil {
				left = errors.Join(left, unconfigured(name))
			} else if made, err := s.freeSlot(ctx, stored); err != nil {
				left = errors.Join(left, err)
			} else if made {
				ours[name] = s.db
			} else if there, _ := s.db.HasSlot(ctx, s.db.Slot()); there { // of a server that is down, nothing is ours
				left = errors.Join(left, &model.Problem{
					Code: "slot_not_ours", Message: fmt.Sprintf("the cluster is halted, but slot %s is still there: this cluster did not make it", s.db.Slot()),
					Fix: "If nothing else needs it, stop this node and run `waldex teardown` again.",
				})
			}
		}
		aliases := map[*sink.Cluster][]string{}
		for _, line := range state.Lines("") {
			if target := t.Targets[line.Main.Target]; target != nil {
				aliases[target] = append(aliases[target], line.Main.Alias())
			}
		}
		err := Dismantle(ctx, ours, slotOnly)
		if err == nil && !slotOnly {
			err = RemoveTombstones(ctx, aliases, func(stamp sink.Stamp) bool { return stamp.Cluster == t.term.Cluster })
		}
		return errors.Join(err, left)
	})
}

// Dismantle drops the slots, which must not be in use, and unless slotOnly also
// the publications that waldex made.
func Dismantle(ctx context.Context, sources map[string]*replication.Source, slotOnly bool) (failures error) {
	for _, db := range sources {
		err := db.DropSlot(ctx)
		if err == nil && !slotOnly {
			err = db.DropPublication(ctx)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// RemoveTombstones follows Dismantle, in those indexes behind the aliases whose stamp is ours.
func RemoveTombstones(ctx context.Context, aliases map[*sink.Cluster][]string, ours func(sink.Stamp) bool) (failures error) {
	for target, names := range aliases {
		for _, alias := range names {
			if _, err := target.RemoveTombstones(ctx, alias, ours); err != nil {
				failures = errors.Join(failures, fmt.Errorf("the slot is dropped, but index %s still has its tombstones; run teardown again: %w", alias, err))
			}
		}
	}
	return failures
}
