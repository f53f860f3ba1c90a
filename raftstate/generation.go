package raftstate

import (
	"slices"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// Line is the generations of one alias on one target, by role. Only Main is always there.
type Line struct{ Main, Candidate, Previous, Amendment *Generation }

// Busy gives the generation that an operator's command is still at work on, or nil.
func (l Line) Busy() *Generation {
	for _, g := range []*Generation{l.Amendment, l.Candidate, l.Previous, l.Main} {
		if g != nil && (g.Job != nil || g.Phase.Role() == lifecycle.Amendment) {
			return g
		}
	}
	return nil
}

// Generation is one physical index, such as products_v1.
type Generation struct {
	ID     model.GenerationID `json:"id"`
	Target string             `json:"target"`
	Number int                `json:"number"`
	Phase  lifecycle.Phase    `json:"phase,omitzero" format:"2"`
	// Nonce tells its index from another of the same name.
	Nonce      string           `json:"nonce"`
	Definition *plan.Definition `json:"definition"`
	Plan       *plan.Index      `json:"plan"`
	// Tables are as they were when Plan was made, which is what the mapping fits.
	Tables []*plan.Table `json:"tables"`
	// Sources are those whose positions make its versions. The set never shrinks.
	Sources []string `json:"sources"`
	// Revision changes when work that is under way must start again.
	Revision uint64 `json:"revision"`

	// Of and Tenant are set on a part, and Surveyed once there has been one for each tenant; see tenants.go.
	Of       model.GenerationID `json:"of,omitempty" format:"2"`
	Tenant   string             `json:"tenant,omitempty" format:"2"`
	Surveyed bool               `json:"surveyed,omitempty" format:"2"`

	// Tenants are those whose aliases a candidate has taken.
	Tenants []string `json:"tenants,omitempty"`
	// Identity is the target's own id of the index, once it is made. An amendment
	// has one once the main index is ready for it.
	Identity string `json:"identity,omitempty"`
	// NoTombstones is set while the index is known to hold none.
	NoTombstones bool `json:"no_tombstones,omitempty" format:"2"`

	// Job is what is to happen once it has caught up, and Invalid why the last did not.
	Job     *Job           `json:"job,omitempty"`
	Invalid *model.Problem `json:"invalid,omitempty"`
	// JobFinished is the entry that ended its last job.
	JobFinished uint64 `json:"concluded,omitempty"`
	// Cancelled is the entry that last cancelled a job of a main generation's line.
	Cancelled uint64 `json:"cancelled,omitempty"`
	// Since is a backfill whose documents are still being looked for.
	Since *Since `json:"since,omitempty"`

	Takeover Takeover `json:"takeover,omitempty" format:"2"`
	// Paused and Halt stop its writes, by an operator's wish or because the
	// definition no longer holds. Marks gather meanwhile.
	Paused bool           `json:"paused,omitempty"`
	Halt   *model.Problem `json:"halt,omitempty"`
}

// Takeover says from whose index a generation may take its aliases, once.
type Takeover uint8

// The store holds these numbers.
const (
	// FromWaldex is from another waldex cluster's.
	FromWaldex Takeover = 1
	// FromAnything includes an index that has the alias's name.
	FromAnything Takeover = 2
)

// Allows reports whether t includes from.
func (t Takeover) Allows(from Takeover) bool { return t&from != 0 }

// Job is the end of a build: validating it, and moving aliases to it.
type Job struct {
	ID uint64 `json:"id"`
	// Tenant limits it to one tenant's documents and alias.
	Tenant string `json:"tenant,omitempty"`
	Swap   bool   `json:"swap,omitempty"`
	// Unchecked leaves out the validation.
	Unchecked bool `json:"unchecked,omitempty"`
	// Shrinks lets the aliases move although over half of the documents go.
	Shrinks bool `json:"shrinks,omitempty" format:"2"`
	// Rate limits the bulk lane, in documents a second.
	Rate int `json:"rate,omitempty"`
}

// Since selects documents by when they were written: at a version or a time from
// which on, and at or below the version at which they were asked for.
type Since struct {
	Version model.Version `json:"version,omitempty"`
	Time    time.Time     `json:"time,omitzero"`
	UpTo    model.Version `json:"up_to"`
	// Refill is set where the index lost writes, and nobody asked.
	Refill bool `json:"refill,omitempty" format:"2"`
}

// Alias is the name that applications query.
func (g *Generation) Alias() string { return g.Plan.Name }

// Name is that of its index.
func (g *Generation) Name() string { return model.GenerationName(g.Alias(), g.Number) }

// Writable reports whether all of its marks may be drained.
func (g *Generation) Writable() bool { return g.Fed() && !g.Phase.Trailing() }

// Fed reports whether it is Writable, or has a build that trails its loads.
func (g *Generation) Fed() bool {
	return (g.Phase.Tracked() && !g.Phase.Waiting() || g.Phase.Trailing()) && !g.Paused && g.Halt == nil && g.Identity != ""
}

func (g *Generation) uses(table model.TableID) bool {
	return slices.Contains(g.tableIDs(), table)
}

// tableIDs lists the tables that it uses, each once. g may be nil.
func (g *Generation) tableIDs() []model.TableID {
	if g == nil || g.Phase.Retired() || g.HasParts() {
		return nil
	}
	var ids []model.TableID
	for _, edge := range g.Plan.Edges {
		if !slices.Contains(ids, edge.Table) {
			ids = append(ids, edge.Table)
		}
	}
	return ids
}

// Follows reports whether g is being built in place of other, which still serves.
func (g *Generation) Follows(other *Generation) bool {
	return other.Phase == lifecycle.Outgoing && other.Alias() == g.Alias() && other.Target == g.Target
}
