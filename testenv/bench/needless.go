package main

import (
	"fmt"
	"strings"
)

// needless counts the documents that are sent for changes most of which leave the index as
// it is, at a tenth of the shop's size and at all of it.
func (b *bench) needless() {
	for _, rows := range []int{b.products / 10, b.products} {
		b.exec(fmt.Sprintf(`DROP TABLE IF EXISTS posts, boards;
			CREATE TABLE boards AS SELECT 1 AS id, 'Board' AS name; ALTER TABLE boards ADD PRIMARY KEY (id);
			CREATE TABLE posts (id int PRIMARY KEY, board_id int REFERENCES boards, public bool, stock int, note text);
			INSERT INTO posts SELECT i, 1, i %% 100 = 0, 1000, 'A note' FROM generate_series(1, %d) i`, rows))
		options := b.options()
		options.Config = options.Config[:strings.Index(options.Config, "    table: products")] + `    table: posts
    columns: [id]
    where: public
    computed: {in_stock: stock > 0}
    embed: {board: {table: boards, columns: [name]}}
`
		node, _ := b.firstLoad(options)
		count := func(what string, goal int, change func()) {
			var work costs
			before := must(node.Metric("waldex_documents_total"))
			work.work(node, func() {
				change()
				check(node.WaitFor(patience))
			})
			sent := int(must(node.Metric("waldex_documents_total")) - before)
			b.judge(fmt.Sprintf("1%% of %d rows pass: %s", rows, what),
				fmt.Sprintf("%d documents sent, %.2f CPU s", sent, work.cpu[0].Seconds()), fmt.Sprint(goal), sent <= goal)
		}
		sql := func(statement string) func() { return func() { b.exec(statement) } }
		count("their parent is renamed", rows/100, sql(`UPDATE boards SET name = 'Renamed'`))
		count("others come, change and go", 0, sql(`INSERT INTO posts SELECT -id, 1, false, 1 FROM posts WHERE id % 10 = 1;
			UPDATE posts SET stock = 0 WHERE id % 10 = 2; DELETE FROM posts WHERE id % 10 = 3`))
		count("their stock falls", 0, func() {
			for range 10 {
				b.exec(`UPDATE posts SET stock = stock - 1 WHERE public`)
			}
		})
		count("a column is added", rows/100, func() {
			check(node.WriteConfig(strings.Replace(options.Config, "[id]", "[id, note]", 1)))
			command(node, "apply", "--yes")
		})
		b.finish(`SELECT id::text, jsonb_build_object('id', id, 'note', note, 'in_stock', true, 'board', '{"name": "Renamed"}'::jsonb)
			FROM posts WHERE public`, node)
	}
}
