package audit

import (
	"context"
	"fmt"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/sink"
)

// heldDocuments counts those of the tenants whose rows were left out of the count.
func (c *count) heldDocuments(ctx context.Context, index sink.Generation) (documents int64, err error) {
	for _, tenant := range c.held {
		n, err := c.target.Count(ctx, index, tenant, nil)
		if err != nil {
			return 0, err
		}
		documents += n
	}
	return documents, nil
}

// lackingTenant keeps the aliases from moving to a generation in which a tenant that has documents now may have none.
func lackingTenant(state *raftstate.State, g *raftstate.Generation) *model.Problem {
	main := state.Line(g.Alias(), g.Target).Main
	if main == nil || main.ID == g.ID || !g.HasParts() {
		return nil
	}
	for _, served := range state.Parts(main) {
		tenant := g.Definition.Tenant.Successor(main.Definition.Tenant, served.Tenant)
		part := state.Part(g, tenant)
		if tenant == "" || !served.Phase.Tracked() || g.Job.Tenant != "" && g.Job.Tenant != tenant || part != nil && part.Halt == nil {
			continue
		}
		why := "it lacks the index's table"
		if part != nil {
			why = part.Halt.Message
		}
		problem := invalid("tenant %s is halted, so its documents may be missing: %s", plan.Show(tenant), why)
		problem.Tenant = tenant
		problem.Fix = fmt.Sprintf("Run `waldex swap %s` when it fits, or move the others one at a time with `waldex reindex %[1]s --tenant`. "+
			"`waldex swap --force` moves the aliases without it.", g.Alias())
		return problem
	}
	return nil
}
