package schemas

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const config = `source: {url: "${DATABASE_URL}", slot: SLOT, publication: SLOT}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  ALIAS:
    table: posts
    columns: [id, title]
    where: title != "hidden"
    tenant: {schema: "shop_{tenant}", except: [demo]}
    settings: {number_of_shards: 2, number_of_replicas: 0}
    embed:
      author: {table: users, join: {user_id: id}, columns: [name]}
      plan: {table: plans, join: {plan_id: id}, pluck: name}
      comments: {table: comments, join: {id: post_id}, aggregate: count}
`

// A migration makes a tenant's tables in this order. S stands for its schema and T for its name. All have the same keys.
var migration = []string{
	`CREATE TABLE S.posts (id int PRIMARY KEY, title text, user_id int, plan_id int);
	 INSERT INTO S.posts SELECT i, T || ' post ' || i, 1 + i % 2, 1 + i % 2 FROM generate_series(1, 6) i`,
	`CREATE TABLE S.comments (id int PRIMARY KEY, post_id int); INSERT INTO S.comments SELECT i, 1 + i % 4 FROM generate_series(1, 4 + length(T)) i`,
	`CREATE TABLE S.users (id int PRIMARY KEY, name text); INSERT INTO S.users VALUES (1, T || ' one'), (2, T || ' two')`,
}

// platform is a database of tenants, and a node that follows it.
type platform struct {
	*testing.T
	db     *testenv.DB
	search *testenv.OpenSearch
	node   *testenv.Node
	alias  string
	config string
	// tenants has, for each that the index should hold, the SQL that stands for its title and its users, where that is not the usual.
	tenants map[string]shape
}

type shape struct{ title, users string }

func prepare(t *testing.T, tenants ...string) *platform {
	t.Parallel()
	p := &platform{T: t, db: testenv.Database(t), search: testenv.SharedOpenSearch(t), tenants: map[string]shape{}}
	p.alias = p.search.IndexName(t, "posts")
	p.config = strings.NewReplacer("ALIAS", p.alias, "SLOT", p.db.Name).Replace(config)
	p.db.Exec(t, `CREATE TABLE plans (id int PRIMARY KEY, name text); INSERT INTO plans VALUES (1, 'free'), (2, 'paid')`)
	for _, tenant := range tenants {
		p.signUp(tenant)
	}
	p.node = testenv.NewNode(t, testenv.NodeOptions{Config: p.config, Env: testenv.Connections(p.db, p.search)})
	return p
}

func schemaOf(tenant string) string { return pgx.Identifier{"shop_" + tenant}.Sanitize() }

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func inTenant(tenant, sql string) string {
	return strings.NewReplacer("S.", schemaOf(tenant)+".", "SCHEMA S", "SCHEMA "+schemaOf(tenant), "(T)", "("+literal(tenant)+")", " T ", " "+literal(tenant)+" ").Replace(sql)
}

func (p *platform) in(tenant, sql string) {
	p.Helper()
	p.db.Exec(p, inTenant(tenant, sql))
}

func (p *platform) signUp(tenant string) {
	p.Helper()
	p.in(tenant, "CREATE SCHEMA S; "+strings.Join(migration, "; "))
	p.tenants[tenant] = shape{}
}

func (p *platform) edit(old, replacement string) {
	p.Helper()
	if !strings.Contains(p.config, old) {
		p.Fatalf("the config has no %q", old)
	}
	p.config = strings.Replace(p.config, old, replacement, 1)
	testenv.Must(p, p.node.WriteConfig(p.config))
}

// documents gives the query for what some tenants should have.
func (p *platform) documents(tenants ...string) string {
	queries := []string{"SELECT '' AS id, '{}'::jsonb AS doc WHERE false"}
	for _, tenant := range tenants {
		own := p.tenants[tenant]
		queries = append(queries, inTenant(tenant, fmt.Sprintf(`SELECT replace(replace( T , '\', '\\'), '|', '\|') || '|' || p.id, jsonb_build_object(
			'id', p.id, 'title', %s, 'tenant', T , 'author', (SELECT jsonb_build_object('name', name) FROM %s u WHERE u.id = user_id),
			'plan', (SELECT name FROM plans WHERE id = plan_id), 'comments', (SELECT count(*) FROM S.comments WHERE post_id = p.id))
			FROM S.posts p WHERE %[1]s <> 'hidden'`, cmp.Or(own.title, "title"), cmp.Or(own.users, "S.users"))))
	}
	return strings.Join(queries, " UNION ALL ")
}

func (p *platform) aliasOf(tenant string) string {
	return (&plan.Tenant{Alias: p.alias + "-{tenant}"}).AliasOf(tenant)
}

// requireEqual waits for all, and compares the index, each tenant's alias, and the list of those.
func (p *platform) requireEqual() {
	p.Helper()
	p.node.Wait(p)
	tenants, want := slices.Sorted(maps.Keys(p.tenants)), []string{}
	p.search.RequireEqual(p, p.alias, p.db, p.documents(tenants...))
	for _, tenant := range tenants {
		p.search.RequireEqual(p, p.aliasOf(tenant), p.db, p.documents(tenant))
		want = append(want, p.aliasOf(tenant))
	}
	var listed []struct{ Alias string }
	testenv.Must(p, p.search.Call("GET", "/_cat/aliases/"+p.alias+"-*?format=json", nil, &listed))
	var got []string
	for _, row := range listed {
		got = append(got, row.Alias)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		p.Fatalf("the aliases are %q, not %q", got, want)
	}
}

// requireTenantEqual waits for one alone.
func (p *platform) requireTenantEqual(tenant string) {
	p.Helper()
	p.run(0, "", "wait", "--index", p.alias, "--tenant", tenant, "--timeout", "2m")
	p.search.RequireEqual(p, p.aliasOf(tenant), p.db, p.documents(tenant))
}

func (p *platform) requireGeneration(tenant string, number int) {
	p.Helper()
	holders := slices.Sorted(maps.Keys(p.search.Do(p, "GET", "/_alias/"+url.PathEscape(p.aliasOf(tenant)), nil)))
	if want := model.GenerationName(p.alias, number); !slices.Equal(holders, []string{want}) {
		p.Fatalf("the alias of %s points at %v, not at %s", tenant, holders, want)
	}
}

// run expects a command's exit code and a text in its output, and gives that.
func (p *platform) run(code int, text string, args ...string) string {
	p.Helper()
	result := p.node.CLI(args...)
	output := result.Stdout + result.Stderr
	if result.ExitCode != code || !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
		p.Fatalf("waldex %q: want exit code %d and %q, got %d:\n%s", args, code, text, result.ExitCode, output)
	}
	return output
}

// awaitHalted expects just these tenants to be halted, and each to be named.
func (p *platform) awaitHalted(tenants ...string) model.Status {
	p.Helper()
	status, err := p.node.AwaitStatus(func(s model.Status) bool {
		var named []string
		for _, problem := range s.Problems {
			if problem.Tenant != "" {
				named = append(named, problem.Tenant)
			}
		}
		counts := s.Indexes[0].Tenants
		return counts != nil && counts.Halted == len(tenants) && counts.Building == 0 && slices.Equal(named, tenants)
	})
	testenv.Must(p, err)
	return status
}

// step runs a part of a test whose later parts build on it.
func (p *platform) step(name string, do func()) {
	p.Log(name)
	do()
}
