package replication

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// momentSQL gives the transaction's snapshot, unless the table was rewritten between that and its lock, and so looks empty.
const momentSQL = `
SELECT json_build_object('next', pg_snapshot_xmax(s)::xid::text::int8, 'running', ARRAY(SELECT pg_snapshot_xip(s)::xid::text::int8))
FROM pg_current_snapshot() s, pg_class WHERE oid = %d AND relfilenode = pg_relation_filenode(oid)`

const waitersSQL = `
SELECT FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()
WHERE relation = %d AND mode = 'AccessExclusiveLock' AND NOT granted LIMIT 1`

var errGaveWay = errors.New("another session waits to lock the table, so the read gave way and starts again")

// ReadWhole visits all rows of a table, a few megabytes at a time, in one transaction on the
// primary. It is for a table with no key to go on from. It ends as soon as a migration waits for it,
// since the application would wait behind that. The first visit has no rows.
func (s *Source) ReadWhole(ctx context.Context, table *plan.Table, columns []model.ColumnNum, visit func(*model.Snapshot, [][][]byte) error) error {
	transaction, err := s.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer transaction.Close()
	return s.explain("reading "+table.String(), readWhole(ctx, transaction.conn, table, columns, visit))
}

func readWhole(ctx context.Context, conn *pgconn.PgConn, table *plan.Table, columns []model.ColumnNum, visit func(*model.Snapshot, [][][]byte) error) error {
	locked, err := lockTable(ctx, conn, table, columns)
	if err != nil {
		return err
	}
	each := func(sql string, visit func([][]byte) error) error {
		return visitRows(conn.ExecParams(ctx, fmt.Sprintf(sql, table.ID.OID), nil, nil, nil, nil), visit)
	}
	var snapshot *model.Snapshot
	if err := each(momentSQL, func(row [][]byte) error { return json.Unmarshal(row[0], &snapshot) }); err != nil {
		return err
	} else if snapshot == nil {
		return ErrTableChanged
	}
	if err := visit(snapshot, nil); err != nil {
		return err
	}
	reading := &Reading{ctx: ctx, conn: conn}
	return reading.Pages(locked.loads(columns), nil, func(rows [][][]byte) error {
		if err := each(waitersSQL, func([][]byte) error { return errGaveWay }); err != nil {
			return err
		}
		return visit(snapshot, rows)
	})
}
