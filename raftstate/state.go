package raftstate

import (
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// State is all that the store holds besides rows, marks and notes. One that the
// store has handed out never changes. Fields that JSON leaves out are stored as records.
type State struct {
	// Applied is the last entry that is in the store whole, and Step counts the
	// changes of the next that are.
	Applied uint64 `json:"applied"`
	Step    int64  `json:"step,omitempty"`

	Sources  map[string]*Source           `json:"sources"`
	Contents map[space]*Contents          `json:"-"`
	Work     map[model.GenerationID]*Work `json:"-"`
	Chores   Chores                       `json:"chores,omitzero" format:"2"`
	Vectors  StoredVectors                `json:"vectors,omitzero" format:"2"`

	// Layout seldom changes, so it has a key of its own.
	*Layout `json:"-"`

	// format has a key of its own too, which every release can read.
	format model.Format
}

// successor shares all records with s, but the sources, which are few.
func (s *State) successor() *State {
	next := *s
	next.Layout, next.Sources = new(*s.Layout), make(map[string]*Source, len(s.Sources))
	for name, source := range s.Sources {
		next.Sources[name] = new(*source)
	}
	return &next
}

// SlotPhase is how far the log has come in making a source's slot.
type SlotPhase string

const (
	// Unclaimed means that a slot of that name is someone else's.
	Unclaimed SlotPhase = ""
	// Claimed means that a slot is to be made, in place of any of that name.
	Claimed SlotPhase = "claimed"
	// Made means that the slot continues the stored rows.
	Made SlotPhase = "made"
)

// Source is where the stream of one database stands.
type Source struct {
	Origin model.Origin `json:"origin"`
	Slot   SlotPhase    `json:"slot,omitempty"`
	// Commit is the last one applied; a new slot's start counts as one with no id.
	Commit model.Commit `json:"commit"`
	// Position is at or after Commit, with nothing for us in between.
	Position model.LSN `json:"position"`
	// Clock is now(), where that is not Commit's time: an earlier commit's was greater, or it was set back.
	Clock model.Moment `json:"clock,omitempty" format:"2"`
	// LastVector is the number of the newest vector that was stored before Commit.
	LastVector uint64 `json:"last_vector,omitempty" format:"2"`
	// Parts counts the staged parts of the next transaction.
	Parts int `json:"parts,omitempty"`
	// Revision changes when the stream must be opened again, since the slot or
	// the way to decode it is new.
	Revision uint64 `json:"revision"`
	Losses   Losses `json:"losses,omitzero" format:"2"`
	// TornDown is set from a TearDown until the next slot is claimed.
	TornDown bool `json:"dismantled,omitempty" format:"2"`
	// LetGoUntil is when a tenant's database may have sessions of the leader again.
	LetGoUntil time.Time `json:"let_go_until,omitzero" format:"2"`
}

// Contents is what the store has of one table.
type Contents struct {
	Rows int64 `json:"rows"`
	// RowSpace has the rows in place of the table's own space, once some have been set aside.
	RowSpace space   `json:"row_space,omitempty" format:"2"`
	Load     Load    `json:"load,omitzero"`
	Bundled  Bundled `json:"bundled,omitzero" format:"2"`
	// Untrimmed is set while rows from this key on may have columns that are out of use.
	Untrimmed model.Key `json:"untrimmed,omitempty"`
}

// Epoch numbers the sets of marks that a lane is drained in.
type Epoch uint64

// Work is what a generation has yet to write, and what it could not.
type Work struct {
	Lanes [model.Lanes]Lane `json:"lanes"`
	Notes [noteKinds]int64  `json:"notes"`
	// Drained counts the documents that all pages so far have sent.
	Drained int64 `json:"drained"`
	// Refreshed is when every document was last marked, under a plan that has a Refresh.
	Refreshed time.Time `json:"refreshed,omitzero" format:"2"`
	// Due is at or before the first moment at which a document is to be written again.
	Due model.Moment `json:"due,omitempty" format:"2"`
	// Retried counts the rejects that are tried again unasked.
	Retried int64 `json:"retried,omitempty" format:"2"`
	// Refused counts the rejects that are indexed, and lack only a vector.
	Refused int64 `json:"refused,omitempty" format:"2"`
	// Debts counts the addresses that have each.
	Debts [debts]int64 `json:"debts,omitzero" format:"2"`
	// WriteEpoch is the last that a leader has begun.
	WriteEpoch uint64  `json:"write_epoch,omitempty" format:"2"`
	Listing    Listing `json:"listing,omitzero" format:"2"`
	// Vectors has the queues of each of the plan's, once a document has had one.
	Vectors []Queues `json:"vectors,omitempty" format:"2"`
}

// Lane has at most two epochs. New marks go to the open one, which is sealed as
// soon as the one before it has been drained.
type Lane struct {
	// Epoch is the open one's number, one above the sealed one's.
	Epoch  Epoch   `json:"epoch"`
	Open   Backlog `json:"open,omitzero"`
	Sealed Backlog `json:"sealed,omitzero"`
	// Resume is where the drain of the sealed epoch goes on, and Written how many
	// documents it has behind it.
	Resume  Bookmark `json:"resume,omitzero"`
	Written int64    `json:"written,omitempty"`
}

// Horizon is the first epoch that has no mark yet.
func (l *Lane) Horizon() Epoch {
	if l.Open.Marks > 0 {
		return l.Epoch + 1
	}
	return l.Epoch
}

// Reached reports whether every epoch before horizon has been drained.
func (l *Lane) Reached(horizon Epoch) bool {
	return l.Epoch > horizon || l.Epoch == horizon && l.Sealed.Marks == 0
}

// Backlog sums up the marks of one epoch.
type Backlog struct {
	// Marks counts writes, so a mark that was made twice counts twice.
	Marks int64 `json:"marks"`
	// Documents estimates how many they lead to.
	Documents int64 `json:"documents"`
	// Since is the time of the oldest change among them.
	Since time.Time `json:"since"`
	// Floor is a version at which they must not be served yet.
	Floor model.Version `json:"floor,omitempty"`
	// Whole is set when one of them leads to every document, or to all of a tenant's.
	Whole bool `json:"whole,omitempty"`
	// Forced is set when the documents of one of them must be sent even if they seem to be there.
	Forced bool `json:"forced,omitempty" format:"2"`
}

// Bookmark is a place in a sealed epoch: at a mark, and in its walk.
type Bookmark struct {
	Mark   model.Mark   `json:"mark"`
	Cursor model.Cursor `json:"cursor,omitempty"`
}

// Version names the state of a generation's tables.
func (s *State) Version(g *Generation) model.Version {
	var version model.Version
	for _, name := range g.Sources {
		version += model.Version(s.Sources[name].Commit.End)
	}
	return version
}

// Load is the table's load, whose Phase is Loaded when there is none.
func (s *State) Load(t *Table) Load { return s.Contents[t.Space].Load }

// Loading reports whether any of a generation's tables waits for a load, is in one, or
// has truncated rows that are not yet marked.
func (s *State) Loading(g *Generation) bool {
	if slices.ContainsFunc(s.Chores.Truncated, func(rows truncatedRows) bool { return rows.concerns(g) }) {
		return true
	} else if g.HasParts() {
		return s.loadingParts(g)
	}
	return slices.ContainsFunc(g.Plan.Edges, func(edge plan.Edge) bool { return s.Load(s.Table(edge.Table)).Phase != Loaded })
}

// Unloaded lists the tables for which AwaitsLoad holds.
func (s *State) Unloaded() []*Table {
	return nilIfEmpty(slices.DeleteFunc(slices.Clone(s.Tables), func(t *Table) bool { return !s.AwaitsLoad(t) }))
}

// Rewriting reports whether all of a generation's documents, or a tenant's, are yet to be written.
func (s *State) Rewriting(id model.GenerationID) bool {
	work := s.Work[id]
	return work != nil && (work.Lanes[model.Bulk].Sealed.Whole || work.Lanes[model.Bulk].Open.Whole)
}

// RootRows counts the stored rows of a generation's own table, or of its tenants'.
func (s *State) RootRows(g *Generation) (rows int64) {
	if g.HasParts() {
		for _, part := range s.Parts(g) {
			rows += s.RootRows(part)
		}
	} else if t := s.Table(g.Plan.Key.Table); t != nil { // A part may never have had a plan.
		rows = s.Contents[t.Space].Rows
	}
	return rows
}

// Pending estimates the documents that a generation has yet to write, and gives
// the time of the oldest change among them.
func (s *State) Pending(g *Generation) (documents int64, since time.Time) {
	if g.Phase.Retired() {
		return 0, since
	}
	for _, lane := range s.Work[g.ID].Lanes {
		if lane.Sealed.Marks > 0 {
			documents += max(1, lane.Sealed.Documents-lane.Written) + lane.Open.Documents
			if since.IsZero() || lane.Sealed.Since.Before(since) {
				since = lane.Sealed.Since
			}
		}
	}
	for _, rows := range s.Chores.Truncated {
		if rows.concerns(g) {
			documents += rows.Rows
			if since.IsZero() || rows.Since.Before(since) {
				since = rows.Since
			}
		}
	}
	return documents, since
}
