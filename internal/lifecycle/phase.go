package lifecycle

import (
	"fmt"
	"slices"
)

// Phase is where a generation is in its life. It is stored by name.
//
// In a Loading phase the store does not yet have the rows of its first build. In a Trailing
// phase it has those of the first documents, and the build follows the loads. In a Syncing
// phase it is built, and then follows changes. In a Reloading phase its writes wait while
// tables are read again.
type Phase uint8

const (
	// Gone is before a generation's life, and after it.
	Gone Phase = iota

	// MainLoading and the next three take the aliases as soon as they are built.
	MainLoading
	MainTrailing
	MainSyncing
	MainReloading

	// Serving and ServingReloading have the aliases.
	Serving
	ServingReloading

	// CandidateLoading and the next three are built beside the main generation.
	CandidateLoading
	CandidateTrailing
	CandidateSyncing
	CandidateReloading

	// PartialLoading and the next two are candidates that are built for some tenants only.
	PartialLoading
	PartialSyncing
	PartialReloading

	// PreviousSyncing and PreviousReloading had the aliases last, and can have them back.
	PreviousSyncing
	PreviousReloading

	// Amending holds the main generation's next definition while its rows are loaded.
	// AmendingToBackfill does so for one that changes documents.
	Amending
	AmendingToBackfill

	// Outgoing is retired, and keeps the aliases until its replacement is built.
	Outgoing
	// Retired waits for its index to be dropped.
	Retired
)

// Event is something that happens to a generation.
type Event string

const (
	// Trail says that the store has all the rows of the first documents.
	Trail Event = "trail"
	// Loaded says that the store has all the rows that its plan needs.
	Loaded Event = "loaded"
	// Reload says that it no longer has them.
	Reload Event = "reload"
	// Widen asks for the documents of all tenants.
	Widen Event = "widen"
	// Promote gives it the aliases.
	Promote Event = "promote"
	// Demote says that the aliases go to another generation, or to none.
	Demote Event = "demote"
	// Retire ends its writes for good.
	Retire Event = "retire"
	// Drop says that its index is gone, or is no longer ours to drop.
	Drop Event = "drop"
)

// Role is what a generation is to its alias. On each target, at most one has each role.
type Role string

const (
	// None is the role of a retired generation.
	None Role = ""
	// Main has the aliases, or takes them as soon as it is built.
	Main Role = "main"
	// Candidate must pass validation to take over.
	Candidate Role = "candidate"
	// Previous is kept up to date for a rollback.
	Previous Role = "previous"
	// Amendment has no index of its own, and ends by being merged into the main generation.
	Amendment Role = "amendment"
)

// traits are what Waiting, Trailing, Tracked, Partial and HasAliases report.
type traits uint8

const (
	waiting traits = 1 << iota
	trailing
	tracked
	partial
	aliased
)

type on map[Event]Phase

type description struct {
	name   string
	role   Role
	traits traits
	next   on
}

var phases = [...]description{
	Gone: {"gone", None, 0, nil},

	MainLoading:   {"main_loading", Main, waiting, on{Trail: MainTrailing, Loaded: MainSyncing, Demote: Retired, Retire: Retired}},
	MainTrailing:  {"main_trailing", Main, tracked | waiting | trailing, on{Loaded: MainSyncing, Reload: MainReloading, Demote: Retired, Retire: Retired}},
	MainSyncing:   {"main_syncing", Main, tracked, on{Reload: MainReloading, Promote: Serving, Demote: Retired, Retire: Retired}},
	MainReloading: {"main_reloading", Main, tracked | waiting, on{Loaded: MainSyncing, Demote: Retired, Retire: Retired}},

	Serving:          {"serving", Main, aliased | tracked, on{Reload: ServingReloading, Demote: PreviousSyncing, Retire: Outgoing}},
	ServingReloading: {"serving_reloading", Main, aliased | tracked | waiting, on{Loaded: Serving, Demote: PreviousReloading, Retire: Outgoing}},

	CandidateLoading:   {"candidate_loading", Candidate, waiting, on{Trail: CandidateTrailing, Loaded: CandidateSyncing, Retire: Retired}},
	CandidateTrailing:  {"candidate_trailing", Candidate, tracked | waiting | trailing, on{Loaded: CandidateSyncing, Reload: CandidateReloading, Retire: Retired}},
	CandidateSyncing:   {"candidate_syncing", Candidate, tracked, on{Reload: CandidateReloading, Promote: Serving, Retire: Retired}},
	CandidateReloading: {"candidate_reloading", Candidate, tracked | waiting, on{Loaded: CandidateSyncing, Retire: Retired}},

	PartialLoading:   {"partial_loading", Candidate, partial | waiting, on{Loaded: PartialSyncing, Widen: CandidateLoading, Retire: Retired}},
	PartialSyncing:   {"partial_syncing", Candidate, partial | tracked, on{Reload: PartialReloading, Widen: CandidateSyncing, Retire: Retired}},
	PartialReloading: {"partial_reloading", Candidate, partial | tracked | waiting, on{Loaded: PartialSyncing, Widen: CandidateReloading, Retire: Retired}},

	PreviousSyncing:   {"previous_syncing", Previous, tracked, on{Reload: PreviousReloading, Promote: Serving, Retire: Retired}},
	PreviousReloading: {"previous_reloading", Previous, tracked | waiting, on{Loaded: PreviousSyncing, Promote: ServingReloading, Retire: Retired}},

	Amending:           {"amending", Amendment, waiting, on{Loaded: Gone, Retire: Gone}},
	AmendingToBackfill: {"amending_to_backfill", Amendment, waiting, on{Loaded: Gone, Retire: Gone}},

	Outgoing: {"outgoing", None, aliased, on{Demote: Retired, Drop: Gone}},
	Retired:  {"retired", None, 0, on{Drop: Gone}},
}

// Next gives the phase that an event leads to. If the event does not apply, that is p, and ok is false.
func (p Phase) Next(event Event) (next Phase, ok bool) {
	if next, ok := phases[p].next[event]; ok {
		return next, true
	}
	return p, false
}

// Role is None once it is retired.
func (p Phase) Role() Role { return phases[p].role }

// Retired reports whether its writes have ended for good.
func (p Phase) Retired() bool { return p.Role() == None }

// Waiting reports whether the store lacks rows that its plan needs. Its documents are marked when that ends,
// unless it is Trailing.
func (p Phase) Waiting() bool { return phases[p].traits&waiting != 0 }

// Trailing reports whether its first build has started, although it is Waiting.
func (p Phase) Trailing() bool { return phases[p].traits&trailing != 0 }

// Tracked reports whether changes of rows leave marks for it.
func (p Phase) Tracked() bool { return phases[p].traits&tracked != 0 }

// Partial reports whether only some tenants are built.
func (p Phase) Partial() bool { return phases[p].traits&partial != 0 }

// HasAliases reports whether the aliases should point at it.
func (p Phase) HasAliases() bool { return phases[p].traits&aliased != 0 }

func (p Phase) String() string { return phases[p].name }

// MarshalText gives its name.
func (p Phase) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText refuses a name that no phase has.
func (p *Phase) UnmarshalText(name []byte) error {
	i := slices.IndexFunc(phases[:], func(d description) bool { return d.name == string(name) })
	if i < 0 {
		return fmt.Errorf("this waldex knows no phase %q of a generation; run the version that wrote it, or a later one", name)
	}
	*p = Phase(i)
	return nil
}
