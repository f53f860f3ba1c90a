package raftstate

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
)

// For each document and each of its plan's vectors, the store has a usage: the keys of its
// texts. While some have no answer, the document also has a place in a queue, with those texts.

// Priority is which of a field's two queues a document waits in.
type Priority uint8

// The store's keys hold these numbers.
const (
	// LiveTexts are those of changes, and BulkTexts those of the bulk lane.
	LiveTexts Priority = iota
	BulkTexts
	priorities
)

// Queue is the documents that wait for one of a generation's vectors.
type Queue struct {
	Generation model.GenerationID `json:"generation"`
	// Field is the vector's place in the plan.
	Field    int      `json:"field"`
	Priority Priority `json:"priority"`
}

func (q Queue) prefix() []byte {
	return append(areaWaiter.prefix(uint32(q.Generation)), byte(q.Field), byte(q.Priority))
}

func (q Queue) key(number uint64) []byte { return binary.BigEndian.AppendUint64(q.prefix(), number) }

// Queues sums up the two of one field. Their documents are numbered as they come.
type Queues struct {
	Waiting [priorities]int64 `json:"waiting"`
	// First has the lowest number in each, or zero, and Last the highest that was ever given.
	First Places `json:"first"`
	Last  uint64 `json:"last"`
	// Done counts those that have left the bulk queue since it was last empty.
	Done int64 `json:"done,omitempty"`
}

// Places has a number for each of a field's queues.
type Places [priorities]uint64

// Passed reports whether no document up to these still waits.
func (q Queues) Passed(last Places) bool {
	for priority, first := range q.First {
		if first != 0 && first <= last[priority] {
			return false
		}
	}
	return true
}

// VectorsPending counts a document once for each field that it waits for.
func (w *Work) VectorsPending() (pending int64) {
	for _, q := range w.Vectors {
		pending += q.Waiting[LiveTexts] + q.Waiting[BulkTexts]
	}
	return pending
}

// AwaitsVectors reports whether it has a job that ends only once they are in. The one that
// replaces a lost or forked index does not wait, since searches have nothing better meanwhile.
func (g *Generation) AwaitsVectors() bool {
	return g.Plan.Vectors != nil && g.Job != nil && (!g.Job.Unchecked || g.Phase.Role() != lifecycle.Main)
}

// Waiter is a document in a queue.
type Waiter struct {
	ID      model.DocumentID `json:"id"`
	Routing string           `json:"routing,omitempty"`
	// Texts are those that had no vector.
	Texts []string `json:"texts,omitempty"`
}

// Use is what a page found of one field of a document. It has no Keys if there is no text.
type Use struct {
	Waiter
	Field int    `json:"field,omitempty"`
	Keys  []byte `json:"keys,omitempty"`
}

// Uses records a page's before its Drained does, which has room for only the last few.
type Uses struct {
	Generation model.GenerationID `json:"generation"`
	Lane       model.Lane         `json:"lane"`
	Version    model.Version      `json:"version"`
	Uses       []Use              `json:"uses"`
}

func (c *Uses) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() {
		return ErrStale
	}
	a.readsBack = true
	a.use(g, c.Lane, c.Version, c.Uses)
	return nil
}

type usage struct {
	version model.Version
	// number is zero unless the document waits.
	number   uint64
	priority Priority
	keys     []byte
}

func usageKey(generation model.GenerationID, field int, id model.DocumentID) []byte {
	return append(append(areaUsage.prefix(uint32(generation)), byte(field)), id...)
}

func parseUsage(data []byte) usage {
	if data == nil {
		return usage{}
	}
	return usage{model.Version(binary.BigEndian.Uint64(data)), binary.BigEndian.Uint64(data[8:]), Priority(data[16]), data[17:]}
}

func (u usage) encode() []byte {
	data := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(u.version)), u.number)
	return append(append(data, byte(u.priority)), u.keys...)
}

// queuing changes the queues of one generation. It must end.
type queuing struct {
	*application
	g      *Generation
	fields []Queues
}

func (a *application) queuing(g *Generation) *queuing {
	q := &queuing{application: a, g: g, fields: make([]Queues, len(g.Plan.Vectors))}
	copy(q.fields, a.Work.get(g.ID).Vectors)
	return q
}

func (q *queuing) put(field int, u usage, waiter Waiter) {
	q.set(Queue{q.g.ID, field, u.priority}.key(u.number), mustJSON(waiter))
	sums := &q.fields[field]
	sums.Waiting[u.priority]++
	if first := &sums.First[u.priority]; *first == 0 || u.number < *first {
		*first = u.number
	}
}

func (q *queuing) waiter(field int, u usage) (waiter Waiter) {
	if u.number != 0 {
		q.check(json.Unmarshal(q.get(nil, Queue{q.g.ID, field, u.priority}.key(u.number)), &waiter))
	}
	return waiter
}

func (q *queuing) remove(field int, u usage) {
	if u.number != 0 {
		q.delete(Queue{q.g.ID, field, u.priority}.key(u.number))
		q.fields[field].Waiting[u.priority]--
	}
}

func (q *queuing) end() {
	for field := range q.fields {
		sums := &q.fields[field]
		for priority, from := range sums.First {
			if sums.First[priority] = 0; sums.Waiting[priority] > 0 {
				prefix := Queue{q.g.ID, field, Priority(priority)}.prefix()
				q.scanWritten(prefix, binary.BigEndian.AppendUint64(nil, from), func(number, _ []byte) bool {
					sums.First[priority] = binary.BigEndian.Uint64(number)
					return false
				})
			}
		}
		if sums.Waiting[BulkTexts] == 0 {
			sums.Done = 0
		}
	}
	q.Work.edit(q.g.ID).Vectors = q.fields
}

// use replaces the usages of a page's documents. Lanes overtake each other, so it keeps those that a later view found.
func (a *application) use(g *Generation, lane model.Lane, version model.Version, uses []Use) {
	if uses == nil {
		return
	}
	q := a.queuing(g)
	defer q.end()
	a.cause = cause{lane: model.Bulk, at: a.now}
	for _, use := range uses {
		key := usageKey(g.ID, use.Field, use.ID)
		was := parseUsage(a.get(nil, key))
		if was.version > version {
			continue
		}
		earlier := q.waiter(use.Field, was)
		q.remove(use.Field, was)
		if use.Keys == nil {
			a.delete(key)
			continue
		}
		is, same := usage{version: version, keys: use.Keys}, bytes.Equal(was.keys, use.Keys)
		if !same {
			for text := range eachKey(use.Keys) {
				if !a.markUsed(text) && use.Texts == nil { // It was dropped after the page's view.
					a.mark(g, model.IDMark(use.ID, use.Routing), 1)
				}
			}
		}
		if use.Texts != nil {
			// A document keeps its number while it waits for any text that it did, so that `wait` covers that.
			if is.number = was.number; !slices.ContainsFunc(use.Texts, func(text string) bool { return slices.Contains(earlier.Texts, text) }) {
				q.fields[use.Field].Last++
				is.number = q.fields[use.Field].Last
			}
			if same && was.number != 0 {
				is.priority = was.priority
			} else if lane == model.Bulk {
				is.priority = BulkTexts
			}
			q.put(use.Field, is, use.Waiter)
		}
		a.set(key, is.encode())
	}
}

// release marks those of some waiting documents whose texts all have an answer. No commit
// comes with that, so the marks wait for the next, which also makes the vectors show.
func (a *application) release(g *Generation, field int, ids []model.DocumentID) {
	q := a.queuing(g)
	defer q.end()
	for _, id := range ids {
		key := usageKey(g.ID, field, id)
		u := parseUsage(a.get(nil, key))
		waiter := q.waiter(field, u)
		unanswered := func(text string) bool {
			key := g.Plan.Vectors[field].Key(text)
			return a.head(key[:]) == nil
		}
		if u.number == 0 || slices.ContainsFunc(waiter.Texts, unanswered) {
			continue
		}
		a.cause = cause{lane: model.Live, at: a.now}
		if u.priority == BulkTexts {
			a.cause.lane = model.Bulk
			q.fields[field].Done++
		}
		a.mark(g, model.IDMark(id, waiter.Routing), 1)
		q.remove(field, u)
		u.number = 0
		a.set(key, u.encode())
	}
}

// Usage reports whether one field of a document had a text when it was last built, and whether it waits for a vector.
func (v *View) Usage(generation model.GenerationID, field int, id model.DocumentID) (hasText, waits bool, err error) {
	data, err := get(v.snapshot, nil, usageKey(generation, field, id))
	return data != nil, parseUsage(data).number != 0, err
}

// EachWaiter visits a queue's documents in order, but for the numbers that it is to skip.
func (v *View) EachWaiter(q Queue, skip func(number uint64) bool, visit func(number uint64, waiter Waiter) (more bool, err error)) error {
	from := binary.BigEndian.AppendUint64(nil, v.Work[q.Generation].Vectors[q.Field].First[q.Priority])
	return scan(v.snapshot, q.prefix(), from, func(suffix, data []byte) (bool, error) {
		number := binary.BigEndian.Uint64(suffix)
		if skip(number) {
			return true, nil
		}
		var waiter Waiter
		if err := json.Unmarshal(data, &waiter); err != nil {
			return false, err
		}
		return visit(number, waiter)
	})
}
