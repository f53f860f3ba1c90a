package raftstate

import (
	"encoding/binary"
	"slices"
	"time"

	"waldex/internal/model"
)

// A vector is kept in two parts. Its head is small, and found by the hash of its text. Its
// values are under a number that rises, so that compactions need not move them among
// their neighbours, and a rebuild reads them in the order in which the build wrote them.

// KeepUnused is how long a vector stays that no document has.
const KeepUnused = 24 * time.Hour

// StoredVectors is what the state says of all vectors.
type StoredVectors struct {
	// Last is the number of the newest.
	Last uint64 `json:"last,omitempty"`
	// Collected is when the unused ones were last looked for.
	Collected time.Time `json:"collected,omitzero"`
}

type vectorHead struct {
	// number is zero for a refusal.
	number uint64
	// unusedSince is set when a collection finds no use of it, until the next use.
	unusedSince model.Moment
	refusal     string
}

func headKey(key []byte) []byte { return append([]byte{byte(areaVector)}, key...) }

func valuesKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{byte(areaValues)}, number)
}

func parseHead(data []byte) *vectorHead {
	if data == nil {
		return nil
	}
	return &vectorHead{number: binary.BigEndian.Uint64(data), unusedSince: parseMoment(data[8:]), refusal: string(data[16:])}
}

func (a *application) head(key []byte) *vectorHead { return parseHead(a.get(nil, headKey(key))) }

func (a *application) setHead(key []byte, h *vectorHead) {
	a.set(headKey(key), append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, h.number), uint64(h.unusedSince)), h.refusal...))
}

// Embedded stores an embedder's answers, and marks the documents that now have all of theirs.
type Embedded struct {
	// Keys has the VectorKey of each of the vectors in Values, which are of one length.
	Keys     []byte    `json:"keys,omitempty"`
	Values   Changes   `json:"-"`
	Refusals []Refusal `json:"refusals,omitempty"`

	Queue     Queue              `json:"queue"`
	Documents []model.DocumentID `json:"documents,omitempty"`
}

// Refusal is why a text has no vector.
type Refusal struct {
	Key    []byte `json:"key"`
	Reason string `json:"reason"`
}

func (c *Embedded) rows() *Changes { return &c.Values }

// Add takes one answer.
func (c *Embedded) Add(key model.VectorKey, answer model.Vector) {
	if answer.Values != nil {
		c.Keys, c.Values = append(c.Keys, key[:]...), append(c.Values, answer.Values...)
	} else if answer.Refusal != "" {
		c.Refusals = append(c.Refusals, Refusal{Key: key[:], Reason: answer.Refusal})
	}
}

// apply keeps the first answer for a text, since a second need not be the same to the last digit.
// What was paid for is stored even if the generation has gone.
func (c *Embedded) apply(a *application) error {
	a.readsBack = true
	values := c.Values
	for key := range eachKey(c.Keys) {
		size := len(c.Values) / (len(c.Keys) / model.VectorKeyBytes)
		if a.head(key) == nil {
			a.Vectors.Last++
			a.setHead(key, &vectorHead{number: a.Vectors.Last})
			a.set(valuesKey(a.Vectors.Last), values[:size])
		}
		values = values[size:]
	}
	for _, refusal := range c.Refusals {
		if a.head(refusal.Key) == nil {
			a.setHead(refusal.Key, &vectorHead{refusal: refusal.Reason})
		}
	}
	if g := a.Generation(c.Queue.Generation); g != nil && !g.Phase.Retired() {
		a.release(g, c.Queue.Field, c.Documents)
	}
	return nil
}

// forgetRefusals has the refused texts of a document asked for again.
func (a *application) forgetRefusals(g *Generation, id model.DocumentID) {
	for field := range g.Plan.Vectors {
		for key := range eachKey(parseUsage(a.get(nil, usageKey(g.ID, field, id))).keys) {
			if h := a.head(key); h != nil && h.number == 0 {
				a.delete(headKey(key))
			}
		}
	}
}

// Collect takes what a look at all uses has found. It drops the vectors that have been unused for long enough.
type Collect struct {
	// Unused has the VectorKeys of some that no document has, and Used of some that were taken to be so.
	Unused []byte `json:"unused,omitempty"`
	Used   []byte `json:"used,omitempty"`
	// Done is set on the last entry of a collection.
	Done bool `json:"done,omitempty"`
}

func (c *Collect) apply(a *application) error {
	for key := range eachKey(c.Used) {
		a.markUsed(key)
	}
	for key := range eachKey(c.Unused) {
		switch h := a.head(key); {
		case h == nil:
		case h.unusedSince == 0:
			h.unusedSince = model.MomentOf(a.now)
			a.setHead(key, h)
		case a.now.Sub(h.unusedSince.Time()) >= KeepUnused:
			a.delete(headKey(key))
			a.delete(valuesKey(h.number))
		}
	}
	if c.Done {
		a.Vectors.Collected = a.now
	}
	return nil
}

func (a *application) markUsed(key []byte) (stored bool) {
	h := a.head(key)
	if h != nil && h.unusedSince != 0 {
		h.unusedSince = 0
		a.setHead(key, h)
	}
	return h != nil
}

// Vectors gives those that a generation's documents have at the view's version. A vector has no
// position of its own, so it shows from the next commit on, and a version still names a state.
func (v *View) Vectors(g *Generation) func(model.VectorKey) (model.Vector, error) {
	var shown uint64
	for _, name := range g.Sources {
		if source := v.Sources[name]; source != nil {
			shown = max(shown, source.LastVector)
		}
	}
	return func(key model.VectorKey) (found model.Vector, err error) {
		data, err := get(v.snapshot, nil, headKey(key[:]))
		switch h := parseHead(data); {
		case h == nil || h.number > shown:
		case h.number == 0:
			found.Refusal = h.refusal
		default:
			found.Values, err = get(v.snapshot, nil, valuesKey(h.number))
		}
		return found, err
	}
}

// Answered reports whether a text needs no call, whether or not its vector shows yet.
func (v *View) Answered(key model.VectorKey) (bool, error) {
	data, err := get(v.snapshot, nil, headKey(key[:]))
	return data != nil, err
}

// EachVector visits all that are stored or refused, and says which the last collection found unused.
func (v *View) EachVector(visit func(key model.VectorKey, unused bool) error) error {
	return scan(v.snapshot, headKey(nil), nil, func(key, data []byte) (bool, error) {
		return true, visit(model.VectorKey(key), parseHead(data).unusedSince != 0)
	})
}

// EachUsedVector visits the key of each text of each document, in all generations.
func (v *View) EachUsedVector(visit func(model.VectorKey) error) error {
	return scan(v.snapshot, []byte{byte(areaUsage)}, nil, func(_, data []byte) (bool, error) {
		for key := range eachKey(parseUsage(data).keys) {
			if err := visit(model.VectorKey(key)); err != nil {
				return false, err
			}
		}
		return true, nil
	})
}

func eachKey(keys []byte) func(yield func([]byte) bool) {
	return slices.Chunk(keys, model.VectorKeyBytes)
}
