package ingest

import (
	"slices"

	"waldex/decoder"
	"waldex/internal/model"
	"waldex/raftstate"
)

// rowWriter cuts the rows of one read into entries.
type rowWriter struct {
	tuples *decoder.Tuples
	// keyAt has the identity's places among the values, for a read by keyset.
	keyAt   []int
	entries []*raftstate.Chunk
	count   int
}

func (l *loader) newRows(sees model.LSN, byKeyset bool) *rowWriter {
	w := &rowWriter{
		tuples:  decoder.NewTuples(l.table.StoredColumns(), l.table.Schema.Identity...),
		entries: []*raftstate.Chunk{{LoadID: l.id, Sees: sees}},
	}
	if byKeyset {
		for _, column := range l.table.Schema.Identity {
			w.keyAt = append(w.keyAt, slices.Index(l.table.Columns, column))
		}
	}
	return w
}

func (w *rowWriter) add(values [][]byte) error {
	w.count++
	entry := w.entries[len(w.entries)-1]
	entry.Rows = entry.Rows.Append(model.Change{Op: model.Insert, New: w.tuples.Row(values)})
	if len(entry.Rows) >= entryBytes {
		for _, at := range w.keyAt {
			entry.After = append(entry.After, string(values[at]))
		}
		next := &raftstate.Chunk{LoadID: entry.LoadID, Sees: entry.Sees, Rows: make(raftstate.Changes, 0, entryBytes+entryBytes/16)}
		w.entries = append(w.entries, next)
	}
	return nil
}
