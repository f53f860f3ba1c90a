package health

import (
	"fmt"
	"strings"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// explainedHalts is how many of a generation's halted tenants get a problem of their own. One more names the rest.
const explainedHalts = 50

// tenants counts each schema or database by the worst of its parts in the main generations, and reports the halts.
func (r *reporter) tenants(alias string) *model.TenantCounts {
	const live, building, halted = 1, 2, 3
	var worst map[string]int
	for _, line := range r.state.Lines(alias) {
		for _, g := range []*raftstate.Generation{line.Main, line.Candidate} {
			if g != nil && g.HasParts() {
				r.haltedTenants(g, line.Main)
			}
		}
		if worst == nil && line.Main.HasParts() {
			worst = map[string]int{}
		}
		for _, part := range r.state.Parts(line.Main) {
			state := live
			if part.Halt != nil || r.monitor != nil && r.monitor.term.Problems.CutOff(part) {
				state = halted
			} else if part.Held() || !line.Main.Phase.HasAliases() {
				state = building
			}
			worst[part.Tenant] = max(worst[part.Tenant], state)
		}
	}
	if worst == nil {
		return nil
	}
	var counts [halted + 1]int
	for _, state := range worst {
		counts[state]++
	}
	return &model.TenantCounts{Live: counts[live], Building: counts[building], Halted: counts[halted]}
}

func (r *reporter) haltedTenants(g, main *raftstate.Generation) {
	health := model.Stalled
	if g.Phase.Role() != lifecycle.Main {
		health = model.Degraded
	}
	var others []string
	explained := 0
	for _, part := range r.state.Parts(g) {
		switch inMain := r.state.Part(main, part.Tenant); {
		case part.Halt == nil || g != main && inMain != nil && model.SameJSON(inMain.Halt, part.Halt):
		case explained < explainedHalts:
			explained++
			r.status.Report(health, *worker.TenantHalted(g, part))
		default:
			others = append(others, plan.Show(part.Tenant))
		}
	}
	if others != nil {
		r.status.Report(health, model.Problem{
			Code: "tenants_halted", Message: fmt.Sprintf("%s: %d more tenants are halted: %s", worker.Subject(g), len(others), strings.Join(others, ", ")),
			Fix: fmt.Sprintf("`waldex wait --index %s --tenant TENANT` says why for each.", g.Alias()),
		})
	}
}

// fewLoads is how many tables under load are told of one by one.
const fewLoads = 10

// tenantLoads adds one job for those of all tenants' tables, since its subject is a label in the metrics.
func (r *reporter) tenantLoads(loads []model.Job) {
	sum := model.Job{Kind: "load", Subject: "rows of tenants"}
	for _, job := range loads {
		sum.Done, sum.Total = sum.Done+job.Done, sum.Total+job.Total
	}
	// Only a table whose turn has come has an estimate of its rows.
	if len(loads) > fewLoads {
		sum = model.Job{Kind: "load", Subject: "tables of tenants"}
		for _, t := range r.state.Tables {
			if t.TenantsOnly() {
				sum.Total++
			}
		}
		sum.Done = sum.Total - int64(len(loads))
	}
	if len(loads) > 0 {
		r.status.Jobs = append(r.status.Jobs, sum)
	}
}
