package raftstate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/cockroachdb/pebble/v2"

	"waldex/internal/model"
)

// record is a kind of value of which the state has many. Each is JSON under a key of its
// own, the kind and the JSON of its id, so that an entry writes only what it changes.
// What is left of State and Layout is under stateKey and layoutKey.
type record string

const (
	anyRecord        record = "#/"
	generationRecord record = anyRecord + "generation/"
	workRecord       record = anyRecord + "work/"
	shardsRecord     record = anyRecord + "shards/"
	tableRecord      record = anyRecord + "table/"
	contentsRecord   record = anyRecord + "contents/"
	verifiedRecord   record = anyRecord + "verified/"
	numberRecord     record = anyRecord + "number/"
	eventRecord      record = anyRecord + "event/"
)

func (r record) key(id any) []byte { return append([]byte(r), mustJSON(id)...) }

// reformatting reports whether the entry changes the format, and so must write the whole state.
func (a *application) reformatting() bool { return a.format != a.before.format }

// save commits the batch with the state's progress, as a point to go on from after a crash.
func (a *application) save() {
	if a.format == model.FirstFormat {
		a.set(stateKey, encodeFormat1State(a.State))
	} else {
		a.set(stateKey, mustJSON(a.State))
		a.Work.write(a, workRecord)
		a.Contents.write(a, contentsRecord)
	}
	a.commit()
}

// writeLayout belongs in the entry's last batch.
func (a *application) writeLayout() {
	if a.reformatting() {
		a.set(formatKey, []byte(strconv.Itoa(int(a.format))))
		if a.before.format > model.FirstFormat {
			a.deletePrefix([]byte(anyRecord))
		}
	}
	if a.format == model.FirstFormat {
		a.set(layoutKey, encodeFormat1Layout(a.Layout))
		return
	}
	a.set(layoutKey, mustJSON(a.Layout))
	a.generations.write(a, generationRecord)
	a.tables.write(a, tableRecord)
	a.Shards.write(a, shardsRecord)
	a.Verified.write(a, verifiedRecord)
	a.LastNumbers.write(a, numberRecord)
	for _, event := range a.before.Outbox {
		if len(a.Outbox) == 0 || event.Number < a.Outbox[0].Number {
			a.delete(eventRecord.key(event.Number))
		}
	}
	for _, event := range a.Outbox {
		if event.Number > a.before.LastEvent || a.reformatting() {
			a.set(eventRecord.key(event.Number), mustJSON(event))
		}
	}
}

func (d *draft[K, V]) write(a *application, r record) {
	ids := maps.Keys(d.touched)
	if a.reformatting() {
		ids = maps.Keys(*d.now)
	}
	for id := range ids {
		if value, found := (*d.now)[id]; found {
			a.set(r.key(id), mustJSON(value))
		} else {
			a.delete(r.key(id))
		}
	}
}

func readState(db *pebble.DB) (*State, error) {
	format, err := get(db, nil, formatKey)
	state := emptyState()
	switch number, _ := strconv.Atoi(string(format)); {
	case err != nil:
		return nil, err
	case format == nil:
		return state, db.Set(formatKey, []byte(strconv.Itoa(int(state.format))), pebble.NoSync)
	case number < int(model.FirstFormat) || number > Format:
		return nil, fmt.Errorf("the store has format %s and this waldex reads up to format %d; run the version that wrote it, or a later one", format, Format)
	case number == int(model.FirstFormat):
		err = readFormat1(db, state)
	default:
		state.format = model.Format(number)
		err = readRecords(db, state)
	}
	if err != nil {
		return nil, err
	}
	state.derive()
	return state, nil
}

func readRecords(db *pebble.DB, s *State) error {
	var events map[uint64]model.Event
	err := errors.Join(
		readJSON(db, stateKey, s), readJSON(db, layoutKey, s.Layout),
		readEach(db, generationRecord, &s.generations), readEach(db, workRecord, &s.Work), readEach(db, shardsRecord, &s.Shards),
		readEach(db, tableRecord, &s.tables), readEach(db, contentsRecord, &s.Contents),
		readEach(db, verifiedRecord, &s.Verified), readEach(db, numberRecord, &s.LastNumbers), readEach(db, eventRecord, &events),
	)
	s.Generations = slices.SortedFunc(maps.Values(s.generations), compareIDs)
	s.Tables = slices.SortedFunc(maps.Values(s.tables), compareSpaces)
	s.Outbox = slices.SortedFunc(maps.Values(events), func(a, b model.Event) int { return cmp.Compare(a.Number, b.Number) })
	return err
}

// readJSON leaves value as it is if the key is not there.
func readJSON(db *pebble.DB, key []byte, value any) error {
	data, err := get(db, nil, key)
	if data == nil {
		return err
	}
	return errors.Join(err, json.Unmarshal(data, value))
}

func readEach[K comparable, V any](db *pebble.DB, r record, into *map[K]V) error {
	*into = map[K]V{}
	return scan(db, []byte(r), nil, func(key, data []byte) (bool, error) {
		var id K
		var value V
		err := errors.Join(json.Unmarshal(key, &id), json.Unmarshal(data, &value))
		(*into)[id] = value
		return true, err
	})
}
