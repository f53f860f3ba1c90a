package preview

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// sampledTenants is about how many schemas or databases a sample is spread over.
const sampledTenants = 10

// everyTenant gives the plans of all schemas or databases that fit, or else the one plan that there is.
func everyTenant(def *plan.Definition, index *plan.Index, catalogs plan.Catalogs) ([]*plan.Index, error) {
	if !def.Tenant.Discovers() {
		return []*plan.Index{index}, nil
	}
	tenants, err := plan.BuildTenants(def, catalogs)
	if err != nil {
		return nil, err
	}
	return slices.Collect(maps.Values(tenants.Plans)), nil
}

// planOfID gives the plan of the tenant whose id this is.
func planOfID(def *plan.Definition, index *plan.Index, catalogs plan.Catalogs, id model.DocumentID) (*plan.Index, error) {
	plans, err := everyTenant(def, index, catalogs)
	if err != nil || !def.Tenant.Discovers() {
		return index, err
	} else if own := plan.TenantOfID(plans, id); own != nil {
		return own, nil
	}
	return nil, &absence{id: id, index: def.Name, reason: plan.ErrNoTenant.Error() + ". `waldex check` names the tenants that do not fit"}
}

// Sample builds the documents of up to n rows that it picks at random.
func Sample(ctx context.Context, sources map[string]*replication.Source, def *plan.Definition, n int) ([]Sampled, error) {
	index, catalogs, err := resolve(ctx, sources, def)
	if err != nil {
		return nil, err
	}
	plans, err := everyTenant(def, index, catalogs)
	rand.Shuffle(len(plans), func(i, j int) { plans[i], plans[j] = plans[j], plans[i] })
	samples := []Sampled{}
	for i := 0; i < len(plans) && len(samples) < n && err == nil; i++ {
		share := (n-len(samples)-1)/max(1, min(len(plans), sampledTenants)-i) + 1
		var more []Sampled
		more, err = sampleOf(ctx, sources, plans[i], catalogs, share)
		samples = append(samples, more...)
	}
	if err != nil {
		return nil, err
	}
	return samples, nil
}
