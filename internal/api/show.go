package api

import "encoding/json"

// Show asks for the definitions that the cluster runs.
var Show = Call[ShowRequest, ShowReply]{path: "/v1/show", repeatable: true, reads: true}

// ShowRequest names an index, or none for all.
type ShowRequest struct {
	Index    string `json:"index"`
	Previous bool   `json:"previous"`
}

// ShowReply has the definitions as the leader words them, since a command of an
// earlier release would drop the keys that it does not know.
type ShowReply struct {
	YAML string `json:"yaml"`
	// Indexes is the same in JSON.
	Indexes json.RawMessage `json:"indexes"`
	Notes   []string        `json:"notes,omitempty"`
}
