package documents

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	"waldex/testenv"
)

const itemsSchema = `
CREATE EXTENSION vector;
CREATE TABLE shops (id int PRIMARY KEY, name text);
CREATE TABLE items (id int PRIMARY KEY, shop_id int REFERENCES shops, code text, live bool, parts int, embedding vector(3));
CREATE TABLE offers (shop_id int, code text, number int, amount numeric, PRIMARY KEY (shop_id, code, number));
INSERT INTO shops SELECT n, 'shop ' || n FROM generate_series(1, 6) n;
INSERT INTO items VALUES (1, 1, 'a', true, 1, '[1,0.5,-2]'), (2, 1, 'b', true, 2, NULL), (3, 2, 'a', false, 4, '[0,0,0.25]');
INSERT INTO offers VALUES (1, 'a', 1, 5), (1, 'a', 2, 7), (1, 'a', 3, 6), (2, 'a', 1, 0), (1, 'b', 1, 3);`

// itemsIndexes share three tables, and use each in several ways.
const itemsIndexes = `
indexes:
  ~live:
    table: items
    columns: [code, embedding]
    routing: shop_id
    deletes: tombstone
    where: live && 8 % parts == 0
    settings: {number_of_shards: 2}
    embed:
      shop: {table: shops, columns: [{shop_name: name}], flatten: true}
      best: {table: offers, join: {shop_id: shop_id, code: code}, where: amount > 0, order_by: amount desc, limit: 2, pluck: amount}
  ~codes:
    table: items
    id: "code_{code}"
    columns: [id]
    routing: shop_id
    where: live
    deletes: hard
    settings: {number_of_shards: 2}
  ~shops:
    table: shops
    id: [name, id]
    columns: []
    computed: {live: 'count(items, .live)'}
    exclude: [items]
    embed: {items: {columns: [live]}}
`

var itemsExpected = map[string]string{
	"live": `SELECT id::text, jsonb_build_object('code', code, 'embedding', embedding::text::jsonb,
		'shop_name', (SELECT name FROM shops WHERE id = shop_id),
		'best', ARRAY(SELECT amount FROM offers o WHERE (o.shop_id, o.code) = (i.shop_id, i.code) AND amount > 0 ORDER BY amount DESC LIMIT 2))
		FROM items i WHERE live AND 8 % nullif(parts, 0) = 0`,
	"codes": `SELECT 'code_' || code, jsonb_build_object('id', min(id)) FROM items WHERE live AND code IS NOT NULL GROUP BY code`,
	"shops": `SELECT name || '|' || id, jsonb_build_object('live', (SELECT count(*) FROM items WHERE shop_id = s.id AND live)) FROM shops s`,
}

func TestIndexesOverSharedTables(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, itemsSchema)
	s := newSite(t, db, connections+itemsIndexes, itemsExpected)
	s.start(t)

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a change rewrites only the indexes that show it", s.onlyWhatShowsIt},
		{"lists, composite joins and vectors", s.listsAndVectors},
		{"a row leaves and returns", s.leavesAndReturns},
		{"the routing changes", s.routingChanges},
		{"two rows hold one id", s.sharedID},
		{"a row has no id, or its filter fails", s.rejects},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (s *site) onlyWhatShowsIt(t *testing.T) {
	codes, live := s.versions(t, "codes"), s.versions(t, "live")
	s.change(t, s.db, "UPDATE shops SET name = 'renamed' WHERE id = 2")
	if !maps.Equal(codes, s.versions(t, "codes")) || !maps.Equal(live, s.versions(t, "live")) {
		t.Error("documents that do not show the shop were written")
	}
	s.change(t, s.db, "UPDATE shops SET name = 'first' WHERE id = 1")
}

func (s *site) listsAndVectors(t *testing.T) {
	s.change(t, s.db,
		"UPDATE offers SET amount = 0 WHERE amount = 7",
		"UPDATE offers SET code = 'b' WHERE number = 3",
		"UPDATE items SET embedding = CASE id WHEN 2 THEN '[0.1,1e-7,3]'::vector END",
	)
	s.expectPreview(t, "live", "2")
}

func (s *site) leavesAndReturns(t *testing.T) {
	s.change(t, s.db, "UPDATE items SET live = NULL WHERE id = 2")
	if status, reply := s.get(t, "live", "2?routing=1"); status != http.StatusOK || !strings.Contains(reply, `"deleted":true`) || strings.Contains(reply, "shop_name") {
		t.Errorf("want a tombstone with no fields, got %d %s", status, reply)
	}
	if status, reply := s.get(t, "codes", "code_b?routing=1"); status != http.StatusNotFound {
		t.Errorf("want nothing after a hard delete, got %d %s", status, reply)
	}
	s.change(t, s.db, "UPDATE items SET live = true WHERE id = 2")
}

// With two shards, some of these moves stay on their shard and some do not. NULL routes by id.
func (s *site) routingChanges(t *testing.T) {
	for _, shop := range []string{"2", "3", "4", "NULL", "1"} {
		s.change(t, s.db, "UPDATE items SET shop_id = "+shop+" WHERE id = 2")
	}
	s.change(t, s.db, "UPDATE items SET shop_id = 5 WHERE id = 2; DELETE FROM items WHERE id = 2")
}

func (s *site) sharedID(t *testing.T) {
	s.change(t, s.db, "UPDATE items SET live = true WHERE id = 3")
	s.awaitProblem(t, "id_shared", s.prefix+"codes", "1 of its ids")
	expect(t, s.CLI("status"), 1, "degraded", "rejects list")
	expect(t, s.CLI("rejects", "list"), 0, "code_a", "several rows hold this id")
	s.expectPreview(t, "codes", "code_a")

	s.change(t, s.db,
		"UPDATE items SET id = 9 WHERE id = 1", // the other row is now the lowest
		"UPDATE items SET code = 'c' WHERE id = 3",
		"UPDATE items SET code = CASE code WHEN 'a' THEN 'c' ELSE 'a' END",
	)
	s.AwaitHealthy(t)
}

func (s *site) rejects(t *testing.T) {
	s.change(t, s.db, "UPDATE items SET code = NULL, parts = 0 WHERE id = 3")
	s.awaitProblem(t, "documents_rejected", s.prefix+"live")
	expect(t, s.CLI("rejects", "list", s.prefix+"live"), 0, "1 reject", "where", "by zero")
	expect(t, s.CLI("rejects", "list", s.prefix+"codes"), 0, "1 reject", "the row with key 3 has no id")
	expect(t, s.CLI("preview", s.prefix+"live", "3"), 1, "by zero")

	s.change(t, s.db, "UPDATE items SET code = 'd', parts = 2 WHERE id = 3")
	s.AwaitHealthy(t)
}
