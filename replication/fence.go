package replication

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Fence commits a logical message with the prefix "waldex". The stream is to be
// searched for its content: the position that Aurora returns may be of another scale.
func (s *Source) Fence(ctx context.Context, content string) error {
	return s.call(ctx, "writing a fence", func(ctx context.Context, conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, "SELECT pg_logical_emit_message(true, 'waldex', $1::text)", content)
		return err
	})
}

// AwaitVisible waits for the end of every transaction that has written to this
// database so far. One that is streamed, but waits for a synchronous standby,
// has not ended.
func (s *Source) AwaitVisible(ctx context.Context, waiting func(what string)) error {
	var running []uint32
	err := s.call(ctx, "listing transactions", func(ctx context.Context, conn *pgxpool.Conn) (err error) {
		// A snapshot lists only what began before the last transaction to end.
		if _, err = conn.Exec(ctx, "SELECT pg_current_xact_id()"); err == nil {
			running, err = list[uint32](ctx, conn.Conn(), "SELECT pg_snapshot_xip(pg_current_snapshot())::xid")
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.AwaitCommits(ctx, running, waiting)
}

// runningSQL lists those of $1 that may still write to this database or be
// hidden in it. The snapshot has the older ones and sessions hold the newer.
const runningSQL = `
SELECT json_build_object('XID', x::text::int8, 'PID', a.pid, 'Application', a.application_name, 'Prepared', p.gid)
FROM unnest($1::xid[]) AS x
LEFT JOIN pg_stat_activity a ON a.backend_xid = x
LEFT JOIN pg_prepared_xacts p ON p.transaction = x
WHERE coalesce(coalesce(a.datname, p.database) = current_database(),
	x = ANY (ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())::xid)))
ORDER BY age(x) DESC`

type transaction struct {
	XID                   uint32
	PID                   int32
	Application, Prepared string
}

func (t transaction) String() string {
	switch {
	case t.Prepared != "":
		return fmt.Sprintf("prepared transaction %q", t.Prepared)
	case t.PID != 0:
		return fmt.Sprintf("transaction %d of pid %d (application %q)", t.XID, t.PID, t.Application)
	}
	return fmt.Sprintf("transaction %d", t.XID)
}

// AwaitCommits waits until these recent transactions are no longer running, and
// so are visible to any later read on the primary.
func (s *Source) AwaitCommits(ctx context.Context, xids []uint32, waiting func(what string)) error {
	return s.awaitCommits(ctx, xids, waiting, func(context.Context, *pgxpool.Conn) error { return nil })
}

// AwaitStandbys waits until these streamed transactions have the acknowledgements that
// they asked of synchronous standbys. Postgres streams a commit before that, while a
// failover can still lose it. Any goroutine may call it.
func (st *Stream) AwaitStandbys(ctx context.Context, xids []uint32, waiting func(what string)) error {
	if !st.source.synchronous.Load() {
		return nil
	}
	// On a promoted standby, a transaction that was lost is not running either.
	return st.source.awaitCommits(ctx, xids, waiting, func(ctx context.Context, conn *pgxpool.Conn) error {
		_, err := st.confirmedOn(ctx, conn)
		return err
	})
}

// awaitCommits believes only the answers of a connection that check accepts.
func (s *Source) awaitCommits(ctx context.Context, xids []uint32, waiting func(string), check func(context.Context, *pgxpool.Conn) error) error {
	xids = slices.Clone(xids)
	return poll(ctx, 128*time.Millisecond, waiting, func() (awaited string, err error) {
		if len(xids) == 0 {
			return "", nil
		}
		var running []transaction
		err = s.call(ctx, "listing transactions", func(ctx context.Context, conn *pgxpool.Conn) (err error) {
			running, err = list[transaction](ctx, conn.Conn(), runningSQL, xids)
			if err != nil {
				return err
			}
			return check(ctx, conn)
		})
		if len(running) == 0 {
			return "", err
		}
		xids = xids[:0]
		for _, t := range running {
			xids = append(xids, t.XID)
		}
		return running[0].String() + " to end", err
	})
}
