package leader

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// Status gives the sources, indexes and jobs, and their problems. A member that
// does not lead knows only what the log says, and that nothing has been read
// for as long as there has been no leader.
func (l *Leader) Status(leaderless time.Duration) model.Status {
	r := &reporter{Config: l.config, state: l.config.Store.State(), tenure: l.tenure.Load(), leaderless: leaderless}
	r.status = model.Status{
		Health: model.Healthy, Problems: []model.Problem{}, Members: []model.MemberStatus{},
		Sources: []model.SourceStatus{}, Indexes: []model.IndexStatus{}, Jobs: []model.Job{},
	}
	if r.state.TornDown {
		r.status.Report(model.Stalled, *tornDown())
	}
	if r.tenure != nil {
		for _, trouble := range r.tenure.troubles.list() {
			r.status.Report(trouble.health, trouble.Problem)
		}
	}
	if !r.state.Started() {
		r.unstarted()
		return r.status
	}
	lags := map[string]time.Duration{}
	for _, name := range slices.Sorted(maps.Keys(r.state.Sources)) {
		lags[name] = r.source(name)
		r.slotLosses(name)
	}
	r.loads()
	for _, line := range r.state.Lines("") {
		if last := len(r.status.Indexes) - 1; last < 0 || r.status.Indexes[last].Name != line.Main.Alias() {
			r.status.Indexes = append(r.status.Indexes, r.index(line.Main.Alias(), lags))
			r.verification(&r.status.Indexes[last+1])
		}
	}
	if r.tenure != nil {
		r.tenure.paces.measure(r.status.Jobs)
	}
	r.definitions()
	return r.status
}

type reporter struct {
	Config
	state      *raftstate.State
	tenure     *tenure // nil unless leading
	leaderless time.Duration
	status     model.Status
}

func tornDown() *model.Problem {
	return &model.Problem{
		Code: "torn_down", Message: "the cluster was torn down, and follows no database",
		Fix: "Stop the members and delete their data directories; or run `waldex resync` to start again, with --adopt after a major upgrade.",
	}
}

// unstarted shows the file's sources and indexes until the log has them.
func (r *reporter) unstarted() {
	for _, name := range slices.Sorted(maps.Keys(r.Sources)) {
		r.status.Sources = append(r.status.Sources, model.SourceStatus{Name: name, Slot: r.Sources[name].Slot()})
	}
	for _, definition := range r.Definitions {
		r.status.Indexes = append(r.status.Indexes, model.IndexStatus{Name: definition.Name, State: model.Building, Generations: []model.GenerationStatus{}})
	}
}

// slotRoomShare is the part of max_slot_wal_keep_size below which what is left is a problem.
const slotRoomShare = 4

func (r *reporter) source(name string) (behind time.Duration) {
	stored, behind := r.state.Sources[name], r.leaderless
	status := model.SourceStatus{Name: name, Slot: stored.Origin.Slot, ServerLSN: stored.Position, StoredLSN: stored.Position}
	if r.tenure != nil && r.tenure.sources[name] != nil && !r.state.TornDown {
		lag, age := r.tenure.sources[name].lag.behind(stored.Position)
		status.ServerLSN, status.RetainedBytes, behind = max(lag.Flushed, stored.Position), lag.Retained, age
		if lag.Limited {
			status.RoomBytes = &lag.Room
		}
		if lag.Limited && lag.Room < (lag.Room+lag.Retained)/slotRoomShare {
			r.status.Report(model.Degraded, model.Problem{
				Code:    "slot_nearly_lost",
				Message: fmt.Sprintf("%s: slot %s may hold only %d MB more WAL before Postgres invalidates it", sourceSubject(name), status.Slot, lag.Room>>20),
				Fix:     "Mend what holds the stream up, end any long transaction, or raise max_slot_wal_keep_size. A lost slot means reading every table again.",
			})
		}
	}
	status.LagSeconds = seconds(behind)
	r.status.Sources = append(r.status.Sources, status)
	return behind
}

func seconds(d time.Duration) float64 { return max(0, d).Round(time.Millisecond).Seconds() }

func (r *reporter) loads() {
	var outdated []string
	var reason string
	for _, t := range r.state.Unloaded() {
		job := model.Job{Kind: "load", Subject: t.Schema.String(), Done: r.state.Load(t).Read}
		if t.Schema.ID.Source != model.DefaultSource {
			job.Subject = t.Schema.ID.Source + ": " + job.Subject
		}
		if job.Total = job.Done; r.tenure != nil {
			if estimate, known := r.tenure.estimates.Load(t.Schema.ID); known {
				job.Total = max(job.Done, estimate.(int64))
			}
		}
		r.status.Jobs = append(r.status.Jobs, job)
		if r.state.Outdated(t) {
			outdated, reason = append(outdated, job.Subject), r.state.Load(t).Reason
		}
	}
	if outdated != nil {
		r.status.Report(model.Degraded, model.Problem{
			Code:    "rows_outdated",
			Message: fmt.Sprintf("documents may be out of date, or mix old and new rows, until waldex has read %s again: %s", strings.Join(outdated, ", "), reason),
			Fix:     "This ends by itself, and `waldex wait` returns when it has.",
		})
	}
}

// definitions compares this member's file with what the cluster runs, or is building.
func (r *reporter) definitions() {
	if r.state.Format() < raftstate.Format {
		return // the file is read with defaults that the cluster does not have yet
	}
	definitions, err := r.Reread()
	if err != nil {
		r.status.Report(model.Degraded, model.Problem{
			Code: "definitions_differ", Message: "the file has changed and cannot be read: " + err.Error(),
			Fix: "Mend it, or this member will not start again. `waldex check` tests it.",
		})
		return
	}
	var differing []string
	for _, definition := range definitions {
		if !slices.ContainsFunc(r.state.Current(), func(g *raftstate.Generation) bool {
			return g.Role != raftstate.Previous && sameJSON(definition, g.Definition)
		}) {
			differing = append(differing, definition.Name)
		}
	}
	for _, index := range r.status.Indexes {
		if !slices.ContainsFunc(definitions, func(d *plan.Definition) bool { return d.Name == index.Name }) {
			differing = append(differing, index.Name)
		}
	}
	if differing != nil {
		r.status.Report(model.Degraded, model.Problem{
			Code:    "definitions_differ",
			Message: "the file differs from the definitions that the cluster runs, for " + strings.Join(differing, ", "),
			Fix:     "`waldex plan` shows how. Run `waldex apply`, or put the cluster's definitions back in the file.",
		})
	}
}
