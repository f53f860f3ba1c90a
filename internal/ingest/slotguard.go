package ingest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// stuckFor is longer than a stream takes to open again, or a new leader to open it.
const stuckFor = 30 * time.Second

// slotGuard keeps one tenant's database from filling the disk of all. A slot that cannot be read
// is dropped once it holds more WAL than the server means to keep. That loses nothing: when
// the database is back, it gets a new slot and its tables are read again.
type slotGuard struct {
	*server
	// moved has where each slot stands, and since when.
	moved map[string]sample
}

func newSlotGuard(sv *server) *slotGuard { return &slotGuard{server: sv} }

func (g *slotGuard) strays() worker.Task {
	return worker.Task{Subject: worker.SourceSubject(g.name), Code: "slot_left_behind", Health: model.Degraded}
}

func (g *slotGuard) close() { g.term.Problems.Clear(g.strays()) }

// watch takes a listing, and a state from before it.
func (g *slotGuard) watch(ctx context.Context, before *raftstate.State, listing *replication.Listing) {
	ours, known := map[string]bool{}, map[string]bool{}
	for _, state := range []*raftstate.State{before, g.term.State()} {
		for _, name := range g.followed(state) {
			stored := state.Sources[model.DatabaseSource(g.name, name)]
			ours[stored.Origin.Slot], known[g.postgres.SlotOf(name)] = stored.Slot == raftstate.Made, true
		}
	}
	moved := map[string]sample{}
	var strays, drops []string
	for _, slot := range listing.Slots {
		last, seen := g.moved[slot.Name]
		if !seen || last.flushed != slot.Confirmed {
			last = sample{at: time.Now(), flushed: slot.Confirmed}
		}
		moved[slot.Name] = last
		switch {
		case slot.Active:
		case !known[slot.Name]:
			strays, drops = append(strays, slot.Name), append(drops, fmt.Sprintf("SELECT pg_drop_replication_slot('%s');", slot.Name))
		case ours[slot.Name] && slot.Retained > listing.MaxWAL && time.Since(last.at) > stuckFor && g.term.ConfirmLeadership() == nil:
			if g.postgres.DropSlotOf(ctx, slot.Name) == nil { // or else it is tried again
				g.term.Logger.Warn("dropped the slot of a database that cannot be read, since it held more than max_wal_size; its tables will be read again",
					"slot", slot.Name, "retained_bytes", slot.Retained)
			}
		}
	}
	if g.moved = moved; strays == nil {
		g.close()
		return
	}
	g.term.Problems.Set(g.strays(), model.Problem{
		Code: g.strays().Code, Fix: "If no other cluster has the same slot: in its file, drop them: " + strings.Join(drops, " "),
		Message: "these slots are named like those of its tenants, and keep WAL, but this cluster has no use for them: " + strings.Join(strays, ", "),
	})
}
