package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// MostClaims is for how many of the rows that share an id an index's query is asked.
const MostClaims = 100

// Claim is a root row that holds an id in an index that SQL defines. Only the
// query can tell whether the row has a document.
type Claim struct {
	// Key is the Postgres text of its primary key.
	Key     string
	Routing string

	answered bool
	body     []byte
	reject   string
}

// Answer takes a row that the query returned for the key, or the reason why it is unusable.
func (c *Claim) Answer(body []byte, unusable string) {
	if c.answered {
		unusable = "the query returns more than one row for this key"
	}
	if c.answered, c.body, c.reject = true, nil, unusable; unusable == "" {
		c.body = bytes.Clone(body)
	}
}

// Asked are the claims that a Query needs answers for.
func (d Document) Asked() []Claim { return d.Claims[:min(len(d.Claims), MostClaims)] }

// Settle gives the outcome of a Query: that of the first claim that was answered, under its routing.
func (d Document) Settle() Document {
	settled := Document{Action: Remove, ID: d.ID, Routing: d.Routing}
	answered := func(c Claim) bool { return c.answered }
	first := slices.IndexFunc(d.Claims, answered)
	if first < 0 {
		if len(d.Claims) > MostClaims {
			settled.Reject = fmt.Sprintf("more than %d rows hold its id, and the query returns none of the first; make the id unique", MostClaims)
		}
		return settled
	}
	winner := d.Claims[first]
	settled.Action, settled.Routing, settled.Body, settled.Reject = Write, winner.Routing, winner.body, winner.reject
	if settled.Shared = slices.ContainsFunc(d.Claims[first+1:], answered); winner.reject != "" {
		settled.Action = Skip
	}
	return settled
}

// Comparable is the same for the texts of keys that Postgres holds equal. A query may
// take its key from another table, which has foo for the citext Foo, or 1.00 for 1.0.
func (kind KeyKind) Comparable(text string) string {
	switch {
	case kind == FoldedKey:
		return strings.ToLower(text)
	case kind == NumberKey && json.Valid([]byte(text)):
		return string(Key(nil).Append(kind, Value(text)))
	}
	return text
}
