package cluster

import (
	"encoding/json"
	"fmt"
	"testing"

	"waldex/internal/verify"
	"waldex/testenv"
)

const (
	scheduleSchema = `
		CREATE TABLE shops (id int PRIMARY KEY);
		CREATE TABLE offers (id int PRIMARY KEY, shop_id int REFERENCES shops, ends_at timestamptz);
		CREATE TABLE tags (id int PRIMARY KEY, since timestamptz);
		CREATE TABLE posts (id int PRIMARY KEY, shop_id int REFERENCES shops, tag_ids int[], published_at timestamptz, expires_at timestamptz);
		INSERT INTO shops VALUES (1), (2); INSERT INTO offers VALUES (1, 1); INSERT INTO tags VALUES (1);
		INSERT INTO posts SELECT id, CASE WHEN id <= 3 THEN 1 ELSE 2 END, CASE WHEN id BETWEEN 4 AND 6 THEN ARRAY[1, id] END, '2000-01-01'
		FROM generate_series(1, 10) id`
	// Nothing but the moments may cause a commit, so there is no scheduled verify.
	scheduleConfig = `
source: {url: "${DATABASE_URL}"}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  %s:
    table: posts
    columns: []
    routing: "shop_{shop_id}"
    where: published_at <= now() && (expires_at == nil || expires_at > now())
    verify: false
    embed:
      offers: {join: {shop_id: shop_id}, where: ends_at > now(), pluck: id}
      tags: {join: {tag_ids: id}, computed: {new: since > now() - duration("1h")}, pluck: new}
`
	scheduleQuery = `SELECT id::text, jsonb_build_object(
			'offers', ARRAY(SELECT o.id FROM offers o WHERE o.shop_id = p.shop_id AND ends_at > now() ORDER BY 1),
			'tags', ARRAY(SELECT coalesce(since > now() - interval '1 hour', false) FROM tags t WHERE t.id = ANY(tag_ids))) AS doc
		FROM posts p WHERE published_at <= now() AND (expires_at IS NULL OR expires_at > now())`
)

func TestDocumentsFollowTheTime(t *testing.T) {
	t.Parallel()
	db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
	db.Exec(t, scheduleSchema)
	alias := search.IndexName(t, "now")
	c := testenv.RunCluster(t, testenv.NodeOptions{Config: fmt.Sprintf(scheduleConfig, alias), Env: testenv.Connections(db, search)})
	c.Wait(t)

	// Three posts share the offer, and three the tag. Post 9 comes and goes.
	schedule := func() {
		db.Exec(t, `UPDATE offers SET ends_at = now() + '1s'; UPDATE tags SET since = now() - interval '1 hour' + '1.1s';
			UPDATE posts SET published_at = now() + '1.2s' WHERE id = 7; UPDATE posts SET expires_at = now() + '1.3s' WHERE id = 8;
			UPDATE posts SET published_at = now() + '1s', expires_at = now() + '1.5s' WHERE id = 9`)
		c.Wait(t)
	}
	pass := func() { db.Exec(t, "SELECT pg_sleep_until(expires_at) FROM posts WHERE id = 9") }

	t.Log("on an idle database, with a later moment kept first")
	db.Exec(t, "UPDATE posts SET expires_at = '2999-01-01' WHERE id IN (8, 10)")
	c.Wait(t)
	schedule()
	pass()
	search.AwaitEqual(t, alias, db, scheduleQuery)

	t.Log("across a failover")
	schedule()
	leader := c.Leader(t)
	leader.Kill()
	pass()
	search.AwaitEqual(t, alias, db, scheduleQuery)
	testenv.Must(t, leader.Start())

	t.Log("after all were down past the moments")
	schedule()
	for _, node := range c.Nodes {
		node.Kill()
	}
	pass()
	testenv.Must(t, c.Start())
	search.AwaitEqual(t, alias, db, scheduleQuery)

	t.Log("wait and verify, while one moment follows another")
	db.Exec(t, `INSERT INTO posts SELECT id, 2, NULL, now() + id * interval '5ms', now() + id * interval '10ms' FROM generate_series(11, 300) id`)
	for left := true; left; {
		left = testenv.Value[bool](t, db, "SELECT expires_at > now() FROM posts WHERE id = 300")
		testenv.Must(t, leader.CLI("verify").Err())
	}
	db.Exec(t, `INSERT INTO posts SELECT id, 2, NULL, now() + '1s' FROM generate_series(1001, 3500) id`)
	db.Exec(t, "SELECT pg_sleep_until(published_at) FROM posts WHERE id = 1001")
	c.Wait(t)
	search.RequireEqual(t, alias, db, scheduleQuery)

	var explained verify.Explanation
	output := leader.CLI("explain", alias, "10", "--json").Stdout
	if err := json.Unmarshal([]byte(output), &explained); err != nil || explained.Due.Year() != 2999 {
		t.Errorf("explain gave %s", output)
	}
}
