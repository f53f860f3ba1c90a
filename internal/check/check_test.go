package check

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const tables = `
CREATE TABLE notes (id int PRIMARY KEY, body text);
CREATE TABLE tags (id int PRIMARY KEY, name text);
CREATE TABLE keyless (body text);`

const notes = "  notes: {table: notes, columns: [body]}\n"

func run(t *testing.T, databaseURL, searchURL, indexes string) *Report {
	text := fmt.Sprintf("source: {url: %q}\nopensearch: {url: %q}\nindexes:\n%s", databaseURL, searchURL, indexes)
	file, err := config.Read("waldex.yaml", strings.NewReader(testenv.ForEngine(text)))
	testenv.Must(t, err)
	return Run(t.Context(), file)
}

func expectOutcomes(t *testing.T, r *Report, want string) {
	t.Helper()
	var got []string
	for _, c := range r.Checks {
		if c.Outcome != Passed {
			subject, _, _ := strings.Cut(c.Subject, " waldex_")
			got = append(got, fmt.Sprintf("%s %s", subject, c.Outcome))
		}
	}
	if strings.Join(got, ", ") != want || r.OK != (want == "") {
		t.Errorf("got %q, want %q in %+v", strings.Join(got, ", "), want, r)
	}
}

func find(t *testing.T, problems []model.Problem, text string) model.Problem {
	t.Helper()
	i := slices.IndexFunc(problems, func(p model.Problem) bool { return strings.Contains(p.Code+" "+p.Error(), text) })
	if i < 0 {
		t.Fatalf("no %q in %+v", text, problems)
	}
	return problems[i]
}

func TestAllFailuresComeAtOnce(t *testing.T) {
	db := testenv.Database(t)
	db.Exec(t, tables)
	r := run(t, db.URL, testenv.SharedOpenSearch(t).URL, notes+`  typo: {table: tags, columns: [nam]}
  keyless: {table: keyless, columns: [body]}
  mapped: {table: tags, columns: [name], mappings: {properties: {name: {type: txet}}}}
`)
	expectOutcomes(t, r, "index typo failed, index keyless failed, mapping of mapped failed")
	find(t, r.Failures, "waldex.yaml:5")
	find(t, r.Failures, "PRIMARY KEY")
	find(t, r.Failures, "txet")
	if !r.WrongConfig() {
		t.Error("an unknown column is a wrong config")
	}
}

func TestServersThatAreDownSkipOnlyWhatNeedsThem(t *testing.T) {
	db := testenv.Database(t)
	db.Exec(t, tables)
	r := run(t, db.URL, "http://"+testenv.FreeAddress(t), notes)
	expectOutcomes(t, r, testenv.ForEngine("OpenSearch failed, mapping of notes skipped"))

	r = run(t, "postgres://waldex@"+testenv.FreeAddress(t)+"/shop", testenv.SharedOpenSearch(t).URL, notes)
	expectOutcomes(t, r, "Postgres failed, index notes skipped, publication skipped, slot skipped")
	if r.WrongConfig() || len(r.Failures) != 1 {
		t.Errorf("got %+v", r.Failures)
	}
}

func TestThePrintedSQLMendsARoleThatOwnsNothing(t *testing.T) {
	db, search, role := testenv.Database(t), testenv.SharedOpenSearch(t), testenv.UniqueName("reader")
	db.Exec(t, tables+"CREATE ROLE "+role+" LOGIN PASSWORD 'secret'; GRANT SELECT ON notes, tags TO "+role)
	address, err := url.Parse(db.URL)
	testenv.Must(t, err)
	address.User = url.UserPassword(role, "secret")
	indexes := notes + "  tags: {table: tags, columns: [name]}\n"

	r := run(t, address.String(), search.URL, indexes)
	expectOutcomes(t, r, "Postgres failed, publication failed, slot skipped")
	if len(r.Failures) != 2 {
		t.Errorf("each cause belongs in the list once: %+v", r.Failures)
	}
	db.Exec(t, find(t, r.Failures, "replication_privilege").Fix)
	db.Exec(t, find(t, r.Failures, "publication_missing").Fix)
	expectOutcomes(t, run(t, address.String(), search.URL, indexes), "")
}

func TestEveryTableOfAnIndexGetsItsGrant(t *testing.T) {
	db, role := testenv.Database(t), testenv.UniqueName("reader")
	db.Exec(t, tables+"CREATE ROLE "+role+" LOGIN REPLICATION PASSWORD 'secret'")
	address, err := url.Parse(db.URL)
	testenv.Must(t, err)
	address.User = url.UserPassword(role, "secret")
	r := run(t, address.String(), testenv.SharedOpenSearch(t).URL,
		"  notes: {table: notes, columns: [body], embed: {tag: {table: tags, join: {id: id}, columns: [name]}}}\n")
	find(t, r.Failures, "may not read public.notes")
	find(t, r.Failures, "may not read public.tags")
	if len(r.Failures) != 2 {
		t.Errorf("each cause belongs in the list once: %+v", r.Failures)
	}
}

func TestSlotsThatAreThereAlready(t *testing.T) {
	db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
	db.Exec(t, tables)
	slot := "waldex_" + db.Name

	db.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", slot)
	r := run(t, db.URL, search.URL, notes)
	expectOutcomes(t, r, "")
	find(t, r.Warnings, "slot_idle")

	db.Exec(t, "SELECT pg_drop_replication_slot($1)", slot)
	db.Exec(t, "SELECT pg_create_physical_replication_slot($1)", slot)
	r = run(t, db.URL, search.URL, notes)
	expectOutcomes(t, r, "Postgres failed, slot skipped")
	find(t, r.Failures, "slot_foreign")
}
