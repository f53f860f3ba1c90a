package search

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	itemsSQL = `CREATE TABLE items (id int PRIMARY KEY, owner text, name text);
		INSERT INTO items SELECT i, 'owner' || i % 7, 'item ' || i FROM generate_series(1, 40) i`
	itemsIndex = "{table: items, columns: [id, owner, name]"
	itemsQuery = "SELECT id::text, to_jsonb(items) FROM items"
)

// fixture is a database with the table items, and a node that reads it.
type fixture struct {
	db     *testenv.DB
	search *testenv.OpenSearch
	// name starts the name of each index. It stands for NAME in a config.
	name string
	node *testenv.Node
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{db: testenv.Database(t), search: testenv.SharedOpenSearch(t)}
	f.name = f.search.IndexName(t, "items")
	f.db.Exec(t, itemsSQL)
	return f
}

func (f *fixture) config(rest string) string {
	return "source: {url: '${DATABASE_URL}'}\n" + strings.ReplaceAll(rest, "NAME", f.name)
}

// prepare makes the node, but does not start it.
func (f *fixture) prepare(t *testing.T, config string, env ...string) {
	f.node = testenv.NewNode(t, testenv.NodeOptions{Config: f.config(config), Env: append(testenv.Connections(f.db, f.search), env...)})
}

func (f *fixture) start(t *testing.T, config string, env ...string) {
	f.prepare(t, config, env...)
	testenv.Must(t, f.node.Start())
}

func (f *fixture) run(t *testing.T, args ...string) string {
	t.Helper()
	result := f.node.CLI(args...)
	testenv.Must(t, result.Err())
	return result.Stdout
}

func (f *fixture) wantEqual(t *testing.T, alias string) {
	t.Helper()
	f.node.Wait(t)
	f.search.RequireEqual(t, alias, f.db, itemsQuery)
}

func (f *fixture) awaitProblem(t *testing.T, code string) (problem model.Problem) {
	t.Helper()
	_, err := f.node.AwaitStatus(func(s model.Status) bool {
		i := slices.IndexFunc(s.Problems, func(p model.Problem) bool { return p.Code == code })
		if i >= 0 {
			problem = s.Problems[i]
		}
		return i >= 0
	})
	testenv.Must(t, err)
	return problem
}

func (f *fixture) awaitHealthy(t *testing.T) model.Status {
	t.Helper()
	status, err := f.node.AwaitStatus(func(s model.Status) bool { return s.Health == model.Healthy })
	testenv.Must(t, err)
	return status
}

// awaitConfirmed returns once Postgres has been told that it may forget all that is committed.
func (f *fixture) awaitConfirmed(t *testing.T) {
	t.Helper()
	now := testenv.Value[string](t, f.db, "SELECT pg_current_wal_lsn()::text")
	testenv.Eventually(t, func() error {
		const passed = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn >= $1::text::pg_lsn"
		if testenv.Value[int64](t, f.db, passed, now) == 0 {
			return fmt.Errorf("the slot has not passed %s", now)
		}
		return nil
	})
}

func wantSilence(t *testing.T, where, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%s shows %q:\n%s", where, secret, text)
		}
	}
}
