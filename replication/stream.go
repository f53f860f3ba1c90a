package replication

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"waldex/internal/model"
)

// pace is how a stream keeps in touch with the server.
type pace struct {
	// status is the longest time between status updates, and the silence after
	// which one asks for a reply.
	status time.Duration
	// probe is the time between looks at the walsender from another session.
	probe   time.Duration
	silence time.Duration
	// senderTimeout is our wal_sender_timeout. A walsender that is skipping a large
	// transaction answers after half of it, which is within the limit of silence.
	senderTimeout time.Duration
}

var normalPace = pace{status: time.Second, probe: 3 * time.Second, silence: 12 * time.Second, senderTimeout: 20 * time.Second}

// The lengths of the headers, with the byte that tells the kind.
const (
	dataHeader      = 25
	keepaliveLength = 18
)

// Message is one pgoutput message, or a keepalive.
type Message struct {
	// Data is valid until the next Receive. It is nil in a keepalive.
	Data []byte
	// WALEnd is set in a keepalive: every commit that ends at or before it has
	// been sent. At first it may be below the slot's confirmed position.
	WALEnd model.LSN
}

// Stream is the slot's changes. One goroutine calls Receive, and any may call
// Confirm and Close.
type Stream struct {
	source *Source
	pace   pace
	conn   net.Conn
	pid    string

	// These belong to the goroutine that calls Receive.
	frontend *pgproto3.Frontend
	failure  error
	canceled <-chan struct{}
	unwatch  func() bool
	quiet    time.Duration

	confirmed atomic.Uint64
	wantReply atomic.Bool
	// These are when the walsender was last found too busy to answer, and free to.
	seenBusy, seenFree atomic.Pointer[time.Time]
	wake               chan struct{}

	life       context.Context
	end        context.CancelCauseFunc
	background sync.WaitGroup
}

// Stream starts at the slot's confirmed position, if the URL still leads to the
// server that was inspected. ctx bounds only the start.
func (s *Source) Stream(ctx context.Context, owner Owner, inspected model.Origin) (*Stream, error) {
	stream, err := s.stream(ctx, owner, inspected)
	return stream, s.explain("starting the stream", err)
}

func (s *Source) stream(ctx context.Context, owner Owner, inspected model.Origin) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := s.connectWalsender(ctx, owner.applicationName())
	if err != nil {
		return nil, err
	}
	defer hangUp(conn) // does nothing once hijacked
	system, err := pglogrepl.IdentifySystem(ctx, conn)
	if err != nil {
		return nil, err
	} else if system.SystemID != inspected.SystemID || system.Timeline != inspected.Timeline {
		return nil, errMoved
	}
	// The reader may rest for as long as it likes.
	row, err := lastRow(ctx, conn, "SET tcp_user_timeout = 0; SELECT pg_backend_pid()")
	if err != nil {
		return nil, err
	}
	if err := conn.SyncConn(ctx); err != nil {
		return nil, err
	}
	charset := s.charsetOf(conn)
	// pgconn lets one goroutine use a connection, and status updates need a second.
	raw, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	st := &Stream{source: s, pace: s.pace, conn: raw.Conn, pid: row[0], wake: make(chan struct{}, 1), unwatch: func() bool { return false }}
	st.life, st.end = context.WithCancelCause(context.Background())
	st.frontend = pgproto3.NewFrontend(s.decoding(charset, socket{st}), nil)
	if err := st.start(ctx, charset); err != nil {
		_ = st.conn.Close()
		return nil, err
	}
	// Fences must go to the server that is being streamed from.
	s.forgetConnections()
	s.openStreams.Add(1)
	st.background.Go(st.report)
	st.background.Go(st.probe)
	return st, nil
}

func (st *Stream) start(ctx context.Context, charset *charset) error {
	command := fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL 0/0 (proto_version '1', publication_names %s, messages 'true')",
		quote(st.source.slot), literal(quote(st.source.publication)))
	if charset != nil {
		encoded, _ := charset.encode(nil, []byte(command)) // The publication exists, so its name can be spelt.
		command = string(encoded)
	}
	if err := st.send(&pgproto3.Query{String: command}, callTimeout); err != nil {
		return err
	}
	st.watch(ctx)
	for {
		message, err := st.frontend.Receive()
		if err != nil {
			return err
		}
		switch message := message.(type) {
		case *pgproto3.CopyBothResponse:
			return nil
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(message)
		}
	}
}

// Receive waits for the next message. It may be called again after ctx has
// ended; any other error is final. It allocates nothing while ctx stays the same.
func (st *Stream) Receive(ctx context.Context) (Message, error) {
	if st.failure != nil {
		return Message{}, st.failure
	}
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	st.watch(ctx)
	message, err := st.next()
	switch {
	case err == nil:
		return message, nil
	case errors.Is(err, errInterrupted):
		return Message{}, ctx.Err()
	case st.life.Err() != nil:
		err = context.Cause(st.life)
	}
	// Whatever broke this connection may have left the others silent.
	st.source.forgetConnections()
	st.failure = st.source.explain("streaming", err)
	return Message{}, st.failure
}

func (st *Stream) next() (Message, error) {
	for {
		message, err := st.frontend.Receive()
		if err != nil {
			return Message{}, err
		}
		switch message := message.(type) {
		case *pgproto3.CopyData:
			return st.unwrap(message.Data)
		case *pgproto3.NoticeResponse:
			// Postgres 18 warns and goes on. The text depends on the server's language.
			if message.Routine == "LoadPublications" {
				return Message{}, ErrGap
			}
		case *pgproto3.ErrorResponse:
			if message.Code == undefinedObject && (message.Routine == "get_publication_oid" || message.Routine == "GetPublicationByName") {
				return Message{}, ErrGap
			}
			if cannotSend(message) {
				return Message{}, ErrUnsendable
			}
			return Message{}, pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return Message{}, errShutdown
		}
	}
}

func (st *Stream) unwrap(data []byte) (Message, error) {
	switch {
	case len(data) > dataHeader && data[0] == pglogrepl.XLogDataByteID:
		return Message{Data: data[dataHeader:]}, nil
	case len(data) == keepaliveLength && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		if data[keepaliveLength-1] != 0 {
			st.reportSoon()
		}
		return Message{WALEnd: model.LSN(binary.BigEndian.Uint64(data[1:]))}, nil
	}
	return Message{}, fmt.Errorf("the server sent %d bytes that are neither WAL nor a keepalive", len(data))
}

// watch makes the end of ctx wake a blocked read.
func (st *Stream) watch(ctx context.Context) {
	if done := ctx.Done(); done != st.canceled {
		st.unwatch()
		st.canceled = done
		st.unwatch = context.AfterFunc(ctx, st.interrupt)
	}
}

func (st *Stream) interrupt() { _ = st.conn.SetReadDeadline(time.Now()) }

var (
	errInterrupted = errors.New("interrupted while waiting for the server")
	errShutdown    = errors.New("the server is shutting down")
	errMoved       = errors.New("the URL leads to another server than a moment ago")
	errUnheld      = errors.New("the primary no longer knows this connection")
)

// socket reads from the network, and is where silence is noticed. Only time spent
// waiting counts, so a reader that was away for long raises no alarm.
type socket struct{ *Stream }

func (s socket) Read(buffer []byte) (int, error) {
	for {
		began := time.Now()
		if err := s.conn.SetReadDeadline(began.Add(s.pace.status - s.quiet%s.pace.status)); err != nil {
			return 0, err
		}
		select {
		case <-s.canceled:
			return 0, errInterrupted
		default:
		}
		n, err := s.conn.Read(buffer)
		if n > 0 {
			s.quiet = 0
			return n, nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return 0, err
		}
		// The cap keeps a pause of this process from being blamed on the server.
		s.quiet += min(time.Since(began), 2*s.pace.status)
		if s.quiet >= s.pace.silence && !s.tooBusy() {
			return 0, fmt.Errorf("the server has been silent for %v", s.quiet.Round(time.Second))
		}
		if s.quiet >= s.pace.status {
			s.wantReply.Store(true)
		}
	}
}

// Confirm lets Postgres forget the changes up to lsn. A lower one is ignored.
func (st *Stream) Confirm(lsn model.LSN) {
	for old := st.confirmed.Load(); uint64(lsn) > old; old = st.confirmed.Load() {
		if st.confirmed.CompareAndSwap(old, uint64(lsn)) {
			st.reportSoon()
		}
	}
}

// Close sends the last confirmed position if it can, and ends the session.
func (st *Stream) Close() {
	st.end(net.ErrClosed)
	// A write that is stuck must not hold this up.
	defer time.AfterFunc(250*time.Millisecond, func() { _ = st.conn.Close() }).Stop()
	st.background.Wait()
}
