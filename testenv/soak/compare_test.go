//go:build soak

package soak

import (
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/testenv"
)

// totals are further embeds of the shop's products, and expected has them too.
const (
	totals = `      in_stock: {table: stock, aggregate: sum(quantity)}
      lowest_stock: {table: stock, aggregate: min(quantity)}
      mean_price: {table: prices, aggregate: avg(amount)}
      tag_count: {table: tags, through: product_tags, aggregate: count}
      dearest: {table: prices, order_by: [amount desc], as: object, pluck: region}
      rivals: {table: products, join: {category_id: category_id}, where: id > 0, aggregate: count}
`
	expected = `SELECT e.id, e.doc || to_jsonb(s) || jsonb_build_object(
			'mean_price', (SELECT avg(amount) FROM prices WHERE product_id = p.id),
			'tag_count', (SELECT count(*) FROM product_tags WHERE product_id = p.id),
			'dearest', (SELECT region FROM prices WHERE product_id = p.id ORDER BY amount DESC, region COLLATE "C" LIMIT 1),
			'rivals', (SELECT count(*) FROM products WHERE category_id = p.category_id))
		FROM (` + testenv.ShopQuery + `) e JOIN products p ON p.id::text = e.id::text,
			LATERAL (SELECT sum(quantity) AS in_stock, min(quantity) AS lowest_stock FROM stock WHERE product_id = p.id) s
		WHERE p.status::text <> 'hidden'`
)

// compare lets the cluster come to rest, and holds every generation that it feeds against SQL.
func (s *soak) compare() {
	s.writer.keepsPartitions.Store(true)
	defer s.writer.keepsPartitions.Store(false)
	s.requireRunning()
	s.commands.Wait()
	s.awaitVotes()
	leader := s.Leader(s)
	testenv.Must(s, leader.CLI("resume").Err())
	status, err := leader.AwaitStatus(func(status model.Status) bool {
		for _, problem := range status.Problems {
			if problem.Code != "definitions_differ" { // apply reads its own from stdin
				return false
			}
		}
		return len(status.Jobs) == 0 && status.Leader != ""
	})
	testenv.Must(s, err)

	s.writer.turn.Lock()
	defer s.writer.turn.Unlock()
	leader.Wait(s)
	s.search.RequireEqual(s, alias, s.db, expected)
	s.reader.deletedBelow.Store(testenv.Value[int64](s, s.db, "SELECT coalesce(min(id), 0) FROM products WHERE id >= $1", firstPassing))
	for _, g := range status.Indexes[0].Generations {
		if err := s.search.Compare(g.Name, s.db, expected); err != nil {
			s.Fatalf("the %s generation: %v", g.Role, err)
		}
	}
	s.requireNoHealing()
}

// healings are what a member logs when it finds something lost or wrong, before it fixes that.
var healings = []string{
	"making a new slot", // as when the old one was confirmed past the log
	"repairing documents",
	"the index differs from Postgres",
	"documents were deleted from the index",
	"a shard has lost writes",
	"the build is short",
	"the build failed its validation",
	"the index was deleted or restored",
}

// requireNoHealing keeps healing from hiding a lost or resurrected document. No fault here excuses
// any: Postgres and OpenSearch keep their disks, and sync all that they acknowledge.
func (s *soak) requireNoHealing() {
	for _, node := range s.Nodes {
		for line := range strings.Lines(node.Log(s)) {
			if slices.ContainsFunc(healings, func(healing string) bool { return strings.Contains(line, healing) }) {
				s.Fatalf("no fault here loses or alters anything, yet %s says: %s", node.Name, line)
			}
		}
	}
}
