package replication

import (
	"context"
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Sample gives up to n of a table's rows at random, and reads little of a large one.
func (s *Snapshot) Sample(ctx context.Context, table *plan.Table, columns []model.ColumnNum, n int) ([][][]byte, error) {
	// Postgres samples whole pages, so the rows are picked from many more.
	const pickedFrom = 2000
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	locked, err := lockTable(ctx, s.conn, table, slices.Concat(columns, table.Identity))
	for percent := 100.0 / (1 << 21); err == nil; percent *= 8 {
		pages := fmt.Sprintf("TABLESAMPLE SYSTEM (%g)", percent)
		enough := fmt.Sprintf("%g = 100 OR (SELECT count(*) FROM %s %s) >= %d", percent, quote(table.Schema, table.Name), pages, n+pickedFrom)
		sql := fmt.Sprintf("%s %s WHERE %s ORDER BY random() LIMIT %d", locked.selects(columns), pages, enough, n)
		result := s.conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read()
		if err = result.Err; err == nil && (len(result.Rows) == n || percent == 100) {
			return result.Rows, nil
		}
	}
	return nil, s.source.explain("sampling "+table.String(), err)
}
