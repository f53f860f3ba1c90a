package databases

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	people = `CREATE TABLE people (id int PRIMARY KEY, name text NOT NULL);`
	cases  = `CREATE TABLE cases (id int PRIMARY KEY, title text NOT NULL, owner_id int REFERENCES people);`
	// Every tenant has the same keys, and rows that say where they are from.
	rows = `INSERT INTO people SELECT i, current_database() || ' person ' || i FROM generate_series(1, 3) i;
		INSERT INTO cases SELECT i, current_database() || ' case ' || i, 1 + i % 3 FROM generate_series(1, 9) i;`

	config = `
source: {url: "${DATABASE_URL}"}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  ALIAS:
    table: cases
    columns: [id, title]
    embed:
      owner: {table: people, columns: [name]}
    tenant: {database: "org_{tenant}", field: org, except: [demo]}
`
)

// world is a server of the test's own, with a template database, and a node that follows it.
type world struct {
	*testing.T
	postgres *testenv.Postgres
	listing  *testenv.DB
	search   *testenv.OpenSearch
	alias    string
	node     *testenv.Node
}

func prepare(t *testing.T, settings map[string]string, config string) *world {
	w := &world{T: t, postgres: testenv.NewPostgres(t, testenv.PostgresOptions{Settings: settings}), search: testenv.SharedOpenSearch(t)}
	w.listing, w.alias = w.postgres.Open("postgres"), w.search.IndexName(t, "cases")
	w.listing.Exec(t, "CREATE DATABASE org_template IS_TEMPLATE true")
	w.db("template").Exec(t, people+cases)
	w.node = w.newNode(config)
	return w
}

func (w *world) newNode(config string) *testenv.Node {
	return testenv.NewNode(w, testenv.NodeOptions{Config: w.named(config), Env: testenv.Connections(w.listing, w.search)})
}

func (w *world) named(text string) string { return strings.ReplaceAll(text, "ALIAS", w.alias) }

// step runs one after another, each on what the last has left.
func (w *world) step(name string, do func(w *world)) {
	if !w.Run(name, func(t *testing.T) {
		inner := *w
		inner.T = t
		do(&inner)
	}) {
		w.FailNow()
	}
}

func (w *world) db(tenant string) *testenv.DB { return w.postgres.Open("org_" + tenant) }

func sqlName(tenant string) string { return pgx.Identifier{"org_" + tenant}.Sanitize() }

func (w *world) signUp(tenants ...string) {
	w.Helper()
	for _, tenant := range tenants {
		w.listing.Exec(w, "CREATE DATABASE "+sqlName(tenant)+" TEMPLATE org_template")
		w.db(tenant).Exec(w, rows)
	}
}

// run requires an exit code of a command, and some words in its output.
func (w *world) run(code int, args []string, words ...string) string {
	w.Helper()
	result := w.node.CLI(args...)
	output := strings.Join(strings.Fields(result.Stdout+" "+result.Stderr), " ")
	if result.ExitCode != code || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(output, word) }) {
		w.Fatalf("%q: exit code %d, want %d and %q:\n%s%s", args, result.ExitCode, code, words, result.Stdout, result.Stderr)
	}
	return output
}

func (w *world) ok(args ...string) { w.Helper(); w.run(0, args) }

func (w *world) aliasOf(tenant string) string {
	return (&plan.Tenant{Alias: w.alias + "-{tenant}"}).AliasOf(tenant)
}

func expected(tenant string) string {
	return fmt.Sprintf(`
		SELECT replace(tenant, '|', '\|') || '|' || c.id,
			jsonb_build_object('id', c.id, 'title', title, 'org', tenant, 'owner', jsonb_build_object('name', name))
		FROM cases c JOIN people p ON p.id = owner_id, (VALUES ($t$%s$t$)) AS t(tenant)`, tenant)
}

// equal fails unless the index has these tenants' documents, aliases and slots, and no others.
func (w *world) equal(tenants ...string) error {
	var documents int
	aliases := []string{w.alias}
	for _, tenant := range tenants {
		if err := w.search.Compare(w.aliasOf(tenant), w.db(tenant), expected(tenant)); err != nil {
			return err
		}
		documents, aliases = documents+testenv.Value[int](w, w.db(tenant), "SELECT count(*) FROM cases"), append(aliases, w.aliasOf(tenant))
	}
	if found := w.search.Documents(w, w.alias); len(found) != documents {
		return fmt.Errorf("the index has %q, and the tenants have %d rows", slices.Sorted(maps.Keys(found)), documents)
	}
	var indexes map[string]struct{ Aliases map[string]any }
	testenv.Must(w, w.search.Call(http.MethodGet, "_alias/"+w.alias+","+w.alias+"-*", nil, &indexes))
	var found []string
	for _, index := range indexes {
		found = slices.AppendSeq(found, maps.Keys(index.Aliases))
	}
	if slices.Sort(found); !slices.Equal(slices.Compact(found), slices.Sorted(slices.Values(aliases))) {
		return fmt.Errorf("the aliases are %q, want %q", found, aliases)
	}
	return nil
}

// requireEqual holds at once after a wait. Slots that are out of use may take a moment more to go.
func (w *world) requireEqual(tenants ...string) {
	w.Helper()
	w.node.Wait(w)
	testenv.Must(w, w.equal(tenants...))
	w.awaitSlots(tenants...)
}

func (w *world) awaitSlots(tenants ...string) {
	w.Helper()
	testenv.Eventually(w, func() error {
		have := testenv.Column[string](w, w.listing, "SELECT regexp_replace(database, '^org_', '') FROM pg_replication_slots")
		if slices.Sort(have); !slices.Equal(have, slices.Sorted(slices.Values(tenants))) {
			return fmt.Errorf("%q have slots, want %q", have, tenants)
		}
		return nil
	})
}

func (w *world) awaitStatus(accept func(model.Status) bool) model.Status {
	w.Helper()
	status, err := w.node.AwaitStatus(accept)
	testenv.Must(w, err)
	return status
}

func (w *world) awaitProblem(code, tenant string) model.Status {
	w.Helper()
	return w.awaitStatus(func(s model.Status) bool {
		return slices.ContainsFunc(s.Problems, func(p model.Problem) bool { return p.Code == code && p.Tenant == tenant })
	})
}

func (w *world) awaitHealthy(live int) {
	w.Helper()
	w.awaitStatus(func(s model.Status) bool {
		return s.Health == model.Healthy && len(s.Indexes) > 0 && s.Indexes[0].Tenants != nil && *s.Indexes[0].Tenants == model.TenantCounts{Live: live}
	})
}

func (w *world) restartAround(do func()) {
	w.Helper()
	w.node.Kill()
	testenv.Eventually(w, func() error {
		if testenv.Value[bool](w, w.listing, "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE active)") {
			return fmt.Errorf("a walsender has yet to end")
		}
		return nil
	})
	do()
	testenv.Must(w, w.node.Start())
}
