package decoder

import (
	"slices"
	"strings"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

// step is a transaction and the changes that it should give, joined by "; ".
type step struct{ sql, want string }

func TestChanges(t *testing.T) {
	// Column 4 is not in use. Long text is stored out of line.
	const table = `CREATE TABLE t (id text PRIMARY KEY, n int NOT NULL, body text, secret text);
		ALTER TABLE t ALTER id SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL;`
	const partitioned = `CREATE TABLE t (id text PRIMARY KEY, n int NOT NULL, body text, secret text) PARTITION BY LIST (id);
		CREATE TABLE a PARTITION OF t FOR VALUES IN ('a', 'c');
		CREATE TABLE b (secret text, body text, n int NOT NULL, id text NOT NULL);
		ALTER TABLE t ATTACH PARTITION b DEFAULT;
		ALTER TABLE a ALTER body SET STORAGE EXTERNAL;`
	const longRow = "INSERT INTO t VALUES ('a', 1, repeat('x', 100000));"

	for name, c := range map[string]struct {
		schema string
		steps  []step
	}{
		"default identity": {table + "CREATE TABLE other (id int PRIMARY KEY);", []step{
			{"INSERT INTO t VALUES ('a', 1, NULL, 'hidden'); INSERT INTO other VALUES (1)", `insert new(1="a" 2=1 3=null)`},
			{"UPDATE t SET body = ''", `update new(1="a" 2=1 3="")`},
			{"UPDATE t SET id = 'b'", `update old(1="a") new(1="b" 2=1 3="")`},
			{"DELETE FROM t; DELETE FROM other", `delete old(1="b")`},
			{"TRUNCATE other", ""},
			{"TRUNCATE other, t; INSERT INTO t VALUES ('c', 2)", `truncate; insert new(1="c" 2=2 3=null)`},
		}},
		"unchanged TOAST": {table + longRow, []step{
			{"UPDATE t SET n = 2", `update new(1="a" 2=2)`},
			{"UPDATE t SET id = repeat('k', 2500)", `update old(1="a") new(1=<2502> 2=2)`},
			{"UPDATE t SET n = 3", `update old(1=<2502>) new(1=<2502> 2=3)`},
			{"UPDATE t SET body = repeat('x', 8 << 20)", `update old(1=<2502>) new(1=<2502> 2=3 3=unusable)`},
			{"UPDATE t SET body = NULL, secret = repeat('x', 9 << 20)", `update old(1=<2502>) new(1=<2502> 2=3 3=null)`},
		}},
		"full identity": {table + "ALTER TABLE t REPLICA IDENTITY FULL;" + longRow, []step{
			{"UPDATE t SET n = 2", `update old(1="a") new(1="a" 2=2 3=<100002>)`},
			{"DELETE FROM t", `delete old(1="a")`},
		}},
		"identity by index": {table + "CREATE UNIQUE INDEX i ON t (n, id); ALTER TABLE t REPLICA IDENTITY USING INDEX i;" + longRow, []step{
			{"UPDATE t SET n = 2", `update old(1="a" 2=1) new(1="a" 2=2)`},
			{"DELETE FROM t", `delete old(1="a" 2=2)`},
		}},
		"partitions": {partitioned, []step{
			{"INSERT INTO a VALUES ('a', 1, 'x')", `insert new(1="a" 2=1 3="x")`},
			{"UPDATE t SET id = 'b'", `delete old(1="a"); insert new(1="b" 2=1 3="x")`},
			{"UPDATE b SET id = 'd'", `update old(1="b") new(1="d" 2=1 3="x")`},
			{"TRUNCATE t", "truncate"},
			{"CREATE TABLE e PARTITION OF t FOR VALUES IN ('e'); INSERT INTO t VALUES ('e', 1); DROP TABLE e", `unknown partition; insert new(1="e" 2=1 3=null)`},
		}},
		"full identity on the root alone": {partitioned + "ALTER TABLE t REPLICA IDENTITY FULL;" + longRow, []step{
			{"UPDATE t SET id = 'c'", `update old(1="a") new(1="c" 2=1)`},
		}},
		"harmless changes of schema": {table, []step{
			{"ALTER TABLE t DROP secret, ADD extra int; INSERT INTO t VALUES ('a', 1, 'x', 5)", `insert new(1="a" 2=1 3="x")`},
			{"ALTER TABLE t RENAME TO u; ALTER TABLE u REPLICA IDENTITY FULL; DELETE FROM u", `delete old(1="a")`},
		}},
		"column renamed": {table, []step{
			{
				"INSERT INTO t VALUES ('a', 1); ALTER TABLE t RENAME body TO b; UPDATE t SET n = 2; DELETE FROM t",
				`insert new(1="a" 2=1 3=null); mismatch; update new(1="a" 2=2); delete old(1="a")`,
			},
			{"TRUNCATE t", "mismatch; truncate"},
			{"ALTER TABLE t RENAME b TO body; INSERT INTO t VALUES ('a', 1)", `insert new(1="a" 2=1 3=null)`},
		}},
		"type changed": {table, []step{
			{"ALTER TABLE t ALTER n TYPE text; INSERT INTO t VALUES ('a', 'one')", `mismatch; insert new(1="a" 3=null)`},
			{"ALTER TABLE t ALTER id TYPE varchar; INSERT INTO t VALUES ('b', 'two'); DELETE FROM t", "mismatch"},
		}},
		"identity widened": {table + longRow, []step{
			{"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, n); UPDATE t SET n = 2", `mismatch; update old(1="a") new(1="a" 2=2)`},
		}},
		"identity moved": {table + longRow, []step{
			{"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n); UPDATE t SET id = 'b'", "mismatch"},
			{"DELETE FROM t; INSERT INTO t VALUES ('c', 3)", `mismatch; insert new(1="c" 2=3 3=null)`},
		}},
		"no key": {"CREATE TABLE t (id text, n int, body text); ALTER TABLE t REPLICA IDENTITY FULL;", []step{
			{"INSERT INTO t VALUES ('a', 1); DELETE FROM t", `copies new(1="a" 2=1 3=null); copies old(1="a" 2=1 3=null)`},
		}},
		"no identity": {"CREATE TABLE t (id text, n int, body text);", []step{
			{"INSERT INTO t VALUES ('a', 1)", "mismatch"},
		}},
		"used column dropped earlier": {table + "ALTER TABLE t DROP n;", []step{
			{"INSERT INTO t VALUES ('a', 'x')", `insert new(1="a" 3="x")`},
		}},
		"composite type altered": {"CREATE TYPE c AS (x int); CREATE TABLE t (id int PRIMARY KEY, n int, v c);", []step{
			{"ALTER TYPE c ADD ATTRIBUTE y int; INSERT INTO t VALUES (1, 2, (3, 4))", "mismatch; insert new(1=1 2=2 3=unusable)"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, c.schema)
			followed := s.tables("t")[0]
			followed.Columns = []model.ColumnNum{1, 2, 3}
			next := s.follow(followed)
			for _, step := range c.steps {
				s.exec(step.sql)
				var got []string
				for _, change := range changesOf(next()) {
					if got = append(got, showChange(change)); change.Table != followed.Schema.ID.OID {
						t.Errorf("%s gave a change of table %d", step.sql, change.Table)
					}
				}
				if strings.Join(got, "; ") != step.want {
					t.Errorf("%s\n got: %s\nwant: %s", step.sql, strings.Join(got, "; "), step.want)
				}
			}
		})
	}
}

func TestTransactionsAndFences(t *testing.T) {
	s := newSession(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)")
	next := s.follow(s.tables("t", "u")...)
	// A transaction that has an origin also gets the commit time that the test chooses.
	s.exec("SELECT pg_replication_origin_create(current_database())")
	s.exec("SELECT pg_replication_origin_session_setup(current_database())")
	s.exec(`BEGIN; SELECT pg_replication_origin_xact_setup('0/1', '2024-05-06 07:08:09.123456+00');
		SELECT pg_logical_emit_message(false, 'waldex', ''), pg_logical_emit_message(true, 'waldex2', ''); TRUNCATE t, u`)
	row := s.query(textFormat, "SELECT pg_logical_emit_message(true, 'waldex', 'x'), pg_current_xact_id()::xid")[0]
	s.exec("COMMIT")
	fence, err := model.ParseLSN(string(row[0]))
	testenv.Must(t, err)
	end, err := model.ParseLSN(testenv.Value[string](t, s.db, `SELECT max(lsn)::text FROM pg_logical_slot_peek_binary_changes(current_database(),
		NULL, NULL, 'proto_version', '1', 'publication_names', 'everything') WHERE xid::text = $1`, string(row[1])))
	testenv.Must(t, err)
	want := model.Commit{
		End:  end,
		XID:  testenv.Value[uint32](t, s.db, "SELECT $1::text::xid", string(row[1])),
		Time: time.Date(2024, 5, 6, 7, 8, 9, 123456000, time.UTC),
	}

	// Postgres 14 also sends the transactions that have nothing in them.
	events := slices.DeleteFunc(next(), func(e Event) bool { return (e.Kind == Begin || e.Kind == Commit) && e.Commit.XID != want.XID })
	var kinds []Kind
	for _, event := range events {
		kinds = append(kinds, event.Kind)
	}
	if !slices.Equal(kinds, []Kind{Begin, Changes, Fence, Commit}) || len(events[1].Changes) != 2 {
		t.Fatalf("the events are %+v", events)
	}
	if final := events[0].Final; final < fence || final >= end {
		t.Errorf("the commit starts at %s, which is not from %s to before %s", final, fence, end)
	}
	if events[3].Commit != want {
		t.Errorf("the commit is %+v, want %+v", events[3].Commit, want)
	}
}
