package leader

import (
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/replication"
)

// lossShownFor is how long after the last of several losses status names them.
const lossShownFor = 24 * time.Hour

// lossOf says what became of a slot that does not continue the stored rows. The
// loss is empty unless the server's side is to blame.
func lossOf(slot *replication.SlotState, stored *raftstate.Source) (loss raftstate.Loss, reason string) {
	switch {
	case stored.Slot != raftstate.Made || stored.Dismantled:
		return "", "the slot was lost"
	case slot == nil:
		return raftstate.SlotGone, "the slot was lost: it was dropped, or a failover left it behind"
	case slot.Lost:
		return raftstate.SlotInvalidated, "the slot was lost: Postgres invalidated it"
	}
	return "", "the slot was lost: another client moved it, or made it again"
}

// slotLosses names a cause that keeps costing a source its slot.
func (r *reporter) slotLosses(name string) {
	stored := r.state.Sources[name]
	losses, slot := stored.Losses, stored.Origin.Slot
	if losses.Count < 2 || time.Since(losses.Last) > lossShownFor {
		return
	}
	cause := "Postgres invalidated it"
	fix := "Raise max_slot_wal_keep_size or idle_replication_slot_timeout above what an outage or a long transaction takes."
	if losses.Loss == raftstate.SlotGone {
		cause = "It was dropped, as Patroni drops a slot that its config does not list, or a failover left it behind"
		fix = fmt.Sprintf("With Patroni, add `ignore_slots: [{name: %s}]` in `patronictl edit-config`. For failovers, see failover slots in docs/postgres.md.", slot)
	}
	r.status.Report(model.Degraded, model.Problem{
		Code: "slot_keeps_being_lost",
		Message: fmt.Sprintf("%s: slot %s was lost %d times, last at %s, and each time every table was read again. %s",
			sourceSubject(name), slot, losses.Count, losses.Last.UTC().Format(time.RFC3339), cause),
		Fix: fix + " This problem goes a day after the last loss, or with `waldex resync` of any table.",
	})
}
