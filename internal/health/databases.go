package health

import (
	"waldex/internal/model"
	"waldex/internal/worker"
)

// worker reports a worker's problem. That of a database names its tenant, unless the tenant's halt says the same.
func (r *reporter) worker(report worker.Report) {
	if source := report.Task.Source; model.DatabaseOf(source) != "" {
		for _, line := range r.state.Lines("") {
			if !line.Main.Definition.Covers(source) {
				continue
			}
			report.Tenant, _ = line.Main.Definition.Tenant.TenantOf(model.DatabaseOf(source))
			if part := r.state.Part(line.Main, report.Tenant); part != nil && part.Halt != nil && part.Halt.Code == report.Code {
				return
			}
		}
	}
	r.status.Report(report.Task.Health, report.Problem)
}
