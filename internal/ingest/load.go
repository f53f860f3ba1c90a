package ingest

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

const (
	// A chunk is one short transaction on the database, and costs one fence.
	chunkRows  = 20_000
	chunkBytes = 1 << 20
	// chunksInMemory is for all of a source's tables together. A small one takes its share of that once it is read.
	chunksInMemory = 3
	// mostLoads is how many of a source's loads are under way at a time. They share their fences.
	mostLoads = 128
	// lackingRows is how many rows are read again by key at a time. They have
	// TOAST values, so they are large.
	lackingRows = 16
)

func (s *source) wantedLoads(state *raftstate.State) []raftstate.LoadID {
	var loads []raftstate.LoadID
	for _, t := range state.Tables {
		if s.wantsLoad(state, t) {
			loads = append(loads, raftstate.LoadID{Table: t.Schema.ID, Load: state.Load(t).ID})
		}
		if len(loads) == mostLoads {
			break
		}
	}
	return loads
}

func (s *source) wantsLoad(state *raftstate.State, t *raftstate.Table) bool {
	return state.AwaitsLoad(t) && t.Schema.ID.Source == s.name && !t.Lost
}

// loader reads one table beside the stream.
type loader struct {
	*source
	connection *connection
	id         raftstate.LoadID
	// table and progress are as of the last refresh.
	table    *raftstate.Table
	progress raftstate.Load
	held     worker.Task
}

// load takes a table's load from wherever the log has it to its end.
func (s *source) load(ctx context.Context, c *connection, id raftstate.LoadID) {
	l := &loader{source: s, connection: c, id: id}
	if l.refresh() != nil {
		return
	}
	s.loads.Add(1)
	defer s.loads.Add(-1)
	subject := "loading table " + l.table.Schema.String()
	l.held = worker.Task{
		Tenant: l.table.Tenant(), Subject: subject, Code: "load_waiting", Health: model.Degraded,
		Fix: "The load goes on by itself afterwards. If that is a transaction that was left open, end it.",
	}
	failed := worker.Task{
		Table: l.table.Schema.ID, Tenant: l.table.Tenant(), Subject: subject, Code: "load_failed", Health: model.Stalled,
		Fix: "waldex keeps trying, and goes on from the last chunk. A lock on the table, as from a migration, holds it up.",
	}
	switch {
	case l.progress.Phase != raftstate.Wanted:
	case l.progress.Region != nil:
		s.term.Logger.Info("reading the partitions that changed", "table", l.table.Schema.String())
	case !l.progress.Fresh || l.table.Feeds():
		s.term.Logger.Warn("reading a table again", "table", l.table.Schema.String(), "reason", l.progress.Reason)
	}
	s.term.Retry(ctx, failed, func(ctx context.Context) error {
		defer s.term.Problems.Clear(l.held)
		err := l.run(ctx, func() { s.term.Problems.Clear(failed) })
		if errors.Is(err, replication.ErrTableChanged) {
			err = errors.Join(err, s.review(ctx))
		}
		return err
	})
}

func (l *loader) refresh() error {
	state := l.term.State()
	l.table = state.Table(l.id.Table)
	if l.table == nil || state.Load(l.table).ID != l.id.Load {
		return raftstate.ErrStale
	}
	l.progress = state.Load(l.table)
	return nil
}

func (l *loader) run(ctx context.Context, moved func()) error {
	for ctx.Err() == nil {
		err := l.refresh()
		switch {
		case err != nil:
			return nil //nolint:nilerr // It has ended, or must start again under another id.
		case l.progress.Phase == raftstate.Wanted:
			err = l.begin(ctx)
		case l.progress.Phase == raftstate.Reading && l.table.Schema.Keyless:
			err = l.readKeyless(ctx, moved)
		case l.progress.Phase == raftstate.Reading:
			err = l.read(ctx, moved)
		default:
			err = l.sweep(ctx)
		}
		if err != nil {
			return err
		}
		moved()
	}
	return ctx.Err()
}

// begin starts the load at a fence, before which the table was published and
// described as it is.
func (l *loader) begin(ctx context.Context) error {
	if l.id.Load > l.reviewed.Load() {
		if err := l.review(ctx); err != nil {
			return err
		}
	}
	if !l.connection.serves(l.id) {
		return l.renew(ctx)
	} else if firstOfTenant(l.table, l.progress) {
		return l.beginTogether(ctx)
	}
	fence, err := l.passFence(ctx)
	if err != nil {
		return err
	}
	return l.term.Propose(&raftstate.StartLoad{LoadID: l.id, Fence: fence})
}

// awaitVisible waits until reads see every commit so far, and gives the position that
// a replica must reach for the same.
func (l *loader) awaitVisible(ctx context.Context) (model.LSN, error) {
	defer l.term.Problems.Clear(l.held)
	if err := l.waiting.Do(ctx, func() error { return l.db.AwaitVisible(ctx, l.term.Problems.Waiting(l.held)) }); err != nil {
		return 0, err
	}
	return l.passFence(ctx)
}

// read reads and fences the next chunk while the one before enters the log.
func (l *loader) read(ctx context.Context, moved func()) error {
	replayed, err := l.awaitBegun(ctx)
	if err != nil {
		return err
	}
	// Most tables of tenants are read in one chunk, which an estimate would cost as much as.
	estimated := !firstOfTenant(l.table, l.progress)
	if estimated {
		l.estimate(ctx)
	}
	request := replication.ChunkRequest{
		Table: l.table.Schema, Columns: l.table.Columns, Region: l.progress.Region, OnlyDescribed: true, After: l.progress.After,
		Rows: chunkRows, Bytes: chunkBytes, Replayed: replayed, Waiting: l.term.Problems.Waiting(l.held),
	}
	entering, ctx := errgroup.WithContext(ctx)
	entering.SetLimit(1)
	for done := false; !done; {
		if err := l.chunks.Acquire(ctx, chunkBytes); err != nil {
			return errors.Join(err, entering.Wait())
		}
		rows := l.newRows(l.progress.Began, true)
		chunk, err := l.db.ReadChunk(ctx, request, rows.add)
		held := int64(chunkBytes)
		if chunk.Done && len(rows.entries) == 1 {
			held = int64(min(cap(rows.entries[0].Rows), chunkBytes))
		}
		l.chunks.Release(chunkBytes - held)
		var fence model.LSN
		l.term.Problems.Clear(l.held)
		if held < chunkBytes {
			l.gather(ctx)
		} else if !estimated {
			estimated = true
			l.estimate(ctx)
		}
		if err == nil {
			fence, err = l.passFence(ctx)
		}
		if err != nil {
			l.chunks.Release(held)
			return errors.Join(entering.Wait(), err)
		}
		l.meters.Loaded(l.name).Add(float64(rows.count))
		last := rows.entries[len(rows.entries)-1]
		last.After, last.Last, last.Sweeps = chunk.Last, chunk.Done, firstOfTenant(l.table, l.progress)
		request.After, done = chunk.Last, chunk.Done
		entering.Go(func() error {
			defer l.chunks.Release(held)
			moved()
			return l.enter(ctx, rows.entries, fence)
		})
	}
	return entering.Wait()
}

func (l *loader) estimate(ctx context.Context) {
	var rows int64
	if l.progress.Region == nil {
		rows = l.db.Estimate(ctx, l.table.Schema)
	}
	l.estimates.Store(l.id.Table, rows)
}

// enter proposes what was read. The stream must have passed a fence from after
// the read, and so have every commit that the read saw.
func (l *loader) enter(ctx context.Context, entries []*raftstate.Chunk, fence model.LSN) (err error) {
	for i := 0; i < len(entries) && err == nil; i++ {
		entries[i].Fence = fence
		if err = ctx.Err(); err == nil {
			err = l.term.Propose(entries[i])
		}
	}
	return err
}

// sweep reads again some rows that lack values, or else lets the store go on to
// the end of the load.
func (l *loader) sweep(ctx context.Context) error {
	view, err := l.term.View()
	if err != nil {
		return err
	}
	keys, err := view.Lacking(l.table, 64*lackingRows)
	stored := view.Sources[l.name]
	view.Close()
	if err != nil {
		return err
	} else if stored == nil {
		return raftstate.ErrStale
	} else if keys == nil {
		return l.term.Propose(&raftstate.Sweep{LoadID: l.id})
	}
	replayed, err := l.awaitVisible(ctx)
	for some := range slices.Chunk(keys, lackingRows) {
		rows := l.newRows(stored.Commit.End, false)
		if err == nil {
			err = l.db.ReadKeys(ctx, l.table.Schema, l.table.Columns, some, replayed, l.term.Problems.Waiting(l.held), rows.add)
		}
		var fence model.LSN
		if err == nil {
			fence, err = l.passFence(ctx)
		}
		if err == nil {
			err = l.enter(ctx, rows.entries, fence)
		}
	}
	return err
}
