package verify

import (
	"fmt"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestIngestPipelines(t *testing.T) {
	testenv.OnFullEngine(t)
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, `CREATE TABLE notes (id int PRIMARY KEY, title text, body text, secret text);
		INSERT INTO notes SELECT n, 'title ' || n, 'body ' || n, 'x' FROM generate_series(1, 50) AS n`)
	s := newSite(t, db, connections+`indexes:
  ~: {table: notes, columns: [title, body, secret], settings: {default_pipeline: ~first, final_pipeline: ~last}}`)
	const first = `{"processors": [{"uppercase": {"field": "title"}}, {"remove": {"field": "secret"}}%s]}`
	s.tamper(t, "PUT", "/_ingest/pipeline/~first", fmt.Sprintf(first, ""))
	s.tamper(t, "PUT", "/_ingest/pipeline/~last", `{"processors": [{"script": {"source": "ctx.luck = Math.random()"}}]}`)
	s.start(t)
	equal(t, s.verify(t, "~ --repair", counts{Checked: 50}).Ignored, "[luck secret title]")

	t.Log("a field that they leave alone is compared and repaired")
	s.tamper(t, "PUT", "/~_v1/_doc/7", `{"title": "title 7", "body": "edited", "secret": "x"}`)
	equal(t, fieldsOf(s.verify(t, "~", counts{Checked: 50, Stale: 1})), "[body:1/0/0]")
	s.run(t, "explain ~ 7", 1, "stale", `body Postgres: "body 7" index: "edited"`)
	s.run(t, "explain ~ 8", 0, "equal")
	equal(t, s.verify(t, "~ --repair", counts{Checked: 50, Stale: 1, Repaired: 1}).Reloaded, "[]")

	t.Log("a document that the repair turns into a reject is not repaired")
	s.tamper(t, "PUT", "/_ingest/pipeline/~first", fmt.Sprintf(first, `, {"fail": {"if": "ctx.body == 'body 9'", "message": "no"}}`))
	s.tamper(t, "DELETE", "/~_v1/_doc/9", nil)
	equal(t, s.verify(t, "~ --repair", counts{Checked: 50, Missing: 1}).Reloaded, "[]")
}

// To tell what is wrong with a pipeline, waldex sends documents that have not changed.
func TestDocumentsSentToTryAPipelineAreNotLost(t *testing.T) {
	testenv.OnFullEngine(t)
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, itemsSchema)
	s := newSite(t, db, connections+`indexes:
  ~: {table: items, columns: [name], settings: {default_pipeline: "~"}}`)
	// What it does not fail on, it makes unfit for the mapping.
	const broken = `{"processors": [{"fail": {"if": "ctx.name == 'changed'", "message": %q}}, {"set": {"field": "name", "value": {"a": 1}}}]}`
	s.tamper(t, "PUT", "/_ingest/pipeline/~", `{"processors": []}`)
	s.start(t)
	s.tamper(t, "PUT", "/_ingest/pipeline/~", fmt.Sprintf(broken, "at first"))
	db.Exec(t, "UPDATE items SET name = 'changed' WHERE id = 9")
	s.Wait(t)
	s.run(t, "rejects list", 0, "at first")

	s.tamper(t, "PUT", "/_ingest/pipeline/~", fmt.Sprintf(broken, "in a round"))
	testenv.Eventually(t, func() error {
		if listed := s.CLI("rejects", "list").Stdout; !strings.Contains(listed, "in a round") {
			return fmt.Errorf("the reject was not tried again:\n%s", listed)
		}
		return nil
	})
	s.tamper(t, "POST", "/~/_refresh", nil)
	equal(t, len(s.search.Documents(t, s.name)), "300")
}
