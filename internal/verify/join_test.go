package verify

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/preview"
	"waldex/replication"
	"waldex/sink"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type fixture struct {
	*testing.T
	databases map[string]*testenv.DB
	sources   map[string]*replication.Source
}

func newFixture(t *testing.T) *fixture {
	return &fixture{T: t, databases: map[string]*testenv.DB{}, sources: map[string]*replication.Source{}}
}

func (f *fixture) exec(name, sql string) {
	if f.databases[name] == nil {
		f.databases[name] = testenv.DatabaseFor(f, sql)
		source, err := replication.New(replication.Config{Name: name, URL: f.databases[name].URL})
		testenv.Must(f, err)
		f.Cleanup(source.Close)
		f.sources[name] = source
	}
	f.databases[name].Exec(f, sql)
}

func (f *fixture) join(index string) (*join, *plan.Definition) {
	text := "indexes:\n  test:\n    " + strings.ReplaceAll(index, "\n", "\n    ") + "\nsources:\n"
	for name := range f.sources {
		if name != model.DefaultSource {
			text += fmt.Sprintf("  %s: {url: unused}\n", name)
		}
	}
	file, err := config.Read("waldex.yaml", strings.NewReader(text+"source: {url: unused}\n"))
	testenv.Must(f, err)
	defs, err := file.Definitions()
	testenv.Must(f, err)
	catalogs, tables := plan.Catalogs{}, map[model.TableID]*plan.Table{}
	for name, request := range plan.Requests(defs) {
		catalogs[name], err = f.sources[name].Catalog(f.Context(), request)
		testenv.Must(f, err)
		for _, table := range catalogs[name].Tables {
			tables[table.ID] = table
		}
	}
	planned, err := plan.Build(defs[0], catalogs)
	testenv.Must(f, err)
	j, err := newJoin(Subject{Index: sink.Generation{Plan: planned}, Tables: tables, Sources: f.sources, Turns: NewTurns()})
	testenv.Must(f, err)
	return j, defs[0]
}

// all gives the documents of the first root rows.
func (f *fixture) all(j *join, limit int) (all []document) {
	keys, _, err := j.keysAfter(f.Context(), nil, limit, nil)
	testenv.Must(f, err)
	testenv.Must(f, j.documents(f.Context(), keys, nil, func(some []document) error {
		all = append(all, some...)
		return nil
	}))
	if len(all) != len(keys) {
		f.Fatalf("%d documents for %d keys", len(all), len(keys))
	}
	return all
}

// The assembler is held to hand-written documents by the same transcripts.
func TestJoinsAgreeWithTheAssembler(t *testing.T) {
	theirs, _ := filepath.Glob("../preview/testdata/*.txt")
	if len(theirs) == 0 {
		t.Fatal("no transcripts")
	}
	heading := regexp.MustCompile(`(?m)^-- (\w+) (?:(\w+) )?--\n`)
	for _, file := range append(theirs, "testdata/joins.txt") {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			testenv.Must(t, err)
			f, bodies, index := newFixture(t), heading.Split(string(text), -1)[1:], ""
			for i, match := range heading.FindAllStringSubmatch(string(text), -1) {
				switch body := strings.TrimRight(bodies[i], "\n"); match[1] {
				case "sql":
					f.exec(cmp.Or(match[2], model.DefaultSource), body)
				case "index":
					index = body
				case "documents", "equals":
					f.agree(index)
				}
			}
		})
	}
}

func (f *fixture) agree(index string) {
	j, def := f.join(index)
	var ids []model.DocumentID
	for _, doc := range f.all(j, 8) {
		if _, unnamed := doc.ID.Unnamed(); !unnamed {
			ids = append(ids, doc.ID)
		}
	}
	expected, err := j.expect(f.Context(), append(ids, "no such id"), nil)
	testenv.Must(f, err)
	assembled, err := preview.New(f.Context(), f.sources, def)
	testenv.Must(f, err)
	for id, got := range expected {
		want, err := assembled.Document(f.Context(), id)
		switch {
		case err != nil && !errors.Is(err, preview.ErrNoDocument):
			f.Fatal(err)
		case err != nil && strings.Contains(err.Error(), "it is a reject") && (got.flaw != nil || got.body != nil):
			// Limits such as the depth of a path are the assembler's, and its rejects are not compared.
		case string(got.body) != string(want.Body) || got.flaw != nil:
			f.Errorf("%s\nid %q:\n got %s, %v\nwant %s, %v", index, id, got.body, got.flaw, want.Body, err)
		}
		if _, err := j.trace(f.Context(), got.holders, nil); err != nil {
			f.Errorf("%s\ntracing %q: %v", index, id, err)
		}
	}
}

func TestABatchSurvivesBadAndHugeValues(t *testing.T) {
	f := newFixture(t)
	f.exec(model.DefaultSource, `CREATE TABLE blobs (id int PRIMARY KEY, text text); INSERT INTO blobs VALUES (1, repeat('x', 6 << 20));
		CREATE TABLE items (id date PRIMARY KEY, j json, blob int);
		INSERT INTO items SELECT '2020-01-01'::date + n, CASE n WHEN 3 THEN '1e131072' ELSE '1' END::json, 1 FROM generate_series(1, 16) AS n`)
	j, _ := f.join("table: items\ncolumns: [j]\nembed: {blob: {table: blobs, join: {blob: id}, pluck: text}}")
	for _, doc := range f.all(j, 16) {
		if bad := doc.ID == "2020-01-04"; errors.Is(doc.flaw, errUnreadable) != bad || (len(doc.body) > 6<<20) == bad {
			t.Errorf("%s has %d bytes and the flaw %v", doc.ID, len(doc.body), doc.flaw)
		}
	}
	if _, err := j.build(t.Context(), []rowKey{keyOf([]string{"2020-01-05"}), keyOf([]string{"2020-01-06"})}, nil); err != nil {
		t.Errorf("two documents fit in a batch, but: %v", err)
	}
	holders, err := j.holders(t.Context(), []model.DocumentID{"no date", "2020-01-02", "January 3, 2020", "\x00"}, nil)
	if err != nil || len(holders["2020-01-02"]) != 1 || holders["January 3, 2020"] != nil {
		t.Errorf("holders: %v, %v", holders, err)
	}
}
