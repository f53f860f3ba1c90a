package verify

import (
	"fmt"
	"testing"

	"waldex/testenv"
)

func TestIngestPipelines(t *testing.T) {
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
