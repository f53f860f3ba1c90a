package raftstate

import (
	"cmp"
	"fmt"
	"slices"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// Step is one thing that happens to a generation's index in its target.
type Step string

const (
	// NameTaken moves on to the next number, since an index has this one's name.
	NameTaken Step = "name_taken"
	// Created records the index's Identity.
	Created Step = "created"
	// Adopted ends its Takeover.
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
	if g := a.Generation(c.Generation); g == nil || g.Phase.Retired() != (c.Step == Dropped) {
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
		g.Takeover = 0
	case Replace:
		a.replaceGeneration(g)
	case Dropped:
		a.advance(g, lifecycle.Drop)
	}
	return nil
}

// FinishJob ends a job. Unless it is Invalid, and if it is to swap, this says that
// the aliases are to move, before they do.
type FinishJob struct {
	Generation model.GenerationID `json:"generation"`
	Job        uint64             `json:"job"`
	Invalid    *model.Problem     `json:"invalid,omitempty"`
}

func (c *FinishJob) apply(a *application) error {
	if g := a.Generation(c.Generation); g == nil || g.Job == nil || g.Job.ID != c.Job || !g.Writable() || g.Refilling() {
		return ErrStale
	}
	a.edit()
	g := a.Generation(c.Generation)
	job := g.Job
	g.Job, g.Invalid, g.JobFinished = nil, c.Invalid, a.index
	if c.Invalid != nil {
		a.announce(g, model.Event{Type: model.BuildFailed, Tenant: job.Tenant, Message: c.Invalid.Message})
		return nil //nolint:nilerr // The build has failed, and the command that says so has not.
	}
	a.announce(g, model.Event{Type: model.BuildEnded, Tenant: job.Tenant})
	switch {
	case !job.Swap:
	case job.Tenant == "":
		a.promote(g)
	case !slices.Contains(g.Tenants, job.Tenant):
		g.Tenants = append(slices.Clip(g.Tenants), job.Tenant)
		a.announce(g, model.Event{Type: model.AliasMoved, Tenant: job.Tenant})
	}
	return nil
}

// advance is the one way in which a phase changes. An event that does not apply changes nothing.
func (a *application) advance(g *Generation, event lifecycle.Event) {
	was := g.Phase
	g.Phase, _ = was.Next(event)
	if g.Phase.Retired() && !was.Retired() {
		g.Job, g.Since, g.Tenants = nil, nil, nil
		a.Work.delete(g.ID)
		a.Shards.delete(g.ID)
		for _, part := range a.Parts(g) {
			a.removeGeneration(part)
		}
		a.eraseStored([][]byte{areaParked.prefix(uint32(g.ID))})
		a.erased = append(a.erased, areaMark.prefix(uint32(g.ID)), areaNote.prefix(uint32(g.ID)), areaDebt.prefix(uint32(g.ID)), areaListed.prefix(uint32(g.ID)), areaMoment.prefix(uint32(g.ID)))
		if g.Plan.Vectors != nil {
			a.erased = append(a.erased, areaUsage.prefix(uint32(g.ID)), areaWaiter.prefix(uint32(g.ID)))
		}
	}
	if g.Phase == lifecycle.Gone {
		a.removeGeneration(g)
	}
}

// promote makes a generation the main one, and gives it the aliases.
func (a *application) promote(g *Generation) {
	line := a.Line(g.Alias(), g.Target)
	if line.Main != g {
		if line.Previous != nil && line.Previous != g {
			a.advance(line.Previous, lifecycle.Retire)
		}
		g.Takeover |= line.Main.Takeover
		if line.Main.Halt != nil {
			a.advance(line.Main, lifecycle.Retire)
		}
	}
	for _, other := range a.GenerationsOf(g.Alias()) {
		if other != g && other.Target == g.Target {
			a.advance(other, lifecycle.Demote)
		}
	}
	a.advance(g, lifecycle.Promote)
	g.Tenants = nil
	a.announce(g, model.Event{Type: model.AliasMoved})
}

// nextNumber gives none twice, also after a generation is forgotten.
func (a *application) nextNumber(alias, target string) int {
	key := target + "/" + alias
	a.LastNumbers.set(key, a.LastNumbers.get(key)+1)
	return a.LastNumbers.get(key)
}

func (a *application) addGeneration(definition *plan.Definition, p *plan.Index, target string, phase lifecycle.Phase) *Generation {
	a.LastGeneration++
	g := &Generation{
		ID: a.LastGeneration, Target: target, Phase: phase, Nonce: fmt.Sprintf("%d-%x", a.LastGeneration, a.now.UnixMicro()),
		Definition: definition, Sources: versionSources(p),
	}
	if phase.Role() != lifecycle.Amendment {
		g.Number = a.nextNumber(p.Name, target)
	}
	if main := a.Line(p.Name, target).Main; main != nil {
		g.Paused = main.Paused
	}
	a.setPlan(g, p)
	a.addServers(g)
	a.putGeneration(g)
	a.Work.set(g.ID, &Work{})
	return g
}

// copyGeneration starts another generation of the same definition.
func (a *application) copyGeneration(g *Generation, phase lifecycle.Phase) *Generation {
	next := a.addGeneration(g.Definition, g.Plan, g.Target, phase)
	next.Tables, next.Halt = g.Tables, g.Halt
	a.takeParts(next, g)
	return next
}

func (a *application) setPlan(g *Generation, p *plan.Index) {
	g.Plan, g.Tables = p, nil
	for _, edge := range p.Edges {
		// The tables of a model may be gone by the time its generation is copied.
		if t := a.Table(edge.Table); t != nil && !slices.Contains(g.Tables, t.Schema) {
			g.Tables = append(g.Tables, t.Schema)
		}
	}
}

// replaceGeneration retires one whose index cannot be kept right, and starts
// another in its role. There is no way back to a previous one that is lost.
func (a *application) replaceGeneration(g *Generation) {
	start := func(phase lifecycle.Phase, job Job) {
		next := a.copyGeneration(g, phase)
		next.Takeover, next.Job = g.Takeover, cmp.Or(g.Job, &job)
	}
	switch role := g.Phase.Role(); {
	case role == lifecycle.Main:
		start(lifecycle.MainLoading, Job{ID: a.index, Swap: true, Unchecked: g.Phase.HasAliases()})
		if amendment := a.Line(g.Alias(), g.Target).Amendment; amendment != nil {
			amendment.Identity = ""
		}
	case g.Phase.Partial() && g.Job != nil:
		start(lifecycle.PartialLoading, Job{})
	case role == lifecycle.Candidate:
		start(lifecycle.CandidateLoading, Job{ID: a.index})
	}
	a.advance(g, lifecycle.Retire)
}

// restart makes a generation's drains begin their epochs again.
func (a *application) restart(g *Generation) {
	g.Revision = a.index
	for i := range a.Work.edit(g.ID).Lanes {
		lane := &a.Work.edit(g.ID).Lanes[i]
		lane.Resume, lane.Written = Bookmark{}, 0
	}
}

// suspend holds a generation's writes until its tables are loaded.
func (a *application) suspend(g *Generation) {
	if a.advance(g, lifecycle.Reload); g.Of == 0 {
		a.restart(g)
	}
}

// markOldAddresses marks the address of every stored root row, for when the rows, or
// the way to their addresses, are about to be lost.
func (a *application) markOldAddresses(g *Generation) {
	if g.Phase.Tracked() && !g.HasParts() {
		a.scanRows(a.Table(g.Plan.Key.Table), func(_ model.Key, row model.Row) { a.markOldAddress(g, row, nil) })
	}
}

func (a *application) loaded(g *Generation) bool {
	return g.Phase.Waiting() && g.Halt == nil && !a.Loading(g) && !a.indexing(g)
}

// amendLoaded gives main generations the definitions whose rows are now there.
func (a *application) amendLoaded() (amended bool) {
	for _, next := range a.editedGenerations() {
		if next.Phase.Role() != lifecycle.Amendment || next.Identity == "" || !a.loaded(next) {
			continue
		}
		g := a.Line(next.Alias(), next.Target).Main
		// Marks name edges by number, so under other edges a rewrite takes their place.
		rewrites := next.Phase == lifecycle.AmendingToBackfill
		if g.HasParts() {
			a.takeParts(g, next)
		} else if !slices.EqualFunc(g.Plan.Edges, next.Plan.Edges, sameJoin) {
			a.dropJoinMarks(g)
			rewrites = true
		}
		if !next.Plan.ByID.Equal(&g.Plan.ByID) || !model.SameJSON(next.Plan.Routing, g.Plan.Routing) {
			a.markOldAddresses(g)
		}
		g.Definition, g.Plan, g.Tables, g.Halt = next.Definition, next.Plan, next.Tables, nil
		g.NoTombstones = g.NoTombstones && g.Plan.HardDeletes
		g.Sources = slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.Sources, next.Sources))))
		g.Revision = a.index
		if rewrites {
			a.suspend(g)
		}
		a.advance(next, lifecycle.Loaded)
		amended = true
	}
	return amended
}

// dropJoinMarks keeps the marks that mean the same under any joins.
func (a *application) dropJoinMarks(g *Generation) {
	for number, lane := range a.Work.edit(g.ID).Lanes {
		for _, epoch := range []Epoch{lane.Epoch - 1, lane.Epoch} {
			at := func(edge model.Edge) []byte {
				return appendMark(appendEpochPrefix(nil, g.ID, model.Lane(number), epoch), model.Mark{Edge: edge})
			}
			a.deleteRange(at(model.RootEdge+1), at(model.IDEdge))
		}
	}
}

func sameJoin(a, b plan.Edge) bool {
	return a.Table == b.Table && a.Parent == b.Parent && a.From.Equal(&b.From) && a.To.Equal(&b.To)
}

// startLoaded marks the documents of each generation whose wait is over.
func (a *application) startLoaded() {
	for _, g := range a.editedGenerations() {
		if a.mayTrail(g) {
			a.trail(g)
		}
		if g.Of != 0 || g.Phase.Role() == lifecycle.Amendment || !a.loaded(g) {
			continue
		}
		switch {
		case g.Phase.Trailing():
			a.sizeBuild(g)
		case g.Phase.Tracked():
			a.markAll(g, model.RewriteEdge)
		case g.Phase.Partial():
			a.markTenant(g, g.Job.Tenant)
		default:
			a.markAll(g, model.BuildEdge)
		}
		a.advance(g, lifecycle.Loaded)
	}
}

// markTenant marks a tenant's documents. How many they are is not known.
func (a *application) markTenant(g *Generation, tenant string) {
	a.markMany(g, model.Mark{Edge: model.TenantEdge, Value: model.Key(nil).AppendText(tenant)}, 1)
}
