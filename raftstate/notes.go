package raftstate

import (
	"encoding/json"

	"waldex/internal/model"
)

// NoteKind is what the store remembers of a document until it is next written well.
type NoteKind uint8

// The store's keys hold these numbers.
const (
	// Rejected is a document that could not be built or written.
	Rejected NoteKind = iota
	// Shared is an id that several rows hold.
	Shared
	noteKinds
)

func (a *application) note(key []byte) (note model.Reject, found bool) {
	data := a.get(nil, key)
	return note, data != nil && a.check(json.Unmarshal(data, &note))
}

func (a *application) updateNotes(g *Generation, c *Drained) {
	work := a.Work.edit(g.ID)
	counts := &work.Notes
	for kind := range noteKinds {
		for _, id := range c.Cleared[kind] {
			key := noteKey(g.ID, kind, id)
			if note, found := a.note(key); found && note.Version <= c.Version {
				a.delete(key)
				counts[kind]--
				work.countNote(kind, note, -1)
			}
		}
		for _, note := range c.Noted[kind] {
			key := noteKey(g.ID, kind, note.ID)
			earlier, found := a.note(key)
			if found && earlier.Version > note.Version {
				continue
			}
			a.set(key, mustJSON(note))
			work.countNote(kind, earlier, -1)
			work.countNote(kind, note, 1)
			if !found {
				counts[kind]++
				// Another lane may have written the document well since, when there
				// was no note to clear. One more try decides it.
				a.mark(g, model.IDMark(note.ID, note.Routing), 1)
			}
		}
	}
}

func (w *Work) countNote(kind NoteKind, note model.Reject, by int64) {
	if note.Retried() {
		w.Retried += by
	}
	if kind == Rejected && note.Indexed {
		w.Refused += by
	}
}

// Unindexed counts the rejects that the target may lack.
func (w *Work) Unindexed() int64 { return w.Notes[Rejected] - w.Refused }

// EachReject visits a generation's rejects, by id.
func (v *View) EachReject(generation model.GenerationID, visit func(model.Reject) (more bool)) error {
	return scan(v.snapshot, noteKey(generation, Rejected, ""), nil, func(_, data []byte) (bool, error) {
		var note model.Reject
		if err := json.Unmarshal(data, &note); err != nil {
			return false, err
		}
		return visit(note), nil
	})
}

// Retry marks some rejects. Unlike RetryRejects it waits for no new version, since none of
// them was written at the present one.
type Retry struct {
	Generation model.GenerationID `json:"generation"`
	Marks      []model.Mark       `json:"marks"`
}

func (c *Retry) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() {
		return ErrStale
	}
	a.cause = cause{lane: model.Live, at: a.now, committed: true}
	for _, mark := range c.Marks {
		a.mark(g, mark, 1)
	}
	return nil
}

// RetryRejects marks each of a generation's rejects.
type RetryRejects struct {
	Generation model.GenerationID `json:"generation"`
}

func (c *RetryRejects) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() {
		return ErrStale
	}
	a.markRejects(g)
	return nil
}

func (a *application) markRejects(g *Generation) {
	a.scan(noteKey(g.ID, Rejected, ""), nil, func(_, data []byte) bool {
		var note model.Reject
		if a.check(json.Unmarshal(data, &note)) {
			a.forgetRefusals(g, note.ID)
			a.mark(g, model.IDMark(note.ID, note.Routing), 1)
		}
		if a.full() {
			a.commit()
		}
		return true
	})
}
