package ingest

import (
	"bytes"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"waldex/decoder"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

const (
	// entryBytes is the size at which an entry of rows is full.
	entryBytes = 192 << 10
	// queueBytes bounds what has been read and not yet proposed.
	queueBytes = 2 << 20
	// entriesInFlight lets one entry be written while another is applied. Whatever
	// arrives meanwhile shares the next entry, and its fsync.
	entriesInFlight = 2
	// largeTransaction is the changes above which marks take the bulk lane.
	largeTransaction = 5000
	// advanceEvery limits the entries that only move the slot on.
	advanceEvery = time.Second
	// entriesPerSecond limits those that are not full, since each costs every member an
	// fsync and OpenSearch a request. Only a steady flow waits for that: burstAllowance
	// at a time go at once.
	entriesPerSecond = 40
	burstAllowance   = 10
)

// errForked says that the stream differs from what was stored of it.
var errForked = errors.New("the last stored commit did not come again")

// piece is a step of the stream: a whole transaction, a part of a large one, the
// end of that, or only a position.
type piece struct {
	changes raftstate.Changes
	// parts counts those of the transaction before this piece.
	parts int
	// commit is zero on a part.
	commit model.Commit
	// count is the transaction's changes so far.
	count int
	// fence is the number of the transaction's fence, if it has one of ours.
	fence uint64
	// position is set alone.
	position model.LSN
}

func (p piece) large() bool { return p.count > largeTransaction }

// small reports whether the piece may share an entry with others.
func (p piece) small() bool { return p.parts == 0 && p.commit.End != 0 && !p.large() }

// appendWriter adds the transaction's id, unless it is only a fence.
func (p piece) appendWriter(xids []uint32) []uint32 {
	if p.count == 0 {
		return xids
	}
	return append(xids, p.commit.XID)
}

func (p piece) weight() int64 { return int64(min(len(p.changes), queueBytes)) }

// pipe carries one connection's stream into the log.
type pipe struct {
	*source
	conn   Stream
	pieces chan piece
	room   *semaphore.Weighted
	place  raftstate.Place
	// fenced says that a fence is among the pieces. Something waits for it.
	fenced chan struct{}
}

// proposal is an entry on its way, and what may be confirmed once it is in.
type proposal struct {
	wait    func() error
	confirm model.LSN
	// fence is the highest number of our fences in it.
	fence uint64
}

// stream follows the slot until it fails, or must be opened again.
func (s *source) stream(ctx context.Context, state *raftstate.State, c *connection) error {
	var tables []decoder.Table
	for _, t := range state.TablesOf(s.name) {
		if !t.Lost {
			tables = append(tables, decoder.Table{Schema: t.Schema, Columns: t.Columns})
		}
	}
	conn, err := s.db.Open(ctx, s.owner(), state.Sources[s.name].Origin)
	if err != nil {
		return err
	}
	defer conn.Close()
	s.fences.streamOpened()

	stored := state.Sources[s.name]
	p := &pipe{
		source: s, conn: conn, pieces: make(chan piece, 4096), room: semaphore.NewWeighted(queueBytes),
		place: raftstate.Place{Source: s.name, Revision: stored.Revision, After: stored.Commit.End}, fenced: make(chan struct{}, 1),
	}
	proposals, slots := make(chan proposal, entriesInFlight), semaphore.NewWeighted(entriesInFlight)
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error {
		messages := decoder.New(tables)
		if c.slot < stored.Commit.End {
			if err := p.skipTo(ctx, messages, stored.Commit); err != nil {
				return err
			}
			// What was sent again may have left the walsender with a catalog from before a load.
			if c.staleCaches {
				return p.endAfter(ctx, stored.Commit.End)
			}
		}
		s.term.Problems.Clear(worker.SourceTask(s.name))
		return p.read(ctx, messages)
	})
	loops.Go(func() error { return p.renewOnRequest(ctx, c) })
	loops.Go(func() error {
		defer close(proposals)
		return p.write(ctx, slots, proposals)
	})
	loops.Go(func() (err error) {
		// Waiting for every proposal leaves the next session a state that is final.
		for proposed := range proposals {
			if failure := proposed.wait(); failure != nil && err == nil {
				err = failure
				loops.Go(func() error { return failure })
			} else if err == nil && proposed.confirm != 0 {
				conn.Confirm(proposed.confirm)
				if proposed.fence != 0 {
					s.fences.stored(proposed.fence, proposed.confirm)
				}
			}
			slots.Release(1)
		}
		return err
	})
	return loops.Wait()
}

// skipTo passes over what is stored already. The last stored commit must come
// again, or else this is another history that has grown as long.
func (p *pipe) skipTo(ctx context.Context, messages *decoder.Decoder, last model.Commit) error {
	for {
		message, err := p.conn.Receive(ctx)
		if err != nil {
			return err
		}
		if message.Data == nil {
			if message.WALEnd >= last.End {
				return errForked
			}
			continue
		}
		event, err := messages.Decode(message.Data)
		switch {
		case err != nil:
			return err
		case event.Kind != decoder.Commit || event.Commit.End < last.End:
		case event.Commit.End != last.End || event.Commit.XID != last.XID || !event.Commit.Time.Equal(last.Time):
			return errForked
		default:
			p.conn.Confirm(last.End)
			return nil
		}
	}
}

// read cuts the stream into pieces.
func (p *pipe) read(ctx context.Context, messages *decoder.Decoder) error {
	var (
		open          piece
		inside, fence bool
	)
	rows := p.meters.Streamed(p.name)
	for {
		message, err := p.conn.Receive(ctx)
		if err != nil {
			return err
		}
		var event decoder.Event
		if message.Data != nil {
			event, err = messages.Decode(message.Data)
		} else if !inside {
			err = p.enqueue(ctx, piece{position: message.WALEnd})
		}
		switch event.Kind {
		case decoder.Begin:
			open, inside, fence = piece{changes: open.changes[:0]}, true, false
		case decoder.Fence:
			fence, open.fence = true, p.fences.number(event.Content)
		case decoder.Changes:
			open.count += len(event.Changes)
			for _, change := range event.Changes {
				open.changes = open.changes.Append(change)
			}
			if len(open.changes) >= entryBytes {
				err = p.enqueue(ctx, open)
				open = piece{changes: open.changes[:0], parts: open.parts + 1, count: open.count, fence: open.fence}
			}
		case decoder.Commit:
			open.commit, inside = event.Commit, false
			if fence || open.count > 0 {
				rows.Add(float64(open.count))
				p.streamed(event.Commit.XID)
				err = p.enqueue(ctx, open)
				if fence && len(p.fenced) == 0 {
					p.fenced <- struct{}{}
				}
			} else {
				err = p.enqueue(ctx, piece{position: event.Commit.End})
			}
		case decoder.Nothing:
		}
		if err != nil {
			return err
		}
	}
}

func (p *pipe) enqueue(ctx context.Context, next piece) error {
	if err := p.room.Acquire(ctx, next.weight()); err != nil {
		return err
	}
	next.changes = bytes.Clone(next.changes)
	select {
	case p.pieces <- next:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
