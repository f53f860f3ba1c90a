package replication

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"waldex/internal/model"
	"waldex/internal/tick"
)

// statusSpacing is the least time before a status update that Confirm asks for.
const statusSpacing = 20 * time.Millisecond

var postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (st *Stream) reportSoon() {
	select {
	case st.wake <- struct{}{}:
	default:
	}
}

// report sends status updates until the stream ends, and then hangs up. A write
// that fails is left for the reader to notice, after the server's own reason.
func (st *Stream) report() {
	defer func() {
		if st.source.openStreams.Add(-1); st.source.server != nil {
			st.source.forgetConnections()
		}
	}()
	for st.life.Err() == nil && st.sendStatus() == nil {
		sent := time.Now()
		select {
		case <-st.life.Done():
		case <-time.After(tick.Next(st.pace.status)):
		case <-st.wake:
			time.Sleep(statusSpacing - time.Since(sent))
		}
	}
	<-st.life.Done()
	_ = st.sendStatus()
	_ = st.send(&pgproto3.Terminate{}, time.Second)
	_ = st.conn.Close()
}

// sendStatus gives the confirmed position as written, flushed and applied. Until
// there is one it is zero, which Postgres ignores.
func (st *Stream) sendStatus() error {
	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	confirmed := st.confirmed.Load()
	for _, number := range []uint64{confirmed, confirmed, confirmed, uint64(time.Since(postgresEpoch).Microseconds())} {
		status = binary.BigEndian.AppendUint64(status, number)
	}
	var reply byte
	if st.wantReply.Swap(false) {
		reply = 1
	}
	return st.send(&pgproto3.CopyData{Data: append(status, reply)}, time.Hour)
}

func (st *Stream) send(message pgproto3.FrontendMessage, limit time.Duration) error {
	encoded, err := message.Encode(nil)
	if err != nil {
		return err
	}
	if err := st.conn.SetWriteDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	_, err = st.conn.Write(encoded)
	return err
}

// AwaitConfirmed returns once the slot has taken a position that was given to Confirm.
// The next stream then decodes no transaction from before it.
func (st *Stream) AwaitConfirmed(ctx context.Context, lsn model.LSN) error {
	return poll(ctx, 32*time.Millisecond, nil, func() (string, error) {
		var confirmed model.LSN
		err := st.source.call(ctx, "reading the slot", func(ctx context.Context, conn *pgxpool.Conn) (err error) {
			confirmed, err = st.confirmedOn(ctx, conn)
			return err
		})
		if confirmed >= lsn {
			return "", err
		}
		return "the slot to reach " + lsn.String(), err
	})
}

// confirmedOn gives the slot's position. It fails unless conn's server is the one that streams.
func (st *Stream) confirmedOn(ctx context.Context, conn *pgxpool.Conn) (model.LSN, error) {
	const sql = "SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE slot_name = $1 AND active_pid::text = $2"
	var confirmed uint64
	err := conn.QueryRow(ctx, sql, st.source.slot, st.pid).Scan(&confirmed)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, errUnheld
	}
	return model.LSN(confirmed), err
}

// probe learns from another session what the stream cannot say. A walsender that
// is decoding may be silent for long. One that is shutting down waits until all it
// sent is confirmed, which must not keep the database from stopping. And a primary
// may be replaced behind its name while it still runs.
func (st *Stream) probe() {
	const sql = `
		SELECT count(*) > 0, count(*) FILTER (WHERE coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')) > 0
		FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid WHERE slot_name = $1 AND pid::text = $2`
	for {
		select {
		case <-st.life.Done():
			return
		case <-time.After(tick.Next(st.pace.probe)):
		}
		var held, busy bool
		err := st.source.scan(st.life, "watching the walsender", sql, []any{st.source.slot, st.pid}, &held, &busy)
		switch {
		case refusedForNow(err):
			st.end(errShutdown)
		case err != nil:
		case !held:
			st.end(errUnheld)
		case busy:
			st.seenBusy.Store(new(time.Now()))
		default:
			st.seenFree.Store(new(time.Now()))
		}
	}
}

// tooBusy excuses a silence. A walsender that was free at any time during it has
// answered, and the answer was lost.
func (st *Stream) tooBusy() bool {
	within := func(seen *time.Time, span time.Duration) bool { return seen != nil && time.Since(*seen) <= span }
	return within(st.seenBusy.Load(), st.pace.silence) && !within(st.seenFree.Load(), st.pace.silence-2*st.pace.status)
}

// refusedForNow looks through the answers of all of a URL's hosts.
func refusedForNow(err error) bool {
	if several, ok := errors.AsType[interface {
		error
		Unwrap() []error
	}](err); ok {
		return slices.ContainsFunc(several.Unwrap(), refusedForNow)
	}
	return serverError(err).Code == cannotConnectNow
}
