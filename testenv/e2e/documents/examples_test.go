package documents

import (
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"waldex/testenv"
)

const expectedDocuments = "SELECT id, doc FROM expected_documents"

func examplePath(example, file string) string {
	return filepath.Join("../../../examples", example, file)
}

// newExample sets an example up as its README says. Only the index's name differs,
// since tests share the server, and its analyzers where that has no languages. pricing is the marketplace's second database.
func newExample(t *testing.T, example, index, pricing string) *site {
	db := testenv.Database(t)
	for _, file := range []string{"schema.sql", "data.sql", "expected.sql"} {
		testenv.Must(t, db.RunFile(examplePath(example, file), "pricing="+pricing))
	}
	shipped, err := os.ReadFile(examplePath(example, "waldex.yaml"))
	testenv.Must(t, err)
	config := strings.Replace(string(shipped), "indexes:\n  ", "indexes:\n  ~", 1)
	if testenv.Engine() != testenv.FullEngine {
		config = regexp.MustCompile(`analyzer: \w+`).ReplaceAllString(config, "analyzer: standard")
	}
	return newSite(t, db, config, map[string]string{index: expectedDocuments}, "PRICING_URL="+pricing)
}

func (s *site) expectPreview(t *testing.T, index, id string) {
	t.Helper()
	result := s.CLI("preview", s.prefix+index, id)
	testenv.Must(t, result.Err())
	want := testenv.Value[string](t, s.db, "SELECT doc::text FROM ("+s.expected[index]+") e (id, doc) WHERE id = $1", id)
	if difference := testenv.DiffDocuments([]byte(result.Stdout), []byte(want)); difference != "" {
		t.Errorf("preview of %s: %s", id, difference)
	}
}

func TestMarketplace(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t, testenv.PostgresOptions{})
	pricing := server.Database(t)
	testenv.Must(t, pricing.RunFile(examplePath("marketplace", "pricing.sql")))
	s := newExample(t, "marketplace", "listings", pricing.URL)

	s.expectPreview(t, "listings", "1")
	expect(t, s.CLI("preview", s.prefix+"listings", "5"), 1, "where leaves it out")
	expect(t, s.CLI("preview", s.prefix+"listings", "--mapping"), 0, `"nested"`, `"in_stock"`, `"currency"`)
	s.start(t)
	for _, db := range []*testenv.DB{s.db, pricing} {
		if slots := testenv.Value[int](t, db, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"); slots != 1 {
			t.Errorf("%d slots in %s, want 1", slots, db.Name)
		}
	}

	s.change(t, s.db,
		"UPDATE sellers SET name = 'Copper & Co' WHERE id = 1",
		"UPDATE categories SET name = 'House' WHERE id = 1",
		"UPDATE categories SET parent_id = 3 WHERE id = 1", // a cycle
		"UPDATE categories SET parent_id = 4 WHERE id = 2",
		"UPDATE stock SET quantity = 12 - quantity WHERE warehouse = 'north'",
		"UPDATE products SET delisted_at = CASE id WHEN 1 THEN now() END",
		"INSERT INTO products VALUES (6, 2, 1, 'Doormat'); DELETE FROM products WHERE id = 4",
	)
	s.change(t, pricing,
		"UPDATE prices SET amount = amount + 1 WHERE region = 'eu'",
		"UPDATE regions SET currency = 'CHF' WHERE code = 'eu'",
		"UPDATE prices SET product_id = 6 WHERE product_id = 3; DELETE FROM prices WHERE product_id = 2",
	)
	s.change(t, s.db, "UPDATE products SET delisted_at = NULL") // with the prices that changed meanwhile

	t.Log("the catalogue's changes flow while pricing is down, also after a restart")
	server.Crash()
	s.awaitProblem(t, "source pricing")
	s.retitle(t, "While pricing is down")
	s.Kill()
	testenv.Must(t, s.Start())
	s.retitle(t, "After a restart")
	s.WaitInVain(t, "source pricing")

	testenv.Must(t, server.Start())
	s.change(t, pricing, "TRUNCATE prices; INSERT INTO prices VALUES (2, 'us', 7)")
	s.awaitHealthy(t)
}

// retitle awaits a change to a product, whose price from the other database must stay.
func (s *site) retitle(t *testing.T, title string) {
	t.Helper()
	s.db.Exec(t, "UPDATE products SET title = $1 WHERE id = 1", title)
	testenv.Eventually(t, func() error {
		_, reply := s.get(t, "listings", "1")
		return missing(reply, []string{title, "CHF"})
	})
}

func TestDocsite(t *testing.T) {
	t.Parallel()
	s := newExample(t, "docsite", "pages", "")
	s.expectPreview(t, "pages", "atlas|getting-started")
	s.start(t)
	s.expectRoutedByTenant(t)

	s.change(t, s.db,
		"UPDATE revisions SET published = true WHERE page_id IN (1, 4)",
		"DELETE FROM revisions WHERE page_id = 3 OR number = 3",
		"UPDATE labels SET name = 'a guide' WHERE id = 1",
		"UPDATE pages SET label_ids = '{3,9,3}' WHERE id = 1",
		"INSERT INTO labels VALUES (9, 'late')",
		`UPDATE pages SET slug = 'in|out\' WHERE id = 4`,
		"UPDATE pages SET tenant = 'atlas' WHERE id = 4",
		"UPDATE tenants SET suspended = true WHERE key = 'beacon'",
		"UPDATE tenants SET key = 'compass', name = 'Compass', suspended = false WHERE key = 'beacon'",
		"DELETE FROM pages WHERE id = 1",
	)
	s.expectRoutedByTenant(t)
}

func (s *site) expectRoutedByTenant(t *testing.T) {
	t.Helper()
	for id, document := range s.search.Documents(t, s.prefix+"pages") {
		tenant := document["tenant"].(string)
		if _, reply := s.get(t, "pages", url.PathEscape(id)+"?routing="+tenant); !strings.Contains(reply, `"_routing":"`+tenant+`"`) {
			t.Errorf("%s is not routed by its tenant: %s", id, reply)
		}
	}
}

func TestClasses(t *testing.T) {
	t.Parallel()
	s := newExample(t, "classes", "classes", "")
	s.expectPreview(t, "classes", "1")
	expect(t, s.CLI("preview", s.prefix+"classes", "3"), 1, "the query returns no row")
	s.start(t)

	s.change(t, s.db,
		"UPDATE classes SET title = 'Raku pottery' WHERE id = 1",
		"UPDATE enrollments SET status = 'cancelled' WHERE id = 5",
		"INSERT INTO enrollments VALUES (6, 4)",
		"UPDATE enrollments SET section_id = 3 WHERE id = 6",
		"UPDATE rooms SET seats = 10, name = 'Hall' WHERE id = 2",
		"UPDATE sections SET class_id = 2 WHERE id = 2",
		"DELETE FROM classes WHERE id = 3",
		"INSERT INTO classes VALUES (4, 'Glass'); INSERT INTO sections VALUES (5, 4, 1)",
	)

	before := s.versions(t, "classes")
	s.db.Exec(t, "UPDATE enrollments SET note = 'arrives late'")
	s.Wait(t)
	if after := s.versions(t, "classes"); !maps.Equal(before, after) {
		t.Errorf("a column that is not watched caused writes: versions %v, then %v", before, after)
	}
	s.change(t, s.db, "TRUNCATE enrollments")
}

func (s *site) expectHits(t *testing.T, index, query string, want int) {
	t.Helper()
	s.search.Refresh(t, s.prefix+index)
	var reply struct{ Count int }
	testenv.Must(t, s.search.Call("POST", "/"+s.prefix+index+"/_count", `{"query": `+query+`}`, &reply))
	if reply.Count != want {
		t.Errorf("%s finds %d documents, want %d", query, reply.Count, want)
	}
}

// schedule runs SQL in which $1 is a moment just ahead, and compares the indexes once that has passed.
func (s *site) schedule(t *testing.T, sql string) {
	t.Helper()
	before := s.digest(t)
	s.db.Exec(t, strings.ReplaceAll(sql, "$1", "now() + interval '1 second'"))
	s.db.Exec(t, "SELECT pg_sleep(1)")
	if s.digest(t) == before {
		t.Fatal("this changes no document, and so tests nothing")
	}
	s.requireEqual(t)
}

func TestSocial(t *testing.T) {
	t.Parallel()
	s := newExample(t, "social", "posts", "")
	s.expectPreview(t, "posts", "1")
	s.start(t)
	s.expectHits(t, "posts", `{"term": {"hashtags": "beach"}}`, 2)

	s.change(t, s.db,
		"UPDATE posts SET subject_type = 'Link', photo_ids = '{1,2}', html = '<p>Rain <i>#inside</i></p>' WHERE id = 1",
		"UPDATE links SET title = 'Tides'; UPDATE photos SET caption = 'A shell' WHERE id = 1",
		"UPDATE likes SET target_type = 'Post' WHERE target_type = 'Photo'; DELETE FROM likes WHERE account_id = 3",
		"UPDATE posts SET visibility = 'public' WHERE id = 3",
		"UPDATE posts SET deleted_at = now() WHERE id = 2; UPDATE accounts SET suspended_at = now() WHERE id = 3",
	)
}

func TestTracker(t *testing.T) {
	t.Parallel()
	s := newExample(t, "tracker", "issues", "")
	s.expectPreview(t, "issues", "issue_1")
	s.start(t)
	s.expectHits(t, "issues", `{"bool": {"must": {"match": {"title": "login"}},
		"filter": {"bool": {"should": [{"term": {"public": true}}, {"term": {"readers": 2}}]}}}}`, 2)

	s.schedule(t, "UPDATE memberships SET expires_at = $1 WHERE user_id IN (1, 3)")
	s.change(t, s.db,
		"UPDATE groups SET parent_id = 3 WHERE id = 1",
		"UPDATE memberships SET scope_type = 'Project' WHERE user_id = 2",
		"UPDATE issues SET project_id = 2, parent_id = 5 WHERE id = 2",
		"UPDATE issue_labels SET position = -position; UPDATE projects SET public = NOT public",
		"INSERT INTO time_entries VALUES (3, 5, 2); DELETE FROM issues WHERE id IN (1, 3)",
	)
}

func TestStorefront(t *testing.T) {
	t.Parallel()
	s := newExample(t, "storefront", "products", "")
	s.expectPreview(t, "products", "1")
	s.start(t)
	s.expectHits(t, "products", `{"geo_distance": {"distance": "20km", "stores.location": {"lat": 52.5, "lon": 13.4}}}`, 1)

	s.schedule(t, `UPDATE offers SET ends_at = $1 WHERE id = 1; UPDATE offers SET starts_at = $1 WHERE id = 2;
		UPDATE products SET available_at = $1 WHERE id = 3`)
	s.change(t, s.db,
		"UPDATE translations SET product_id = 2, name = 'Becher' WHERE locale = 'de'",
		"UPDATE stock SET quantity = 4 - quantity; UPDATE stores SET latitude = 53.6 WHERE id = 2",
		`UPDATE products SET attributes = '{"slots": 2, "price": 1}', supplier = '{"brand_id": 2}' WHERE id = 3`,
		"UPDATE settings SET currency = 'CHF'; UPDATE brands SET name = 'Beck' WHERE id = 2",
	)
	expect(t, s.CLI("verify", s.prefix+"products", "--count-by", "slots"), 0)
}
