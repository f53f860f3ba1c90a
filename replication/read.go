package replication

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	readTimeout = time.Minute
	// firstPage is how many rows are read to learn their width.
	firstPage = 32
	// maxDiscard is how many bytes past a full chunk are worth reading to keep
	// the connection.
	maxDiscard = 8 << 20
)

// ChunkRequest asks for the next rows of a table, in the order of its identity.
type ChunkRequest struct {
	Table   *plan.Table
	Columns []model.ColumnNum
	// Region has the rows to read, or is nil for all.
	Region plan.Region
	// OnlyDescribed makes it ErrTableChanged if the table has a partition that Table lacks.
	OnlyDescribed bool
	// After is the Last of the chunk before, and nil at first.
	After []string
	// The chunk ends at Rows rows, or with the row that takes it to Bytes. Both
	// must be positive.
	Rows, Bytes int
	// Replayed is the position that a replica must have reached.
	Replayed model.LSN
	Waiting  func(what string)
}

// Chunk says where a read ended.
type Chunk struct {
	// Last is the identity of the last row so far, as Postgres text.
	Last []string
	Done bool
}

// errAbandoned ends a read that has all it needs while much is still coming.
var errAbandoned = errors.New("abandoned")

// ReadChunk visits the rows of one chunk, in a transaction of its own. After an
// error, the rows visited are to be thrown away.
func (s *Source) ReadChunk(ctx context.Context, request ChunkRequest, visit func(values [][]byte) error) (Chunk, error) {
	if request.Rows < 1 || request.Bytes < 1 {
		return Chunk{}, errors.New("a chunk needs room for a row")
	}
	reader := chunkReader{ChunkRequest: request, visit: visit}
	err := s.read(ctx, request.Replayed, request.Waiting, readTimeout, reader.read)
	if err != nil && !errors.Is(err, errAbandoned) {
		return Chunk{}, s.explain("reading "+request.Table.String(), err)
	}
	if reader.rows == 0 {
		return Chunk{Last: request.After, Done: true}, nil
	}
	return Chunk{Last: texts(reader.last), Done: reader.done}, nil
}

// chunkReader reads in pages, each sized by the rows so far, since Postgres
// limits a result by rows alone.
type chunkReader struct {
	ChunkRequest
	visit func([][]byte) error

	// keyAt has the places of the identity's columns in a row.
	keyAt                  []int
	last                   [][]byte
	rows, bytes, discarded int
	done                   bool
}

func (r *chunkReader) read(ctx context.Context, conn *pgconn.PgConn) error {
	table, err := lockTable(ctx, conn, r.Table, slices.Concat(r.Columns, r.Table.Identity))
	if err != nil {
		return err
	}
	selected := slices.Clone(r.Columns)
	var placeholders []string
	var keyTypes []uint32
	for i, num := range r.Table.Identity {
		if !slices.Contains(selected, num) {
			selected = append(selected, num)
		}
		r.keyAt = append(r.keyAt, slices.Index(selected, num))
		placeholders, keyTypes = append(placeholders, "$"+strconv.Itoa(i+1)), append(keyTypes, table.baseTypes[num])
	}
	r.last = make([][]byte, len(r.keyAt))
	key, after, where := table.list(r.Table.Identity), r.After, " WHERE true"
	if r.Region != nil {
		// A new partition has no statistics, so Postgres would expect few rows, and sort them all for each page.
		if err := conn.Exec(ctx, "SET LOCAL enable_sort = off").Close(); err != nil {
			return err
		}
		where = " WHERE " + table.within(r.Region)
	}
	for page := min(firstPage, r.Rows); ; {
		sql, types := table.loads(selected)+where, keyTypes[:min(len(after), len(keyTypes))]
		if len(after) > 0 {
			sql += " AND (" + key + ") > (" + strings.Join(placeholders, ", ") + ")"
		}
		before := r.rows
		rows := conn.ExecParams(ctx, sql+" ORDER BY "+key+" LIMIT "+strconv.Itoa(page), parameters(after), types, nil, nil)
		if err := visitRows(rows, r.take); err != nil {
			return err
		}
		r.done = r.discarded == 0 && r.rows-before < page
		if r.done || r.rows == r.Rows || r.bytes >= r.Bytes {
			break
		}
		page, after = min(r.Rows-r.rows, (r.Bytes-r.bytes)/(r.bytes/r.rows)+1), texts(r.last)
	}
	if r.OnlyDescribed && r.Table.Partitioned {
		return requireKnownPartitions(ctx, conn, r.Table)
	}
	return nil
}

func (r *chunkReader) take(values [][]byte) error {
	size := 1
	for _, value := range values {
		size += len(value)
	}
	if r.bytes >= r.Bytes {
		if r.discarded += size; r.discarded > maxDiscard {
			return errAbandoned
		}
		return nil
	}
	r.rows, r.bytes = r.rows+1, r.bytes+size
	for i, at := range r.keyAt {
		r.last[i] = append(r.last[i][:0], values[at]...)
	}
	return r.visit(values[:len(r.Columns)])
}

// ReadKeys visits, in any order, the rows that have these values in the table's
// Identity. A replica is read once it has replayed up to after.
func (s *Source) ReadKeys(ctx context.Context, table *plan.Table, columns []model.ColumnNum, keys [][]model.Value,
	after model.LSN, waiting func(what string), visit func(values [][]byte) error,
) error {
	records := make([]map[int]json.RawMessage, len(keys))
	for i, key := range keys {
		records[i] = map[int]json.RawMessage{}
		for j, value := range key {
			if of := table.Column(table.Identity[j]).Type; of.ExtraDecimals != 0 {
				value = model.Value(strconv.Quote(of.Literal(value.Text())))
			}
			if value.Joins() {
				records[i][j] = json.RawMessage(value)
			}
		}
	}
	wanted, err := json.Marshal(records)
	if err != nil {
		return fmt.Errorf("a key of %s is not JSON", table)
	}
	err = s.read(ctx, after, waiting, readTimeout, func(ctx context.Context, conn *pgconn.PgConn) error {
		locked, err := lockTable(ctx, conn, table, slices.Concat(columns, table.Identity))
		if err != nil {
			return err
		}
		// jsonb_to_recordset undoes to_jsonb, for arrays and composites too.
		var fields []string
		for i, num := range table.Identity {
			row, err := lastRow(ctx, conn, fmt.Sprintf("SELECT format_type(%d, -1)", locked.baseTypes[num]))
			if err != nil {
				return err
			}
			fields = append(fields, fmt.Sprintf(`"%d" %s`, i, row[0]))
		}
		sql := fmt.Sprintf("%s WHERE (%s) IN (SELECT * FROM jsonb_to_recordset($1) AS wanted(%s))",
			locked.loads(columns), locked.list(table.Identity), strings.Join(fields, ", "))
		return visitRows(conn.ExecParams(ctx, sql, [][]byte{wanted}, nil, nil, nil), visit)
	})
	return s.explain("reading "+table.String(), err)
}

// visitRows leaves the rest unread if visit fails, which costs the connection.
func visitRows(rows *pgconn.ResultReader, visit func([][]byte) error) error {
	for rows.NextRow() {
		if err := visit(rows.Values()); err != nil {
			return err
		}
	}
	_, err := rows.Close()
	if answer := serverError(err); badValue(err) && answer.Code != invalidBytes && answer.Code != untranslatable {
		answer.Message = "a value does not fit its type" // in place of one that quotes it
	}
	return err
}

func badValue(err error) bool { return strings.HasPrefix(serverError(err).Code, "22") }

func parameters(texts []string) [][]byte {
	values := make([][]byte, len(texts))
	for i, text := range texts {
		values[i] = []byte(text)
	}
	return values
}
