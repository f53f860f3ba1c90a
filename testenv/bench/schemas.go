package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"waldex/testenv"
)

const (
	tenantAlias = "posts"

	tenantConfig = `source: {url: "${DATABASE_URL}"}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  posts:
    table: posts
    columns: [id, title, body]
    embed:
      author: {table: users, columns: [name]}
      comments: {table: comments, columns: [body]}
      tags: {table: tags, through: post_tags, pluck: name}
`
	// tenantTables has the schema, and the first and the last of its posts.
	tenantTables = `CREATE SCHEMA %[1]s; SET LOCAL search_path = %[1]s;
		CREATE TABLE users AS SELECT i AS id, 'user ' || i AS name FROM generate_series(%[2]d, %[3]d, 10) i;
		CREATE TABLE tags AS SELECT id, 'tag ' || id AS name FROM users;
		CREATE TABLE posts AS SELECT i AS id, i - i %% 10 AS user_id, 'post ' || i AS title, repeat(md5(i::text) || ' ', 10) AS body FROM generate_series(%[2]d, %[3]d) i;
		CREATE TABLE comments AS SELECT 3 * id + n AS id, id AS post_id, 'comment ' || md5((id + n)::text) AS body FROM posts, generate_series(0, 2) n;
		CREATE TABLE post_tags AS SELECT id AS post_id, user_id AS tag_id FROM posts;
		ALTER TABLE users ADD PRIMARY KEY (id); ALTER TABLE tags ADD PRIMARY KEY (id);
		ALTER TABLE posts ADD PRIMARY KEY (id), ADD FOREIGN KEY (user_id) REFERENCES users;
		ALTER TABLE comments ADD PRIMARY KEY (id), ADD FOREIGN KEY (post_id) REFERENCES posts; CREATE INDEX ON comments (post_id);
		ALTER TABLE post_tags ADD PRIMARY KEY (post_id, tag_id), ADD FOREIGN KEY (post_id) REFERENCES posts, ADD FOREIGN KEY (tag_id) REFERENCES tags`
	// tenantDocuments has the schema, what comes before an id, and a document's further fields.
	tenantDocuments = `SELECT '%[2]s' || p.id AS id, jsonb_build_object('id', p.id, 'title', title, 'body', p.body,
		'author', (SELECT jsonb_build_object('name', name) FROM %[1]s.users WHERE id = user_id),
		'comments', (SELECT jsonb_agg(jsonb_build_object('body', body) ORDER BY id) FROM %[1]s.comments WHERE post_id = p.id),
		'tags', (SELECT jsonb_agg(name ORDER BY id) FROM %[1]s.post_tags JOIN %[1]s.tags ON id = tag_id WHERE post_id = p.id)%[3]s) AS doc FROM %[1]s.posts p`
)

func (b *bench) addTenant(n int) {
	b.exec(fmt.Sprintf(tenantTables, fmt.Sprint("t_", n), n*b.posts, (n+1)*b.posts-1))
}

// manySchemas compares a schema for each tenant with the same rows in one, and with a tenth as many schemas.
func (b *bench) manySchemas() {
	n := b.schemas
	for i := range n / 10 {
		b.addTenant(i)
	}
	few := b.costsOfSchemas(n/10, false)
	for i := n / 10; i < n; i++ {
		b.addTenant(i)
	}
	many := b.costsOfSchemas(n, true)

	b.exec(fmt.Sprintf(tenantTables, "whole", 0, n*b.posts-1))
	b.tidy()
	config := strings.NewReplacer("table: ", "table: whole.", "through: ", "through: whole.").Replace(tenantConfig)
	var loads []time.Duration
	for run := range b.runs {
		node, took := b.firstLoad(testenv.NodeOptions{Config: config, Env: testenv.Connections(b.db, b.search.OpenSearch)})
		if run == b.runs-1 {
			check(b.search.Compare(tenantAlias, b.db, fmt.Sprintf(tenantDocuments, "whole", "", "")))
		}
		b.endTenants(node)
		loads = append(loads, took)
	}

	what := func(work string) string { return fmt.Sprintf("%d schemas of five tables: %s", n, work) }
	one := slices.Min(loads).Seconds()
	b.atMost(what("load, against one schema"), many.load.Seconds()/one, 2, "%.1f s against %.1f s", many.load.Seconds(), one)
	b.judge(what("idle"), fmt.Sprintf("%.2f%% of a core", 100*many.idle), "under 2%", many.idle < 0.02)
	b.under(what("memory"), many.memory, 400*megabyte)
	b.atMost(what(fmt.Sprintf("a new one, against %d", n/10)), many.signUp.Seconds()/few.signUp.Seconds(), 2,
		"%d ms against %d ms", many.signUp.Milliseconds(), few.signUp.Milliseconds())
	b.note(what("a wait for one"), "%d ms against %d ms", many.wait.Milliseconds(), few.wait.Milliseconds())
}

// schemaCosts are those of one number of schemas. idle is a share of a core.
type schemaCosts struct {
	load, signUp, wait time.Duration
	idle               float64
	memory             int64
}

// costsOfSchemas repeats the load, and measures the idle node, only if those figures are judged.
func (b *bench) costsOfSchemas(n int, judged bool) (c schemaCosts) {
	const (
		window  = 30 * time.Second // the longest period of polling
		signUps = 9
	)
	b.tidy()
	options := testenv.NodeOptions{Config: tenantConfig + `    tenant: {schema: "t_{tenant}"}` + "\n", Env: testenv.Connections(b.db, b.search.OpenSearch)}
	var node *testenv.Node
	var loads, added, waits []time.Duration
	for range b.runs {
		if node != nil {
			b.endTenants(node)
		}
		var took time.Duration
		node, took = b.firstLoad(options)
		if loads = append(loads, took); !judged {
			break
		}
	}
	time.Sleep(window / 6) // for the last entries of the start
	if judged {
		before := must(node.Usage()).CPU
		time.Sleep(window)
		c.idle = (must(node.Usage()).CPU - before).Seconds() / window.Seconds()
	}

	for i := n; i < n+signUps; i++ {
		b.addTenant(i)
		wait := func() { command(node, "wait", "--tenant", fmt.Sprint(i)) }
		added, waits = append(added, timed(wait)), append(waits, timed(wait))
	}
	c.load, c.signUp, c.wait, c.memory = median(loads), median(added), median(waits), must(node.Usage()).PeakRSS
	for i := range n + signUps {
		check(b.search.Compare(fmt.Sprint(tenantAlias, "-", i), b.db, fmt.Sprintf(tenantDocuments, fmt.Sprint("t_", i), fmt.Sprint(i, "|"), fmt.Sprintf(", 'tenant', '%d'", i))))
	}
	b.endTenants(node)
	for i := n; i < n+signUps; i++ {
		b.exec(fmt.Sprintf("DROP SCHEMA t_%d CASCADE", i))
	}
	return c
}

func (b *bench) endTenants(node *testenv.Node) {
	command(node, "teardown", "--yes")
	node.Close()
	b.dropIndexes(tenantAlias + "_v*")
}
