package raftstate

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
)

// Tests lower these.
var (
	// readAheadBytes bounds the rows that are held for one run of changes.
	readAheadBytes = 4 << 20
	// fewReads are cheaper one by one than through an iterator.
	fewReads = 32
	// marksAhead is how many marks have their root rows read at a time.
	marksAhead = 1024
)

// readAhead fetches the rows that some changes will replace, in key order, which costs
// a fraction of a Get for each. It only saves reads: what is applied does not depend on it.
// All writes must have been committed.
func (a *application) readAhead(source string, changes Changes) {
	a.held.reset()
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
		a.check(a.held.read(a.db, wanted))
	}
}

// readRoots does the same for a view, with the root rows of so many marks from one on. Where the store
// is larger than memory, a page would else wait for the disk once for each level and row.
func (v *View) readRoots(g *Generation, epochPrefix, from []byte, marks int) error {
	if v.roots == nil {
		v.roots = spareHeld.Get().(*held)
	}
	v.roots.reset()
	var wanted []int32
	err := scan(v.snapshot, epochPrefix, from, func(suffix, _ []byte) (bool, error) {
		of, mark := g, parseMark(suffix)
		if mark.Edge == model.RootEdge && g.HasParts() {
			var tenant string
			tenant, mark = mark.Tenant()
			of = v.Part(g, tenant)
		}
		if mark.Edge == model.RootEdge && of != nil {
			if t := v.Table(of.Plan.Key.Table); t != nil {
				v.key = areaRow.appendKey(v.key[:0], v.rowSpace(t), mark.Value)
				if at, added := v.roots.place(v.key); added {
					wanted = append(wanted, at)
				}
			}
		}
		marks--
		return marks > 0, nil
	})
	if err == nil && len(wanted) >= fewReads {
		err = v.roots.read(v.snapshot, wanted)
	}
	return err
}

// rootAhead gives a row that readRoots has fetched, or nil.
func (v *View) rootAhead(rows space, key model.Key) model.Row {
	if v.roots != nil {
		v.key = areaRow.appendKey(v.key[:0], rows, key)
		if row, state := v.roots.get(v.key); state == present {
			return row
		}
	}
	return nil
}

// mostReaders share a long run, so that it waits less for one core, or for the disk.
const mostReaders = 4

// read fills as many of the slots as fit.
func (h *held) read(db pebble.Reader, places []int32) error {
	h.sort(places)
	readers := min(max(len(places)/(4*fewReads), 1), mostReaders)
	shares := slices.Collect(slices.Chunk(places, (len(places)+readers-1)/readers))
	var others errgroup.Group
	for i := 1; i < len(shares); i++ {
		others.Go(func() error { return h.readShare(db, shares[i], &h.fetched[i], readAheadBytes/readers) })
	}
	err := errors.Join(h.readShare(db, shares[0], &h.fetched[0], readAheadBytes/readers), others.Wait())
	for i, share := range shares {
		start := h.keep(h.fetched[i]).start
		for _, at := range share {
			value := &h.slots[at].value
			value.start, value.end = start+value.start, start+value.end
		}
	}
	return err
}

// readShare leaves the extents of the values pointing into fetched.
func (h *held) readShare(db pebble.Reader, places []int32, fetched *[]byte, room int) error {
	rows := (*fetched)[:0]
	defer func() { *fetched = rows }()
	iter, err := db.NewIter(nil)
	if err != nil {
		return err
	}
	f := finder{iter: iter, seeks: len(places) / (4 * fewReads)}
	for i := 0; i < len(places) && err == nil; i++ {
		s := &h.slots[places[i]]
		if f.find(h.bytes(s.key)) {
			var row []byte
			if row, err = iter.ValueAndErr(); len(rows)+len(row) > room {
				break
			}
			s.value, s.state = extent{uint32(len(rows)), uint32(len(rows) + len(row))}, present
			rows = append(rows, row...)
		} else {
			s.state, err = absent, iter.Error()
		}
	}
	return errors.Join(err, iter.Close())
}

// mostSteps cost about as much as one seek.
const mostSteps = 8

// finder moves an iterator to ascending keys. It steps from one to the next while they lie
// close together, as in an update of a whole table.
type finder struct {
	iter *pebble.Iterator
	// seeks is how many more gaps it crosses before it takes the keys to be scattered.
	seeks int
	// state is IterExhausted before the first seek too.
	state pebble.IterValidityState
	limit []byte
}

func (f *finder) find(key []byte) bool {
	// The limit keeps Pebble from stepping over deleted rows beyond the key.
	f.limit = append(append(f.limit[:0], key...), 0)
	for steps := 0; f.state != pebble.IterExhausted && steps <= mostSteps; steps++ {
		if f.state == pebble.IterValid && bytes.Compare(f.iter.Key(), key) >= 0 {
			return bytes.Equal(f.iter.Key(), key)
		}
		if f.state = f.iter.NextWithLimit(f.limit); f.state != pebble.IterValid {
			return false
		}
	}
	if f.seeks > 0 {
		f.seeks--
		f.state = f.iter.SeekGEWithLimit(key, f.limit)
		return f.state == pebble.IterValid && bytes.Equal(f.iter.Key(), key)
	}
	// A key is its own prefix, so this finds no other, and unlike SeekGE it uses Bloom filters.
	f.state = pebble.IterExhausted
	return f.iter.SeekPrefixGE(key)
}
