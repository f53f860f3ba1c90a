package api

import (
	"bytes"
	"encoding/gob"
	"encoding/json"

	"waldex/internal/admin"
	"waldex/internal/plan"
)

// The calls that change a live index. Each names its request, so that the leader
// knows a repeat, or does no harm when it is done twice.
var (
	Plan       = Call[Definitions, PlanReply]{path: "/v1/plan", repeatable: true}
	PlanNoSwap = Call[Definitions, PlanReply]{path: "/v1/plan/no-swap", repeatable: true}
	Apply      = Call[ApplyRequest, admin.Ticket]{path: "/v1/apply", repeatable: true}
	Reindex    = Operation{path: "/v1/reindex", repeatable: true}
	Cancel     = Operation{path: "/v1/reindex/cancel", repeatable: true}
	Swap       = Operation{path: "/v1/swap", repeatable: true}
	Rollback   = Operation{path: "/v1/rollback", repeatable: true}
	Retire     = Operation{path: "/v1/retire", repeatable: true}
	Pause      = Operation{path: "/v1/pause", repeatable: true}
	Resume     = Operation{path: "/v1/resume", repeatable: true}
	Backfill   = Call[admin.Backfill, admin.Ticket]{path: "/v1/backfill", repeatable: true}
	Await      = Call[admin.Ticket, None]{path: "/v1/await", repeatable: true}
)

// Operation is a call on an index's generations.
type Operation = Call[admin.Operation, admin.Ticket]

// Definitions travel as gob, since their JSON leaves out the file and line that
// the leader's errors are to name. So their Go field names must stay.
type Definitions []*plan.Definition

// sentDefinitions has the JSON as well, because gob drops in silence a field that
// only a newer command knows.
type sentDefinitions struct {
	Gob  []byte             `json:"gob"`
	JSON []*plan.Definition `json:"json"`
}

// MarshalJSON gives both forms.
func (d Definitions) MarshalJSON() ([]byte, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode([]*plan.Definition(d)); err != nil {
		return nil, err
	}
	return json.Marshal(sentDefinitions{encoded.Bytes(), d})
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (d *Definitions) UnmarshalJSON(data []byte) error {
	var sent sentDefinitions
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&sent); err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(sent.Gob)).Decode((*[]*plan.Definition)(d))
}

// PlanReply is what `waldex plan --json` prints.
type PlanReply struct {
	Indexes []admin.IndexChange `json:"indexes"`
}

// ApplyRequest has the file's definitions.
type ApplyRequest struct {
	Definitions Definitions        `json:"definitions"`
	Options     admin.ApplyOptions `json:"options"`
}
