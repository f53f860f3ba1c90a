package source

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) {
	// These tests spend their time waiting for time-outs, not on the processor.
	_ = flag.Set("test.parallel", "8")
	testenv.Main(m)
}

const (
	librarySchema = `
CREATE TABLE authors (id int PRIMARY KEY, name text);
CREATE TABLE books (id int PRIMARY KEY, author_id int REFERENCES authors, title text);`
	libraryRows = `
INSERT INTO authors SELECT i, 'author ' || i FROM generate_series(1, 4) i;
INSERT INTO books SELECT i, 1 + i % 4, 'book ' || i FROM generate_series(1, 20) i;`
	libraryIndex = "{table: books, columns: [title], embed: {author: {table: authors, columns: [name]}}}"
	libraryQuery = `
SELECT b.id::text, jsonb_build_object('title', title, 'author', jsonb_build_object('name', name))
FROM books b JOIN authors a ON a.id = author_id`

	// newSlot is what a node logs when it cannot resume.
	newSlot = "making a new slot"
)

// library is a small database, an index of it and the node between them.
type library struct {
	*testenv.Node
	db     *testenv.DB
	search *testenv.OpenSearch
	alias  string
	slot   string
}

// newLibrary fills db and prepares a node for it.
func newLibrary(t *testing.T, db *testenv.DB) *library {
	db.Exec(t, librarySchema+libraryRows)
	l := &library{db: db, search: testenv.SharedOpenSearch(t), slot: "waldex_" + db.Name}
	l.alias = l.search.IndexName(t, "source")
	l.Node = testenv.NewNode(t, testenv.NodeOptions{Env: testenv.Connections(db, l.search)})
	l.configure(t, "", libraryIndex)
	return l
}

// ownServer is for tests that restart a server, change its settings or hold up its slots.
func ownServer(t *testing.T, settings map[string]string) *testenv.DB {
	all := map[string]string{"shared_buffers": "16MB", "max_connections": "50"}
	maps.Copy(all, settings)
	return testenv.NewPostgres(t, testenv.PostgresOptions{Settings: all}).Database(t)
}

// configure writes the file, with more keys for the source.
func (l *library) configure(t *testing.T, sourceKeys, index string) {
	testenv.Must(t, l.WriteConfig(fmt.Sprintf("source:\n  url: ${DATABASE_URL}\n  %s\nopensearch:\n  url: ${OPENSEARCH_URL}\nindexes:\n  %s: %s\n",
		sourceKeys, l.alias, index)))
}

// connectTo holds from the next start or command.
func (l *library) connectTo(url string) { l.Env = append(l.Env, "DATABASE_URL="+url) }

// addRole makes a role with a password, and gives its name and a URL for it.
func addRole(t *testing.T, db *testenv.DB, attributes string) (role, address string) {
	role = testenv.UniqueName("role")
	db.Exec(t, "CREATE ROLE "+role+" LOGIN PASSWORD '"+password+"' "+attributes)
	parsed, err := url.Parse(db.URL)
	testenv.Must(t, err)
	parsed.User = url.UserPassword(role, password)
	return role, parsed.String()
}

const password = "hush@hush/hush"

// start returns once the index equals the database.
func (l *library) start(t *testing.T) {
	t.Helper()
	testenv.Must(t, l.Start())
	l.requireEqual(t)
}

func (l *library) requireEqual(t *testing.T) {
	t.Helper()
	l.Wait(t)
	l.search.RequireEqual(t, l.alias, l.db, libraryQuery)
}

// requireFlowing also shows that a later change arrives, and that nothing is left wrong.
func (l *library) requireFlowing(t *testing.T) {
	t.Helper()
	l.requireEqual(t)
	l.db.Exec(t, "UPDATE authors SET name = md5(random()::text) WHERE id = 1")
	l.requireEqual(t)
	_, err := l.AwaitStatus(func(s model.Status) bool { return s.Health == model.Healthy })
	testenv.Must(t, err)
}

// requireGeneration waits until the alias is on that generation, and no other is left.
func (l *library) requireGeneration(t *testing.T, number int) {
	t.Helper()
	want := []string{fmt.Sprintf("%s_v%d", l.alias, number)}
	testenv.Eventually(t, func() error {
		for _, path := range []string{"/_alias/" + l.alias, "/" + l.alias + "_v*/_alias"} {
			if got := slices.Collect(maps.Keys(l.search.Do(t, "GET", path, nil))); !slices.Equal(got, want) {
				return fmt.Errorf("%s has %v, want %v", path, got, want)
			}
		}
		return nil
	})
}

// version is that of a book's document. Book 2 and its author are never changed.
func (l *library) version(t *testing.T, id string) string {
	return fmt.Sprint(l.search.Do(t, "GET", "/"+l.alias+"/_doc/"+id, nil)["_version"])
}

func (l *library) awaitProblem(t *testing.T, code string) model.Problem {
	t.Helper()
	has := func(p model.Problem) bool { return p.Code == code }
	status, err := l.AwaitStatus(func(s model.Status) bool { return slices.ContainsFunc(s.Problems, has) })
	testenv.Must(t, err)
	return status.Problems[slices.IndexFunc(status.Problems, has)]
}

func (l *library) requireLogged(t *testing.T, text string, times int) {
	t.Helper()
	if got := strings.Count(l.Log(t), text); got != times {
		t.Fatalf("the log has %q %d times, want %d", text, got, times)
	}
}

// stop ends the node, and returns once Postgres has noticed.
func (l *library) stop(t *testing.T) {
	t.Helper()
	if code := l.Terminate(); code != 0 {
		t.Fatalf("the node exited with %d", code)
	}
	await(t, l.db, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND active)")
}

func (l *library) walsender(t *testing.T) int {
	return testenv.Value[int](t, l.db, "SELECT coalesce(active_pid, 0) FROM pg_replication_slots WHERE slot_name = $1", l.slot)
}

const footprintSQL = `SELECT format('%s slots, %s publications',
	(SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), (SELECT count(*) FROM pg_publication))`

func (l *library) requireFootprint(t *testing.T, want string) {
	t.Helper()
	requireText(t, testenv.Value[string](t, l.db, footprintSQL), want)
}

// keepWriting changes, adds and deletes books until stop is called or the server goes away.
func keepWriting(t *testing.T, db *testenv.DB) (stop func()) {
	const sql = `
		UPDATE books SET title = 'edition %[1]d' WHERE id = 5 + %[1]d %% 10;
		INSERT INTO books VALUES (100 + %[1]d, 1, 'new') ON CONFLICT DO NOTHING;
		DELETE FROM books WHERE id = 95 + %[1]d AND id >= 100`
	conn, done := db.Connect(t), make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; ; i++ {
			if _, err := conn.Exec(context.Background(), fmt.Sprintf(sql, i)); err != nil {
				return
			}
			select {
			case <-done:
				return
			case <-time.After(25 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		writer.Wait()
	})
	t.Cleanup(stop)
	await(t, db, "SELECT EXISTS (SELECT FROM books WHERE id > 105)")
	return stop
}

// await returns once a query gives true.
func await(t *testing.T, db *testenv.DB, sql string, args ...any) {
	t.Helper()
	testenv.Eventually(t, func() error {
		var holds bool
		if err := db.Scan(&holds, sql, args...); err != nil || holds {
			return err
		}
		return fmt.Errorf("false: %s", sql)
	})
}

// paste gives SQL to psql, as an operator would.
func paste(t *testing.T, db *testenv.DB, sql string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "fix.sql")
	testenv.Must(t, os.WriteFile(file, []byte(sql), 0o600))
	testenv.Must(t, db.RunFile(file))
}

// set changes a setting of the whole server.
func set(t *testing.T, db *testenv.DB, name, value string) {
	t.Helper()
	paste(t, db, fmt.Sprintf("ALTER SYSTEM SET %s = '%s'; SELECT pg_reload_conf();", name, value))
	await(t, db, "SELECT current_setting($1) = $2", name, value)
}

func requireText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// requireResult also shows that the command kept the password to itself.
func requireResult(t *testing.T, result testenv.Result, exitCode int, parts ...string) {
	t.Helper()
	output := result.Stdout + result.Stderr
	if result.ExitCode != exitCode || strings.Contains(output, "hush") {
		t.Fatalf("want exit code %d and no password, got %d:\n%s", exitCode, result.ExitCode, output)
	}
	requireText(t, output, parts...)
}
