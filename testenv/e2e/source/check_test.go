package source

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"waldex/internal/check"
	"waldex/internal/model"
	"waldex/testenv"
)

func (l *library) check(t *testing.T) (report check.Report) {
	t.Helper()
	result := l.CLI("check", "--json")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || report.OK != (result.ExitCode == 0) {
		t.Fatalf("check exited with %d:\n%s%s", result.ExitCode, result.Stdout, result.Stderr)
	}
	requireResult(t, result, result.ExitCode)
	return report
}

func findProblem(report check.Report, code string) (model.Problem, bool) {
	problems := slices.Concat(report.Failures, report.Warnings)
	if i := slices.IndexFunc(problems, func(p model.Problem) bool { return p.Code == code }); i >= 0 {
		return problems[i], true
	}
	return model.Problem{}, false
}

// finding gives the failure or warning that check must have.
func (l *library) finding(t *testing.T, code string) model.Problem {
	t.Helper()
	report := l.check(t)
	problem, found := findProblem(report, code)
	if !found {
		t.Fatalf("no %s in %+v", code, report)
	}
	return problem
}

// fix runs the fix of a finding, with its blanks filled in, and sees the finding go.
func (l *library) fix(t *testing.T, code string, blanks ...string) {
	t.Helper()
	paste(t, l.db, strings.NewReplacer(blanks...).Replace(l.finding(t, code).Fix))
	testenv.Eventually(t, func() error { // a reload takes a moment
		if problem, found := findProblem(l.check(t), code); found {
			return &problem
		}
		return nil
	})
}

// requireRefusal shows that a new cluster names the cause, and ends without having changed anything.
func (l *library) requireRefusal(t *testing.T, parts ...string) {
	t.Helper()
	before := testenv.Value[string](t, l.db, footprintSQL)
	result := l.CLI("run", "--http", l.HTTP, "--node", l.Name)
	requireResult(t, result, max(result.ExitCode, 1), parts...)
	l.requireFootprint(t, before)
	if indexes := l.search.Do(t, "GET", "/"+l.alias+"*", nil); len(indexes) > 0 {
		t.Errorf("it made %v", indexes)
	}
}

func TestServerSettings(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, ownServer(t, map[string]string{"wal_level": "minimal", "max_replication_slots": "0"}))
	l.requireRefusal(t, "wal_level is minimal", "ALTER SYSTEM SET wal_level = logical", "max_replication_slots", "max_wal_senders")

	l.fix(t, "wal_unlimited")
	for _, failure := range l.check(t).Failures {
		paste(t, l.db, failure.Fix)
	}
	testenv.Must(t, l.db.Server.Stop())
	testenv.Must(t, l.db.Server.Start())
	requireResult(t, l.CLI("check"), 0, "0 failures, 0 warnings")
	if l.db.Server.Major >= 18 {
		set(t, l.db, "idle_replication_slot_timeout", "1h")
		l.finding(t, "slot_idle_timeout")
	}
	l.start(t)
	requireResult(t, l.CLI("check"), 0, "ok       slot")

	l.db.Exec(t, "CREATE DATABASE ascii TEMPLATE template0 ENCODING 'SQL_ASCII'")
	l.connectTo(l.db.Server.URL("ascii"))
	l.finding(t, "sql_ascii")
}

// A flaw is made by SQL in a database that passes, and is found under a code.
type flaw struct {
	name, code string
	// since is the first version that can have it.
	since int
	// sql has ROLE for waldex's role, and PUB for its publication.
	sql string
	// undo stands in for a fix that is not SQL.
	undo string
}

const partitioned = `
	ALTER TABLE books RENAME TO old_books; ALTER PUBLICATION PUB DROP TABLE old_books;
	CREATE TABLE books (id int PRIMARY KEY, author_id int REFERENCES authors, title text) PARTITION BY RANGE (id);
	CREATE TABLE first_books PARTITION OF books DEFAULT; GRANT SELECT ON books TO ROLE; ALTER PUBLICATION PUB ADD TABLE books;`

var flaws = []flaw{
	{name: "no replication", code: "replication_privilege", sql: "ALTER ROLE ROLE NOREPLICATION"},
	{name: "no connect", code: "missing_privilege", sql: "REVOKE CONNECT ON DATABASE DB FROM public"},
	{name: "no select", code: "missing_privilege", sql: "REVOKE SELECT ON authors FROM ROLE"},
	{name: "no select on a column", code: "missing_privilege", sql: "REVOKE SELECT ON authors FROM ROLE; GRANT SELECT (id) ON authors TO ROLE"},
	{name: "no schema", code: "missing_privilege", sql: "REVOKE USAGE ON SCHEMA public FROM public"},
	{name: "no fences", code: "missing_privilege", sql: `DO $$ BEGIN EXECUTE (
		SELECT 'REVOKE EXECUTE ON FUNCTION ' || string_agg(oid::regprocedure::text, ', ') || ' FROM public'
		FROM pg_proc WHERE proname = 'pg_logical_emit_message'); END $$`},
	{name: "row security", code: "row_security", sql: "ALTER TABLE books ENABLE ROW LEVEL SECURITY"},
	{name: "no key", code: "no_key", sql: "ALTER TABLE books DROP CONSTRAINT books_pkey"},
	{name: "no replica identity", code: "replica_identity", sql: "ALTER TABLE books REPLICA IDENTITY NOTHING"},
	{name: "a deferrable key", code: "deferrable_key", sql: "ALTER TABLE books DROP CONSTRAINT books_pkey, ADD PRIMARY KEY (id) DEFERRABLE"},
	{name: "no publication", code: "publication_missing", sql: "DROP PUBLICATION PUB"},
	{name: "an unlogged table", code: "table_unlogged", sql: "ALTER PUBLICATION PUB SET TABLE authors; ALTER TABLE books SET UNLOGGED"},
	{name: "an unpublished table", code: "publication_incomplete", sql: "ALTER PUBLICATION PUB SET TABLE authors"},
	{name: "unpublished deletes", code: "publication_incomplete", sql: "ALTER PUBLICATION PUB SET (publish = 'insert, update')"},
	{name: "a row filter", code: "publication_incomplete", since: 15, sql: "ALTER PUBLICATION PUB SET TABLE authors, books WHERE (id > 3)"},
	{name: "a column list", code: "publication_incomplete", since: 15, sql: "ALTER PUBLICATION PUB SET TABLE authors (id), books"},
	{name: "inheritance", code: "table_inherited", sql: "CREATE TABLE heirs () INHERITS (authors)", undo: "DROP TABLE heirs"},
	{name: "published partitions", code: "publication_incomplete", sql: "ALTER PUBLICATION PUB SET (publish_via_partition_root = false);" + partitioned},
	{name: "a partition's identity", code: "replica_identity", sql: "ALTER TABLE first_books REPLICA IDENTITY NOTHING"},
	{name: "a view", code: "not_a_table", sql: "ALTER TABLE books RENAME TO shelf; CREATE VIEW books AS TABLE shelf",
		undo: "DROP VIEW books; ALTER TABLE shelf RENAME TO books"},
}

func TestThePrintedSQLMendsEachFlaw(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.configure(t, "", "{table: public.books, columns: [title], embed: {author: {table: public.authors, columns: [name]}}}")
	role, address := addRole(t, l.db, "REPLICATION")
	l.connectTo(address)
	names := strings.NewReplacer("ROLE ROLE", "ROLE "+role, "ROLE", role, "PUBLICATION", "PUBLICATION", "PUB", l.slot, "DB", l.db.Name)
	l.db.Exec(t, names.Replace("GRANT SELECT ON books, authors TO ROLE; CREATE PUBLICATION PUB FOR TABLE books, authors"))

	for _, f := range flaws {
		if l.db.Server.Major >= f.since && !t.Run(f.name, func(t *testing.T) {
			l.db.Exec(t, names.Replace(f.sql))
			problem := l.finding(t, f.code)
			if slices.Contains([]string{"no key", "no select", "no replication", "an unpublished table"}, f.name) {
				l.requireRefusal(t, problem.Fix)
			}
			if f.undo != "" {
				problem.Fix = f.undo
			}
			paste(t, l.db, problem.Fix)
			if f.code == "table_unlogged" { // which could not be published until now
				l.fix(t, "publication_incomplete")
			}
			requireResult(t, l.CLI("check"), 0)
		}) {
			return
		}
	}
	l.db.Exec(t, "INSERT INTO books TABLE old_books")
	l.start(t)
	l.requireFlowing(t)
}

func TestAnOldServerIsRefused(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.NewPostgres(t, testenv.PostgresOptions{Version: 13}).Database(t))
	requireText(t, fmt.Sprint(l.finding(t, "postgres_version")), "13.", "14 or later")
	l.requireRefusal(t, "too old", "14 or later")
}
