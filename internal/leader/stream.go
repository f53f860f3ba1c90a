package leader

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"waldex/decoder"
	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/replication"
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
	conn   *replication.Stream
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
	conn, err := s.db.Stream(ctx, s.owner(), state.Sources[s.name].Origin)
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
		s.troubles.clear(sourceTrouble(s.name))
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
	rows := p.Meters.Streamed(p.name)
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
			if open.commit, inside = event.Commit, false; fence || open.count > 0 {
				rows.Add(float64(open.count))
				p.streamed(event.Commit.XID)
				if err = p.enqueue(ctx, open); fence && len(p.fenced) == 0 {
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

// write proposes the pieces, with as many whole transactions in an entry as are
// waiting. A bare position goes the same way as they do, so it is never
// confirmed ahead of the changes before it.
func (p *pipe) write(ctx context.Context, slots *semaphore.Weighted, proposals chan<- proposal) error {
	var (
		held          *piece
		logged, heard model.LSN
		advance       <-chan time.Time
		gathering     = rate.NewLimiter(entriesPerSecond, burstAllowance)
	)
	// take gives the next piece that is not a position, or nil if none is waiting.
	take := func() *piece {
		for held == nil && len(p.pieces) > 0 {
			held = p.accept(<-p.pieces, &heard)
		}
		next := held
		held = nil
		return next
	}
	for slots.Acquire(ctx, 1) == nil {
		next, due := take(), false
		for next == nil && !due {
			if advance == nil && heard > max(logged, p.place.After) {
				advance = time.After(advanceEvery)
			}
			select {
			case received := <-p.pieces:
				next = p.accept(received, &heard)
			case <-advance:
				advance, due = nil, heard > p.place.After
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		switch {
		case next == nil:
			logged = heard
			proposals <- proposal{wait: p.submit(&raftstate.Advance{Place: p.place, To: heard}), confirm: heard}
		case next.commit.End == 0:
			proposals <- proposal{wait: p.submit(&raftstate.Part{Place: p.place, Number: next.parts, Changes: next.changes})}
		case next.commit.End <= p.place.After:
			// Postgres restarted just before the stream was opened, and the slot fell back.
			// Applying a transaction twice would corrupt kept TOAST values.
			return raftstate.ErrStale
		default:
			entry := &raftstate.Transactions{
				Place: p.place, Parts: next.parts, Large: next.large(), Since: next.commit.Time, Last: next.commit, Changes: next.changes,
			}
			fence, writers := next.fence, next.appendWriter(nil)
			for next.small() && len(entry.Changes) < entryBytes {
				if next = take(); next == nil || !next.small() {
					held = next
					break
				}
				entry.Changes, entry.Last = append(entry.Changes, next.changes...), next.commit
				fence, writers = max(fence, next.fence), next.appendWriter(writers)
			}
			if err := p.awaitStandbys(ctx, writers); err != nil {
				return err
			}
			proposals <- proposal{wait: p.submit(entry), confirm: entry.Last.End, fence: fence}
			if p.place.After = entry.Last.End; next == nil && !hasUrgent(p.Store.State()) {
				p.gather(ctx, gathering.Reserve())
			}
		}
	}
	return ctx.Err()
}

// standbyPatience is how long a commit may wait for a standby before status says so.
const standbyPatience = 2 * time.Second

// awaitStandbys keeps out of the log what a synchronous failover could still undo.
func (p *pipe) awaitStandbys(ctx context.Context, xids []uint32) error {
	at := trouble{
		subject: sourceSubject(p.name), code: "commit_waiting", health: model.Stalled,
		fix: "That commit waits for a synchronous standby, and later changes wait behind it. Start the standby, or take it out of synchronous_standby_names.",
	}
	defer p.troubles.clear(at)
	began := time.Now()
	return p.conn.AwaitStandbys(ctx, xids, func(what string) {
		if time.Since(began) > standbyPatience {
			p.troubles.waiting(at)(what)
		}
	})
}

// gather lets changes pile up until the next entry's turn, or until a fence comes.
func (p *pipe) gather(ctx context.Context, turn *rate.Reservation) {
	select {
	case <-time.After(turn.Delay()):
	case <-p.fenced:
		turn.Cancel()
	case <-ctx.Done():
	}
}

// hasUrgent reports whether any change may be one that must wait for no timer.
func hasUrgent(state *raftstate.State) bool {
	return slices.ContainsFunc(state.Generations, func(g *raftstate.Generation) bool { return len(g.Definition.Urgent) > 0 })
}

// accept frees a piece's room. It gives nil for a position, which goes to heard.
func (p *pipe) accept(next piece, heard *model.LSN) *piece {
	p.room.Release(next.weight())
	if next.changes == nil && next.commit.End == 0 {
		*heard = max(*heard, next.position)
		return nil
	}
	return &next
}
