package api

import "time"

// Release has the leader let go of a tenant's database.
var Release = Call[ReleaseRequest, None]{path: "/v1/release", repeatable: true}

// LongestRelease bounds the time for which the database's slot keeps WAL with no reader.
const LongestRelease = time.Hour

// ReleaseRequest names the database, and the time for which it is left alone. Zero ends that.
type ReleaseRequest struct {
	Database string        `json:"database"`
	For      time.Duration `json:"for"`
}

// Check refuses a time that is out of range.
func (r ReleaseRequest) Check() error {
	if r.For < 0 || r.For > LongestRelease {
		return &Error{Kind: Invalid, Message: "--for is between 0 and 1h, since the database's slot keeps WAL meanwhile; run the command again to add time"}
	}
	return nil
}
