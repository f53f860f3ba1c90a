package replication

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Snapshot is the primary's tables at one moment, for one goroutine. Postgres
// ends it after a minute without use.
type Snapshot struct {
	source *Source
	conn   *pgconn.PgConn
	// Now is when it began, by the server's clock.
	Now model.Moment
}

// Snapshot begins a read-only transaction.
func (s *Source) Snapshot(ctx context.Context) (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return nil, s.explain("connecting", err)
	}
	// Any join column may be of an extension's type, whose operators must be found.
	const sql = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
		SELECT set_config('search_path', string_agg(DISTINCT extnamespace::regnamespace::text, ', '), true) FROM pg_extension;
		SELECT (extract(epoch FROM pg_catalog.now()) * 1000000)::int8`
	var now int64
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err == nil {
		now, err = strconv.ParseInt(string(results[len(results)-1].Rows[0][0]), 10, 64)
	}
	if err != nil {
		hangUp(conn)
		return nil, s.explain("taking a snapshot", err)
	}
	return &Snapshot{source: s, conn: conn, Now: model.Moment(now)}, nil
}

// Close ends the transaction.
func (s *Snapshot) Close() { hangUp(s.conn) }

// Each visits, in any order, at least the rows that a lookup finds for probe.Values. For a lookup
// by id it visits just those, and the value is the id as a JSON string. visit must not call Each.
func (s *Snapshot) Each(ctx context.Context, table *plan.Table, columns []model.ColumnNum, by *plan.Lookup, probe model.Probe, visit func(values [][]byte) error) error {
	if by.Evaluated() {
		return s.source.explain("reading "+table.String(), s.sift(ctx, table, columns, by, probe, visit))
	}
	rows, err := s.find(ctx, table, columns, by, probe.Values)
	if err != nil {
		return s.source.explain("reading "+table.String(), err)
	}
	for _, row := range rows {
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// sift may have to read the whole table, so it keeps no row.
func (s *Snapshot) sift(ctx context.Context, table *plan.Table, columns []model.ColumnNum, by *plan.Lookup, probe model.Probe, visit func([][]byte) error) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	locked, err := lockTable(ctx, s.conn, table, columns)
	if err != nil {
		return err
	}
	condition, arrays := Sieve(table, by, []model.Probe{probe})
	var params [][]byte
	for _, array := range arrays {
		params = append(params, arrayOf(array))
	}
	return visitRows(s.conn.ExecParams(ctx, locked.selects(columns)+" WHERE "+condition, params, nil, nil, nil), visit)
}

func (s *Snapshot) find(ctx context.Context, table *plan.Table, columns []model.ColumnNum, by *plan.Lookup, values []model.Value) ([][][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	used := slices.Concat(columns, table.Identity)
	for _, column := range by.Columns {
		used = append(used, column.Num)
	}
	if by.ID != nil {
		for _, column := range by.ID.Columns {
			used = append(used, column.Num)
		}
	}
	locked, err := lockTable(ctx, s.conn, table, used)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(values, func(v model.Value) bool { return !v.Joins() }) {
		return nil, nil
	}
	if by.ID == nil || len(values) == 0 {
		return s.matching(ctx, locked.selects(columns), locked.joining(by.Columns, values))
	}
	readings := by.ID.Readings(values[0].Text())
	if len(readings) > plan.MaxReadings {
		return nil, fmt.Errorf("the id can be cut into its columns in more than %d ways", plan.MaxReadings)
	}
	var all [][][]byte
	for _, reading := range readings {
		rows, err := s.matching(ctx, locked.selects(columns), locked.printing(by.ID.Columns, reading))
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// matching finds no row for a value that its column's type cannot hold.
func (s *Snapshot) matching(ctx context.Context, selects string, where condition) ([][][]byte, error) {
	if err := s.conn.Exec(ctx, "SAVEPOINT probe").Close(); err != nil {
		return nil, err
	}
	sql := selects + " WHERE " + strings.Join(append(where.terms, "true"), " AND ")
	result := s.conn.ExecParams(ctx, sql, parameters(where.values), where.types, nil, nil).Read()
	// Only an error in a parameter has a context, which names it.
	if result.Err != nil && (!badValue(result.Err) || serverError(result.Err).Where == "") {
		return nil, result.Err
	}
	return result.Rows, s.conn.Exec(ctx, "ROLLBACK TO probe; RELEASE probe").Close()
}

type condition struct {
	terms, values []string
	types         []uint32
}

// add makes a term of the SQL before and after a parameter. A type of 0 is inferred.
func (c *condition) add(before, after, value string, oid uint32) {
	c.values, c.types = append(c.values, value), append(c.types, oid)
	c.terms = append(c.terms, before+"$"+strconv.Itoa(len(c.values))+after)
}

// joining compares by each column's own equality, which its indexes serve, unless
// the join compares otherwise.
func (t *lockedTable) joining(columns []plan.KeyColumn, values []model.Value) (where condition) {
	for i, value := range values[:min(len(values), len(columns))] {
		key, text := columns[i], value.Text()
		name, of, oid := t.list([]model.ColumnNum{key.Num}), t.Column(key.Num).Type, t.baseTypes[key.Num]
		var before, after string
		if key.Elements {
			before, after = "EXISTS (SELECT FROM unnest("+name+") AS element WHERE ", ")"
			name, of, oid = "element", of.Element, 0
		}
		if of.Class == plan.Integer {
			if number, ok := new(big.Rat).SetString(text); ok && number.IsInt() {
				text = number.RatString() // 1.00 joins 1
			}
		}
		switch {
		case key.Cast.ToDouble():
			where.add(before+name+"::float8 = ", "::float8"+after, text, 0)
		case key.Kind == of.KeyKind():
			where.add(before+name+" = ", after, of.Literal(text), oid)
		case key.Kind == model.PaddedKey:
			where.add(before+"rtrim("+name+"::text) = rtrim(", ")"+after, text, 0)
		default:
			where.add(before+"concat("+name+") = ", after, text, 0)
		}
	}
	return where
}

// printing matches the rows whose columns print as the given texts: by value for
// an index's sake, and by text since 07 is not the id of row 7.
func (t *lockedTable) printing(columns []plan.TextColumn, texts []string) (where condition) {
	for i, column := range columns {
		name := t.list([]model.ColumnNum{column.Num})
		of := t.Column(column.Num).Type
		where.add(name+" = ", "", of.Literal(texts[i]), t.baseTypes[column.Num])
		switch {
		case of.ExtraDecimals != 0: // this session prints it otherwise
		case column.Class == plan.Float: // the id 0 stands for -0 too
		case column.Class == plan.Text || column.Class == plan.Boolean || column.Masked:
			where.add(name+`::text COLLATE "C" = `, "", texts[i], 0)
		default:
			where.add("concat("+name+") = ", "", texts[i], 0)
		}
	}
	return where
}
