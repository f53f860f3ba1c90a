package replication

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// ErrBadValue means that a statement met a value that it cannot cast or turn into JSON.
var ErrBadValue = errors.New("a value does not fit its type")

// A page of a Reading ends at about so many rows or bytes.
const (
	pageRows  = 10_000
	pageBytes = 2 << 20
)

// Reading is some tables at one moment, for one goroutine.
type Reading struct {
	ctx  context.Context
	conn *pgconn.PgConn
	// typeOIDs are the columns' base types, and typeNames those as a cast writes them.
	typeOIDs  map[model.OID]map[model.ColumnNum]uint32
	typeNames map[string]string
	cursors   int
	charset   *charset
}

// readingSQL gives up on a lock well within deadlock_timeout: a migration that
// takes the same tables in another order must not be the one to fail. The search
// path has the operators of extensions' types, and the costs keep the planner from
// scanning a whole table for each batch of keys where it has an index.
const readingSQL = `SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '50ms';
	SET LOCAL cursor_tuple_fraction = 1; SET LOCAL random_page_cost = 0.1; SET LOCAL enable_mergejoin = off;
	SELECT set_config('search_path', string_agg(DISTINCT extnamespace::regnamespace::text, ', '), true) FROM pg_extension`

// Read runs work in one short transaction, in which the tables have the given
// columns as they are described. A replica is read once it has replayed up to after.
func (s *Source) Read(ctx context.Context, tables map[*plan.Table][]model.ColumnNum, after model.LSN,
	waiting func(what string), work func(*Reading) error,
) error {
	err := s.read(ctx, after, waiting, readTimeout, func(ctx context.Context, conn *pgconn.PgConn) error {
		r := &Reading{ctx: ctx, conn: conn, typeOIDs: map[model.OID]map[model.ColumnNum]uint32{}, typeNames: map[string]string{}}
		r.charset = s.charsetOf(conn)
		err := r.begin(tables)
		if err == nil {
			err = work(r)
		}
		if err != nil {
			_ = conn.Exec(ctx, "ROLLBACK").Close() // Otherwise the pool discards the connection.
		}
		return err
	})
	switch code := serverError(err).Code; {
	case badValue(err) || strings.HasPrefix(code, "54"):
		return ErrBadValue
	case code == queryCanceled && ctx.Err() == nil:
		return s.problem("join_timeout", "Index the columns that the definition joins on, and those of its id.",
			"joining a batch of rows was cancelled, or took more than %v", readTimeout)
	}
	return s.explain("joining tables", err)
}

func (r *Reading) begin(tables map[*plan.Table][]model.ColumnNum) error {
	if err := r.conn.Exec(r.ctx, readingSQL).Close(); err != nil {
		return err
	}
	var oids []string
	for table, columns := range tables {
		locked, err := lockTable(r.ctx, r.conn, table, columns)
		if err != nil {
			return err
		}
		r.typeOIDs[table.ID.OID] = locked.baseTypes
		for oid := range maps.Values(locked.baseTypes) {
			oids = append(oids, fmt.Sprint(oid))
		}
	}
	const sql = "SELECT DISTINCT oid, format_type(oid, -1) FROM unnest($1::oid[]) AS oid"
	return visitRows(r.conn.ExecParams(r.ctx, sql, [][]byte{arrayOf(oids)}, nil, nil, nil), func(row [][]byte) error {
		r.typeNames[string(row[0])] = string(row[1])
		return nil
	})
}

// TypeOf gives a column's type as a cast writes it, without domain or modifier.
func (r *Reading) TypeOf(table *plan.Table, column model.ColumnNum) string {
	return r.typeNames[fmt.Sprint(r.typeOIDs[table.ID.OID][column])]
}

// InByteOrder gives SQL that sorts as an expression's text does in UTF-8.
func (r *Reading) InByteOrder(text string) string { return r.charset.inByteOrder(text) }

// Pages runs a statement whose parameters are arrays, and visits its rows a few
// megabytes at a time. visit may keep them, and may call Pages.
func (r *Reading) Pages(sql string, arrays [][]string, visit func(rows [][][]byte) error) error {
	r.cursors++
	cursor := fmt.Sprintf("page%d", r.cursors)
	var params [][]byte
	for _, array := range arrays {
		params = append(params, arrayOf(array))
	}
	if _, err := r.conn.ExecParams(r.ctx, "DECLARE "+cursor+" NO SCROLL CURSOR FOR "+sql, params, nil, nil, nil).Close(); err != nil {
		return err
	}
	var page [][][]byte
	for size, wanted := 0, firstPage; ; {
		fetched := r.conn.ExecParams(r.ctx, fmt.Sprintf("FETCH %d FROM %s", wanted, cursor), nil, nil, nil, nil).Read()
		if fetched.Err != nil {
			return fetched.Err
		}
		page = append(page, fetched.Rows...)
		if len(fetched.Rows) < wanted {
			break
		}
		for _, row := range fetched.Rows {
			for _, value := range row {
				size += len(value)
			}
		}
		width := size/len(page) + 1
		if size >= pageBytes || len(page) >= pageRows {
			if err := visit(page); err != nil {
				return err
			}
			page, size = nil, 0
		}
		wanted = min(pageRows-len(page), (pageBytes-size)/width+1)
	}
	if err := r.conn.Exec(r.ctx, "CLOSE "+cursor).Close(); err != nil || len(page) == 0 {
		return err
	}
	return visit(page)
}

func arrayOf(texts []string) []byte {
	elements := make([]string, len(texts))
	for i, text := range texts {
		elements[i] = `"` + escapeElement.Replace(text) + `"`
	}
	return []byte("{" + strings.Join(elements, ",") + "}")
}
