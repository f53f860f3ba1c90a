package replication

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"waldex/internal/model"
)

// errCatalogMoved means that a query names something newer than the snapshot in which it is looked up.
var errCatalogMoved = errors.New("the schema changed while a query was being examined; try again")

// parseTree has Postgres print how it parses sql, with every name resolved. Unlike a
// temporary view, that needs no privilege and writes nothing, and unlike EXPLAIN it
// leaves out nothing that today's statistics make needless. The server logs the tree
// too, so it is asked for seldom. The result is empty if the server prints none.
func parseTree(ctx context.Context, conn *pgconn.PgConn, sql string) (tree string, err error) {
	const printing = "SET LOCAL client_min_messages = log; SET LOCAL debug_pretty_print = off; SET LOCAL debug_print_parse = on"
	if err := conn.Exec(ctx, printing).Close(); err != nil {
		return "", err
	}
	conn.Frontend().SendParse(&pgproto3.Parse{Query: sql})
	conn.Frontend().SendSync(&pgproto3.Sync{})
	if err := conn.Frontend().Flush(); err != nil {
		return "", err
	}
	var refusal error
	for {
		message, err := conn.ReceiveMessage(ctx)
		if err != nil {
			return "", err
		}
		switch message := message.(type) {
		case *pgproto3.NoticeResponse:
			if tree == "" && strings.HasPrefix(message.Detail, "{QUERY") {
				tree = message.Detail
			}
		case *pgproto3.ErrorResponse:
			refusal = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.ReadyForQuery:
			if refusal != nil {
				return "", refusal
			}
			return tree, conn.Exec(ctx, "SET LOCAL debug_print_parse = off").Close()
		}
	}
}

// readRelation is a relation that a query names.
type readRelation struct {
	Name string
	// Table is the root of a partition's tree, and otherwise the relation itself.
	Table model.OID
	// Columns are by number from 1, and empty where one was dropped.
	Columns []string
	// View is the tree of one of the user's views.
	View string
}

const readRelationSQL = `
SELECT json_build_object(
	'Name', c.oid::regclass::text, 'Table', coalesce(pg_partition_root(c.oid)::oid, c.oid)::int8,
	'Columns', ARRAY(SELECT CASE WHEN attisdropped THEN '' ELSE attname::text END
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
	'View', (SELECT ev_action::text FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '1' AND relkind = 'v' AND c.oid >= 16384))
FROM pg_class c WHERE c.oid = $1`

// calledFunction is a function that a query calls.
type calledFunction struct {
	Name, Language, Volatility, Extension string
	Arguments                             int
	// Body is the tree of a function in standard SQL, and Source the text of any other.
	Body, Source string
	// Defaults is the tree of its arguments' defaults.
	Defaults string
	// NamesTable is set if Source seems to select from a relation.
	NamesTable bool
	// Steps are the functions that make up an aggregate.
	Steps []model.OID
}

const calledFunctionSQL = `
SELECT json_build_object(
	'Name', proname, 'Language', lanname, 'Volatility', provolatile, 'Arguments', pronargs,
	'Body', prosqlbody::text, 'Source', prosrc, 'Defaults', proargdefaults::text,
	'Extension', (SELECT extname FROM pg_depend d JOIN pg_extension e ON e.oid = refobjid
		WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'),
	'NamesTable', EXISTS (
		SELECT FROM regexp_matches(prosrc, '\m(?:from|join)\s+(?:only\s+)?(?:[\w"]+\.)?"?(\w+)', 'gi') AS word
		JOIN pg_class c ON relname IN (word[1]::name, lower(word[1])::name) AND relkind IN ('r', 'p', 'v', 'm', 'f') AND c.oid >= 16384),
	'Steps', (SELECT array_remove(ARRAY[aggtransfn::oid::int8, aggfinalfn::oid::int8], 0::int8) FROM pg_aggregate WHERE aggfnoid = p.oid))
FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid = $1`

const isEqualitySQL = `SELECT to_json(oprname = '=') FROM pg_operator WHERE oid = $1`

// namesakesSQL changes when a query that names the relations $1 and the functions $2 may
// have come to read something else: one was redefined, or another has taken its name.
const namesakesSQL = `
SELECT concat(current_schemas(true),
	ARRAY(SELECT concat_ws(' ', c.oid, relname, relnamespace::regnamespace, relkind, pg_partition_root(c.oid)::oid,
			(SELECT r.xmin FROM pg_rewrite r WHERE ev_class = c.oid AND ev_type = '1'),
			ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum))
		FROM pg_class c WHERE relname = ANY (ARRAY(SELECT relname FROM pg_class WHERE oid = ANY ($1::oid[]))) AND relpersistence <> 't'
		ORDER BY c.oid),
	ARRAY(SELECT concat_ws(' ', p.oid, p.xmin, pronamespace::regnamespace)
		FROM pg_proc p WHERE proname = ANY (ARRAY(SELECT proname FROM pg_proc WHERE oid = ANY ($2::oid[]))) AND p.oid >= 16384
		ORDER BY p.oid))`

func oneValue(ctx context.Context, conn *pgconn.PgConn, sql string, args ...string) ([]byte, error) {
	result := conn.ExecParams(ctx, sql, parameters(args), nil, nil, nil).Read()
	switch {
	case result.Err != nil:
		return nil, result.Err
	case len(result.Rows) == 0:
		return nil, errCatalogMoved
	}
	return result.Rows[0][0], nil
}

func namesakes(ctx context.Context, conn *pgconn.PgConn, relations, functions []model.OID) (string, error) {
	array := func(oids []model.OID) string {
		return strings.NewReplacer("[", "{", "]", "}", " ", ",").Replace(fmt.Sprint(oids))
	}
	facts, err := oneValue(ctx, conn, namesakesSQL, array(relations), array(functions))
	return digest(string(facts)), err
}

// lookUp reads the JSON that sql gives for an OID, once. After a failure it gives zero values.
func lookUp[T any](e *examiner, known map[model.OID]*T, sql string, oid model.OID) *T {
	if known[oid] != nil {
		return known[oid]
	}
	known[oid] = new(T)
	if e.err != nil {
		return known[oid]
	}
	var value []byte
	value, e.err = oneValue(e.ctx, e.conn, sql, fmt.Sprint(oid))
	if e.err == nil {
		e.err = json.Unmarshal(value, known[oid])
	}
	return known[oid]
}
