package api

import (
	"waldex/internal/admin"
	"waldex/internal/model"
)

// Call is one command, with the types of its request and its reply.
type Call[Request, Reply any] struct {
	path string
	// repeatable is set where the call may be sent again although it may have
	// reached a leader.
	repeatable bool
	// reads is set where the call changes nothing. Any other is logged, with its caller.
	reads bool
}

// The calls. Any member answers Status. The others need a leader.
var (
	Status             = Call[None, model.Status]{path: "/v1/status", repeatable: true, reads: true}
	Wait               = Call[WaitRequest, None]{path: "/v1/wait", repeatable: true, reads: true}
	Resync             = Call[ResyncRequest, None]{path: "/v1/resync"}
	Rejects            = Call[RejectsRequest, RejectsReply]{path: "/v1/rejects", repeatable: true, reads: true}
	RetryRejects       = Call[RetryRequest, RetryReply]{path: "/v1/rejects/retry"}
	Teardown           = Call[TeardownRequest, None]{path: "/v1/teardown", repeatable: true}
	AddMember          = Call[Member, None]{path: "/v1/members/add"}
	RemoveMember       = Call[Member, None]{path: "/v1/members/remove"}
	TransferLeadership = Call[Member, None]{path: "/v1/members/transfer"}
)

// None is the request or reply of a call that has nothing to say.
type None struct{}

// WaitRequest names the position to wait for. Zero is all that is committed.
type WaitRequest struct {
	LSN model.LSN `json:"lsn"`
	admin.Scope
}

// ResyncRequest names the tables to read again. None means all.
type ResyncRequest struct {
	Tables []string `json:"tables"`
	Adopt  bool     `json:"adopt"`
}

// RejectsRequest asks for at most Limit rejects of one index, or of each.
type RejectsRequest struct {
	Index string `json:"index"`
	Limit int    `json:"limit"`
}

// RejectsReply is what `waldex rejects list --json` prints.
type RejectsReply struct {
	Indexes []admin.IndexRejects `json:"indexes"`
}

// RetryRequest names the index whose rejects are to be built again, or none for all.
type RetryRequest struct {
	Index string `json:"index"`
}

// RetryReply counts the documents that were queued.
type RetryReply struct {
	Retried int64 `json:"retried"`
}

// TeardownRequest says whether to drop only the slots.
type TeardownRequest struct {
	SlotOnly bool `json:"slot_only"`
}

// Member names a member. Only AddMember reads Address.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
}
