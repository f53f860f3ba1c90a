package model

import "fmt"

// Problem is something that an operator should know of, and what to do about
// it. It holds no password and no row data. As an error, it is a failure that
// trying again will not fix by itself.
type Problem struct {
	// Code is a stable lower_snake_case name, listed in docs/problems.md.
	Code    string `json:"code"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Tenant is set if it concerns one schema or database alone.
	Tenant string `json:"tenant,omitempty" format:"2"`
}

func (p *Problem) Error() string { return p.Message + "\n    " + p.Fix }

// Health sums up a status.
type Health string

const (
	// Healthy means that there is no problem.
	Healthy Health = "ok"
	// Degraded means that changes flow, but something needs a look.
	Degraded Health = "degraded"
	// Stalled means that some changes do not flow.
	Stalled Health = "stalled"
)

// Status is what `waldex status --json` prints. Its lists are never null.
type Status struct {
	Health   Health         `json:"health"`
	Problems []Problem      `json:"problems"`
	Leader   string         `json:"leader"`
	Members  []MemberStatus `json:"members"`
	Sources  []SourceStatus `json:"sources"`
	Indexes  []IndexStatus  `json:"indexes"`
	Jobs     []Job          `json:"jobs"`
}

// Report adds a problem, and lowers the health to what it implies.
func (s *Status) Report(health Health, problem Problem) {
	s.Problems = append(s.Problems, problem)
	if s.Health != Stalled {
		s.Health = health
	}
}

// MemberStatus is one node of the cluster.
type MemberStatus struct {
	Name          string `json:"name"`
	Address       string `json:"address"`
	Role          string `json:"role"`
	Reachable     bool   `json:"reachable"`
	Version       string `json:"version"`
	DiskFreeBytes uint64 `json:"disk_free_bytes"`
}

// SourceStatus is one database and its slot.
type SourceStatus struct {
	Name          string  `json:"name"`
	Slot          string  `json:"slot"`
	ServerLSN     LSN     `json:"server_lsn"`
	StoredLSN     LSN     `json:"stored_lsn"`
	RetainedBytes int64   `json:"retained_bytes"`
	LagSeconds    float64 `json:"lag_seconds"`
	// RoomBytes is the WAL that may be written before the slot is invalidated. It is nil without a limit.
	RoomBytes *int64 `json:"room_bytes"`
}

// IndexState is where an index stands.
type IndexState string

const (
	// Building means that the first generation is not complete yet.
	Building IndexState = "building"
	// Ready means built and fed, while something else holds the alias's name.
	Ready IndexState = "ready"
	// Serving means that the alias points at a generation that is fed.
	Serving IndexState = "live"
	// Paused means that an operator has stopped the writes.
	Paused IndexState = "paused"
	// Previous is a generation that had the alias, and is fed so that it can have it back.
	Previous IndexState = "previous"
	// Halted means that nothing is written until an operator acts.
	Halted IndexState = "halted"
)

// IndexStatus is one alias and the generation behind it.
type IndexStatus struct {
	Name       string     `json:"name"`
	State      IndexState `json:"state"`
	Generation string     `json:"generation"`
	Rejected   int64      `json:"rejected"`
	LagSeconds float64    `json:"lag_seconds"`
	// Pending estimates the documents still to write.
	Pending int64 `json:"pending"`
	// VectorsPending is nil for an index without vectors. It counts those of a rebuild too.
	VectorsPending *int64 `json:"vectors_pending,omitempty"`
	// Generations has every one that is fed, on every target.
	Generations []GenerationStatus `json:"generations"`
	// Tenants is nil unless they are schemas or databases.
	Tenants *TenantCounts `json:"tenants,omitempty"`
	// Verification is nil until the index has been compared with Postgres.
	Verification *Verification `json:"verification,omitempty"`
}

// GenerationStatus is one index on one target.
type GenerationStatus struct {
	Name   string     `json:"name"`
	Target string     `json:"target"`
	State  IndexState `json:"state"`
	// Role is "main", "next" or "previous".
	Role string `json:"role"`
	// Tenants counts those whose aliases have moved here ahead of the others.
	Tenants    int     `json:"tenants"`
	Rejected   int64   `json:"rejected"`
	LagSeconds float64 `json:"lag_seconds"`
	Pending    int64   `json:"pending"`
	// PendingSeconds is the age of the oldest change among those.
	PendingSeconds float64 `json:"pending_seconds"`
	// VectorsPending counts a document once for each field whose vectors it waits for.
	VectorsPending *int64 `json:"vectors_pending,omitempty"`
	// Written counts the documents of its whole life, rejects and deletes included.
	Written int64 `json:"written"`
}

// Job is a load or a build under way. Total is an estimate.
type Job struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Done    int64  `json:"done"`
	Total   int64  `json:"total"`
	// PerSecond and SecondsLeft are zero until there is progress to go by.
	PerSecond   float64 `json:"per_second"`
	SecondsLeft int64   `json:"seconds_left"`
}

// GenerationName is the name of a generation's index, such as products_v1.
func GenerationName(alias string, number int) string { return fmt.Sprintf("%s_v%d", alias, number) }
