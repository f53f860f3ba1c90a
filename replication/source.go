package replication

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"waldex/internal/model"
)

const (
	// callTimeout bounds a call that touches no user table.
	callTimeout = 15 * time.Second
	// maxName is the most bytes that Postgres keeps of a name.
	maxName = 63
)

// Config names a database. Only URL is required.
type Config struct {
	Name        string
	URL         string
	ReplicaURL  string
	Slot        string
	Publication string
}

// Source is one database. It is safe for concurrent use.
type Source struct {
	name, slot, publication string

	primary  *pgconn.Config
	pace     pace
	followed atomic.Pointer[model.Origin]
	// strandedAt is where the replica stood when it was found ahead of the primary.
	strandedAt atomic.Pointer[model.LSN]
	// Reads have pools of their own, so that they never hold up a fence.
	control, reads, replica *pgxpool.Pool
	querySlots              chan struct{}
	openStreams             atomic.Int32
	// synchronous is set if the last Check found that commits may wait for a standby.
	synchronous atomic.Bool
	// charsets has a *charset for each encoding but UTF8 that the database has been found in.
	charsets sync.Map
	currency atomic.Pointer[currency]
	// described has the last description of each query's text.
	described sync.Map
	// slotsBySQL has a channel like querySlots for each query's text.
	slotsBySQL sync.Map

	// A source of the file has databases. One of those has a server and a door.
	databases databases
	server    *Source
	door      door
	// anyDatabase is set where the slot may be another database's.
	anyDatabase bool
}

var notInSlotName = regexp.MustCompile(`[^a-z0-9_]`)

// New checks the config. It connects to nothing.
func New(config Config) (*Source, error) {
	s := &Source{name: cmp.Or(config.Name, model.DefaultSource), pace: normalPace, querySlots: make(chan struct{}, maxQueries)}
	primary, err := s.parseURL("url", config.URL)
	if err != nil {
		return nil, err
	}
	s.primary = &primary.ConnConfig.Config
	s.primary.ValidateConnect = s.requirePrimary

	slot := notInSlotName.ReplaceAllString("waldex_"+strings.ToLower(cmp.Or(s.primary.Database, s.primary.User)), "_")
	s.slot = cmp.Or(config.Slot, slot[:min(len(slot), maxName)])
	if len(s.slot) > maxName || notInSlotName.MatchString(s.slot) {
		return nil, s.problem("source_config", "Use at most 63 lower-case letters, digits and underscores.",
			"%q cannot name a replication slot", s.slot)
	}
	s.publication = cmp.Or(config.Publication, s.slot)
	if len(s.publication) > maxName || strings.ContainsRune(s.publication, 0) {
		return nil, s.problem("source_config", "Use at most 63 bytes of text.", "%q cannot name a publication", s.publication)
	}

	if config.ReplicaURL != "" {
		replica, err := s.parseURL("replica_url", config.ReplicaURL)
		if err != nil {
			return nil, err
		}
		s.replica = newPool(replica, maxQueries+2)
	}
	s.control, s.reads = newPool(primary, 4), newPool(primary, maxQueries+2)
	return s, nil
}

func newPool(config *pgxpool.Config, size int32) *pgxpool.Pool {
	config = config.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, 0, 0
	config.MaxConnIdleTime, config.PingTimeout = time.Minute, 2*time.Second
	pool, _ := pgxpool.NewWithConfig(context.Background(), config) // fails only for a size below 1
	return pool
}

// Name is the source's name in the config.
func (s *Source) Name() string { return s.name }

// Slot is the name of the replication slot.
func (s *Source) Slot() string { return s.slot }

// Address names the URL's first host and its database, without credentials.
func (s *Source) Address() string {
	return net.JoinHostPort(s.primary.Host, strconv.Itoa(int(s.primary.Port))) + "/" + cmp.Or(s.primary.Database, s.primary.User)
}

// Close ends the pooled connections, leaving silent ones to time out. Streams
// and snapshots are closed by their owners.
func (s *Source) Close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.databases.close()
		s.control.Close()
		s.reads.Close()
		if s.replica != nil {
			s.replica.Close()
		}
	}()
	select {
	case <-closed:
	case <-time.After(250 * time.Millisecond):
	}
}

// forgetConnections makes the next calls look for the primary anew.
func (s *Source) forgetConnections() {
	s.control.Reset()
	s.reads.Reset()
}

// call runs a short piece of work on the primary.
func (s *Source) call(ctx context.Context, doing string, work func(context.Context, *pgxpool.Conn) error) error {
	return s.explain(doing, use(ctx, s.control, callTimeout, work))
}

// use lends a connection for a limited time. The pool discards one that comes
// back in a transaction or with results unread.
func use(ctx context.Context, pool *pgxpool.Pool, limit time.Duration, work func(context.Context, *pgxpool.Conn) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := pool.Acquire(limited)
	if err != nil {
		return err
	}
	defer conn.Release()
	err = work(limited, conn)
	if err != nil && ctx.Err() == nil && conn.Conn().IsClosed() {
		// The others lead to the same server, which may be the primary no longer.
		pool.Reset()
	}
	return err
}

// scan reads one row from the primary.
func (s *Source) scan(ctx context.Context, doing, sql string, args []any, into ...any) error {
	return s.call(ctx, doing, func(ctx context.Context, conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, sql, args...).Scan(into...)
	})
}

// poll calls try, less and less often, until it has nothing left to wait for.
func poll(ctx context.Context, longestPause time.Duration, waiting func(string), try func() (awaited string, err error)) error {
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		awaited, err := try()
		if err != nil || awaited == "" {
			return err
		}
		if waiting != nil && pause == longestPause {
			waiting(awaited)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", awaited, ctx.Err())
		case <-time.After(pause):
		}
	}
}

// read runs work in a read-only transaction: on the replica, once that has
// replayed up to after, and otherwise on the primary. Each statement has a
// snapshot of its own and the given time.
func (s *Source) read(ctx context.Context, after model.LSN, waiting func(string), limit time.Duration, work func(context.Context, *pgconn.PgConn) error) error {
	transaction := func(ctx context.Context, conn *pgconn.PgConn) error {
		if err := conn.Exec(ctx, fmt.Sprintf("BEGIN READ ONLY; SET LOCAL statement_timeout = %d", limit.Milliseconds())).Close(); err != nil {
			return err
		}
		if err := work(ctx, conn); err != nil {
			return err
		}
		// Unlike COMMIT, this also undoes whatever a user's query has set.
		return conn.Exec(ctx, "ROLLBACK").Close()
	}
	patience := limit + 5*time.Second // lets the server's own time-out speak first
	if s.replica != nil {
		var astray string
		err := poll(ctx, 128*time.Millisecond, waiting, func() (awaited string, err error) {
			astray, err = s.withReplica(ctx, patience, func(ctx context.Context, conn *pgconn.PgConn, replayed model.LSN) error {
				if replayed < after {
					awaited = fmt.Sprintf("the replica to replay up to %s; it is at %s", after, replayed)
					return nil
				}
				return transaction(ctx, conn)
			})
			return awaited, err
		})
		if err != nil || astray == "" {
			return err
		}
	}
	return use(ctx, s.reads, patience, func(ctx context.Context, conn *pgxpool.Conn) error {
		return transaction(ctx, conn.Conn().PgConn())
	})
}
