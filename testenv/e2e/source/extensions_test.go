package source

import (
	"testing"

	"waldex/testenv"
)

// Neither conda-forge nor Debian has Citus or TimescaleDB, so these are their catalogs alone.
const extensionCatalogs = `
SET allow_system_table_mods = on;
CREATE TABLE pg_catalog.pg_dist_partition (logicalrelid regclass NOT NULL, partmethod "char");
CREATE SCHEMA _timescaledb_catalog;
CREATE TABLE _timescaledb_catalog.hypertable (id serial, schema_name name NOT NULL, table_name name NOT NULL);
CREATE ACCESS METHOD columnar TYPE TABLE HANDLER heap_tableam_handler;

CREATE TABLE other (id int PRIMARY KEY) USING columnar;
INSERT INTO pg_dist_partition VALUES ('other', 'h');
INSERT INTO _timescaledb_catalog.hypertable VALUES (1, 'public', 'other'), (2, 'elsewhere', 'books');
CREATE TABLE loans (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE old_loans PARTITION OF loans DEFAULT USING columnar`

func TestTablesWhoseRowsAreKeptElsewhereAreRefused(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.db.Exec(t, extensionCatalogs)

	l.configure(t, "", "{table: loans, columns: [id]}")
	requireText(t, l.finding(t, "table_columnar").Message, "old_loans")
	l.requireRefusal(t, "columnar")

	l.configure(t, "", libraryIndex)
	l.start(t)
	const hypertable = "INSERT INTO _timescaledb_catalog.hypertable VALUES (3, 'public', 'authors');"
	for _, later := range []struct{ code, name, sql string }{
		{"table_distributed", "Citus", "INSERT INTO pg_dist_partition VALUES ('authors', 'h')"},
		{"table_is_hypertable", "TimescaleDB", hypertable},
		{"table_is_hypertable", "TimescaleDB", hypertable + "CREATE TABLE chunk () INHERITS (authors)"},
	} {
		l.db.Exec(t, later.sql)
		requireResult(t, l.CLI("wait"), 1, "public.authors", later.name)
		l.awaitProblem(t, later.code)
		l.finding(t, later.code)
		l.db.Exec(t, "DELETE FROM pg_dist_partition; DELETE FROM _timescaledb_catalog.hypertable; DROP TABLE IF EXISTS chunk")
		l.requireFlowing(t)
	}
}
