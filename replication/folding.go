package replication

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
)

// foldings has the model.Folding of each database in each run of its server, since
// only a restart changes a server's libraries.
var foldings sync.Map

// readFolding finds how citext folds case, which is by the database's default collation
// whatever a column's own.
func (s *Source) readFolding(ctx context.Context, conn *pgconn.PgConn) (model.Folding, error) {
	row, err := lastRow(ctx, conn, "SELECT concat_ws(' ', oid, pg_postmaster_start_time()) FROM pg_database WHERE datname = current_database()")
	if err != nil {
		return model.Folding{}, err
	}
	if known, found := foldings.Load(row[0]); found {
		return known.(model.Folding), nil
	}
	folding, err := model.LearnFolding(s.charsetOf(conn).alphabet(), func(text string) (string, error) {
		result := conn.ExecParams(ctx, "SELECT pg_catalog.lower($1::pg_catalog.text)", [][]byte{[]byte(text)}, nil, nil, nil).Read()
		if result.Err != nil {
			return "", result.Err
		}
		return string(result.Rows[0][0]), nil
	})
	if err == nil {
		foldings.Store(row[0], folding)
	}
	return folding, err
}
