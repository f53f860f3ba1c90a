package preview

import (
	"os"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/replication"
	"waldex/testenv"
)

const readsSchema = `
CREATE EXTENSION unaccent;
CREATE TABLE users (id int PRIMARY KEY, name text, bio text, org int);
CREATE TABLE tags (id int PRIMARY KEY, name text, parent_id int REFERENCES tags);
CREATE TABLE posts (id int PRIMARY KEY, title text, author_id int REFERENCES users, editor_id int, parent_id bigint,
	tag_ids int[], org int, at timestamptz);
CREATE TABLE comments (id int PRIMARY KEY, post_id int REFERENCES posts, user_id int, org int, body text);
CREATE TABLE post_tags (post_id int REFERENCES posts, tag_id int REFERENCES tags, place int, PRIMARY KEY (post_id, tag_id));
CREATE TABLE stores (id int PRIMARY KEY, name text);
CREATE TABLE stock (store_id int, post_id int, n int, PRIMARY KEY (store_id, post_id));
CREATE TABLE hits (day int, post_id int, PRIMARY KEY (post_id, day)) PARTITION BY RANGE (day);
CREATE TABLE early_hits (post_id int NOT NULL, day int NOT NULL);
ALTER TABLE hits ATTACH PARTITION early_hits FOR VALUES FROM (0) TO (10);
CREATE SCHEMA "Other"; CREATE TABLE "Other"."odd: {one}" ("post id" int PRIMARY KEY);
CREATE TABLE keyless (n int);
CREATE UNLOGGED TABLE cached (id int PRIMARY KEY);
CREATE MATERIALIZED VIEW totals AS SELECT count(*) AS n FROM comments;
CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere; CREATE FOREIGN TABLE remote (n int) SERVER far;

CREATE VIEW authored AS SELECT p.id, u.name FROM posts p LEFT JOIN users u ON u.id = p.author_id;
CREATE VIEW nested AS SELECT * FROM authored;
CREATE VIEW ranked AS SELECT id, rank() OVER (ORDER BY at) FROM posts;
CREATE VIEW recent AS SELECT id FROM posts WHERE at > CURRENT_DATE;
CREATE FUNCTION parsed(post int) RETURNS bigint STABLE RETURN (SELECT count(*) FROM comments WHERE post_id = post);
CREATE FUNCTION endless(n int) RETURNS int RETURN n; CREATE OR REPLACE FUNCTION endless(n int) RETURNS int RETURN endless(n);
CREATE FUNCTION opaque(int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM comments';
CREATE FUNCTION pure(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN substring($1 FROM 2); END';
CREATE FUNCTION fibs(int) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT count(*) FROM public.comments';
CREATE FUNCTION until(at timestamptz DEFAULT now()) RETURNS timestamptz IMMUTABLE RETURN at;
CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = opaque);
CREATE FUNCTION step(int, int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $2; END';
CREATE AGGREGATE folded(int) (SFUNC = step, STYPE = int)`

func TestAQueryMustWatchOrDeclareWhatItReads(t *testing.T) {
	// field is a query with one more column, and from one with more tables.
	field := func(sql string) string { return "SELECT p.id, (" + sql + ") AS x FROM posts p WHERE p.id = ANY($1)" }
	from := func(sql string) string { return "SELECT p.id FROM posts p " + sql + " WHERE p.id = ANY($1)" }
	view := func(name string) string { return "SELECT * FROM " + name + " WHERE id = ANY($1)" }
	const (
		count    = "SELECT count(*) FROM comments c WHERE c.post_id = p.id"
		authors  = "users: {join: {author_id: id}}"
		comments = "comments: {join: {id: post_id}}"
		climb    = "WITH RECURSIVE up AS (SELECT * FROM tags WHERE id = ANY(p.tag_ids) " +
			"UNION SELECT t.* FROM tags t JOIN up ON t.id = up.parent_id) SELECT count(*) FROM up"
	)
	c := newTranscript(t)
	c.connect(model.DefaultSource, testenv.Database(t))
	c.run("sql", model.DefaultSource, readsSchema)
	// An empty refusal means that the definition is accepted.
	for _, test := range []struct{ name, query, watch, refusal string }{
		{"a join", from("JOIN users u ON u.id = p.author_id"), "", authors},
		{"a join that the planner removes", from("LEFT JOIN users u ON u.id = p.author_id"), "", authors},
		{"nested views", view("nested"), "", "public.users (in the view authored); write: watch: " + authors},
		{"a watched view", view("nested"), "users: {columns: [name]}", ""},
		{"a subquery", field(count), "", comments},
		{"a grouped subquery", from("JOIN (SELECT post_id, count(*) FROM comments GROUP BY 1) c ON c.post_id = p.id"), "", comments},
		{"WITH", `WITH "c (c" AS (SELECT * FROM comments) ` + from(`JOIN "c (c" ON post_id = p.id`), "", comments},
		{"USING", from("JOIN (SELECT post_id AS id FROM comments) c USING (id)"), "", comments},
		{"keys in a subquery", "SELECT post_id AS id FROM comments WHERE post_id IN (SELECT unnest($1::int[]))", "", comments},
		{"an array", from("JOIN tags t ON t.id = ANY(p.tag_ids)"), "", "tags: {join: {tag_ids: id}}"},
		{"IN", field("SELECT count(*) FROM tags WHERE id IN (SELECT tag_id FROM post_tags WHERE post_id = p.id)"), "",
			"post_tags: # new join: {id: post_id} watch: tags: {join: {tag_id: id}}"},
		{"a chain with a tenant", from("JOIN comments c ON c.post_id = p.id JOIN users u ON u.id = c.user_id AND u.org = p.org"), "comments: {}",
			"comments: watch: users: {join: {user_id: id}}"},
		{"the outer side of a join", field("SELECT count(*) FROM stores s LEFT JOIN stock k ON k.store_id = s.id AND k.post_id = p.id"), "",
			"stock: {join: {id: post_id}} # new stores: {join: {}}"},
		{"OR", from("JOIN users u ON u.id = p.author_id OR u.id = p.editor_id"), "", "users: {join: {}}"},
		{"a partitioned table", from("JOIN hits h ON h.post_id = p.id"), "", "hits: {join: {id: post_id}}"},
		{"a partition", from("JOIN early_hits h ON h.post_id = p.id"), "", "watch: hits: {join: {id: post_id}}"},
		{"odd names", from(`JOIN "Other"."odd: {one}" AS ":relid" ON "post id" = p.id`), "", `join: {id: "post id"}`},
		{"a function in standard SQL", field("parsed(p.id)"), "", "(in the function parsed); write: watch: " + comments},

		{"a second use", from("JOIN users a ON a.id = author_id JOIN users e ON e.id = editor_id"), "users: {}",
			"users: {} users_2: {table: users, join: {editor_id: id}}"},
		{"another join than the watch's", from("JOIN users e ON e.id = editor_id"), "users: {}", "other rows of public.users"},
		{"two uses by one join", field("(" + count + ") + (" + count + " AND body > '')"), "comments: {}", ""},
		{"a join that only the watch shows", from("JOIN users u ON u.id = p.author_id + 0"), "users: {}", ""},
		{"the root again", from("JOIN posts up ON up.id = p.parent_id"), "", "posts: {join: {parent_id: id}}"},
		{"the root in a UNION", view("(SELECT id FROM posts WHERE org = 1 UNION SELECT id FROM posts WHERE org = 2) u"), "", ""},
		{"a window over the root", view("ranked"), "", "posts: {join: {}}"},
		{"a window in each document", from("JOIN (SELECT post_id, rank() OVER (PARTITION BY post_id) FROM comments) c ON post_id = p.id"), "", comments},
		{"ancestors", field(climb), "tags: {join: {tag_ids: id}}", "tags_2: {table: tags, join: {}}"},
		{"watched ancestors", field(climb), "tags: {join: {tag_ids: id}, recurse: {parent_id: id}, columns: [name]}", ""},

		{"a column", view("nested"), "users: {columns: [bio]}", "users: {columns: [bio, name]}"},
		{"a whole row", field("SELECT to_jsonb(u) FROM users u WHERE u.id = author_id"), "users: {columns: [name]}", "[name, bio, org]"},
		{"a join table's column", field("SELECT max(place) FROM post_tags JOIN tags t ON t.id = tag_id WHERE post_id = p.id"),
			"tags: {through: post_tags, columns: [name]}", "tags: {through: {table: post_tags}} # changed"},

		{"a materialized view", field("SELECT n FROM totals"), "", "public.totals is a materialized view"},
		{"a foreign table", field("SELECT n FROM remote"), "", "is a foreign table"},
		{"an unlogged table", field("SELECT count(*) FROM cached"), "", "is unlogged"},
		{"a table without a key", field("SELECT n FROM keyless"), "", "has no primary key"},
		{"a system view", field("SELECT count(*) FROM pg_roles"), "", "cannot be watched"},
		{"now", field("at < now()"), "", "reads the clock with now()"},
		{"age", field("age(at)"), "", "reads the clock with age()"},
		{"age between two times", field("age(at, at)"), "", ""},
		{"the date in a view", view("recent"), "", "(in the view recent)"},
		{"a string for the time", field("at < 'today'"), "", "reads the clock"},
		{"a cast to the time", field("at < 'now'::text::timestamptz"), "", "reads the clock"},
		{"a string that is no time", field("title = 'today' AND current_user > ''"), "", ""},
		{"a default", field("until()"), "", "reads the clock with now() (in the function until)"},
		{"a function", field("opaque(p.id)"), "", "calls opaque(), whose tables cannot be known"},
		{"an operator", field("### p.id"), "", "calls opaque()"},
		{"an aggregate", field("SELECT folded(n) FROM generate_series(1, 2) n"), "", "calls step()"},
		{"SQL in a string", field("query_to_xml('TABLE tags', true, true, '')::text"), "", "calls query_to_xml()"},
		{"a function that is not as immutable as it says", field("fibs(1)"), "", "calls fibs()"},
		{"functions that read nothing", field("pure(unaccent(title)) || endless(1)"), "", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			refusal := func(keys string) string {
				c.run("index", "", "table: posts\nquery: |\n  "+test.query+"\n"+keys)
				def, err := c.definition()
				if err == nil {
					_, err = New(t.Context(), c.sources, def)
				}
				if err != nil {
					return err.Error()
				}
				return ""
			}
			got := refusal("watch: {" + test.watch + "}")
			if (got == "") != (test.refusal == "") || !strings.Contains(strings.Join(strings.Fields(got), " "), test.refusal) {
				t.Fatalf("got the refusal %q, want %q", got, test.refusal)
			}
			// The error's advice must be enough.
			_, advice, _ := strings.Cut(strings.ReplaceAll(got, "\n    ", "\n"), "\n")
			advice, _, _ = strings.Cut(advice, "\nrefresh: never")
			if got != "" && refusal(advice) != "" {
				t.Errorf("after\n%s\nit is still refused: %s", advice, refusal(advice))
			}
		})
	}
}

// Postgres also logs the tree that it prints, and the catalog is read every few seconds.
func TestAQueryIsExaminedOnceAndWithoutPrivileges(t *testing.T) {
	server := testenv.NewPostgres(t, testenv.PostgresOptions{})
	db := server.Open("postgres")
	db.Exec(t, `CREATE TABLE posts (id int PRIMARY KEY); CREATE TABLE secrets (id int PRIMARY KEY);
		CREATE VIEW shown AS SELECT id FROM posts;
		REVOKE ALL ON DATABASE postgres FROM PUBLIC; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
		CREATE ROLE reader LOGIN; GRANT CONNECT ON DATABASE postgres TO reader; GRANT SELECT ON posts, shown TO reader`)
	source, err := replication.New(replication.Config{URL: db.URL + "&user=reader"})
	testenv.Must(t, err)
	defer source.Close()
	c := newTranscript(t)
	c.sources[model.DefaultSource] = source
	c.run("index", "", "table: posts\nquery: SELECT id FROM shown WHERE id = ANY($1)")
	def, err := c.definition()
	testenv.Must(t, err)
	for range 3 {
		_, err = New(t.Context(), c.sources, def)
		testenv.Must(t, err)
	}
	log, err := os.ReadFile(server.LogFile)
	testenv.Must(t, err)
	if trees := strings.Count(string(log), "{QUERY :commandType 1 "); trees != 1 {
		t.Errorf("the server logged %d trees of the query, want 1", trees)
	}

	db.Exec(t, "CREATE OR REPLACE VIEW shown AS SELECT id FROM posts JOIN secrets USING (id)")
	c.run("error", "", "public.secrets")
}
