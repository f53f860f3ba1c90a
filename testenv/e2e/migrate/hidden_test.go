package migrate

import (
	"fmt"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestImportsHideWhatTheDatabaseHidFromTheOldPipeline(t *testing.T) {
	t.Parallel()
	db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
	db.Exec(t, `CREATE TABLE model (id int PRIMARY KEY, tax_id text, "Shown" boolean, state varchar(9), kind text, n bigint, price numeric);
		INSERT INTO model SELECT row_number() OVER (), 'secret', *
		FROM unnest('{t,f,NULL}'::bool[]) a, unnest('{on,it''s,NULL}'::text[]) b, unnest('{a,b,NULL}'::text[]) c,
			unnest('{-3,7,NULL}'::int[]) d, unnest('{0.5,2,NULL}'::numeric[]) e;
		CREATE TABLE unpublished (LIKE model INCLUDING ALL);
		CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY HASH (id);
		CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE PUBLICATION for_search FOR TABLE parted`)
	carried := []string{
		`"Shown"`, `NOT "Shown" OR kind IS NULL`, `state <> 'it''s' AND n > -3`, `n IN (-3, 5) OR kind NOT IN ('a', 'c')`,
		`NOT (price >= 0.5 AND (n = 7 OR "Shown" IS NOT TRUE)) OR price = 2 AND n IN (1, 7)`, `kind IS DISTINCT FROM 'a' AND NOT state = 'on'`,
	}
	withheld := []string{`kind < 'b'`, `lower(kind) = 'a'`, `kind IN ('a', NULL)`, `n = 6.6::int`, `state = 'only'::varchar(2)`}
	list := `(id, kind)`
	if testenv.PostgresVersion() < 15 {
		// Its publications have whole tables only.
		carried, withheld, list = []string{"true"}, nil, ""
	}
	for i, filter := range append(carried, withheld...) {
		if list != "" {
			filter = list + " WHERE (" + filter + ")"
		} else {
			filter = ""
		}
		db.Exec(t, fmt.Sprintf(`CREATE TABLE t%d (LIKE model INCLUDING ALL); INSERT INTO t%[1]d TABLE model; ALTER PUBLICATION for_search ADD TABLE t%[1]d %s`, i, filter))
	}
	config, notes := draft(t, db.URL, "import", "debezium", write(t, "source.properties", []byte(
		"connector.class=PostgresConnector\nplugin.name=pgoutput\npublication.name=for_search\ntopic.prefix=pg\ntable.exclude.list=public.model")))
	wantTexts(t, notes, "unpublished is not in the publication for_search", "each partition of parted")
	if live := strings.Count(config, "\n  pg.public."); live != len(carried) {
		t.Fatalf("%d indexes are live, want %d:\n%s", live, len(carried), config)
	}
	aliases := make([]string, len(carried))
	for i := range carried {
		config, aliases[i] = renamed(t, search, config, fmt.Sprintf("pg.public.t%d", i))
	}
	run(t, config, db, search)
	document := `jsonb_build_object('id', id, 'kind', kind)`
	if list == "" {
		document = "to_jsonb(model)"
	}
	for i, filter := range carried {
		search.RequireEqual(t, aliases[i], db, "SELECT id::text, "+document+" FROM model WHERE "+filter)
	}

	db.Exec(t, "ALTER TABLE unpublished ENABLE ROW LEVEL SECURITY")
	config, notes = draft(t, db.URL, "import", "pgsync", write(t, "schema.json", []byte(
		`[{"database": "d", "index": "open", "nodes": {"table": "model"}}, {"database": "d", "index": "guarded", "nodes": {"table": "unpublished"}}]`)))
	wantTexts(t, notes, "Row-level security on unpublished")
	wantTexts(t, config, "\n  open:\n", "\n  # guarded:\n")
}
