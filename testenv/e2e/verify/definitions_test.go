package verify

import (
	"strings"
	"testing"

	"waldex/testenv"
)

const notesSchema = `
CREATE TABLE notes (id int PRIMARY KEY, slug text, owner text, body text, hidden bool NOT NULL DEFAULT false, extra json);
INSERT INTO notes (id, slug, owner, body) SELECT n, 's' || n, 'o' || n % 3, n FROM generate_series(1, 10) AS n;
UPDATE notes SET hidden = true WHERE id IN (1, 2);
UPDATE notes SET slug = 's2' WHERE id IN (3, 4);
UPDATE notes SET slug = NULL WHERE id = 5;
UPDATE notes SET body = 'no number' WHERE id = 6;
UPDATE notes SET extra = '1e131072' WHERE id = 7;`

const notesIndexes = `
indexes:
  ~shared: {table: notes, columns: [id, body], id: "note {slug}", routing: owner, where: "!hidden", settings: {number_of_shards: 2}}
  ~rejects: {table: notes, columns: [body, extra], computed: {part: "10 % (id - 8)"}, mappings: {properties: {body: {type: integer}}}}
  ~hard: {table: notes, columns: [body], deletes: hard, settings: {gc_deletes: 1s}}
  ~queried: {table: notes, query: "SELECT id, upper(body) AS body FROM notes WHERE id = ANY($1) AND NOT hidden"}
  ~partial: {table: notes, columns: [slug, body], mappings: {_source: {excludes: [body]}}}
`

func TestDefinitions(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, notesSchema)
	s := newSite(t, db, connections+notesIndexes).start(t)
	s.run(t, "verify", 1, "~hard_v1 equals", "~queried_v1 equals", "~rejects_v1 differs from Postgres", "rejects list ~rejects", "the fields body")

	t.Run("routing, filters and shared ids", func(t *testing.T) {
		equal(t, s.verify(t, "~shared", counts{Checked: 6}).Rejected, "1")
		result := s.CLI("explain", s.name+"shared", "note s1")
		equal(t, result.Err(), "<nil>")
		contains(t, result.Stdout, "where leaves it out", "!hidden", "hidden is true")

		// A row that the filter leaves out, the row that lost the id s2, and a wrong routing.
		// Of two shards, o0 has one, and o1 and elsewhere the other.
		s.tamper(t, "PUT", "/~shared_v1/_doc/note%20s1?routing=o1", `{"id": 1, "body": "1"}`)
		s.tamper(t, "PUT", "/~shared_v1/_doc/note%20s2?routing=o1", `{"id": 4, "body": "4"}`)
		s.tamper(t, "PUT", "/~shared_v1/_doc/note%20s2?routing=o0", `{"id": 4, "body": "4"}`)
		s.tamper(t, "DELETE", "/~shared_v1/_doc/note%20s10?routing=o1", nil)
		s.tamper(t, "PUT", "/~shared_v1/_doc/note%20s10?routing=elsewhere", `{"id": 10, "body": "10"}`)
		// The losing row finds its own document in the index, so it counts as checked too.
		s.verify(t, "~shared", counts{Checked: 7, Missing: 1, Stale: 1, Extra: 3})
		s.run(t, "verify ~shared --repair", 1, "Repaired")
		s.verify(t, "~shared", counts{Checked: 6})
		s.Wait(t)
		s.search.RequireEqual(t, s.name+"shared", db, `SELECT DISTINCT ON (slug) 'note ' || slug, jsonb_build_object('id', id, 'body', body)
			FROM notes WHERE slug IS NOT NULL AND NOT hidden ORDER BY slug, id`)
	})
	t.Run("rejects fail, but are no drift", func(t *testing.T) {
		equal(t, s.verify(t, "~rejects --repair", counts{Checked: 7}).Rejected, "3")
		equal(t, strings.Contains(s.Log(t), "stored rows are wrong"), "false")
		s.run(t, "explain ~rejects 6", 1, "rejected", "parsing_exception")
		s.run(t, "explain ~rejects 7", 1, "rejected", `column "extra"`)
		s.run(t, "explain ~rejects 8", 1, "rejected", "computed field part")
	})
	t.Run("hard deletes", func(t *testing.T) {
		s.tamper(t, "DELETE", "/~hard_v1/_doc/1", nil)
		s.tamper(t, "PUT", "/~hard_v1/_doc/2"+farAhead, `{"body": "edited"}`)
		s.tamper(t, "PUT", "/~hard_v1/_doc/11", `{}`)
		s.verify(t, "~hard --repair", counts{Checked: 10, Missing: 1, Stale: 1, Extra: 1, Repaired: 3})
		db.Exec(t, "UPDATE notes SET body = '22' WHERE id = 2")
		s.Wait(t)
		s.search.RequireEqual(t, s.name+"hard", db, "SELECT id::text, jsonb_build_object('body', body) FROM notes")
	})
	t.Run("a query", func(t *testing.T) {
		s.tamper(t, "PUT", "/~queried_v1/_doc/1", `{"id": 1, "body": "1"}`)
		s.tamper(t, "DELETE", "/~queried_v1/_doc/3", nil)
		s.tamper(t, "PUT", "/~queried_v1/_doc/6", `{"id": 6, "body": "no number"}`)
		s.run(t, "explain ~queried 1", 1, "extra", "the query returns no row")
		s.verify(t, "~queried --repair", counts{Checked: 8, Missing: 1, Stale: 1, Extra: 1, Repaired: 3})
		s.verify(t, "~queried", counts{Checked: 8})
	})
}

func TestAgainstAnotherPipeline(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, notesSchema)
	s := newSite(t, db, connections+"indexes:\n  ~: {table: notes, columns: [id, body, {who: owner}], routing: owner, where: id <= 4}\n")
	s.tamper(t, "PUT", "/~", `{"settings": {"number_of_shards": 2}}`)
	for id, document := range map[string]string{
		"1": `{"id": 1.0, "who": "o1", "body": "1"}`, "2": `{"id": 2, "body": "old", "owner": "o2"}`,
		"3": `{"id": 3, "body": "3", "owner": "o0"}`, "77": `{"id": 77}`,
	} {
		s.tamper(t, "PUT", "/~/_doc/"+id, document)
	}
	s.search.Refresh(t, s.name)
	s.start(t)
	equal(t, s.status(t).Indexes[0].State, "ready")

	result := s.verify(t, "~ --against ~", counts{Checked: 4, Missing: 1, Stale: 2, Extra: 1})
	equal(t, fieldsOf(result), "[owner:0/2/0 who:0/0/2 body:1/0/0]")
	equal(t, s.status(t).Indexes[0].Verification, "<nil>")

	s.tamper(t, "DELETE", "/~/_doc/77", nil)
	db.Exec(t, "DELETE FROM notes WHERE id > 1")
	s.tamper(t, "DELETE", "/~/_doc/2", nil)
	s.tamper(t, "DELETE", "/~/_doc/3?refresh=true", nil)
	s.search.Refresh(t, s.name)
	s.run(t, "verify ~ --against ~", 0, "~_v1 equals ~: 1 document checked.")
}
