package main

import (
	"fmt"
	"slices"
	"time"

	"waldex/testenv"
)

// fewChildren is the size that the others are compared with.
const fewChildren = 1000

// likes makes so many, spread over so many posts.
func (b *bench) likes(likes, posts int) {
	b.exec(fmt.Sprintf(`DROP TABLE IF EXISTS posts, likes;
		CREATE TABLE posts (id int PRIMARY KEY, edits int NOT NULL DEFAULT 0);
		CREATE TABLE likes (id int PRIMARY KEY, post_id int NOT NULL, weight numeric NOT NULL);
		INSERT INTO posts SELECT generate_series(1, %[2]d);
		INSERT INTO likes SELECT i, 1 + i %% %[2]d, i * 0.25 FROM generate_series(1, %[1]d) i;
		CREATE INDEX ON likes (post_id)`, likes, posts))
	b.tidy()
}

func (b *bench) postOptions(indexes string) testenv.NodeOptions {
	config := "source: {url: \"${DATABASE_URL}\"}\nopensearch: {url: \"${OPENSEARCH_URL}\"}\nindexes:\n"
	return testenv.NodeOptions{Config: config + indexes, Env: testenv.Connections(b.db, b.search.OpenSearch)}
}

func postIndex(name, embeds string) string {
	return fmt.Sprintf("  %s: {table: posts, columns: [id, edits], embed: {%s}}\n", name, embeds)
}

// perChildren compares the CPU of a change to a post that has a few children, many, and ten times that.
func (b *bench) perChildren(what, embeds, query string, changes ...string) {
	const rounds = 100
	var base time.Duration
	for _, children := range []int{fewChildren, b.products, 10 * b.products} {
		b.likes(children, 1)
		node, _ := b.firstLoad(b.postOptions(postIndex(alias, embeds)))
		var work costs
		for range b.runs {
			work.work(node, func() {
				for i := range rounds * len(changes) {
					b.probeWith(changes[i%len(changes)])
				}
			})
		}
		b.finish(query, node)
		each := median(work.cpu) / time.Duration(rounds*len(changes))
		if children == fewChildren {
			base = each
			continue
		}
		b.atMost(fmt.Sprintf("%s, CPU at %d children, of that at %d", what, children, fewChildren), each.Seconds()/base.Seconds(), 2,
			"%s against %s", each.Round(10*time.Microsecond), base.Round(10*time.Microsecond))
	}
}

// aggregate adds a child that is the greatest, and deletes it and the least.
func (b *bench) aggregate() {
	embeds := "likes: {join: {id: post_id}, aggregate: count}"
	for _, function := range []string{"sum", "avg", "min", "max"} {
		embeds += fmt.Sprintf(", %s: {table: likes, join: {id: post_id}, aggregate: %[1]s(weight)}", function)
	}
	b.perChildren("a child of an aggregate", embeds, `SELECT p.id::text, to_jsonb(p) || to_jsonb(l) FROM posts p, LATERAL
			(SELECT count(*) AS likes, sum(weight), avg(weight), min(weight), max(weight) FROM likes WHERE post_id = p.id) l`,
		`INSERT INTO likes SELECT max(id) + 1, 1, (max(id) + 1) * 0.25 FROM likes`,
		`INSERT INTO likes SELECT max(id) + 1, 1, (max(id) + 1) * 0.25 FROM likes`,
		`DELETE FROM likes WHERE id = (SELECT max(id) FROM likes)`,
		`DELETE FROM likes WHERE id = (SELECT min(id) FROM likes)`)
}

const editPost = `UPDATE posts SET edits = edits + 1 WHERE id = 1`

func (b *bench) newest() {
	b.perChildren("an edit beside the newest 3", "likes: {join: {id: post_id}, order_by: [id desc], limit: 3, pluck: id}",
		`SELECT id::text, to_jsonb(p) || jsonb_build_object('likes', ARRAY(SELECT id FROM likes WHERE post_id = p.id ORDER BY id DESC LIMIT 3))
			FROM posts p`, editPost)
}

// stall measures the slowest change to one index while a large table of another gets a join index, and is truncated.
func (b *bench) stall() {
	const other, stored = "liked", "same: {table: likes, join: {id: id}, pluck: post_id}"
	for _, rows := range []int{b.products, 10 * b.products} {
		b.likes(rows, 100)
		node, _ := b.firstLoad(b.postOptions(postIndex(alias, "") + postIndex(other, stored)))
		joined := stored + ", first: {table: likes, join: {id: post_id}, limit: 1, pluck: id}"
		check(node.WriteConfig(b.postOptions(postIndex(alias, "") + postIndex(other, joined)).Config))
		b.within(fmt.Sprintf("slowest change while %d rows get a join index", rows),
			b.slowestDuring(func() { command(node, "apply", "--yes") }), 200*time.Millisecond)
		b.within(fmt.Sprintf("slowest change while %d rows are truncated", rows), b.slowestDuring(func() {
			check(b.db.Run("TRUNCATE likes"))
			check(node.WaitFor(patience))
		}), 200*time.Millisecond)
		check(node.WaitFor(patience))
		check(b.search.Compare(other, b.db, `SELECT id::text, to_jsonb(p) || '{"same": null, "first": []}' FROM posts p`))
		b.finish(`SELECT id::text, to_jsonb(p) FROM posts p`, node)
		b.dropIndexes(other + "_v*")
	}
}

func (b *bench) slowestDuring(do func()) time.Duration {
	done := make(chan error, 1)
	go func() { done <- attempt(do) }()
	times := []time.Duration{b.probeWith(editPost)}
	for len(done) == 0 {
		times = append(times, b.probeWith(editPost))
	}
	check(<-done)
	return slices.Max(times)
}
