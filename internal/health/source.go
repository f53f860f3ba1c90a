package health

import (
	"fmt"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// slotRoomShare is the part of max_slot_wal_keep_size below which what is left is a problem.
const slotRoomShare = 4

func (r *reporter) source(name string) (behind time.Duration) {
	stored, behind := r.state.Sources[name], r.leaderless
	if model.IsServer(name) {
		return behind // It has no slot.
	}
	status := model.SourceStatus{Name: name, Slot: stored.Origin.Slot, ServerLSN: stored.Position, StoredLSN: stored.Position}
	if r.monitor != nil && r.monitor.sources.Has(name) && !r.state.TornDown {
		lag, age := r.monitor.sources.Lag(name, stored.Position)
		status.ServerLSN, status.RetainedBytes, behind = max(lag.Flushed, stored.Position), lag.Retained, age
		if lag.Limited {
			status.RoomBytes = &lag.Room
		}
		if lag.Limited && lag.Room < (lag.Room+lag.Retained)/slotRoomShare {
			r.status.Report(model.Degraded, model.Problem{
				Code:    "slot_nearly_lost",
				Message: fmt.Sprintf("%s: slot %s may hold only %d MB more WAL before Postgres invalidates it", plan.SourceSubject(name), status.Slot, lag.Room>>20),
				Fix:     "Remove what holds the stream up, end any long transaction, or raise max_slot_wal_keep_size. A lost slot means reading every table again.",
			})
		}
	}
	status.LagSeconds = model.Seconds(behind)
	r.status.Sources = append(r.status.Sources, status)
	return behind
}

// lossShownFor is how long after the last of several losses status names them.
const lossShownFor = 24 * time.Hour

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
			plan.SourceSubject(name), slot, losses.Count, losses.Last.UTC().Format(time.RFC3339), cause),
		Fix: fix + " This problem goes a day after the last loss, or with `waldex resync` of any table.",
	})
}

// toRead is about how many rows a table's load brings.
func (r *reporter) toRead(t *raftstate.Table) int64 {
	if r.monitor == nil {
		return r.state.Load(t).Read
	}
	return max(r.state.Load(t).Read, r.monitor.sources.Estimate(t.Schema.ID))
}

func (r *reporter) loads() {
	var outdated []string
	var reason string
	var ofTenants []model.Job
	for _, t := range r.state.Unloaded() {
		job := model.Job{Kind: "load", Subject: t.Schema.String(), Done: r.state.Load(t).Read, Total: r.toRead(t)}
		if t.Schema.ID.Source != model.DefaultSource {
			job.Subject = t.Schema.ID.Source + ": " + job.Subject
		}
		if t.TenantsOnly() {
			ofTenants = append(ofTenants, job)
		} else {
			r.status.Jobs = append(r.status.Jobs, job)
		}
		if doubt := r.state.OutdatedBy(t); doubt != "" {
			outdated, reason = append(outdated, job.Subject), doubt
		}
	}
	r.tenantLoads(ofTenants)
	if len(outdated) > 2*fewLoads {
		outdated = append(outdated[:fewLoads], fmt.Sprintf("and %d more", len(outdated)-fewLoads))
	}
	if outdated != nil {
		r.status.Report(model.Degraded, model.Problem{
			Code:    "rows_outdated",
			Message: fmt.Sprintf("documents may be out of date, or mix old and new rows, until waldex has read %s again: %s", strings.Join(outdated, ", "), reason),
			Fix:     "This ends by itself, and `waldex wait` returns when it has.",
		})
	}
}
