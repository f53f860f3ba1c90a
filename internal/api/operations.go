package api

import (
	"waldex/internal/admin"
	"waldex/internal/model"
)

// The calls that change a live index. Each names its request, so that the leader
// knows a repeat, or does no harm when it is done twice.
var (
	Plan       = Call[Definitions, PlanReply]{path: "/v1/plan", repeatable: true, reads: true}
	PlanNoSwap = Call[Definitions, PlanReply]{path: "/v1/plan/no-swap", repeatable: true, reads: true}
	Apply      = Call[ApplyRequest, admin.Ticket]{path: "/v1/apply", repeatable: true}
	Reindex    = Operation{path: "/v1/reindex", repeatable: true}
	Cancel     = Operation{path: "/v1/reindex/cancel", repeatable: true}
	Swap       = Operation{path: "/v1/swap", repeatable: true}
	Rollback   = Operation{path: "/v1/rollback", repeatable: true}
	Retire     = Operation{path: "/v1/retire", repeatable: true}
	Pause      = Operation{path: "/v1/pause", repeatable: true}
	Resume     = Operation{path: "/v1/resume", repeatable: true}
	Backfill   = Call[admin.Backfill, admin.Ticket]{path: "/v1/backfill", repeatable: true}
	Await      = Call[admin.Ticket, None]{path: "/v1/await", repeatable: true, reads: true}
)

// Operation is a call on an index's generations.
type Operation = Call[admin.Operation, admin.Ticket]

// PlanReply is what `waldex plan --json` prints.
type PlanReply struct {
	Indexes []admin.IndexChange `json:"indexes"`
	// Warnings are about definitions that could cost less, whether or not they change.
	Warnings []model.Problem `json:"warnings,omitempty"`
}

// ApplyRequest has the file's definitions.
type ApplyRequest struct {
	Definitions Definitions        `json:"definitions"`
	Options     admin.ApplyOptions `json:"options"`
}
