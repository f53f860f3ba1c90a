package plan

import "time"

// MaxSample is the most documents in a sample, whose keys are held in memory.
const MaxSample = 100_000

// DefaultSample and DefaultEvery are for an index with no Schedule, and for one that leaves them out.
const (
	DefaultSample = 100
	DefaultEvery  = 5 * time.Minute
)

// Schedule is when the leader compares an index with Postgres. Sample and Every
// are both set or both zero, and a zero Sweep is never.
type Schedule struct {
	Sample int           `json:"sample,omitempty"`
	Every  time.Duration `json:"every,omitempty"`
	Sweep  time.Duration `json:"sweep,omitempty"`
	Repair bool          `json:"repair,omitempty"`
	// Off is set, and nothing else, where the default is not wanted.
	Off bool `json:"off,omitempty" format:"2"`
}
