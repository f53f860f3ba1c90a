package raftstate

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"waldex/internal/model"
)

// A load brings rows in key order, and their join-index entries in no order. Written as they come,
// these would be compacted again and again, so they are merge-sorted instead. The entries of each
// chunk are sorted and cut into bundles, each stored as one value under its run and its first entry.
// The end of the load unpacks the bundles of all runs, in the order of those entries.

// Tests lower these.
var (
	// bundledFrom is the number of rows from which a table's entries are bundled.
	bundledFrom int64 = 10_000
	// firstRun is the rows of the first run. Later ones are longer, so that there are few of them.
	firstRun int64 = 1000
	// An entry of the log makes at most mostBundles, of at least leastBundle entries each.
	leastBundle = 16
)

const mostBundles = 128

// Bundled is what a table's join indexes lack: the bundles of so many runs, from an entry on.
type Bundled struct {
	Runs uint32    `json:"runs"`
	From model.Key `json:"from,omitempty"`
}

func runAt(rows int64) uint32 { return uint32(math.Sqrt(float64(rows / firstRun))) }

func runPrefix(t *Table, run uint32) []byte {
	return binary.BigEndian.AppendUint32(areaBundle.prefix(uint32(t.Space)), run)
}

// bundler gathers the entries of one chunk.
type bundler struct {
	indexes []*joinIndex
	entries [][]byte
	// buffer holds the latest of the entries.
	buffer []byte
	value  model.Key
}

// newBundler takes over the indexes of a fresh load that nothing reads before its end, and gives the table without them.
func (a *application) newBundler(t *Table) (_ *Table, b bundler) {
	// An aggregate through this table finds its links by an index, whenever a far row changes.
	linked := slices.ContainsFunc(t.Indexes, func(index joinIndex) bool { return index.Onward != nil })
	if linked || a.Format() < 2 || a.Contents.get(t.Space).Rows < bundledFrom {
		return t, b
	}
	rest := *t
	rest.Indexes = nil
	for i, index := range t.Indexes {
		if index.Plain() && !index.By.Multiple() && a.Chores.index(index.Space).done() {
			b.indexes = append(b.indexes, &t.Indexes[i])
		} else {
			rest.Indexes = append(rest.Indexes, index)
		}
	}
	return &rest, b
}

func (b *bundler) add(key model.Key, row model.Row) {
	for _, index := range b.indexes {
		var joins bool
		if b.value, joins = index.By.AppendKey(b.value[:0], row); joins {
			start := len(b.buffer)
			b.buffer = index.appendEntry(b.buffer, b.value, key)
			b.entries = append(b.entries, b.buffer[start:])
		}
	}
}

func (b *bundler) sorted() [][]byte {
	slices.SortFunc(b.entries, bytes.Compare)
	return b.entries
}

// writeBundles takes entries that are in order.
func (a *application) writeBundles(t *Table, run uint32, entries [][]byte) {
	var value []byte
	for bundle := range slices.Chunk(entries, max(leastBundle, len(entries)/mostBundles+1)) {
		value = value[:0]
		for _, entry := range bundle {
			value = append(binary.AppendUvarint(value, uint64(len(entry))), entry...)
		}
		a.set(append(runPrefix(t, run), bundle[0]...), value)
		bundled := &a.Contents.edit(t.Space).Bundled
		bundled.Runs = max(bundled.Runs, run+1)
	}
}

// deleteEntry takes an entry out of a plain index, and keeps a bundle from bringing it back.
func (a *application) deleteEntry(index *joinIndex, entry []byte) {
	a.delete(entry)
	if t := a.Layout.Table(index.By.Table); a.Contents.get(t.Space).Bundled.Runs > 0 {
		a.set(areaVoid.key(t.Space, entry), nil)
	}
}

// merger reads the bundles of all runs in order, with one iterator. Pebble pools
// those that are closed, and each of hundreds would keep old memtables in memory.
type merger struct {
	iter *pebble.Iterator
	// ahead has the next few of each run, with the least at the end.
	ahead   []fetched
	failure error
}

type fetched struct {
	run, first, entries []byte
	// last is set if its run may have more that are not fetched.
	last bool
}

// bundlesPerSeek spares most of them one.
const bundlesPerSeek = 4

func (m *merger) fetch(run, from []byte) {
	found := m.iter.SeekGE(slices.Concat(run, from))
	for left := bundlesPerSeek; left > 0 && found && bytes.HasPrefix(m.iter.Key(), run); found = m.iter.Next() {
		value, err := m.iter.ValueAndErr()
		left, m.failure = left-1, cmp.Or(m.failure, err)
		next := fetched{run, bytes.Clone(m.iter.Key()[len(run):]), bytes.Clone(value), left == 0}
		at, _ := slices.BinarySearchFunc(m.ahead, next, func(a, b fetched) int { return bytes.Compare(b.first, a.first) })
		m.ahead = slices.Insert(m.ahead, at, next)
	}
	// The next seek would forget it.
	m.failure = cmp.Or(m.failure, m.iter.Error())
}

// nextBundles gives the entries of a page of bundles, and the first entry of the bundle after those, if there is one.
func nextBundles(db pebble.Reader, t *Table, bundled Bundled) (entries [][]byte, next model.Key, err error) {
	prefix := areaBundle.prefix(uint32(t.Space))
	var m merger
	if m.iter, err = db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: prefixEnd(prefix)}); err != nil {
		return nil, nil, err
	}
	for run := range bundled.Runs {
		m.fetch(runPrefix(t, run), bundled.From)
	}
	for size := 0; len(m.ahead) > 0; {
		least := m.ahead[len(m.ahead)-1]
		if size >= spillBytes {
			next = least.first
			break
		}
		size += len(least.entries)
		for rest := least.entries; len(rest) > 0; {
			length, n := binary.Uvarint(rest)
			entries, rest = append(entries, rest[n:][:length]), rest[n+int(length):]
		}
		if m.ahead = m.ahead[:len(m.ahead)-1]; least.last {
			m.fetch(least.run, append(least.first, 0))
		}
	}
	return entries, next, errors.Join(m.failure, m.iter.Close())
}

// unpack writes a page of a table's bundles to its indexes. Entries that a later bundle could
// come before are bundled again, with closer neighbours.
func (a *application) unpack(t *Table) {
	bundled := &a.Contents.edit(t.Space).Bundled
	entries, next, err := nextBundles(a.db, t, *bundled)
	a.check(err)
	slices.SortFunc(entries, bytes.Compare)
	if bundled.From = next; next == nil {
		bundled.Runs = 0
		a.eraseStored(t.bundlePrefixes())
	} else {
		ready, _ := slices.BinarySearchFunc(entries, []byte(next), bytes.Compare)
		a.writeBundles(t, 0, entries[ready:])
		entries = entries[:ready]
	}

	write := func(entry []byte) {
		// The index may have been dropped meanwhile.
		of := space(binary.BigEndian.Uint32(entry[1:]))
		if slices.ContainsFunc(t.Indexes, func(index joinIndex) bool { return index.Space == of }) {
			a.set(entry, nil)
		}
	}
	if entries != nil {
		a.scan(areaVoid.prefix(uint32(t.Space)), entries[0], func(void, _ []byte) bool {
			for ; len(entries) > 0 && bytes.Compare(entries[0], void) <= 0; entries = entries[1:] {
				if !bytes.Equal(entries[0], void) {
					write(entries[0])
				}
			}
			return len(entries) > 0
		})
	}
	for _, entry := range entries {
		write(entry)
	}
}

func (t *Table) bundlePrefixes() [][]byte {
	return [][]byte{areaBundle.prefix(uint32(t.Space)), areaVoid.prefix(uint32(t.Space))}
}
