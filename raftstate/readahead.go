package raftstate

import (
	"bytes"
	"errors"
	"slices"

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
	a.ahead = nil
	count := 0
	for range changes.all() {
		count++
	}
	if count < fewReads {
		return
	}
	keys := make([][]byte, 0, count)
	for change := range changes.all() {
		t := a.Table(model.TableID{Source: source, OID: change.Table})
		identity, _ := identities(change)
		if t == nil || t.Lost || identity == nil {
			continue
		}
		if key, whole := t.key.AppendKey(areaRow.prefix(uint32(a.rowSpace(t))), identity); whole {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, bytes.Compare)
	rows, err := readRows(a.reader(), slices.CompactFunc(keys, bytes.Equal))
	if a.check(err) {
		a.ahead = rows
	}
}

// readRows gives the rows of the first so many ascending keys, with nil for those that have none.
func readRows(reader pebble.Reader, keys [][]byte) (map[string]model.Row, error) {
	iter, err := reader.NewIter(nil)
	if err != nil {
		return nil, err
	}
	rows, size := make(map[string]model.Row, len(keys)), 0
	for i := 0; i < len(keys) && size < readAheadBytes && err == nil; i++ {
		var row []byte
		// A key is its own prefix, so this finds no other, and unlike SeekGE it uses Bloom filters.
		if iter.SeekPrefixGE(keys[i]) {
			row, err = iter.ValueAndErr()
		} else {
			err = iter.Error()
		}
		rows[string(keys[i])], size = bytes.Clone(row), size+len(row)
	}
	return rows, errors.Join(err, iter.Close())
}
