package documents

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
	"waldex/testenv"
)

const jobsSchema = `
CREATE TABLE jobs (id text PRIMARY KEY, does text NOT NULL);
CREATE SEQUENCE counter;
CREATE FUNCTION perform(does text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	CASE does
	WHEN 'write' THEN RETURN nextval('counter');
	WHEN 'sleep' THEN PERFORM pg_sleep(600);
	WHEN 'private value' THEN RETURN does::int;
	WHEN 'deny' THEN RAISE insufficient_privilege;
	WHEN 'clash' THEN RAISE 'private value' USING ERRCODE = 'object_in_use';
	ELSE
	END CASE;
	RETURN does;
END $$;
INSERT INTO jobs VALUES ('plain', 'nothing'), ('"a,b" {\}', 'nothing'), ('NULL', 'nothing');`

const jobsIndexes = `
indexes:
  ~fragile:
    table: jobs
    deletes: hard
    refresh: never
    query: |
      SELECT id, perform(does) AS result
      FROM jobs, generate_series(1, CASE does WHEN 'double' THEN 2 ELSE 1 END)
      WHERE id = ANY($1)
  ~sturdy:
    table: jobs
    query: SELECT id, does FROM jobs WHERE id = ANY($1)
  ~sessions:
    table: jobs
    query: |
      SELECT id, cardinality($1::text[]) AS batch, current_setting('statement_timeout') AS time_limit
      FROM jobs WHERE id = ANY($1)
`

func startJobs(t *testing.T) *site {
	db := testenv.Database(t)
	db.Exec(t, jobsSchema)
	s := newSite(t, db, connections+jobsIndexes, map[string]string{
		"fragile": "SELECT id, jsonb_build_object('id', id, 'result', does) FROM jobs",
		"sturdy":  "SELECT id, to_jsonb(jobs) FROM jobs",
	})
	s.start(t)
	return s
}

func (s *site) setJob(t *testing.T, does string) {
	s.db.Exec(t, "UPDATE jobs SET does = $1 WHERE id = 'plain'", does)
}

func TestQuery(t *testing.T) {
	t.Parallel()
	s := startJobs(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"it may not write", s.queryIsReadOnly},
		{"a failure stalls only its index", s.queryFails},
		{"a row that it fails on is a reject", s.queryFailsForOneRow},
		{"one that hangs stalls only its index", s.queryHangs},
		{"one that Postgres no longer takes stalls only its index", s.queryIsRefused},
		{"two rows for a key are a reject", s.queryReturnsTwoRows},
		{"keys come in batches", s.queryIsBatched},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (s *site) queryIsReadOnly(t *testing.T) {
	s.setJob(t, "write")
	s.awaitProblem(t, "query_failed", s.prefix+"fragile", "read-only")
	if testenv.Value[bool](t, s.db, "SELECT is_called FROM counter") {
		t.Error("the query wrote to the database")
	}
}

func (s *site) queryFails(t *testing.T) {
	s.setJob(t, "clash")
	s.awaitProblem(t, "query_failed", s.prefix+"fragile", "55006")
	s.setJob(t, "deny")
	s.awaitProblem(t, "query_failed", s.prefix+"fragile", "42501")
	s.db.Exec(t, "INSERT INTO jobs VALUES ('meanwhile', 'nothing')")
	s.awaitEqual(t, "sturdy")
	expect(t, s.CLI("wait"), 1, s.prefix+"fragile", "Correct the query")

	s.setJob(t, "fixed")
	s.requireEqual(t)
	s.awaitHealthy(t)
}

func (s *site) queryFailsForOneRow(t *testing.T) {
	fragile := s.prefix + "fragile"
	s.db.Exec(t, `INSERT INTO jobs SELECT 'n' || n, CASE WHEN n IN (7, 30) THEN 'private value' ELSE 'nothing' END
		FROM generate_series(1, 40) n`)
	s.Wait(t)
	s.search.RequireEqual(t, fragile, s.db, s.expected["fragile"]+" WHERE does <> 'private value'")
	expect(t, s.CLI("rejects", "list", fragile), 0, "2 rejects", "n7", "n30", "22P02")
	expect(t, s.CLI("verify", fragile, "--json"), 1, `"rejected": 2`, `"stale": 0`, `"missing": 0`)
	expect(t, s.CLI("explain", fragile, "n7"), 1, "rejected", "the query fails for it")
	if status := s.CLI("status"); strings.Contains(status.Stdout+s.Log(t), "private") {
		t.Error("row data is in the status or the log")
	}

	s.change(t, s.db, "UPDATE jobs SET does = 'nothing' WHERE does = 'private value'")
	s.awaitHealthy(t)
}

const sleepers = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"

func (s *site) queryHangs(t *testing.T) {
	s.setJob(t, "sleep")
	testenv.Eventually(t, func() error { return s.db.Scan(new(int), "SELECT pid "+sleepers) })
	s.db.Exec(t, "DELETE FROM jobs WHERE id = 'meanwhile'")
	s.awaitEqual(t, "sturdy")

	// A cancelled query ends as one that runs out of time does; the soak tests wait for that.
	testenv.Eventually(t, func() error {
		s.db.Exec(t, "SELECT pg_cancel_backend(pid) "+sleepers)
		return missing(s.CLI("status").Stdout, []string{"query_timeout"})
	})
	s.setJob(t, "awake")
	s.db.Exec(t, "SELECT pg_cancel_backend(pid) "+sleepers)
	s.awaitEqual(t, "fragile")
	s.awaitHealthy(t)
}

func (s *site) queryIsRefused(t *testing.T) {
	s.db.Exec(t, "ALTER FUNCTION perform RENAME TO elsewhere")
	s.setJob(t, "without the function")
	expect(t, s.CLI("wait"), 1, s.prefix+"fragile", "function perform(text) does not exist")
	s.awaitEqual(t, "sturdy")

	s.db.Exec(t, "ALTER FUNCTION elsewhere RENAME TO perform")
	s.requireEqual(t)
	s.awaitHealthy(t)
}

func (s *site) queryReturnsTwoRows(t *testing.T) {
	s.setJob(t, "double")
	s.Wait(t)
	expect(t, s.CLI("rejects", "list", s.prefix+"fragile"), 0, "1 reject", "plain", "more than one row")
	s.change(t, s.db, "UPDATE jobs SET does = 'single'")
	s.AwaitHealthy(t)
}

func (s *site) queryIsBatched(t *testing.T) {
	s.change(t, s.db, "INSERT INTO jobs SELECT n, 'nothing' FROM generate_series(1, 600) n")
	sessions := map[string]int{}
	for _, document := range s.search.Documents(t, s.prefix+"sessions") {
		sessions[fmt.Sprint(document["batch"], " keys in ", document["time_limit"])]++
	}
	if sessions["500 keys in 20s"] != 500 || sessions["100 keys in 20s"] != 100 {
		t.Errorf("documents by the query that gave them: %v", sessions)
	}
}

// Generations, targets and lanes can ask for one query many times at once.
func TestOneQueryLeavesASlotForOthers(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	source, err := replication.New(replication.Config{URL: db.URL})
	testenv.Must(t, err)
	defer source.Close()
	run := func(ctx context.Context, sql string) error {
		query := &plan.Query{SQL: sql + " WHERE 1 = ANY($1)"}
		ignore := func(int, int) func([][]byte) error { return func([][]byte) error { return nil } }
		return source.Ask(ctx, replication.Asking{Query: query, Keys: []model.AskedKey{{"1"}}, Attempt: ignore})
	}
	var hanging sync.WaitGroup
	defer hanging.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var ended atomic.Int32
	hang := func(sql string, wantRunning int) {
		for range 6 {
			hanging.Go(func() {
				_ = run(ctx, sql) // only its end matters
				ended.Add(1)
			})
		}
		testenv.Eventually(t, func() error {
			return db.Scan(new(int), "SELECT count(*) "+sleepers+" HAVING count(*) >= $1", wantRunning)
		})
	}

	hang("SELECT FROM pg_sleep(600)", 3)
	testenv.Must(t, run(ctx, "SELECT"))
	hang("SELECT FROM pg_sleep(601)", 4)
	if running := testenv.Value[int](t, db, "SELECT count(*) "+sleepers); running != 4 || ended.Load() > 0 {
		t.Errorf("%d queries run, and %d have ended; want 4 and none", running, ended.Load())
	}
}

func TestAQueryThatFailsWithoutKeysRejectsNone(t *testing.T) {
	t.Parallel()
	source, err := replication.New(replication.Config{URL: testenv.Database(t).URL})
	testenv.Must(t, err)
	defer source.Close()
	err = source.Ask(t.Context(), replication.Asking{
		Query: &plan.Query{SQL: "SELECT WHERE 1 / 0 = ANY($1)"}, Keys: []model.AskedKey{{"1"}, {"2"}},
		Attempt: func(int, int) func([][]byte) error { return func([][]byte) error { return nil } },
		Reject:  func(_ int, reason string) { t.Errorf("a key was rejected: %s", reason) },
	})
	if err == nil || !strings.Contains(err.Error(), "22012") {
		t.Errorf("got %v, want the query's failure", err)
	}
}

func TestExplainingADocumentThatWatchesAWholeTable(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, `CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1);
		CREATE TABLE cities (id int PRIMARY KEY); INSERT INTO cities VALUES (1);
		CREATE TABLE stores (id int PRIMARY KEY, city int REFERENCES cities); INSERT INTO stores VALUES (1, 1)`)
	s := newSite(t, db, connections+`
indexes:
  ~items:
    table: items
    query: SELECT id, (SELECT count(*) FROM stores JOIN cities c ON c.id = city) AS stores FROM items WHERE id = ANY($1)
    watch: {stores: {join: {}, watch: {cities: {}}}}
`, map[string]string{"items": `SELECT '1', '{"id": 1, "stores": 1}'::jsonb`})
	s.start(t)
	expect(t, s.CLI("explain", s.prefix+"items", "1"), 0, "public.items")
	expect(t, s.CLI("preview", s.prefix+"items", "1"), 0, "stores")
	expect(t, s.CLI("verify"), 0)
}

func TestAQueryMaySpellItsKeyOtherwise(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, `CREATE EXTENSION citext;
		CREATE TABLE words (word citext PRIMARY KEY); INSERT INTO words VALUES ('Foo');
		CREATE TABLE sizes (size numeric PRIMARY KEY); INSERT INTO sizes VALUES (1.0)`)
	s := newSite(t, db, connections+`
indexes:
  ~words: {table: words, query: "SELECT lower(word)::citext AS word FROM words WHERE word = ANY($1)"}
  ~sizes: {table: sizes, query: "SELECT round(size, 2) AS size FROM sizes WHERE size = ANY($1)"}
`, map[string]string{
		"words": `SELECT 'Foo', '{"word": "foo"}'::jsonb`,
		"sizes": `SELECT '1.0', '{"size": 1.00}'::jsonb`,
	})
	s.start(t)
}

// A slug is taken again once its page is retired, and the query leaves retired pages out.
func TestQueryChoosesAmongRowsWithOneID(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, `CREATE TABLE pages (id int PRIMARY KEY, slug text, tenant text, live bool);
		CREATE TABLE copies (page int REFERENCES pages, id serial PRIMARY KEY);
		INSERT INTO pages VALUES (1, 'faq', 'a', false), (2, 'faq', 'b', true), (3, 'faq', 'c', false)`)
	s := newSite(t, db, connections+`
indexes:
  ~pages:
    table: pages
    id: slug
    routing: tenant
    settings: {number_of_shards: 3, number_of_replicas: 0}
    query: SELECT p.id, tenant FROM pages p LEFT JOIN copies ON page = p.id WHERE p.id = ANY($1) AND live
    watch: {copies: {}}
`, map[string]string{
		"pages": "SELECT DISTINCT ON (slug) slug, jsonb_build_object('id', id, 'tenant', tenant) FROM pages WHERE live ORDER BY slug, id",
	})
	s.start(t)
	agreeOn := func(tenant string) {
		t.Helper()
		s.requireEqual(t)
		expect(t, s.CLI("verify"), 0)
		expect(t, s.CLI("explain", s.prefix+"pages", "faq"), 0, `"`+tenant+`"`)
		expect(t, s.CLI("preview", s.prefix+"pages", "faq"), 0, `"`+tenant+`"`)
	}
	agreeOn("b")
	s.awaitHealthy(t)

	db.Exec(t, "UPDATE pages SET live = true")
	agreeOn("a")
	s.awaitProblem(t, "id_shared")

	db.Exec(t, "UPDATE pages SET live = id = 3")
	agreeOn("c")
	s.awaitHealthy(t)

	// A reject leaves no copy, under the routing of any row.
	db.Exec(t, "INSERT INTO copies VALUES (3), (3)")
	s.Wait(t)
	expect(t, s.CLI("rejects", "list"), 0, "more than one row")
	if found := s.search.Documents(t, s.prefix+"pages"); found["faq"] != nil {
		t.Errorf("the reject is found as %v", found["faq"])
	}
	db.Exec(t, "DELETE FROM copies")

	db.Exec(t, "UPDATE pages SET live = false; INSERT INTO pages SELECT n, 'faq', 'd', n = 101 FROM generate_series(4, 101) n")
	s.Wait(t)
	expect(t, s.CLI("rejects", "list"), 0, "more than 100 rows hold its id")
	db.Exec(t, "DELETE FROM pages WHERE id = 3")
	agreeOn("d")
	s.awaitHealthy(t)

	db.Exec(t, "UPDATE pages SET live = false")
	s.requireEqual(t)
	expect(t, s.CLI("explain", s.prefix+"pages", "faq"), 0, "the query returns no row")
}

// 1.1 and 1.10 are one number and two texts, and it is the type of the primary key that counts.
func TestQueryKeysAreThoseOfThePrimaryKey(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, `CREATE TABLE releases (version text PRIMARY KEY, serial int NOT NULL UNIQUE);
		ALTER TABLE releases REPLICA IDENTITY USING INDEX releases_serial_key;
		INSERT INTO releases SELECT '1.' || n, n FROM generate_series(1, 3000) n`)
	s := newSite(t, db, connections+`
indexes:
  ~releases:
    table: releases
    query: SELECT version, serial FROM releases WHERE version = ANY($1) AND cardinality($1) <= 500
`, map[string]string{"releases": "SELECT version, to_jsonb(releases) FROM releases"})
	s.start(t)
	s.requireEqual(t)
	expect(t, s.CLI("verify"), 0)
}
