package ingest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// stuckAfter is how many listings must find a slot unread, which takes longer than a stream takes to open again.
// They are counted, since time would also pass while the whole server is away, or a large transaction is streamed.
const stuckAfter = int(30 * time.Second / listEvery)

// standstill is where a slot stands, and how many listings have found it there with no reader.
type standstill struct {
	at     model.LSN
	unread int
}

// slotGuard keeps one tenant's database from filling the disk of all. A slot that cannot be read
// is dropped once it holds more WAL than the server means to keep. That loses nothing: when
// the database is back, it gets a new slot and its tables are read again.
type slotGuard struct {
	*server
	slots map[string]standstill
}

func newSlotGuard(sv *server) *slotGuard { return &slotGuard{server: sv} }

func (g *slotGuard) strays() worker.Task {
	return worker.Task{Subject: plan.SourceSubject(g.name), Code: "slot_left_behind", Health: model.Degraded}
}

func (g *slotGuard) close() { g.term.Problems.Clear(g.strays()) }

// watch takes a listing, and a state from before it.
func (g *slotGuard) watch(ctx context.Context, before *raftstate.State, listing *replication.Listing) {
	ours, known := map[string]bool{}, map[string]bool{}
	for _, state := range []*raftstate.State{before, g.term.State()} {
		for _, name := range g.followed(state) {
			stored := state.Sources[model.DatabaseSource(g.name, name)]
			ours[stored.Origin.Slot], known[g.postgres.SlotOf(name)] = stored.Slot != raftstate.Unclaimed, true
		}
	}
	slots := map[string]standstill{}
	var strays, drops []string
	for _, slot := range listing.Slots {
		still := g.slots[slot.Name]
		if still.at != slot.Confirmed {
			still = standstill{at: slot.Confirmed}
		}
		if !slot.Active {
			still.unread++
		}
		slots[slot.Name] = still
		switch {
		case slot.Active:
		case !known[slot.Name]:
			strays, drops = append(strays, slot.Name), append(drops, fmt.Sprintf("SELECT pg_drop_replication_slot('%s');", slot.Name))
		case ours[slot.Name] && slot.Retained > listing.MaxWAL && still.unread > stuckAfter && g.term.ConfirmLeadership() == nil:
			if g.postgres.DropSlotOf(ctx, slot.Name) == nil { // or else it is tried again
				g.term.Logger.Warn("dropped the slot of a database that cannot be read, since it held more than max_wal_size; its tables will be read again",
					"slot", slot.Name, "retained_bytes", slot.Retained)
			}
		}
	}
	if g.slots = slots; strays == nil {
		g.close()
		return
	}
	g.term.Problems.Set(g.strays(), model.Problem{
		Code: g.strays().Code, Fix: "If no other cluster has the same slot: in its file, drop them: " + strings.Join(drops, " "),
		Message: "these slots are named like those of its tenants, and keep WAL, but this cluster has no use for them: " + strings.Join(strays, ", "),
	})
}
