package raftstate

import (
	"bytes"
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
}

// newBundler takes over the indexes of a fresh load that nothing reads before its end, and gives the others.
func (a *application) newBundler(t *Table) (b bundler, others []joinIndex) {
	// An aggregate through this table finds its links by an index, whenever a far row changes.
	linked := slices.ContainsFunc(t.Indexes, func(index joinIndex) bool { return index.Onward != nil })
	if linked || a.Format() < 2 || a.Contents.get(t.Space).Rows < bundledFrom {
		return b, t.Indexes
	}
	for i, index := range t.Indexes {
		if index.Plain() && !index.By.Multiple() && a.Chores.index(index.Space).done() {
			b.indexes = append(b.indexes, &t.Indexes[i])
		} else {
			others = append(others, index)
		}
	}
	return b, others
}

func (b *bundler) add(key model.Key, row model.Row) {
	for _, index := range b.indexes {
		entry, joins := index.By.AppendKey(areaIndex.appendKey(b.buffer, index.Space, nil), row)
		if joins {
			entry = append(entry, key...)
			b.entries, b.buffer = append(b.entries, entry[len(b.buffer):]), entry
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

// nextBundles gives the entries of a page of bundles, and the first entry of the bundle after those, if there is one.
func nextBundles(db pebble.Reader, t *Table, bundled Bundled) (entries [][]byte, next model.Key, err error) {
	var runs []*pebble.Iterator
	for run := range bundled.Runs {
		prefix := runPrefix(t, run)
		iter, failure := db.NewIter(&pebble.IterOptions{LowerBound: slices.Concat(prefix, bundled.From), UpperBound: prefixEnd(prefix)})
		if failure != nil {
			return nil, nil, failure
		}
		defer func() { err = errors.Join(err, iter.Close()) }()
		if iter.First() {
			runs = append(runs, iter)
		}
	}
	start := len(runPrefix(t, 0))
	for size := 0; len(runs) > 0; {
		least := slices.MinFunc(runs, func(a, b *pebble.Iterator) int { return bytes.Compare(a.Key()[start:], b.Key()[start:]) })
		if size >= spillBytes {
			return entries, bytes.Clone(least.Key()[start:]), nil
		}
		value, failure := least.ValueAndErr()
		if failure != nil {
			return nil, nil, failure
		}
		size += len(value)
		for bundle := bytes.Clone(value); len(bundle) > 0; {
			length, n := binary.Uvarint(bundle)
			entries, bundle = append(entries, bundle[n:][:length]), bundle[n+int(length):]
		}
		if !least.Next() {
			runs = slices.DeleteFunc(runs, func(iter *pebble.Iterator) bool { return iter == least })
		}
	}
	return entries, nil, nil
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
