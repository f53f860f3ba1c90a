package raftstate

import (
	"bytes"
	"encoding/binary"
	"time"

	"waldex/internal/model"
)

// A document that compares a time with now() has a moment at which it may change with no
// row changing. Each is kept twice: in the order of time, and by id so that it can be replaced.
const (
	byTime byte = 't' // moment, document id: routing
	byID   byte = 'i' // document id: moment, and the version that found it
)

// momentsPerEntry bounds the work of one Lapse.
const momentsPerEntry = 2000

// ClockSlack is how far a source's commit times may fall back before its clock is taken to have been wrong.
const ClockSlack = time.Minute

func momentPrefix(generation model.GenerationID, order byte) []byte {
	return append(areaMoment.prefix(uint32(generation)), order)
}

func timeKey(generation model.GenerationID, at model.Moment, id model.DocumentID) []byte {
	return append(binary.BigEndian.AppendUint64(momentPrefix(generation, byTime), uint64(at)), id...)
}

func momentKey(generation model.GenerationID, id model.DocumentID) []byte {
	return append(momentPrefix(generation, byID), id...)
}

func parseMoment(data []byte) model.Moment { return model.Moment(binary.BigEndian.Uint64(data)) }

// Now is the value of now() for documents whose root rows are in a source: the greatest
// commit time that it has shown. So it is part of the state that a version names.
func (s *State) Now(source string) model.Moment {
	if stored := s.Sources[source]; stored != nil {
		return stored.now()
	}
	return 0
}

func (s *Source) now() model.Moment {
	if s.Commit.XID == 0 { // A new slot's start has the leader's time.
		return s.Clock
	}
	return max(s.Clock, model.MomentOf(s.Commit.Time))
}

// ClockLead is how far now() is ahead of the source's last commit, as it is after a clock was set back.
func (s *Source) ClockLead() time.Duration {
	if s.Commit.XID == 0 {
		return 0
	}
	return s.now().Time().Sub(s.Commit.Time)
}

// setCommit keeps now() from going back, since commit times do not rise with positions.
func (a *application) setCommit(source *Source, commit model.Commit) {
	now := source.now()
	source.Commit, source.Clock = commit, 0
	if a.Format() >= 2 && now > source.now() {
		source.Clock = now
	}
}

// resetClock lets now() go back if it is ahead of the leader's time, and has all that depended on it written again.
func (a *application) resetClock(name string, source *Source) {
	if source.Clock.Time().Sub(a.now) <= ClockSlack {
		return
	}
	source.Clock = 0
	a.edit()
	for _, g := range a.Current() {
		if g.Plan.Timed && g.Plan.Key.Table.Source == name {
			a.suspend(g)
		}
	}
}

// Due is a document's next moment, as a page found it. At is zero if it no longer has one.
type Due struct {
	ID      model.DocumentID `json:"id"`
	Routing string           `json:"routing,omitempty"`
	At      model.Moment     `json:"at,omitempty"`
}

// schedule replaces the moments of a page's documents. Lanes overtake each other, so it keeps
// those that a later view found. An older one that is set in place of none costs only a write.
func (a *application) schedule(generation model.GenerationID, version model.Version, dues []Due) {
	work := a.Work.edit(generation)
	for _, due := range dues {
		key := momentKey(generation, due.ID)
		if stored := a.get(nil, key); stored != nil {
			if model.Version(binary.BigEndian.Uint64(stored[8:])) > version {
				continue
			}
			if was := parseMoment(stored); was != due.At {
				a.delete(timeKey(generation, was, due.ID))
			}
		}
		if due.At == 0 {
			a.delete(key)
			continue
		}
		a.set(key, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(due.At)), uint64(version)))
		a.set(timeKey(generation, due.At, due.ID), []byte(due.Routing))
		work.Due = work.Due.Earlier(due.At)
	}
}

// Lapse marks some of the documents whose moments now() has reached, and finds the next.
type Lapse struct {
	Generation model.GenerationID `json:"generation"`
}

func (c *Lapse) apply(a *application) error {
	g := a.Generation(c.Generation)
	if g == nil || g.Phase.Retired() {
		return ErrStale
	}
	// now() has moved since these were built, and so a commit has raised the version.
	a.cause = cause{lane: model.Live, at: a.now, committed: true}
	work, now, prefix := a.Work.edit(g.ID), a.Now(g.Plan.Key.Table.Source), momentPrefix(g.ID, byTime)
	from, room := binary.BigEndian.AppendUint64(nil, uint64(work.Due)), momentsPerEntry
	work.Due = 0
	a.scan(prefix, from, func(suffix, routing []byte) bool {
		at, id := parseMoment(suffix), model.DocumentID(suffix[8:])
		if at > now || room == 0 {
			work.Due = at
			return false
		}
		room--
		a.delete(append(bytes.Clone(prefix), suffix...))
		a.delete(momentKey(g.ID, id))
		a.mark(g, model.IDMark(id, string(routing)), 1)
		return true
	})
	return nil
}

// Due gives the moment that is kept for a document, if there is one.
func (v *View) Due(generation model.GenerationID, id model.DocumentID) (model.Moment, error) {
	stored, err := get(v.snapshot, nil, momentKey(generation, id))
	if stored == nil {
		return 0, err
	}
	return parseMoment(stored), err
}
