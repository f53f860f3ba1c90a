package worker

import (
	"fmt"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// CodeTenantLocked is the one halt of a tenant that ends without anyone's doing.
const CodeTenantLocked = "publication_locked"

// TenantHalted words the halt of one of a generation's parts.
func TenantHalted(g, part *raftstate.Generation) *model.Problem {
	return &model.Problem{
		Code: part.Halt.Code, Fix: part.Halt.Fix, Tenant: part.Tenant,
		Message: fmt.Sprintf("%s: tenant %s is halted: %s", Subject(g), plan.Show(part.Tenant), part.Halt.Message),
	}
}

// UnknownTenant is the error for a tenant that an index has no part for.
func UnknownTenant(g *raftstate.Generation, tenant string) error {
	tenancy := g.Definition.Tenant
	return fmt.Errorf("%w tenant %s of index %s: there is no %s %s with the table %s, or the tenant is under except",
		ErrUnknown, plan.Show(tenant), g.Alias(), tenancy.Noun(), plan.Show(tenancy.NameOf(tenant)), g.Definition.Table.TableName)
}

// RequireTenant fails for a schema or a database that is unknown or halted. Any value of a column will do.
func RequireTenant(state *raftstate.State, g *raftstate.Generation, tenant string) error {
	switch part := state.Part(g, tenant); {
	case tenant == "" || !g.HasParts():
	case part == nil:
		return UnknownTenant(g, tenant)
	case part.Halt != nil:
		return TenantHalted(g, part)
	}
	return nil
}

// PartOfID finds the part that gives an id, and fails if there is none or it is halted.
func PartOfID(state *raftstate.State, g *raftstate.Generation, id model.DocumentID) (*raftstate.Generation, error) {
	part := state.PartOfID(g, id)
	if part == nil {
		return nil, fmt.Errorf("%w id %s in index %s: %w", ErrUnknown, plan.Show(string(id)), g.Alias(), plan.ErrNoTenant)
	} else if part.Halt != nil {
		return nil, TenantHalted(g, part)
	}
	return part, nil
}
