package replication

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

// Each table has the key (id, a, b), and a row for each pair of its values that a partition takes.
var partitionedTables = map[string]struct {
	typ, values, by string
	// partitions are each a bound, after the number of the parent and a colon where that is not the table.
	partitions []string
	// loose is set where a region must also have other partitions' rows.
	loose bool
}{
	"numbers": {
		typ: "numeric", values: "'-Infinity', -1e120, -2.5, -2, 0, 1e-120, 1.50, 10, 100, 'Infinity', 'NaN'", by: "RANGE (a)",
		partitions: []string{"FROM (MINVALUE) TO (-2.5)", "FROM (-2) TO (1.5)", "FROM (1.5) TO (10)", "FROM ('Infinity') TO ('NaN')", "DEFAULT"},
	},
	"times": {
		typ: "timestamptz", by: "RANGE (a)",
		values: "'-infinity', '0044-03-15 10:00+00 BC', '2024-01-01 00:00+00', '2024-01-01 00:00:00.5+00', '2024-01-01 05:45+05:45', " +
			"'2024-01-01 09:00+00', '12000-01-01 00:00+00', 'infinity'",
		partitions: []string{
			"FROM ('0044-03-15 10:00+00 BC') TO ('2024-01-01 00:00+00')", "FROM ('2024-01-01 00:00+00') TO ('2024-01-01 00:00:00.5+00')",
			"FROM ('2024-01-01 10:00+01') TO ('infinity')", "DEFAULT",
		},
	},
	"two columns": {
		typ: "int", values: "-1, 1, 2, 3, 4", by: "RANGE (a, b)",
		partitions: []string{
			"FROM (MINVALUE, MINVALUE) TO (1, 2)", "FROM (1, 2) TO (1, 4)", "FROM (2, MINVALUE) TO (2, MAXVALUE)", "FROM (3, 3) TO (4, 2)", "DEFAULT",
		},
	},
	"words": {
		typ: "varchar(20)", values: `'', 'a', 'A', 'it''s', '), (b', 'NULL', 'a\', 'é', '1'`, by: "LIST (a)",
		partitions: []string{`IN ('', 'it''s', '), (b')`, `IN ('NULL', 'a\', '1')`, "IN (NULL)", "IN ('é', 'A')", "DEFAULT"},
	},
	"padded":   {typ: "char(3)", values: "'a', 'b ', 'abc'", by: "LIST (a)", partitions: []string{"IN ('a ')", "IN ('b', 'abc')"}},
	"booleans": {typ: "boolean", values: "true, false", by: "LIST (a)", partitions: []string{"IN (true)", "DEFAULT"}},
	"enums":    {typ: "mood", values: "'sad', 'glad'", by: "LIST (a)", partitions: []string{"IN ('sad')", "DEFAULT"}},
	"uuids": {
		typ: "uuid", values: "'0a000000000040008000000000000001', 'A0000000000040008000000000000003'", by: "RANGE (a)",
		partitions: []string{"FROM (MINVALUE) TO ('A0000000000040008000000000000003')", "DEFAULT"},
	},
	"levels": {
		typ: "date", values: "'2024-01-01', '2024-02-01', '2024-03-01'", by: "LIST (a)",
		partitions: []string{
			"IN ('2024-01-01') PARTITION BY RANGE (b)", "0:FROM ('2024-02-01') TO (MAXVALUE)", "0:DEFAULT",
			"DEFAULT PARTITION BY LIST (b)", "3:IN ('2024-03-01')",
		},
	},
	"hashes": {
		typ: "int", values: "1, 2, 3, 4", by: "LIST (a)", loose: true,
		partitions: []string{"IN (1, 2) PARTITION BY HASH (b)", "0:WITH (MODULUS 2, REMAINDER 0)", "0:WITH (MODULUS 2, REMAINDER 1)", "DEFAULT"},
	},
	"collated": {
		typ: `text COLLATE "en-x-icu"`, values: "'a', 'B', 'c'", by: "RANGE (a)", loose: true,
		partitions: []string{"FROM ('a') TO ('C')", "DEFAULT"},
	},
}

func TestRegionsHaveTheRowsOfTheirPartitions(t *testing.T) {
	open := func(t *testing.T, db *testenv.DB) (*testenv.DB, *Source) {
		db.Exec(t, "CREATE TYPE mood AS ENUM ('sad', 'glad'); ALTER DATABASE "+db.Name+" SET timezone = 'UTC'")
		source, err := New(Config{URL: db.URL})
		testenv.Must(t, err)
		t.Cleanup(source.Close)
		return db, source
	}
	db, source := open(t, testenv.Database(t))
	for name, c := range partitionedTables {
		t.Run(name, func(t *testing.T) {
			db, source := db, source
			if name == "collated" {
				db, source = open(t, testenv.DatabaseFor(t, c.typ))
			}
			sql := fmt.Sprintf("DROP TABLE IF EXISTS t; CREATE TABLE t (id serial, a %[1]s, b %[1]s, PRIMARY KEY (id, a, b)) PARTITION BY %s;", c.typ, c.by)
			for i, bound := range c.partitions {
				parent := "t"
				if bound[1] == ':' {
					parent, bound = "p"+bound[:1], bound[2:]
				}
				if !strings.HasPrefix(bound, defaultBound) {
					bound = "FOR VALUES " + bound
				}
				sql += fmt.Sprintf("CREATE TABLE p%d PARTITION OF %s %s;", i, parent, bound)
			}
			db.Exec(t, sql+fmt.Sprintf(`DO $$ DECLARE x %[1]s; y %[1]s; every text[] := ARRAY[%[2]s]::text[]; BEGIN
				FOREACH x IN ARRAY every LOOP FOREACH y IN ARRAY every LOOP
					BEGIN INSERT INTO t (a, b) VALUES (x, y); EXCEPTION WHEN check_violation THEN END;
				END LOOP; END LOOP; END $$`, c.typ, c.values))
			table := describeTable(t, source)
			for _, leaf := range table.Partitioning.Leaves {
				want := testenv.Column[string](t, db, "SELECT id::text FROM t WHERE tableoid = $1 ORDER BY t.id", uint32(leaf.OID))
				read, err := readIDs(t, source, table, leaf.Region)
				testenv.Must(t, err)
				if stored := storedIDs(t, db, leaf.Region); !slices.Equal(read, stored) {
					t.Errorf("in %+v Postgres finds %v, and the store %v", leaf.Region, read, stored)
				}
				if c.loose {
					read = slices.DeleteFunc(read, func(id string) bool { return !slices.Contains(want, id) })
				}
				if !slices.Equal(read, want) {
					t.Errorf("%+v has %v, and its partition %v", leaf.Region, read, want)
				}
			}
			const inDefaults = `SELECT id::text FROM t WHERE EXISTS (
				SELECT FROM pg_partition_ancestors(t.tableoid) JOIN pg_partitioned_table ON partdefid = relid) ORDER BY t.id`
			open, want := storedIDs(t, db, table.Partitioning.Open), testenv.Column[string](t, db, inDefaults)
			if name != "collated" && !slices.Equal(open, want) {
				t.Errorf("the open rows are %v, and those of default partitions %v", open, want)
			}
		})
	}

	t.Run("a read of a partition that is not described is void", func(t *testing.T) {
		db.Exec(t, "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id)")
		table := describeTable(t, source)
		db.Exec(t, "CREATE TABLE brief PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)")
		if _, err := readIDs(t, source, table, plan.AllRows()); !errors.Is(err, ErrTableChanged) {
			t.Errorf("the error is %v", err)
		}
	})
}

func describeTable(t *testing.T, source *Source) *plan.Table {
	name := plan.TableName{Name: "t"}
	catalog, err := source.Catalog(t.Context(), plan.Request{Names: []plan.TableName{name}})
	testenv.Must(t, err)
	return catalog.Named[name]
}

func readIDs(t *testing.T, source *Source, table *plan.Table, region plan.Region) (ids []string, err error) {
	if region == nil {
		return nil, nil
	}
	request := ChunkRequest{Table: table, Columns: []model.ColumnNum{1}, Region: region, OnlyDescribed: true, Rows: 1000, Bytes: 1 << 20}
	_, err = source.ReadChunk(t.Context(), request, func(values [][]byte) error {
		ids = append(ids, string(values[0]))
		return nil
	})
	return ids, err
}

// storedIDs finds a region's rows as the store does, through an index on a.
func storedIDs(t *testing.T, db *testenv.DB, region plan.Region) (ids []string) {
	kind := model.TextKey
	for _, c := range slices.Concat(region...) {
		kind = c.Kind
	}
	for _, values := range testenv.Column[[]string](t, db, "SELECT ARRAY[id::text, to_jsonb(a)::text, to_jsonb(b)::text] FROM t ORDER BY t.id") {
		var row model.Row
		for i, value := range values {
			row = row.Append(model.ColumnNum(i+1), model.Value(value))
		}
		key := model.Key{}.Append(model.NumberKey, row.Get(1))
		entry := append(model.Key{}.Append(kind, row.Get(2)), key...)
		if _, rest := entry.Cut(); !bytes.Equal(rest, key) {
			t.Errorf("%s is cut off its entry wrongly", values[1])
		}
		has := func(span plan.Span) bool {
			return bytes.Compare(span.From, entry) <= 0 && bytes.Compare(entry, span.To) < 0
		}
		if slices.ContainsFunc(region.Spans(2), has) && region.Contains(row) {
			ids = append(ids, values[0])
		}
	}
	return ids
}
