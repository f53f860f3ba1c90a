package replication

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const oldestMajor = 14

// pinned goes in the start-up packet, which outranks what the database, the role
// and the URL's options set. Every server old enough to be refused knows these.
var pinned = map[string]string{
	"application_name": "waldex",

	"client_encoding":       "UTF8",
	"timezone":              "UTC",
	"datestyle":             "ISO,MDY",
	"intervalstyle":         "postgres",
	"bytea_output":          "hex",
	"extra_float_digits":    "3",
	"lc_monetary":           "C",
	"quote_all_identifiers": "off",

	"standard_conforming_strings": "on",
	"array_nulls":                 "on",
	// A read that a policy would filter fails instead.
	"row_security": "off",
	// The stream's warning of a missing publication must arrive.
	"client_min_messages":           "warning",
	"default_transaction_isolation": "read committed",
	// A fence is flushed at once, and waits for no standby.
	"synchronous_commit": "local",

	// Long enough for autovacuum to give way, which it does after a second.
	"lock_timeout":                        "2s",
	"statement_timeout":                   "2min",
	"idle_in_transaction_session_timeout": "1min",
	"tcp_keepalives_idle":                 "10",
	"tcp_keepalives_interval":             "5",
	"tcp_keepalives_count":                "3",
}

// prepareSession refuses a server that will not do, and sets what only newer
// ones know.
func (s *Source) prepareSession(ctx context.Context, conn *pgconn.PgConn) error {
	if major(conn) < oldestMajor {
		return s.problem("postgres_version", "Upgrade to Postgres 14 or later.",
			"version %s is too old: it cannot send logical messages through pgoutput", conn.ParameterStatus("server_version"))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// tcp_user_timeout frees the locks of a read whose client has frozen.
	sql := "SET default_transaction_read_only = off; SET idle_session_timeout = 0; SET jit = off; SET tcp_user_timeout = '30s';"
	if major(conn) >= 17 {
		sql = "SET transaction_timeout = 0;" + sql
	}
	row, err := lastRow(ctx, conn, sql+"SELECT current_setting('row_security'), current_setting('extra_float_digits')")
	if err == nil && (row[0] != pinned["row_security"] || row[1] != pinned["extra_float_digits"]) {
		return s.pooler("the session's settings did not reach Postgres")
	}
	return err
}

// connect opens a session outside the pools.
func (s *Source) connect(ctx context.Context, settings map[string]string) (*pgconn.PgConn, error) {
	config := s.primary.Copy()
	addSettings(config, settings)
	if config.RuntimeParams["replication"] != "" {
		config.DialFunc = gathering(config.DialFunc)
	}
	return pgconn.ConnectConfig(ctx, config)
}

var optionEscaper = strings.NewReplacer(`\`, `\\`, " ", `\ `, "\t", "\\\t", "\n", "\\\n", "\r", "\\\r")

// addSettings puts settings in the start-up packet, where they outrank those that it
// has. They go in options, since some proxies, such as Neon's, drop other parameters.
func addSettings(config *pgconn.Config, settings map[string]string) {
	options := config.RuntimeParams["options"]
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		switch name {
		case "replication", "application_name": // A proxy passes these on, and may fill in the second.
			config.RuntimeParams[name] = settings[name]
		default:
			options += " -c " + name + "=" + optionEscaper.Replace(settings[name])
		}
	}
	config.RuntimeParams["options"] = strings.TrimLeft(options, " ")
}

// connectWalsender opens a replication session, which also takes simple SQL.
func (s *Source) connectWalsender(ctx context.Context, applicationName string) (*pgconn.PgConn, error) {
	conn, err := s.connect(ctx, map[string]string{
		"replication":        "database",
		"application_name":   applicationName,
		"statement_timeout":  "0",
		"lock_timeout":       "0",
		"wal_sender_timeout": strconv.FormatInt(s.pace.senderTimeout.Milliseconds(), 10),
	})
	switch refusal := serverError(err); refusal.Code {
	case insufficientPrivilege:
		role := quote(s.primary.User)
		return nil, s.problem("replication_privilege",
			"ALTER ROLE "+role+" REPLICATION; -- on RDS and Aurora: GRANT rds_replication TO "+role+";",
			"role %s may not open a replication connection: %s", role, refusal.Message)
	case tooManyConnections:
		return nil, s.problem("no_free_sender", s.raise(ctx, "max_wal_senders")+" Or stop another replication client.",
			"there is no room for a replication connection: %s", refusal.Message)
	}
	return conn, err
}

// raise gives the SQL that makes room under a limit which only a restart changes.
func (s *Source) raise(ctx context.Context, limit string) string {
	enough := "<a higher number>"
	_ = s.scan(ctx, "reading "+limit, "SELECT (current_setting($1)::int + 4)::text", []any{limit}, &enough)
	return "ALTER SYSTEM SET " + limit + " = " + enough + "; -- on the standbys first; then restart Postgres."
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}

// lastRow runs simple SQL whose last statement returns one row.
func lastRow(ctx context.Context, conn *pgconn.PgConn, sql string) ([]string, error) {
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(results) == 0 || len(results[len(results)-1].Rows) != 1 {
		return nil, errors.New("the server did not answer with one row")
	}
	return texts(results[len(results)-1].Rows[0]), nil
}

func texts(values [][]byte) []string {
	row := make([]string, len(values))
	for i, value := range values {
		row[i] = string(value)
	}
	return row
}

func major(conn *pgconn.PgConn) int {
	version := conn.ParameterStatus("server_version")
	number, _ := strconv.Atoi(strings.TrimSuffix(version, strings.TrimLeft(version, "0123456789")))
	return number
}

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

// literal relies on standard_conforming_strings.
func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
