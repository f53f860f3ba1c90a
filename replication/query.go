package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	// maxQueries is how many of the users' queries run at once on one source.
	maxQueries = 4
	// queryTimeout is well below the 30 seconds after which a page of an index with
	// hard deletes is given up, so that a slow query is reported as one.
	queryTimeout = 20 * time.Second
)

// description is a prepared query and what it reads, or why Postgres refuses it.
type description struct {
	sql       string
	statement *pgconn.StatementDescription
	examined  *examination
	refusal   string
}

// describe prepares and examines each query. That locks its tables, so while a
// migration holds one the last description stands.
func (s *Source) describe(ctx context.Context, conn *pgconn.PgConn, queries []string) ([]description, error) {
	var all []description
	for _, sql := range queries {
		if err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL lock_timeout = '20ms'").Close(); err != nil {
			return nil, err
		}
		stored, _ := s.described.Load(sql)
		last, known := stored.(description)
		next, err := describeQuery(ctx, conn, sql, last.examined)
		switch answer := serverError(err); {
		case err == nil:
			s.described.Store(sql, next)
			all = append(all, next)
		case known && (answer.Code == lockNotAvailable || errors.Is(err, errCatalogMoved)):
			all = append(all, last)
		case next.statement == nil && refusesStatement(answer):
			s.described.Delete(sql)
			all = append(all, description{sql: sql, refusal: answer.Message})
		default:
			return nil, err
		}
		if err := conn.Exec(ctx, "ROLLBACK").Close(); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func describeQuery(ctx context.Context, conn *pgconn.PgConn, sql string, last *examination) (description, error) {
	statement, err := conn.Prepare(ctx, "", sql, nil)
	if err != nil {
		return description{}, err
	}
	examined, err := examine(ctx, conn, sql, last)
	return description{sql: sql, statement: statement, examined: examined}, err
}

// tablesRead lists what the queries read, which the catalog is to describe too.
func tablesRead(queries []description) (oids []model.OID) {
	for _, query := range queries {
		if query.examined == nil {
			continue
		}
		for _, use := range query.examined.reads.Uses {
			oids = append(oids, use.Table)
		}
	}
	return oids
}

func (d description) types() (oids []model.OID) {
	if d.statement == nil {
		return nil
	}
	for _, oid := range d.statement.ParamOIDs {
		oids = append(oids, model.OID(oid))
	}
	for _, field := range d.statement.Fields {
		oids = append(oids, model.OID(field.DataTypeOID))
	}
	return oids
}

func (d description) result(types typeSet) plan.QueryResult {
	if d.statement == nil {
		return plan.QueryResult{Error: d.refusal}
	}
	result := plan.QueryResult{Reads: d.examined.reads}
	if !slices.ContainsFunc(d.statement.ParamOIDs, func(oid uint32) bool { return types.resolve(model.OID(oid)).Class != plan.Array }) {
		result.Arrays = len(d.statement.ParamOIDs)
	}
	for i, field := range d.statement.Fields {
		result.Columns = append(result.Columns, types.column(attribute{
			Num: model.ColumnNum(i + 1), Name: field.Name, Type: model.OID(field.DataTypeOID), Modifier: field.TypeModifier,
		}))
	}
	return result
}

var escapeElement = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Asking is a run of a definition's SQL for some root keys.
type Asking struct {
	Query *plan.Query
	Keys  []model.AskedKey
	// After is the position that a replica must have replayed.
	After   model.LSN
	Waiting func(what string)
	// Attempt gives a reader of the rows for Keys[from:to]. What was read for them before is void.
	Attempt func(from, to int) (visit func(values [][]byte) error)
	// Reject takes a key on which the query fails, in place of its rows. The reason may quote a value.
	Reject func(place int, reason string)
}

// Ask runs the SQL for all of the keys at once. If a row makes it fail, it
// runs it for each half, until the keys that are at fault stand alone.
func (s *Source) Ask(ctx context.Context, a Asking) error {
	failed, err := s.runQuery(ctx, a, a.Keys, a.Attempt(0, len(a.Keys)))
	if failed == nil || err != nil {
		return err
	}
	// A query that fails for no key at all is itself at fault.
	always, err := s.runQuery(ctx, a, nil, func([][]byte) error { return nil })
	switch {
	case err != nil:
		return err
	case always != nil:
		return s.queryFailure(always)
	}
	return s.isolate(ctx, a, 0, len(a.Keys), failed)
}

// isolate takes keys for which the query has failed.
func (s *Source) isolate(ctx context.Context, a Asking, from, to int, failed *pgconn.PgError) error {
	if to-from == 1 {
		a.Reject(from, fmt.Sprintf("the query fails for it: %s (SQLSTATE %s)", failed.Message, failed.Code))
		return nil
	}
	middle := (from + to) / 2
	for _, half := range [][2]int{{from, middle}, {middle, to}} {
		failed, err := s.runQuery(ctx, a, a.Keys[half[0]:half[1]], a.Attempt(half[0], half[1]))
		if failed != nil && err == nil {
			err = s.isolate(ctx, a, half[0], half[1], failed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runQuery gives an error that a row may have caused as failed, and any other as err.
func (s *Source) runQuery(ctx context.Context, a Asking, keys []model.AskedKey, visit func(values [][]byte) error) (failed *pgconn.PgError, err error) {
	q := a.Query
	// One text never takes every slot, so that its hanging holds up no other index.
	own, _ := s.slotsBySQL.LoadOrStore(q.SQL, make(chan struct{}, maxQueries-1))
	for _, slots := range []chan struct{}{own.(chan struct{}), s.querySlots} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	currency, err := s.knownCurrency(ctx)
	if err != nil {
		return nil, err
	}
	var arrays [][]byte
	for place, column := range q.Keys() {
		texts := make([]string, len(keys))
		for i, key := range keys {
			texts[i] = key[place]
		}
		if currency.extraDecimals != 0 && q.Columns[column.Result-1].Type.ExtraDecimals != 0 {
			texts = currency.amounts(texts)
		}
		arrays = append(arrays, arrayOf(texts))
	}
	sameColumn := func(field pgconn.FieldDescription, column plan.Column) bool {
		return field.Name == column.Name && model.OID(field.DataTypeOID) == column.Type.OID
	}
	err = s.read(ctx, a.After, a.Waiting, queryTimeout, func(ctx context.Context, conn *pgconn.PgConn) error {
		if err := currency.use(ctx, conn); err != nil {
			return err
		}
		rows := conn.ExecParams(ctx, q.SQL, arrays, nil, nil, nil)
		if fields := rows.FieldDescriptions(); len(fields) > 0 && !slices.EqualFunc(fields, q.Columns, sameColumn) {
			return s.problem("query_changed", "Restore what the query reads, or apply the definition again.",
				"the query no longer returns the columns and types that its index was built with")
		}
		for rows.NextRow() {
			if err := visit(rows.Values()); err != nil {
				return err
			}
		}
		_, err := rows.Close()
		if answer := serverError(err); causedByValue(answer) {
			// Ending the transaction here keeps the connection for the next attempt.
			failed = answer
			return nil
		}
		return s.queryFailure(err)
	})
	return failed, s.explain("running a query", err)
}

// causedByValue tells an error that a row can cause from one of the statement,
// the privileges, the server or concurrent work.
func causedByValue(answer *pgconn.PgError) bool {
	if !refusesStatement(answer) || answer.Code == insufficientPrivilege {
		return false
	}
	switch answer.Code[:2] {
	// No CASE fits; too many rows; a bad value; a domain's check; a routine's own error; a limit on size; PL/pgSQL's.
	case "20", "21", "22", "23", "2F", "38", "39", "54", "P0":
		return true
	case "25", "55": // the state of the transaction, or of an object
		return false
	}
	// to_tsquery calls a bad value a syntax error, which unlike SQL's has no position. PostGIS raises all through pg_error.
	return answer.Routine == "exec_stmt_raise" || answer.Routine == "pg_error" ||
		answer.Code == syntaxError && answer.Position == 0 && answer.InternalQuery == ""
}

// queryFailure keeps the server's message only where it cannot quote a value.
func (s *Source) queryFailure(err error) error {
	answer := serverError(err)
	raised := answer.Routine == "exec_stmt_raise"
	switch {
	case answer.Code == queryCanceled && !raised:
		return s.problem("query_timeout", "Run EXPLAIN on it, and add the index that it lacks.",
			"the query was cancelled, or ran for more than %v", queryTimeout)
	case !refusesStatement(answer) && !raised:
		return err
	}
	cause := fmt.Sprintf("SQLSTATE %s (the message may quote a row, and is in the Postgres log)", answer.Code)
	if !raised && (answer.Position > 0 || answer.Code == insufficientPrivilege || answer.Code == readOnlyTransaction) {
		cause = answer.Message
	}
	return s.problem("query_failed", "Correct the query, or what it reads, or the privileges that it lacks.", "the query failed: %s", cause)
}
