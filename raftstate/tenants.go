package raftstate

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// A generation whose tenants are schemas or databases uses no table itself. It has a part
// for each tenant: a Generation with its own plan, phase and halt, but no index and no Work.
// A part's marks are in the lanes of its generation, with the tenant before the value.
//
// While a part is held, a drain passes over its marks, and all of its documents are marked
// when that ends. Only a mark of an id may stand for a row that is gone, so those are parked.

// partRef is where a tenant's part is.
type partRef struct {
	tenant string
	id     model.GenerationID
}

func comparePartRefs(a, b partRef) int { return strings.Compare(a.tenant, b.tenant) }

// HasParts reports whether its tenants are schemas or databases.
func (g *Generation) HasParts() bool { return g.Tenant == "" && g.Of == 0 && g.Plan.TenantName() != "" }

// Held reports whether a part's documents must be left as they are.
func (g *Generation) Held() bool { return g.Halt != nil || g.Phase.Waiting() }

// owner has the lanes that its marks go to.
func (g *Generation) owner() model.GenerationID { return cmp.Or(g.Of, g.ID) }

// Parts lists those of a generation, by tenant.
func (l *Layout) Parts(g *Generation) []*Generation {
	parts := make([]*Generation, len(l.parts[g.ID]))
	for i, ref := range l.parts[g.ID] {
		parts[i] = l.Generation(ref.id)
	}
	return parts
}

// Part finds a tenant's, or gives nil.
func (l *Layout) Part(g *Generation, tenant string) *Generation {
	refs := l.parts[g.ID]
	if i, found := slices.BinarySearchFunc(refs, partRef{tenant: tenant}, comparePartRefs); found {
		return l.Generation(refs[i].id)
	}
	return nil
}

// AsTenant gives a generation as it would be if a part's tenant were its only one.
func (g *Generation) AsTenant(part *Generation) *Generation {
	alone := *g
	alone.Tenant, alone.Plan, alone.Tables, alone.Halt = part.Tenant, part.Plan, part.Tables, part.Halt
	return &alone
}

// Plans lists those from which a generation's documents may be built now: its own, or else its parts', by tenant.
func (l *Layout) Plans(g *Generation) (plans []*plan.Index) {
	if !g.HasParts() {
		return []*plan.Index{g.Plan}
	}
	for _, ref := range l.parts[g.ID] {
		if part := l.Generation(ref.id); !part.Held() {
			plans = append(plans, part.Plan)
		}
	}
	return plans
}

// PartOfID finds the part that gives an id, or gives nil.
func (l *Layout) PartOfID(g *Generation, id model.DocumentID) *Generation {
	var plans []*plan.Index
	for _, part := range l.Parts(g) {
		plans = append(plans, part.Plan)
	}
	if found := plan.TenantOfID(plans, id); found != nil {
		return l.Part(g, found.TenantName())
	}
	return nil
}

// Parks reports whether a mark is that of an id whose tenant is held. One that has yet to be built
// has no documents, so the id is of an earlier tenant of that name, and its delete must not wait.
func (l *Layout) Parks(g *Generation, mark model.Mark) bool {
	if mark.Edge != model.IDEdge || !g.HasParts() {
		return false
	}
	_, tenant := mark.ID()
	part := l.Part(g, tenant)
	return part != nil && part.Held() && part.Phase.Tracked()
}

// TenantsOnly reports whether only parts use the table.
func (t *Table) TenantsOnly() bool {
	return !slices.ContainsFunc(t.users, func(g *Generation) bool { return g.Of == 0 })
}

// Tenant names the one tenant that uses the table, or is empty.
func (t *Table) Tenant() string {
	if len(t.users) == 0 || slices.ContainsFunc(t.users, func(g *Generation) bool { return g.Tenant != t.users[0].Tenant }) {
		return ""
	}
	return t.users[0].Tenant
}

// TenantChange is what a generation's definition has come to for one tenant: a plan, a halt, or its end.
type TenantChange struct {
	Generation model.GenerationID `json:"generation"`
	// Revision is the generation's, so that a plan of a definition that was amended meanwhile is refused.
	Revision uint64         `json:"revision"`
	Tenant   string         `json:"tenant"`
	Plan     *plan.Index    `json:"plan,omitempty"`
	Halt     *model.Problem `json:"halt,omitempty"`
	// Identity tells its schema from another of the same name.
	Identity string `json:"identity,omitempty"`
	Gone     bool   `json:"gone,omitempty"`
}

func (c *Define) fitsTenants(l *Layout) bool {
	lacking := func(id model.GenerationID) bool {
		g := l.Generation(id)
		return g == nil || g.Phase.Retired() || !g.HasParts()
	}
	return !slices.ContainsFunc(c.Surveyed, lacking) && !slices.ContainsFunc(c.Tenants, func(t TenantChange) bool {
		return lacking(t.Generation) || l.Generation(t.Generation).Revision != t.Revision || t.Plan != nil && c.lacksTables(l, t.Plan)
	})
}

func (c *Define) applyTenants(a *application) {
	for _, t := range c.Tenants {
		if g := a.Generation(t.Generation); t.Gone {
			a.dropTenant(g, t.Tenant)
		} else {
			a.planTenant(g, t)
		}
	}
	for _, id := range c.Surveyed {
		a.Generation(id).Surveyed = true
	}
}

// planTenant makes or changes a part. With no plan, it keeps the one that it has.
func (a *application) planTenant(g *Generation, c TenantChange) {
	part, p := a.Part(g, c.Tenant), c.Plan
	if part == nil {
		a.LastGeneration++
		part = &Generation{
			ID: a.LastGeneration, Of: g.ID, Tenant: c.Tenant, Target: g.Target, Phase: lifecycle.MainLoading,
			Plan: &plan.Index{Name: g.Alias()},
		}
		a.putGeneration(part)
	}
	part = a.Generation(part.ID)
	part.Identity, part.Halt = c.Identity, c.Halt
	if c.Halt != nil {
		a.suspend(part)
	}
	if p == nil || p.Edges == nil {
		return
	}
	if !p.ByID.Equal(&part.Plan.ByID) {
		a.markOldAddresses(part)
	}
	if !plan.SameTenantDocuments(part.Plan, p) {
		a.suspend(part)
	}
	a.setPlan(part, p)
	part.Sources = p.Sources()
	for _, name := range part.Sources {
		g.Sources = slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(g.Sources), model.VersionSource(name)))))
	}
}

// dropTenant has a tenant's documents deleted. A mark of an id needs neither its part nor its rows.
func (a *application) dropTenant(g *Generation, tenant string) {
	part := a.Part(g, tenant)
	if part == nil {
		return
	}
	switch {
	case !g.Phase.Tracked() || !part.Phase.Tracked(): // Nothing has been written.
	case a.RootRows(part) > int64(pageRows):
		a.markLater(part)
	default:
		a.markOldAddresses(part)
	}
	a.unpark(g, tenant)
	a.removeGeneration(part)
	g.Tenants = nilIfEmpty(slices.DeleteFunc(slices.Clone(g.Tenants), func(moved string) bool { return moved == tenant }))
}

// takeParts gives a generation the plans and halts of another's tenants.
func (a *application) takeParts(g, from *Generation) {
	for _, part := range a.Parts(from) {
		if own := a.Part(g, part.Tenant); own != nil && own.Identity != part.Identity {
			continue // One of the two is out of date, and the next review says which.
		}
		a.planTenant(g, TenantChange{Tenant: part.Tenant, Identity: part.Identity, Plan: part.Plan, Halt: part.Halt})
	}
	g.Surveyed = g.Surveyed || from.Surveyed
}

// startParts marks the documents of each tenant whose wait is over, and has reconcile
// look at a generation that may have waited for them.
func (a *application) startParts() {
	for _, part := range a.editedGenerations() {
		if part.Of == 0 || !a.loaded(part) {
			continue
		}
		g := a.Layout.Generation(part.Of)
		// What was passed over may have been forced.
		undo := a.force(part.Phase.Tracked())
		built := !g.Phase.Partial() || slices.Contains(g.Tenants, part.Tenant) || g.Job != nil && g.Job.Tenant == part.Tenant
		if built && !g.Phase.Waiting() {
			a.markAll(part, model.RewriteEdge)
		}
		undo()
		a.unpark(g, part.Tenant)
		a.advance(part, lifecycle.Loaded)
		if g.Phase.Waiting() {
			a.Generation(g.ID)
		}
	}
}

// loadingParts reports whether tenants have yet to be found, or one that is not halted lacks rows.
func (s *State) loadingParts(g *Generation) bool {
	// Tenants load in order, so from the end the answer comes at once.
	for _, ref := range slices.Backward(s.parts[g.ID]) {
		if part := s.Generation(ref.id); part.Halt == nil && (part.Phase.Waiting() || s.Loading(part)) {
			return true
		}
	}
	return !g.Surveyed
}

func parkedPrefix(generation model.GenerationID, tenant string) []byte {
	return model.Key(areaParked.prefix(uint32(generation))).AppendText(tenant)
}

func (a *application) park(g *Generation, mark model.Mark) {
	_, tenant := mark.ID()
	a.set(append(parkedPrefix(g.ID, tenant), mark.Value...), nil)
}

func (a *application) unpark(g *Generation, tenant string) {
	defer a.force(true)()
	prefix, found := parkedPrefix(g.ID, tenant), false
	a.scan(prefix, nil, func(address, _ []byte) bool {
		a.mark(g, model.Mark{Edge: model.IDEdge, Value: bytes.Clone(address)}, 1)
		if found = true; a.full() {
			a.commit()
		}
		return true
	})
	if found {
		a.erased = append(a.erased, prefix)
	}
}

// shares lets one watcher stand for another tenant's on the same table, so that a change
// of a table that tenants share costs a fixed number of marks. Those then name no tenant.
func (w *watcher) shares(other watcher) bool {
	a, b := w.edge, other.edge
	if w.generation.Of == 0 || w.generation.Of != other.generation.Of || w.number == model.RootEdge || w.number != other.number ||
		w.markedAs != other.markedAs || !a.To.Equal(&b.To) || !slices.Equal(a.Columns, b.Columns) || a.UrgentRows != b.UrgentRows {
		return false
	}
	if w.generation.Tenant != "" {
		w.generation = new(*w.generation)
		w.generation.Tenant = ""
	}
	return true
}
