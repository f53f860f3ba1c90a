package raftstate

import (
	"bytes"
	"encoding/binary"
	"slices"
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

// clockSlack is how far now() may be ahead of its source's clock before that is taken to have been wrong.
const clockSlack = time.Minute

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
	if stored := s.Sources[model.VersionSource(source)]; stored != nil {
		return stored.now()
	}
	return 0
}

func (s *Source) now() model.Moment {
	if s.Clock != 0 || s.Commit.XID == 0 { // A new slot's start has the leader's time.
		return s.Clock
	}
	return model.MomentOf(s.Commit.Time)
}

// ClockLead is how far now() is ahead of the time on a source's server, as it is after that was
// set back. It is zero if that is not far, or the time is not known. The last commit's time
// would not do: a subscriber's commits have that of their origin, which may be long past.
func (s *State) ClockLead(source string, clock model.Moment) time.Duration {
	if lead := s.Now(source).Time().Sub(clock.Time()); clock != 0 && lead > clockSlack {
		return lead
	}
	return 0
}

// setCommit keeps now() from going back, since commit times do not rise with positions.
func (a *application) setCommit(source *Source, commit model.Commit) {
	now := source.now()
	source.Commit, source.Clock, source.LastVector = commit, 0, a.Vectors.Last
	if a.Format() >= 2 && now > source.now() {
		source.Clock = now
	}
}

// resetClock lets now() go back if it is ahead of its source's clock, and has all that depended on it written again.
func (a *application) resetClock(name string, clock model.Moment) {
	if a.ClockLead(name, clock) == 0 {
		return
	}
	a.Sources[name].Clock = clock
	for _, g := range a.Current() {
		if g.Plan.Timed && (model.VersionSource(g.Plan.Key.Table.Source) == name || g.HasParts() && slices.Contains(g.Sources, name)) {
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
