package model

import (
	"bytes"
	"slices"
)

// MostClaims is for how many of the rows that share an id an index's query is asked.
const MostClaims = 100

// AskedKey is the Postgres text of each column of a root row's primary key.
type AskedKey []string

// Claim is a root row that holds an id in an index that SQL defines. Only the
// query can tell whether the row has a document.
type Claim struct {
	Key     AskedKey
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

// Reject takes the reason why the query fails for the key, in place of any rows.
func (c *Claim) Reject(reason string) { c.answered, c.body, c.reject = true, nil, reason }

// KeysOf lists the keys of claims.
func KeysOf(claims []*Claim) []AskedKey {
	keys := make([]AskedKey, len(claims))
	for i, claim := range claims {
		keys[i] = claim.Key
	}
	return keys
}

// AnswerAnew forgets the claims' answers, and gives a function that answers the one at a place.
func AnswerAnew(claims []*Claim) func(place int, body []byte, unusable string) error {
	for _, claim := range claims {
		claim.answered, claim.body, claim.reject = false, nil, ""
	}
	return func(place int, body []byte, unusable string) error {
		claims[place].Answer(body, unusable)
		return nil
	}
}

// Resolve gives the outcome of a Query: that of the first claim that was answered, under its routing.
// The other routings that the id may have are to be vacated before it.
func (d Document) Resolve() (resolved Document, vacated []string) {
	resolved = Document{Action: Remove, ID: d.ID, Routing: d.Routing, Reject: d.Reject}
	answered := func(c Claim) bool { return c.answered }
	if first := slices.IndexFunc(d.Claims, answered); first >= 0 {
		winner := d.Claims[first]
		resolved.Action, resolved.Routing, resolved.Body, resolved.Reject = Write, winner.Routing, winner.body, winner.reject
		if resolved.Shared = slices.ContainsFunc(d.Claims[first+1:], answered); winner.reject != "" {
			resolved.Action = Skip
		}
	}
	return resolved, slices.DeleteFunc(slices.Clone(d.Routings), func(routing string) bool { return routing == resolved.Routing })
}
