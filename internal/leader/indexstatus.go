package leader

import (
	"fmt"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/raftstate"
)

func haltOf(g *raftstate.Generation) *model.Problem {
	problem := &model.Problem{Code: g.Halt.Code, Message: subjectOf(g) + " is halted: " + g.Halt.Message, Fix: g.Halt.Fix}
	if g.Role == raftstate.Previous {
		problem.Fix = fmt.Sprintf("It is the previous generation, and serves no search. Drop it with `waldex retire %s`.", g.Alias())
	}
	return problem
}

func pauseOf(g *raftstate.Generation) *model.Problem {
	return refusal("index_paused", fmt.Sprintf("Run `waldex resume %s`. The changes wait on waldex's disk meanwhile.", g.Alias()), "%s is paused", subjectOf(g))
}

func invalidOf(g *raftstate.Generation) *model.Problem {
	return &model.Problem{Code: g.Invalid.Code, Message: subjectOf(g) + " failed its validation: " + g.Invalid.Message, Fix: g.Invalid.Fix}
}

// index sums up the main generations of an alias, by the worst of them.
func (r *reporter) index(alias string, lags map[string]time.Duration) model.IndexStatus {
	index := model.IndexStatus{Name: alias, State: model.Serving}
	worse := []model.IndexState{model.Serving, model.Ready, model.Building, model.Paused, model.Halted}
	for _, line := range r.state.Lines(alias) {
		for _, g := range []*raftstate.Generation{line.Main, line.Candidate, line.Previous} {
			if g == nil {
				continue
			}
			status := r.generation(g, lags)
			index.Generations = append(index.Generations, status)
			if g != line.Main {
				continue
			}
			if index.Generation == "" || g.Target == model.DefaultTarget {
				index.Generation = status.Name
			}
			index.State = worse[max(slices.Index(worse, index.State), slices.Index(worse, status.State))]
			index.Rejected, index.Pending = max(index.Rejected, status.Rejected), index.Pending+status.Pending
			index.LagSeconds = max(index.LagSeconds, status.LagSeconds)
		}
		if next := line.Amendment; next != nil && next.Halt != nil {
			r.status.Report(model.Degraded, *haltOf(next))
		}
	}
	return index
}

var roleNames = map[raftstate.Role]string{raftstate.Main: "main", raftstate.Candidate: "next", raftstate.Previous: "previous"}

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
		Name: nameOf(g), Target: g.Target, State: r.stateOf(g), Role: roleNames[g.Role], Tenants: len(g.Tenants),
		Rejected: work.Notes[raftstate.Rejected], LagSeconds: seconds(max(behind, age)),
		Pending: pending, PendingSeconds: seconds(age), Written: work.Drained,
	}
	job := model.Job{Subject: status.Name}
	if g.Target != model.DefaultTarget {
		job.Subject += " on " + g.Target
	}
	switch bulk := work.Lanes[model.Bulk]; {
	case g.Job != nil && g.Waiting:
	case bulk.Sealed.Whole:
		job.Kind, job.Done, job.Total = "backfill", bulk.Written, max(bulk.Written, bulk.Sealed.Documents)
		if g.Job != nil {
			job.Kind = "build"
		}
	case g.Job != nil:
		job.Kind = "validate"
	case g.Since != nil || bulk.Open.Whole:
		job.Kind, job.Total = "backfill", pending
	}
	if job.Kind != "" {
		r.status.Jobs = append(r.status.Jobs, job)
	}
	r.problems(g, status)
	return status
}

func (r *reporter) stateOf(g *raftstate.Generation) model.IndexState {
	switch {
	case g.Halt != nil || r.state.TornDown:
		return model.Halted
	case g.Paused:
		return model.Paused
	case g.Role == raftstate.Previous:
		return model.Previous
	case g.Job != nil:
		return model.Building
	case !g.Serving || r.keeperOf(g).aliasTaken.Load():
		return model.Ready
	}
	return model.Serving
}

// keeperOf gives one that has found nothing, unless this member keeps the generation's aliases.
func (r *reporter) keeperOf(g *raftstate.Generation) *keeper {
	if r.tenure != nil && g.Serving {
		if k, kept := r.tenure.keepers.Load(g.ID); kept {
			return k.(*keeper)
		}
	}
	return &keeper{}
}

func (r *reporter) problems(g *raftstate.Generation, status model.GenerationStatus) {
	report := func(health model.Health, code, fix, format string, args ...any) {
		r.status.Report(health, model.Problem{Code: code, Message: subjectOf(g) + ": " + fmt.Sprintf(format, args...), Fix: fix})
	}
	// What befalls a generation that no search uses leaves the changes flowing.
	health := model.Stalled
	if g.Role != raftstate.Main {
		health = model.Degraded
	}
	if g.Halt != nil {
		r.status.Report(health, *haltOf(g))
	}
	if g.Invalid != nil {
		r.status.Report(health, *invalidOf(g))
	}
	if target := r.destination(g); r.tenure != nil && target != nil {
		p := target.Trouble(r.tenure.sinkIndex(r.state, g))
		if p != nil && !r.tenure.troubles.shows(g, p.Code) {
			report(health, p.Code, p.Fix, "%s", p.Message)
		}
	}
	if g.Role != raftstate.Main {
		return
	}
	r.objections(g)
	if g.Paused {
		r.status.Report(model.Stalled, *pauseOf(g))
	}
	if slices.ContainsFunc(r.state.Generations, g.Follows) {
		report(model.Stalled, "generation_replaced", "Nothing: the alias moves when the build ends.",
			"its index was deleted or restored, or Postgres lost commits; searches are out of date until %s is built", status.Name)
	}
	if r.keeperOf(g).aliasTaken.Load() {
		report(model.Degraded, "alias_taken", fmt.Sprintf("When searches may move to it, run `waldex swap %s --replace`.", g.Alias()),
			"%s is built and fed, but something else has the alias's name", status.Name)
	}
	if taken := r.keeperOf(g).namesTaken.Load(); taken > 0 {
		report(model.Degraded, "alias_taken", "Choose other names under aliases: or tenant:, or remove what has them. `waldex swap --replace` takes those of tenants.",
			"%d of its further aliases are left out, since something else has their names", taken)
	}
	if status.Rejected > 0 {
		report(model.Degraded, "documents_rejected", "Run `waldex rejects list` for the reasons. Mend the rows, or the cause and then run `waldex rejects retry`.",
			"%d of its documents could not be built or written", status.Rejected)
	}
	if shared := r.state.Work[g.ID].Notes[raftstate.Shared]; shared > 0 {
		report(model.Degraded, "id_shared", "Run `waldex rejects list` for the ids, and make the id's columns unique in Postgres.",
			"%d of its ids are held by several rows; the one with the lowest primary key is indexed", shared)
	}
}
