package health

import (
	"fmt"
	"slices"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// index sums up the main generations of an alias, by the worst of them.
func (r *reporter) index(alias string, lags map[string]time.Duration) model.IndexStatus {
	index := model.IndexStatus{Name: alias, State: model.Serving, Tenants: r.tenants(alias)}
	worse := []model.IndexState{model.Serving, model.Ready, model.Building, model.Paused, model.Halted}
	for _, line := range r.state.Lines(alias) {
		for _, g := range []*raftstate.Generation{line.Main, line.Candidate, line.Previous} {
			if g == nil {
				continue
			}
			status := r.generation(g, lags)
			index.Generations = append(index.Generations, status)
			if pending := status.VectorsPending; pending != nil && (index.VectorsPending == nil || *pending > *index.VectorsPending) {
				index.VectorsPending = pending
			}
			if g != line.Main {
				continue
			}
			if index.Generation == "" || worker.OnTarget(g) == "" {
				index.Generation = status.Name
			}
			index.State = worse[max(slices.Index(worse, index.State), slices.Index(worse, status.State))]
			index.Rejected, index.Pending = max(index.Rejected, status.Rejected), index.Pending+status.Pending
			index.LagSeconds = max(index.LagSeconds, status.LagSeconds)
		}
		if next := line.Amendment; next != nil && next.Halt != nil {
			r.status.Report(model.Degraded, *worker.Halted(next))
		}
	}
	return index
}

var roleNames = map[lifecycle.Role]string{lifecycle.Main: "main", lifecycle.Candidate: "next", lifecycle.Previous: "previous"}

func (r *reporter) generation(g *raftstate.Generation, lags map[string]time.Duration) model.GenerationStatus {
	work := r.state.Work[g.ID]
	pending, since := r.state.Pending(g)
	var behind, age time.Duration
	for _, name := range g.Sources {
		behind = max(behind, lags[name])
	}
	if pending > 0 {
		age = time.Since(since)
	}
	status := model.GenerationStatus{
		Name: g.Name(), Target: g.Target, State: r.stateOf(g), Role: roleNames[g.Phase.Role()], Tenants: len(g.Tenants),
		Rejected: work.Notes[raftstate.Rejected], LagSeconds: model.Seconds(max(behind, age)),
		Pending: pending, PendingSeconds: model.Seconds(age), Written: work.Drained,
	}
	if g.Plan.Vectors != nil {
		status.VectorsPending = new(work.VectorsPending())
	}
	r.job(g)
	r.problems(g, status)
	return status
}

// job adds the build or backfill that a generation is in, if it is in one.
func (r *reporter) job(g *raftstate.Generation) {
	job := model.Job{Subject: g.Name() + worker.OnTarget(g)}
	switch bulk := r.state.Work[g.ID].Lanes[model.Bulk]; {
	case g.Phase.Trailing():
		job.Kind, job.Done, job.Total = "build", bulk.Written, max(bulk.Written, bulk.Sealed.Documents, r.toRead(r.state.Table(g.Plan.Key.Table)))
	case g.Job != nil && g.Phase.Waiting():
	case bulk.Sealed.Whole:
		job.Kind, job.Done, job.Total = "backfill", bulk.Written, max(bulk.Written, bulk.Sealed.Documents)
		if g.Job != nil {
			job.Kind = "build"
		}
	case g.Job != nil && !r.embeds(g):
		job.Kind = "validate"
	case g.Since != nil || bulk.Open.Whole:
		job.Kind = "backfill"
		job.Total, _ = r.state.Pending(g)
	}
	if job.Kind != "" {
		r.status.Jobs = append(r.status.Jobs, job)
	}
	if r.embeds(g) {
		job = model.Job{Kind: "embed", Subject: job.Subject}
		for _, q := range r.state.Work[g.ID].Vectors {
			job.Done, job.Total = job.Done+q.Done, job.Total+q.Done+q.Waiting[raftstate.BulkTexts]
		}
		r.status.Jobs = append(r.status.Jobs, job)
	}
}

// embeds reports whether documents of the bulk lane wait for vectors.
func (r *reporter) embeds(g *raftstate.Generation) bool {
	return slices.ContainsFunc(r.state.Work[g.ID].Vectors, func(q raftstate.Queues) bool { return q.Waiting[raftstate.BulkTexts] > 0 })
}

func (r *reporter) stateOf(g *raftstate.Generation) model.IndexState {
	switch {
	case g.Halt != nil || r.state.TornDown:
		return model.Halted
	case g.Paused:
		return model.Paused
	case g.Phase.Role() == lifecycle.Previous:
		return model.Previous
	case g.Job != nil:
		return model.Building
	case !g.Phase.HasAliases() || r.aliases(g).Taken:
		return model.Ready
	}
	return model.Serving
}

// aliases has found nothing, unless this member points the generation's aliases.
func (r *reporter) aliases(g *raftstate.Generation) worker.AliasOutcome {
	if r.monitor == nil || !g.Phase.HasAliases() {
		return worker.AliasOutcome{}
	}
	return r.monitor.reconciler.Aliases(g.ID)
}

// writeProblem gives what holds up a generation's writes, unless a worker has reported the same.
func (r *reporter) writeProblem(g *raftstate.Generation) *model.Problem {
	if r.monitor == nil || r.monitor.targets.Of(g) == nil {
		return nil
	}
	p := r.monitor.targets.Of(g).Problem(r.monitor.targets.Generation(r.state, g))
	if p == nil || r.monitor.term.Problems.Any(func(shown worker.Report) bool { return shown.Task.Generation == g.ID && shown.Code == p.Code }) {
		return nil
	}
	return p
}

func (r *reporter) problems(g *raftstate.Generation, status model.GenerationStatus) {
	report := func(health model.Health, code, fix, format string, args ...any) {
		r.status.Report(health, model.Problem{Code: code, Message: worker.Subject(g) + ": " + fmt.Sprintf(format, args...), Fix: fix})
	}
	// What happens to a generation that no search uses leaves the changes flowing.
	health := model.Stalled
	if g.Phase.Role() != lifecycle.Main {
		health = model.Degraded
	}
	if g.Halt != nil {
		r.status.Report(health, *worker.Halted(g))
	}
	if g.Invalid != nil {
		r.status.Report(health, *worker.Invalid(g))
	}
	if p := r.writeProblem(g); p != nil {
		report(health, p.Code, p.Fix, "%s", p.Message)
	}
	if g.Phase.Role() != lifecycle.Main {
		return
	}
	r.objections(g)
	if g.Paused {
		r.status.Report(model.Stalled, *worker.Paused(g))
	}
	if slices.ContainsFunc(r.state.GenerationsOf(g.Alias()), g.Follows) {
		report(model.Stalled, "generation_replaced", "Nothing: the alias moves when the build ends.",
			"its index was deleted or restored, or Postgres lost commits; searches are out of date until %s is built", status.Name)
	}
	if r.aliases(g).Taken {
		report(model.Degraded, "alias_taken", fmt.Sprintf("When searches may move to it, run `waldex swap %s --replace`.", g.Alias()),
			"%s is built and fed, but something else has the alias's name", status.Name)
	}
	if taken := r.aliases(g).OthersTaken; taken > 0 {
		report(model.Degraded, "alias_taken", "Choose other names under aliases: or tenant:, or remove what has them. `waldex swap --replace` takes those of tenants.",
			"%d of its further aliases are left out, since something else has their names", taken)
	}
	if lead := r.clockLead(g); lead > 0 {
		report(model.Degraded, "clock_set_back", "Correct the database server's clock. Then wait for it to catch up, or run `waldex resync`, which sets now() back.",
			"its now() stands still, %v ahead of the database's clock, since it never goes back by itself", lead.Round(time.Second))
	}
	if status.Rejected > 0 {
		report(model.Degraded, "documents_rejected", "Run `waldex rejects list` for the reasons. Correct the rows, or the cause and then run `waldex rejects retry`.",
			"%d of its documents could not be %s", status.Rejected, failedAt(g))
	}
	if shared := r.state.Work[g.ID].Notes[raftstate.Shared]; shared > 0 {
		report(model.Degraded, "id_shared", "Run `waldex rejects list` for the ids, and make the id's columns unique in Postgres.",
			"%d of its ids are held by several rows; the one with the lowest primary key is indexed", shared)
	}
}

func failedAt(g *raftstate.Generation) string {
	if g.Plan.Vectors != nil {
		return "built, embedded or written"
	}
	return "built or written"
}

// clockLead is zero on a member that does not lead, since it does not read the database's clock.
func (r *reporter) clockLead(g *raftstate.Generation) time.Duration {
	if r.monitor == nil || !g.Plan.Timed {
		return 0
	}
	source := g.Plan.Key.Table.Source
	return r.state.ClockLead(source, r.monitor.sources.Clock(source))
}

// objections reports what today's release would refuse in a definition that is applied.
func (r *reporter) objections(g *raftstate.Generation) {
	for _, objection := range g.Plan.Objections {
		problem := model.Problem{
			Code: "definition_outdated", Message: objection,
			Fix: fmt.Sprintf("Index %s keeps running as it did, and its documents may be wrong. Correct the file, and run `waldex apply`.", g.Alias()),
		}
		r.status.Report(model.Degraded, problem)
	}
}

// verification adds to the status what an index's comparisons have found, and those under way.
func (r *reporter) verification(index *model.IndexStatus) {
	index.Verification = r.state.Verification(index.Name)
	if index.Verification != nil && index.Verification.Unrepaired > 0 {
		r.status.Report(model.Degraded, model.Problem{
			Code:    "drift",
			Message: fmt.Sprintf("index %s: %d of its documents were found to differ from Postgres", index.Name, index.Verification.Unrepaired),
			Fix:     fmt.Sprintf("Run `waldex verify %s` to see which, and with --repair to write them again. A full run that leaves none wrong ends this.", index.Name),
		})
	} else if lacking := r.state.Lacking(index.Name); lacking || r.state.Unswept(index.Name) {
		finding := "a sample found documents that differed from Postgres, so others may too"
		if lacking {
			finding = "a few of its documents were deleted in the search cluster"
		}
		r.status.Report(model.Degraded, model.Problem{
			Code:    "drift",
			Message: fmt.Sprintf("index %s: %s", index.Name, finding),
			Fix:     fmt.Sprintf("By default a slow sweep repairs the rest. `waldex verify %s --repair` does so at full speed.", index.Name),
		})
	}
	for _, g := range r.state.GenerationsOf(index.Name) {
		if g.Refilling() {
			r.status.Report(model.Degraded, model.Problem{
				Code: "documents_lost", Message: worker.Subject(g) + ": the search cluster lost some of its documents, and all are being written again",
				Fix: "Nothing: this ends by itself. Searches may miss documents meanwhile. The search cluster's log may show the cause.",
			})
		}
	}
	if r.monitor != nil {
		r.status.Jobs = append(r.status.Jobs, r.monitor.verifier.Jobs(index.Name)...)
	}
}
