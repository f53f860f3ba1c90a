package testenv

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"

	"github.com/jackc/pgx/v5"
)

// DB is one database, reached as the superuser. Each call uses a new session, so a DB is safe for concurrent use
// and outlasts a restart of its server; use Connect for a session that lasts.
type DB struct {
	Name   string
	URL    string
	Server *Postgres
}

// Database makes an empty database on the server that this process's tests share. It is dropped with its slots
// when the test ends. Names of roles and slots are shared with other tests, so take them from Name or [UniqueName].
// A transaction left open here delays the making of a slot in any other test.
func Database(t T) *DB {
	t.Helper()
	pg, err := sharedPostgres()
	Must(t, err)
	db := pg.Database(t)
	t.Cleanup(func() {
		if err := db.drop(); err != nil {
			t.Errorf("drop database %s: %v", db.Name, err)
		}
	})
	return db
}

// usesICU matches SQL that cannot do without it.
var usesICU = regexp.MustCompile(`(?i)provider = icu|COLLATE "[\w-]+-x-icu"`)

// DatabaseFor is [Database], but on a server of its own if the shared one lacks what some SQL needs.
func DatabaseFor(t T, sql string) *DB {
	t.Helper()
	if usesICU.MatchString(sql) && VersionWithICU() != PostgresVersion() {
		return NewPostgres(t, PostgresOptions{Version: VersionWithICU()}).Database(t)
	}
	return Database(t)
}

// Database makes an empty database that lasts as long as the server.
func (pg *Postgres) Database(t T) *DB {
	t.Helper()
	db, err := pg.CreateDatabase(UniqueName("test"))
	Must(t, err)
	return db
}

// CreateDatabase makes an empty database.
func (pg *Postgres) CreateDatabase(name string) (*DB, error) {
	return pg.Open(name), pg.Open("postgres").Run("CREATE DATABASE " + pgx.Identifier{name}.Sanitize())
}

// Open returns a database that exists already, as on a standby.
func (pg *Postgres) Open(name string) *DB {
	return &DB{Name: name, URL: pg.URL(name), Server: pg}
}

// drop removes the database. Postgres drops its slots with it, but only those that nobody is reading.
func (db *DB) drop() error {
	admin, name := db.Server.Open("postgres"), pgx.Identifier{db.Name}.Sanitize()
	if err := admin.Run("ALTER DATABASE " + name + " ALLOW_CONNECTIONS false"); err != nil {
		return err
	}
	return Poll(Patience, func() error {
		if err := admin.Run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", db.Name); err != nil {
			return err
		}
		return admin.Run("DROP DATABASE " + name)
	})
}

func (db *DB) session(use func(context.Context, *pgx.Conn) error) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, db.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(ctx, conn)
}

// Run executes SQL. Without arguments it may hold several statements, which Postgres runs as one transaction
// unless they say BEGIN and COMMIT themselves.
func (db *DB) Run(sql string, args ...any) error {
	return db.session(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return inStatement(err, sql)
	})
}

// Scan reads the single value that a query returns into the pointer dest.
func (db *DB) Scan(dest any, sql string, args ...any) error {
	return db.session(func(ctx context.Context, conn *pgx.Conn) error {
		return inStatement(conn.QueryRow(ctx, sql, args...).Scan(dest), sql)
	})
}

func inStatement(err error, sql string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nin: %.500s", err, sql)
}

// RunFile runs a script with psql, stopping at the first error. Each variable is "name=value".
func (db *DB) RunFile(path string, variables ...string) error {
	args := []string{"--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1", "--dbname", db.URL, "--file", path}
	for _, variable := range variables {
		args = append(args, "--set", variable)
	}
	return runToEnd(exec.Command(db.Server.Program("psql"), args...))
}

// Exec is Run for tests.
func (db *DB) Exec(t T, sql string, args ...any) {
	t.Helper()
	Must(t, db.Run(sql, args...))
}

// Connect opens a session that is closed when the test ends.
func (db *DB) Connect(t T) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(context.Background(), db.URL)
	Must(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// Value returns the single value that a query gives.
func Value[V any](t T, db *DB, sql string, args ...any) V {
	t.Helper()
	var value V
	Must(t, db.Scan(&value, sql, args...))
	return value
}

// Column returns the values of a query that has one column.
func Column[V any](t T, db *DB, sql string, args ...any) []V {
	t.Helper()
	var values []V
	Must(t, db.session(func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, sql, args...) // the rows report its error
		values, err = pgx.CollectRows(rows, pgx.RowTo[V])
		return inStatement(err, sql)
	}))
	return values
}
