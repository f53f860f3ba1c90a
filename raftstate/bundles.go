package raftstate

import (
	"bytes"
	"encoding/binary"
	"slices"

	"waldex/internal/model"
)

// A load brings rows in key order, and their join-index entries in no order. Written as they come,
// these would be compacted again and again. So the entries of each chunk are sorted and cut into
// bundles, each stored as one value under its first entry. Pebble sorts the bundles, which are few,
// and the end of the load unpacks them in that order, which is nearly the entries' own.

// Tests lower these.
var (
	// bundledFrom is the number of rows from which a table's entries are bundled.
	bundledFrom int64 = 10_000
	// A chunk makes at most mostBundles, of at least leastBundle entries each.
	leastBundle = 16
)

const mostBundles = 128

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

func (a *application) writeBundles(t *Table, entries [][]byte) {
	slices.SortFunc(entries, bytes.Compare)
	var value []byte
	for bundle := range slices.Chunk(entries, max(leastBundle, len(entries)/mostBundles+1)) {
		value = value[:0]
		for _, entry := range bundle {
			value = append(binary.AppendUvarint(value, uint64(len(entry))), entry...)
		}
		a.set(areaBundle.key(t.Space, bundle[0]), value)
		a.Contents.edit(t.Space).Bundled = firstKey
	}
}

// deleteEntry takes an entry out of a plain index, and keeps a bundle from bringing it back.
func (a *application) deleteEntry(index *joinIndex, entry []byte) {
	a.delete(entry)
	if t := a.Layout.Table(index.By.Table); a.Contents.get(t.Space).Bundled != nil {
		a.set(areaVoid.key(t.Space, entry), nil)
	}
}

// unpack writes the entries of a page of a table's bundles.
func (a *application) unpack(t *Table) {
	contents := a.Contents.edit(t.Space)
	from := contents.Bundled
	contents.Bundled = nil
	var page []byte
	a.scan(areaBundle.prefix(uint32(t.Space)), from, func(first, bundle []byte) bool {
		if len(page) >= spillBytes {
			contents.Bundled = bytes.Clone(first)
			return false
		}
		page = append(page, bundle...)
		return true
	})
	var entries [][]byte
	for len(page) > 0 {
		size, n := binary.Uvarint(page)
		entries, page = append(entries, page[n:][:size]), page[n+int(size):]
	}
	slices.SortFunc(entries, bytes.Compare)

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
	if contents.Bundled == nil {
		a.eraseStored(t.bundlePrefixes())
	}
}

func (t *Table) bundlePrefixes() [][]byte {
	return [][]byte{areaBundle.prefix(uint32(t.Space)), areaVoid.prefix(uint32(t.Space))}
}
