package migrate

import (
	"encoding/json"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestInitDrawsConfigsThatRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		style, table, index, id, document string
		comments                          []string
	}{
		{"rails", "articles", "articles", "1", `{
			"id": 1, "title": "Tides", "body": "text", "metadata": {"a": 1}, "author_id": 1, "editor_id": null, "created_at": "2024-01-02T00:00:00",
			"author": {"id": 1, "name": "one", "reset_password_sent_at": null, "email_public": true}, "editor": null,
			"written_in": "en", "written_in_language": {"code": "en", "name": "English"},
			"source_language": "da", "source_language_details": {"code": "da", "name": "Danish"},
			"article_images": [{"id": 1, "caption": "Shore"}], "tags": [{"id": 1, "name": "sea"}]}`,
			[]string{"# - email # looks like an e-mail address", "# - encrypted_password # looks like a password", "# - data # binary",
				"rows of comments seem to pile up", "about 300 rows for each", "articles_categories has no primary key", "# categories:"}},
		{"django", "catalog_product", "catalog_product", "1", `{
			"id": 1, "name": "Kettle", "price": 9.50, "owner_id": 1, "parent_id": null, "owner": {"id": 1, "username": "one"}, "parent": null,
			"catalog_datasheet": {"id": 1, "grams": 800}, "labels": [{"id": 1, "slug": "steel"}],
			"catalog_holding": [{"id": 1, "depot_id": 1, "quantity": 5, "depot": {"id": 1, "town": "Hull"}}],
			"related_by_from_product_id": [{"id": 2, "name": "Lid", "price": null, "owner_id": null, "parent_id": 1}], "related_by_to_product_id": []}`,
			[]string{"# - password #", "rows of catalog_pricepoint seem to pile up", "# children:"}},
		{"prisma", "Post", "post", "p1", `{
			"id": "p1", "createdAt": "2024-01-02T00:00:00", "authorId": "u1", "author": "guest", "keywords": ["a"],
			"null": 1, "it's \"a\": #1": 2, "${HOME}": 3, "a_b": 4, "id_2": 5, "two\nlines": 6,
			"author_user": {"id": "u1", "displayName": "one", "role": "ADMIN"}, "category": [{"id": 1, "name": "news"}]}`,
			[]string{"# - APIKey # looks like a token", "# - passwordHash #", "# post_view:", "its name suggests a token"}},
	} {
		t.Run(c.style, func(t *testing.T) {
			t.Parallel()
			db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
			testenv.Must(t, db.RunFile("testdata/"+c.style+".sql"))
			config, _ := draft(t, db.URL, "init", c.table)
			wantTexts(t, strings.Join(strings.Fields(config), " "), c.comments...)
			config, alias := renamed(t, search, config, c.index)
			testenv.Must(t, run(t, config, db, search).CLI("verify", alias).Err())
			wantDocument(t, c.id, search.Documents(t, alias)[c.id], json.RawMessage(c.document))
		})
	}
}

func TestInitSaysWhatIsWrongAndKeepsThePassword(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, "CREATE TABLE things (id int PRIMARY KEY); CREATE TABLE keyless (id int); CREATE VIEW seen AS TABLE things")
	config, _ := draft(t, "", "init", "things", "--url", db.URL+"&password=hunter2")
	if wantTexts(t, config, "${DATABASE_URL:-postgres", db.Server.Address); strings.Contains(config, "hunter2") {
		t.Errorf("the password is in:\n%s", config)
	}
	for table, want := range map[string]string{"thing": "did you mean table: things", "keyless": "ADD PRIMARY KEY", "seen": "is a view", "a.b.c": "schema.table"} {
		result := testenv.Command{Args: []string{"init", table, "--url", db.URL}}.Run()
		if wantTexts(t, result.Stderr, want); result.ExitCode != 2 || result.Stdout != "" {
			t.Errorf("init %s gave %+v", table, result)
		}
	}
}
