package raftstate

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"waldex/internal/model"
)

// Tests lower these.
var (
	// readAheadBytes bounds the rows that are held for one run of changes.
	readAheadBytes = 4 << 20
	// fewReads are cheaper one by one than through an iterator.
	fewReads = 32
)

// readAhead fetches the rows that some changes will replace, in key order through
// one iterator, which costs a fraction of a Get for each. It only saves reads:
// what is applied does not depend on it.
func (a *application) readAhead(source string, changes Changes) {
	var wanted []int32
	for change := range changes.all() {
		t := a.Table(model.TableID{Source: source, OID: change.Table})
		identity, _ := identities(change)
		if t == nil || t.Lost || identity == nil {
			continue
		}
		key, whole := t.key.AppendKey(areaRow.appendKey(a.scratch.key[:0], a.rowSpace(t), nil), identity)
		if a.scratch.key = key; whole {
			if at, added := a.held.place(key); added {
				wanted = append(wanted, at)
			}
		}
	}
	if len(wanted) >= fewReads {
		a.check(a.held.read(a.reader(), wanted))
	}
}

// read fills as many of the slots as fit.
func (h *held) read(reader pebble.Reader, places []int32) error {
	iter, err := reader.NewIter(nil)
	if err != nil {
		return err
	}
	h.sort(places)
	for i, full := 0, len(h.data)+readAheadBytes; i < len(places) && len(h.data) < full && err == nil; i++ {
		s := &h.slots[places[i]]
		// A key is its own prefix, so this finds no other, and unlike SeekGE it uses Bloom filters.
		if iter.SeekPrefixGE(h.bytes(s.key)) {
			var row []byte
			row, err = iter.ValueAndErr()
			s.value, s.state = h.keep(row), present
		} else {
			s.state, err = absent, iter.Error()
		}
	}
	return errors.Join(err, iter.Close())
}
