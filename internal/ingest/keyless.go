package ingest

import (
	"context"

	"waldex/internal/model"
	"waldex/raftstate"
)

// readKeyless reads a table that has no key. Its rows are counted as of one snapshot, so
// a read that was cut short starts again.
func (l *loader) readKeyless(ctx context.Context, moved func()) error {
	if l.progress.Snapshot != nil {
		return l.term.Propose(&raftstate.Reload{Tables: []model.TableID{l.id.Table}, Reason: l.progress.Reason})
	}
	if _, err := l.awaitVisible(ctx); err != nil {
		return err
	}
	l.estimates.Store(l.id.Table, l.db.Estimate(ctx, l.table.Schema))
	last := &raftstate.Chunk{LoadID: l.id, Last: true}
	err := l.db.ReadWhole(ctx, l.table.Schema, l.table.Columns, func(snapshot *model.Snapshot, page [][][]byte) error {
		if last.Snapshot = snapshot; page == nil {
			return nil
		}
		rows := l.newRows(l.progress.Began, false)
		for _, values := range page {
			if err := rows.add(values); err != nil {
				return err
			}
		}
		for _, entry := range rows.entries {
			entry.Snapshot = snapshot
		}
		l.meters.Loaded(l.name).Add(float64(rows.count))
		moved()
		return l.enter(ctx, rows.entries, l.progress.Began)
	})
	if err != nil {
		return err
	}
	fence, err := l.passFence(ctx)
	if err != nil {
		return err
	}
	return l.enter(ctx, []*raftstate.Chunk{last}, fence)
}
