package model

import (
	"strings"
	"time"
)

// DocumentID is a document's _id.
type DocumentID string

// Unnamed stands for the id of a row whose id columns are NULL, empty or far too long,
// so that its reject can be recorded and cleared. Postgres text never holds a NUL.
func Unnamed(rowKey string) DocumentID { return DocumentID("\x00" + rowKey) }

// Unnamed gives the row's key if id was made by the function of that name.
func (id DocumentID) Unnamed() (rowKey string, is bool) { return strings.CutPrefix(string(id), "\x00") }

// Action is what the sink is to do for a document.
type Action uint8

const (
	// Skip has nothing to write: the document is a reject, or there is nothing to remove.
	Skip Action = iota
	// Write indexes Body at the version.
	Write
	// Remove writes a tombstone, or deletes, at the version.
	Remove
	// Vacate removes a copy under an old routing at one below the version, since
	// it may share a shard with the new copy.
	Vacate
	// Query asks for the body to be read from Postgres by Claims. Resolve turns it
	// into another action before it reaches the sink.
	Query
	// Withdraw deletes the old copy of a reject, at one below the version so that a
	// retry can land. It never leaves a tombstone.
	Withdraw
)

// Document is the state of one id under one routing.
type Document struct {
	Action  Action
	ID      DocumentID
	Routing string
	// Body is a JSON object without _waldex.
	Body []byte
	// Claims are, for Query, the root rows that hold the id, in primary key order.
	Claims []Claim
	// Routings are, for Query, those under which the index may have the id.
	Routings []string
	// Reject is why the document could not be built. It goes with Skip, or with
	// Remove when it is the filter that failed. With Query it says why Claims
	// lacks some rows, and holds only if no claim is answered.
	Reject string
	// Shared is set when more than one row holds the id.
	Shared bool
	// Due is the next moment at which a comparison with now() could make it another.
	Due Moment
}

// Reject is a document that could not be built or written. Reason may quote row
// data, so it is shown over the socket only, and never logged.
type Reject struct {
	ID      DocumentID `json:"id"`
	Routing string     `json:"routing,omitempty"`
	Version Version    `json:"version"`
	Reason  string     `json:"reason"`
	// FailingSince is set if it is an ingest pipeline that fails on the document, and
	// Removed once the old copy has gone for that. Any other reject's goes at once.
	FailingSince time.Time `json:"failing_since,omitzero" format:"2"`
	Removed      bool      `json:"removed,omitempty" format:"2"`
	// Indexed is set if the document is there, and lacks only a vector.
	Indexed bool `json:"indexed,omitempty" format:"2"`
}

// Retried reports whether the document is sent again unasked.
func (r Reject) Retried() bool { return !r.FailingSince.IsZero() }
