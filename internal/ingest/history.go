package ingest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

const (
	codeRenamed = "slot_renamed"
	fixRenamed  = "Put the old name back. To change it, run `waldex teardown` under the old name, and `waldex resync --adopt` under the new."
	codeForeign = "source_foreign"
	fixForeign  = "Check the URL. If the data has moved here, as after a dump and restore or a major upgrade, run `waldex resync --adopt`."
)

// recognise refuses a database or a slot that the log does not know.
func recognise(server replication.Server, stored *raftstate.Source) error {
	switch {
	case stored.Slot == raftstate.Unclaimed && server.Slot == nil:
		return nil
	case stored.Slot == raftstate.Unclaimed:
		return &model.Problem{
			Code:    "slot_not_ours",
			Message: fmt.Sprintf("slot %s is there already, and this cluster did not make it", server.Origin.Slot),
			Fix:     "If something else uses it, set another slot: in the file. If it is left from a waldex whose data is gone, run `waldex resync --adopt`.",
		}
	case server.Origin.Slot != stored.Origin.Slot && server.Origin.Database == stored.Origin.Database:
		return &model.Problem{
			Code:    codeRenamed,
			Message: fmt.Sprintf("the file names slot %s, and the cluster follows slot %s", server.Origin.Slot, stored.Origin.Slot),
			Fix:     fixRenamed,
		}
	case server.Judge(stored.Origin, 0, 0) == replication.Foreign:
		return &model.Problem{
			Code: codeForeign,
			Message: fmt.Sprintf("this is database %s of system %s, not the database %s of system %s that the indexes were built from",
				server.Origin.Database, server.Origin.SystemID, stored.Origin.Database, stored.Origin.SystemID),
			Fix: fixForeign,
		}
	}
	return nil
}

// recordHistory records in the log what the server's history means for the store.
func (s *source) recordHistory(ctx context.Context, server replication.Server, stored *raftstate.Source) error {
	if stored.Slot == raftstate.Unclaimed {
		return s.term.Propose(&raftstate.ClaimSlot{Source: s.name, Origin: server.Origin})
	}
	loss, reason := lossOf(server.Slot, stored)
	switch verdict := server.Judge(stored.Origin, stored.Commit.End, stored.Position); {
	case verdict == replication.Forked:
		return s.claim(raftstate.ClaimSlot{Origin: server.Origin, Reason: "the server lost commits that had been streamed", Forked: s.mayRepeatVersions(), Loss: loss})
	case verdict == replication.SlotLost && stored.Slot == raftstate.Made:
		if s.forgot(ctx, server.Slot) {
			reason = "the slot is ahead of the store, and the indexes may be too, as after a data directory was restored"
			return s.claim(raftstate.ClaimSlot{Origin: server.Origin, Reason: reason, Forked: true})
		}
		// Members that were lost may have indexed rows that this store never held and
		// that are gone again, which no reading of the tables would find.
		return s.claim(raftstate.ClaimSlot{Origin: server.Origin, Reason: reason, Forked: s.term.Recovered, Loss: loss})
	case stored.Slot == raftstate.Claimed && server.Origin != stored.Origin:
		return s.claim(raftstate.ClaimSlot{Origin: server.Origin, Reason: reason})
	case server.Origin != stored.Origin:
		s.term.Logger.Info("following a promoted standby", "source", s.name, "timeline", server.Origin.Timeline)
		fallthrough
	case stored.Slot == raftstate.Made && stored.Position > server.Flushed:
		return s.term.Propose(&raftstate.Follow{Source: s.name, Origin: server.Origin, Confirmed: server.Slot.Confirmed})
	}
	return nil
}

// mayRepeatVersions reports whether the source's positions are versions, which another history
// would have again. Those of tenants' databases are their server's, and only rise.
func (s *source) mayRepeatVersions() bool { return s.server == nil }

// lossOf says what became of a slot that does not continue the stored rows. The
// loss is empty unless the server's side is to blame.
func lossOf(slot *replication.SlotState, stored *raftstate.Source) (loss raftstate.Loss, reason string) {
	switch {
	case stored.Slot != raftstate.Made || stored.TornDown:
		return "", "the slot was lost"
	case slot == nil:
		return raftstate.SlotGone, "the slot was lost: it was dropped, or a failover left it behind"
	case slot.Lost:
		return raftstate.SlotInvalidated, "the slot was lost: Postgres invalidated it"
	}
	return "", "the slot was lost: another client moved it, or made it again"
}

// askTargetsFor bounds the look at the indexes, since the slot waits for it.
const askTargetsFor = 10 * time.Second

// forgot reports whether the cluster may have written documents from changes that its store
// lacks, as when a data directory was restored or a log lost its end. The slot is then ahead.
// Reading the tables again would not find those rows that have gone, or changed back, since.
func (s *source) forgot(ctx context.Context, slot *replication.SlotState) bool {
	state := s.term.State()
	if stored := state.Sources[s.name]; slot == nil || stored == nil || slot.Confirmed <= stored.Position {
		return false
	}
	if s.server != nil {
		return true // The other databases have raised the version meanwhile, so it tells nothing.
	}
	ctx, cancel := context.WithTimeout(ctx, askTargetsFor)
	defer cancel()
	return slices.ContainsFunc(state.Current(), func(g *raftstate.Generation) bool {
		return g.Phase.Tracked() && slices.Contains(g.Sources, s.name) && !s.knowsAllOf(ctx, state, g)
	})
}

// knowsAllOf reports whether a generation's index was seen to have no document newer than the store.
func (s *source) knowsAllOf(ctx context.Context, state *raftstate.State, g *raftstate.Generation) bool {
	target, err := s.targets.RequireSearchable(g.Target)
	if err != nil {
		return false
	}
	index := s.targets.Generation(state, g)
	if target.Refresh(ctx, index) != nil {
		return false
	}
	newer, err := target.CountNewer(ctx, index, state.Version(g))
	return err == nil && newer == 0
}

func (s *source) claim(claim raftstate.ClaimSlot) error {
	s.term.Logger.Warn("making a new slot and reading the tables again", "source", s.name, "reason", claim.Reason, "new_generations", claim.Forked)
	claim.Source = s.name
	return s.term.Propose(&claim)
}

// Adoption gives the claim that takes over a source whose database or slot the log does
// not know, or nil if it knows them. Unless adopt is set, that is an error.
func (in *Ingester) Adoption(ctx context.Context, name string, adopt bool) (*raftstate.ClaimSlot, error) {
	s := in.source(name)
	switch sv := in.servers[name]; {
	case s == nil:
		return nil, worker.UnknownSource(model.FileSource(name))
	case sv != nil:
		return sv.adoption(ctx, adopt)
	case s.server != nil && (!adopt || s.stored().Slot != raftstate.Unclaimed):
		return nil, nil // One tenant's trouble must not keep the others from being read again.
	}
	server, err := s.db.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	stored := s.stored()
	if err := recognise(server, stored); err == nil || !adopt {
		return nil, err
	}
	if server.Slot != nil && (server.Slot.PID != 0 || server.Slot.Foreign) {
		return nil, &model.Problem{
			Code: "slot_in_use", Message: fmt.Sprintf("slot %s is in use by something else, so it cannot be adopted", server.Origin.Slot),
			Fix: "Stop what uses it, or set another slot: in the file.",
		}
	}
	if err := leavesNoSlot(ctx, s.db, stored.Origin, server.Origin); err != nil {
		return nil, err
	}
	return &raftstate.ClaimSlot{Source: name, Origin: server.Origin, Reason: "the database was adopted", Forked: s.mayRepeatVersions()}, nil
}

// leavesNoSlot refuses a move to another slot while the old one would keep WAL for ever.
func leavesNoSlot(ctx context.Context, db Database, from, to model.Origin) error {
	if from.SystemID != to.SystemID || from.Slot == to.Slot {
		return nil
	}
	if left, err := db.HasSlot(ctx, from.Slot); err != nil || !left {
		return err
	}
	return &model.Problem{
		Code: "slot_left_behind", Message: fmt.Sprintf("the cluster's slot %s is still there, and would keep WAL until the disk is full", from.Slot),
		Fix: fmt.Sprintf("SELECT pg_drop_replication_slot('%s'); -- then adopt again", from.Slot),
	}
}
