package raftstate

import (
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Step is one thing that happens to a generation's index.
type Step string

const (
	// NameTaken moves on to the next number, since an index has this one's name.
	NameTaken Step = "name_taken"
	// Created records the index's Identity.
	Created Step = "created"
	// Adopted ends its leave to take an alias that is not ours.
	Adopted Step = "adopted"
	// Replace retires it, since its index is gone or was restored.
	Replace Step = "replace"
	// Dropped forgets a retired generation whose index is gone.
	Dropped Step = "dropped"
)

// Progress takes a generation one Step on.
type Progress struct {
	Generation model.GenerationID `json:"generation"`
	Step       Step               `json:"step"`
	Identity   string             `json:"identity,omitempty"`
}

func (c *Progress) apply(a *application) error {
	if g := a.Generation(c.Generation); g == nil || g.Retired != (c.Step == Dropped) {
		return ErrStale
	}
	a.edit()
	g := a.Generation(c.Generation)
	switch c.Step {
	case NameTaken:
		g.Number = a.nextNumber(g.Alias(), g.Target)
	case Created:
		g.Identity = c.Identity
		g.NoTombstones = a.Format() >= 2 && g.Plan.HardDeletes
	case Adopted:
		g.Adopts, g.Replaces = false, false
	case Replace:
		a.replaceGeneration(g)
	case Dropped:
		a.forget(g)
	}
	return nil
}

// Conclude ends a job. Unless it is Invalid, and if it is to swap, this says that
// the aliases are to move, before they do.
type Conclude struct {
	Generation model.GenerationID `json:"generation"`
	Job        uint64             `json:"job"`
	Invalid    *model.Problem     `json:"invalid,omitempty"`
}

func (c *Conclude) apply(a *application) error {
	if g := a.Generation(c.Generation); g == nil || g.Job == nil || g.Job.ID != c.Job || !g.Writable() || g.Refilling() {
		return ErrStale
	}
	a.edit()
	g := a.Generation(c.Generation)
	job := g.Job
	if g.Job, g.Invalid, g.Concluded = nil, c.Invalid, a.index; c.Invalid != nil {
		a.announce(g, model.Event{Type: model.BuildFailed, Tenant: job.Tenant, Message: c.Invalid.Message})
		return nil //nolint:nilerr // The build has failed, and the command that says so has not.
	}
	a.announce(g, model.Event{Type: model.BuildEnded, Tenant: job.Tenant})
	switch {
	case !job.Swap:
	case job.Tenant == "":
		a.serve(g)
	case !slices.Contains(g.Tenants, job.Tenant):
		g.Tenants = append(g.Tenants, job.Tenant)
		a.announce(g, model.Event{Type: model.AliasMoved, Tenant: job.Tenant})
	}
	return nil
}

// serve makes a generation the main one, and gives it the aliases.
func (a *application) serve(g *Generation) {
	if line := a.Line(g.Alias(), g.Target); line.Main != g {
		if line.Previous != nil && line.Previous != g {
			a.retire(line.Previous)
		}
		g.Adopts, g.Replaces = g.Adopts || line.Main.Adopts, g.Replaces || line.Main.Replaces
		if line.Main.Role = Previous; !line.Main.Serving || line.Main.Halt != nil {
			a.retire(line.Main)
		}
	}
	for _, other := range a.Generations {
		if other.Alias() == g.Alias() && other.Target == g.Target {
			other.Serving = other == g
		}
	}
	g.Role, g.Tenants = Main, nil
	a.announce(g, model.Event{Type: model.AliasMoved})
}

// nextNumber gives none twice, also after a generation is forgotten.
func (a *application) nextNumber(alias, target string) int {
	if a.LastNumbers == nil {
		a.LastNumbers = map[string]int{}
	}
	key := target + "/" + alias
	a.LastNumbers[key]++
	return a.LastNumbers[key]
}

func (a *application) addGeneration(definition *plan.Definition, p *plan.Index, target string, role Role) *Generation {
	a.LastGeneration++
	g := &Generation{
		ID: a.LastGeneration, Target: target, Role: role, Nonce: fmt.Sprintf("%d-%x", a.LastGeneration, a.now.UnixMicro()),
		Definition: definition, Sources: p.Sources(), Waiting: true,
	}
	if role != Amendment {
		g.Number = a.nextNumber(p.Name, target)
	}
	if main := a.Line(p.Name, target).Main; main != nil {
		g.Paused = main.Paused
	}
	a.setPlan(g, p)
	a.Generations = append(a.Generations, g)
	a.Work[g.ID] = &Work{}
	return g
}

// copyGeneration starts another generation of the same definition.
func (a *application) copyGeneration(g *Generation, role Role) *Generation {
	next := a.addGeneration(g.Definition, g.Plan, g.Target, role)
	next.Tables, next.Halt = g.Tables, g.Halt
	return next
}

func (a *application) setPlan(g *Generation, p *plan.Index) {
	g.Plan, g.Tables = p, nil
	for _, edge := range p.Edges {
		if schema := a.Table(edge.Table).Schema; !slices.Contains(g.Tables, schema) {
			g.Tables = append(g.Tables, schema)
		}
	}
}

// replaceGeneration retires one whose index cannot be kept right, and starts
// another in its role. There is no way back to a previous one that is lost.
func (a *application) replaceGeneration(g *Generation) {
	if g.Role == Main || g.Role == Candidate {
		next := a.copyGeneration(g, g.Role)
		next.Adopts, next.Replaces, next.Partial = g.Adopts, g.Replaces, g.Partial
		next.Job = &Job{ID: a.index, Swap: g.Role == Main, Unchecked: g.Serving}
		if g.Job != nil {
			next.Job = g.Job
		} else {
			next.Partial = false
		}
	}
	if amendment := a.Line(g.Alias(), g.Target).Amendment; amendment != nil && g.Role == Main {
		amendment.Identity = ""
	}
	a.retire(g)
}

// retire stops feeding a generation. One that has no index is forgotten at once.
func (a *application) retire(g *Generation) {
	g.Retired, g.Job, g.Since, g.Tenants = true, nil, nil, nil
	delete(a.Work, g.ID)
	a.erased = append(a.erased, areaMark.prefix(uint32(g.ID)), areaNote.prefix(uint32(g.ID)), areaDebt.prefix(uint32(g.ID)))
	if g.Role == Amendment {
		a.forget(g)
	}
}

func (a *application) forget(g *Generation) {
	a.Generations = slices.DeleteFunc(a.Generations, func(other *Generation) bool { return other == g })
}

// restart makes a generation's drains begin their epochs again.
func (a *application) restart(g *Generation) {
	g.Revision = a.index
	for i := range a.Work[g.ID].Lanes {
		lane := &a.Work[g.ID].Lanes[i]
		lane.Resume, lane.Written = Bookmark{}, 0
	}
}

// suspend holds a generation's writes until its tables are loaded.
func (a *application) suspend(g *Generation) {
	g.Waiting = true
	a.restart(g)
}

// vacateAll marks the address of every stored root row, for when the rows, or
// the way to their addresses, are about to be lost.
func (a *application) vacateAll(g *Generation) {
	if g.Fed {
		a.scanRows(a.Table(g.Plan.Key.Table), func(_ model.Key, row model.Row) { a.markVacated(g, row, nil) })
	}
}

func (a *application) loaded(g *Generation) bool { return g.Waiting && g.Halt == nil && !a.Loading(g) }

// amendLoaded gives main generations the definitions whose rows are now there.
func (a *application) amendLoaded() (amended bool) {
	for _, next := range a.Current() {
		if next.Role != Amendment || next.Identity == "" || !a.loaded(next) {
			continue
		}
		g := a.Line(next.Alias(), next.Target).Main
		// Marks name edges by number, so under other edges a rewrite takes their place.
		rewrites := next.Rewrites
		if !slices.EqualFunc(g.Plan.Edges, next.Plan.Edges, sameJoin) {
			a.dropJoinMarks(g)
			rewrites = true
		}
		if !next.Plan.ByID.Equal(&g.Plan.ByID) || !model.SameJSON(next.Plan.Routing, g.Plan.Routing) {
			a.vacateAll(g)
		}
		g.Definition, g.Plan, g.Tables, g.Halt = next.Definition, next.Plan, next.Tables, nil
		g.NoTombstones = g.NoTombstones && g.Plan.HardDeletes
		g.Sources = slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.Sources, next.Sources))))
		if g.Revision = a.index; rewrites {
			a.suspend(g)
		}
		a.retire(next)
		amended = true
	}
	return amended
}

// dropJoinMarks keeps the marks that mean the same under any joins.
func (a *application) dropJoinMarks(g *Generation) {
	for number, lane := range a.Work[g.ID].Lanes {
		for _, epoch := range []Epoch{lane.Epoch - 1, lane.Epoch} {
			at := func(edge model.Edge) []byte {
				return appendMark(appendEpochPrefix(nil, g.ID, model.Lane(number), epoch), model.Mark{Edge: edge})
			}
			a.check(a.writer().DeleteRange(at(model.RootEdge+1), at(model.IDEdge), nil))
		}
	}
}

func sameJoin(a, b plan.Edge) bool {
	return a.Table == b.Table && a.Parent == b.Parent && a.From.Equal(&b.From) && a.To.Equal(&b.To)
}

// startLoaded marks the documents of each generation whose wait is over.
func (a *application) startLoaded() {
	for _, g := range a.Current() {
		if g.Role == Amendment || !a.loaded(g) {
			continue
		}
		switch {
		case g.Fed:
			a.markAll(g, model.RewriteEdge)
		case g.Partial && g.Job != nil:
			a.markTenant(g, g.Job.Tenant)
		default:
			g.Partial = false
			a.markAll(g, model.BuildEdge)
		}
		g.Waiting, g.Fed = false, true
	}
}

// markTenant marks a tenant's documents. How many they are is not known.
func (a *application) markTenant(g *Generation, tenant string) {
	a.markMany(g, model.Mark{Edge: model.TenantEdge, Value: model.Key(nil).AppendText(tenant)}, 1)
}
