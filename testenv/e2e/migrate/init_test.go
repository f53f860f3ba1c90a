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
			"author": {"id": 1, "name": "one"}, "editor": null,
			"written_in": "en", "written_in_language": {"code": "en", "name": "English"},
			"source_language": "da", "source_language_details": {"code": "da", "name": "Danish"},
			"article_images": [{"id": 1, "caption": "Shore"}], "tags": [{"id": 1, "name": "sea"}],
			"comments_count": 1, "article_scans_count": 300}`,
			[]string{"Left out: data (binary data)", "Not embedded: articles_categories (", "articles_categories has no primary key"}},
		{"django", "catalog_product", "catalog_product", "1", `{
			"id": 1, "name": "Kettle", "price": 9.50, "owner_id": 1, "parent_id": null, "owner": {"id": 1, "username": "one"}, "parent": null,
			"catalog_datasheet": {"id": 1, "grams": 800}, "labels": [{"id": 1, "slug": "steel"}],
			"catalog_holding": [{"id": 1, "depot_id": 1, "quantity": 5, "depot": {"id": 1, "town": "Hull"}}],
			"related_by_from_product_id": [{"id": 2, "name": "Lid"}], "related_by_to_product_id": [],
			"children_count": 1, "catalog_pricepoint_count": 1}`,
			nil},
		{"prisma", "Post", "post", "p1", `{
			"id": "p1", "createdAt": "2024-01-02T00:00:00", "authorId": "u1", "author": "guest", "keywords": ["a"],
			"null": 1, "it's \"a\": #1": 2, "${HOME}": 3, "a_b": 4, "id_2": 5, "two\nlines": 6,
			"author_user": {"id": "u1", "displayName": "one"}, "category": [{"id": 1, "name": "news"}], "post_view_count": 1}`,
			[]string{"Not embedded: ShareToken (private, by the name)"}},
		{"social", "statuses", "statuses", "1", `{
			"id": 1, "account_id": 1, "in_reply_to_id": null, "text": "Low tide", "visibility": 0, "bookmarks_count": 7,
			"account": {"id": 1, "username": "one", "display_name": "One"}, "in_reply_to": null,
			"tags": [{"id": 1, "name": "sea"}], "previews": {"id": 1, "title": "Of a status"},
			"favourites_count": 2, "reactions_count": 1, "mentions_count": 1, "children_count": 1}`,
			[]string{"where: 'deleted_at == nil'", "If visibility hides rows", "Embedded rows may be hidden too", "in_reply_to (visibility)", "notifications (a log, by the name)", "drafts (polymorphic"}},
		{"social", "reactions", "reactions", "2", `{
			"id": 2, "target_type": "Account", "target_id": "1", "emoji": "wave",
			"target_account": {"id": 1, "username": "one", "display_name": "One"}, "target_status": null}`, nil},
		{"social", "drafts", "drafts", "1", `{"id": 1, "owner_type": "Status", "owner_id": 1}`, []string{"owner_id looks polymorphic"}},
	} {
		t.Run(c.style+" "+c.table, func(t *testing.T) {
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

func TestInitIsShortAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	testenv.Must(t, db.RunFile("testdata/social.sql"))
	config, _ := draft(t, db.URL, "init", "statuses", "accounts")
	t.Log(config)
	if lines := strings.Count(config, "\n"); lines > 80 {
		t.Errorf("%d lines", lines)
	}
	for line := range strings.Lines(config) {
		live, _, _ := strings.Cut(line, "#")
		for _, secret := range []string{"private_key", "email", "password", "token", "blocks", "reports", "account_notes"} {
			if strings.Contains(live, secret) {
				t.Errorf("%s is in: %s", secret, line)
			}
		}
	}
	wantTexts(t, config, "private_key (looks like", "users (holds passwords)", "follows_count_by_target_account_id:", "statuses_count:")
	node := testenv.NewNode(t, testenv.NodeOptions{Config: config, Env: testenv.Connections(db, testenv.SharedOpenSearch(t))})
	testenv.Must(t, node.CLI("check").Err())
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
