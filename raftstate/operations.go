package raftstate

import (
	"slices"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// Order identifies an operator's command.
type Order struct {
	// Request is the caller's name for it, so that asking again after a failover
	// does not do it twice.
	Request string `json:"request,omitempty"`
	// Basis is the Layout.Operations at which the leader found it possible.
	Basis uint64 `json:"basis"`
}

// admit lets the entry edit the layout, unless the order is out of date.
func (o Order) admit(a *application) bool {
	if o.Basis != a.Operations || a.TornDown {
		return false
	}
	a.edit()
	a.LastRequest = o.Request
	return true
}

// Action is what an Apply does to a line.
type Action string

const (
	// Add starts a line. One that has never served is started anew.
	Add Action = "add"
	// InPlace and Backfill amend the main generation, the second with a rewrite.
	InPlace  Action = "in_place"
	Backfill Action = "backfill"
	// Rebuild starts a candidate.
	Rebuild Action = "rebuild"
	// Swap moves the aliases to a generation that has the definition already.
	Swap Action = "swap"
	// Prune drops a line's indexes, and Abandon leaves them as they are, with no more writes.
	Prune   Action = "prune"
	Abandon Action = "abandon"
)

// LineChange is an Apply's change to one line.
type LineChange struct {
	Alias      string           `json:"alias"`
	Target     string           `json:"target"`
	Action     Action           `json:"action"`
	Definition *plan.Definition `json:"definition,omitempty"`
	Plan       *plan.Index      `json:"plan,omitempty"`
	// Generation is the one to Swap to.
	Generation model.GenerationID `json:"generation,omitempty"`
}

// Apply changes the definitions.
type Apply struct {
	Order
	Changes []LineChange `json:"changes"`
	// Tables describes those that the plans use and the store lacks.
	Tables []*plan.Table `json:"tables,omitempty"`
	// Swap and Shrinks are for the jobs that it starts.
	Swap    bool `json:"swap,omitempty"`
	Shrinks bool `json:"shrinks,omitempty" format:"2"`
}

func (c *Apply) apply(a *application) error {
	described := Define{Tables: c.Tables}
	for _, change := range c.Changes {
		if change.Plan != nil && described.lacksTables(a.Layout, change.Plan) {
			return ErrStale
		}
	}
	if !c.admit(a) {
		return ErrStale
	}
	for _, schema := range c.Tables {
		if a.Table(schema.ID) == nil {
			a.updateTable(schema)
		}
	}
	for _, change := range c.Changes {
		a.changeLine(change, &Job{ID: a.index, Swap: c.Swap, Shrinks: c.Shrinks})
	}
	return nil
}

func (a *application) changeLine(c LineChange, job *Job) {
	line := a.Line(c.Alias, c.Target)
	// What an earlier definition had under way is of no more use.
	for _, g := range []*Generation{line.Amendment, line.Candidate} {
		if g != nil && g.ID != c.Generation {
			a.advance(g, lifecycle.Retire)
		}
	}
	switch c.Action {
	case Add:
		if line.Main != nil {
			a.advance(line.Main, lifecycle.Retire)
		}
		job.Swap = true
		g := a.addGeneration(c.Definition, c.Plan, c.Target, lifecycle.MainLoading)
		g.Job, g.Paused = job, line.Main != nil && line.Main.Paused
	case InPlace:
		a.addGeneration(c.Definition, c.Plan, c.Target, lifecycle.Amending)
	case Backfill:
		a.addGeneration(c.Definition, c.Plan, c.Target, lifecycle.AmendingToBackfill)
	case Rebuild:
		a.addGeneration(c.Definition, c.Plan, c.Target, lifecycle.CandidateLoading).Job = job
	case Swap:
		a.startJob(a.Generation(c.Generation), job)
	case Prune, Abandon:
		for _, g := range a.GenerationsOf(c.Alias) {
			if g.Target != c.Target {
				continue
			}
			a.advance(g, lifecycle.Retire)
			a.advance(g, lifecycle.Demote)
			if c.Action == Abandon {
				a.advance(g, lifecycle.Drop)
			}
		}
	}
}

// startJob also marks what the job needs of a generation that is built in part.
func (a *application) startJob(g *Generation, job *Job) {
	g.Job, g.Invalid = job, nil
	switch {
	case job.Tenant != "" && g.Phase.Tracked():
		a.markTenant(g, job.Tenant)
	case job.Tenant == "" && g.Phase.Partial():
		a.advance(g, lifecycle.Widen)
		if g.Phase.Tracked() {
			a.markAll(g, model.BuildEdge)
		}
	}
}

// Operation is an operator's command on a line.
type Operation string

const (
	// Reindex builds a candidate, or goes on with one that is built in part.
	Reindex Operation = "reindex"
	// SwapTo starts a job on the generation that is named.
	SwapTo Operation = "swap"
	// Rollback gives the aliases back: a tenant's, or else all that a candidate
	// has, or else the main generation's to the previous one.
	Rollback Operation = "rollback"
	// Retire ends the generation that is named.
	Retire Operation = "retire"
	// Cancel is Retire, except that a previous generation loses only its job.
	Cancel Operation = "cancel"
	// TakeAlias lets the main generation take its name from whatever has it.
	TakeAlias Operation = "take_alias"
	Pause     Operation = "pause"
	Resume    Operation = "resume"
)

// Operate carries out one operation on each of some lines.
type Operate struct {
	Order
	Operation Operation `json:"operation"`
	// Generations has one of each line.
	Generations []model.GenerationID `json:"generations"`
	Job         Job                  `json:"job,omitzero"`
}

func (c *Operate) apply(a *application) error {
	if !c.admit(a) {
		return ErrStale
	}
	for _, id := range c.Generations {
		g, job := a.Generation(id), c.Job
		job.ID = a.index
		a.operate(c.Operation, g, a.Line(g.Alias(), g.Target), &job)
	}
	return nil
}

func (a *application) operate(operation Operation, g *Generation, line Line, job *Job) {
	switch operation {
	case Reindex:
		next := line.Candidate
		if next == nil || job.Tenant == "" && !next.Phase.Partial() && next.Tenants == nil {
			// A candidate that is waiting has the newest definition.
			from := line.Main
			if next != nil {
				from = next
				a.advance(from, lifecycle.Retire)
			}
			// A job for all tenants widens it at once.
			next = a.copyGeneration(from, lifecycle.PartialLoading)
		}
		a.startJob(next, job)
	case SwapTo:
		a.startJob(g, job)
	case Rollback:
		a.rollBack(line, job.Tenant)
	case Retire, Cancel:
		if g == line.Busy() {
			line.Main.Cancelled = a.index
		}
		if operation == Cancel && g.Phase.Role() == lifecycle.Previous {
			g.Job = nil
		} else {
			a.advance(g, lifecycle.Retire)
		}
	case TakeAlias:
		g.Takeover |= FromAnything
	case Pause, Resume:
		for _, other := range a.GenerationsOf(g.Alias()) {
			if !other.Phase.Retired() && other.Target == g.Target {
				other.Paused = operation == Pause
			}
		}
	}
}

func (a *application) rollBack(line Line, tenant string) {
	if line.Candidate == nil || line.Candidate.Tenants == nil {
		a.promote(line.Previous)
		return
	}
	line.Candidate.Tenants = slices.DeleteFunc(slices.Clone(line.Candidate.Tenants), func(moved string) bool { return tenant == "" || moved == tenant })
	if len(line.Candidate.Tenants) == 0 {
		line.Candidate.Tenants = nil
	}
	a.announce(line.Main, model.Event{Type: model.AliasMoved, Tenant: tenant})
}

// Rewrite marks documents of a generation that no change has.
type Rewrite struct {
	Generation model.GenerationID `json:"generation"`
	All        bool               `json:"all,omitempty"`
	Tenant     string             `json:"tenant,omitempty"`
	Marks      []model.Mark       `json:"marks,omitempty"`
	// IfChanged lets those be left out that come out as they were.
	IfChanged bool `json:"if_changed,omitempty" format:"2"`
	// Since asks the leader to find the documents, and Found says that it has.
	Since *Since `json:"since,omitempty"`
	Found bool   `json:"found,omitempty"`
	// Searched is what was looked for. A refill may have taken its place since.
	Searched *Since `json:"searched,omitempty" format:"2"`
}

func (c *Rewrite) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || !g.Phase.Tracked() || c.Since != nil && g.Since != nil || c.Searched != nil && !model.SameJSON(c.Searched, g.Since) {
		return ErrStale
	}
	if c.Since != nil || c.Found {
		a.edit()
		g = a.Generation(c.Generation)
		g.Since = c.Since
	}
	a.cause.forced = !c.IfChanged
	if c.All {
		a.markAll(g, model.RewriteEdge)
	}
	if c.Tenant != "" {
		a.markTenant(g, c.Tenant)
	}
	for _, mark := range c.Marks {
		a.mark(g, mark, 1)
	}
	return nil
}
