package documents

import (
	"fmt"
	"strings"
	"testing"

	"waldex/testenv"
)

const (
	articlesConfig = connections + `
indexes:
  ~articles:
    table: articles
    columns: [id]
    where: published_at <= now()
    computed: {expired: expires_at < now()}
    verify: false
`
	articlesQuery = `SELECT id::text, jsonb_build_object('id', id, 'expired', coalesce(expires_at < now(), false)) FROM articles WHERE published_at <= now()`
)

func startArticles(t *testing.T) *site {
	db := testenv.Database(t)
	db.Exec(t, `CREATE TABLE articles (id int PRIMARY KEY, published_at timestamptz, expires_at timestamptz);
		INSERT INTO articles VALUES (1, '2000-01-01', now() + '1 hour'), (2, now() + '1 hour', NULL)`)
	s := newSite(t, db, articlesConfig, map[string]string{"articles": articlesQuery})
	s.start(t)
	return s
}

// commitAt gives a transaction another commit time, as a subscriber's have, and as a wrong clock would.
func (s *site) commitAt(t *testing.T, fromNow, sql string) {
	s.db.Exec(t, fmt.Sprintf(`SELECT pg_replication_origin_create(current_database()) WHERE pg_replication_origin_oid(current_database()) IS NULL;
		SELECT pg_replication_origin_session_setup(current_database()); COMMIT;
		BEGIN; SELECT pg_replication_origin_xact_setup('0/1', now() + interval '%s'); %s; COMMIT;
		SELECT pg_replication_origin_session_reset(); SELECT pg_replication_origin_drop(current_database())`, fromNow, sql))
}

func TestAClockThatWasAheadIsReportedAndResyncSetsItBack(t *testing.T) {
	t.Parallel()
	s := startArticles(t)

	s.commitAt(t, "-1 day", "INSERT INTO articles VALUES (3, now())")
	s.commitAt(t, "-1 day", "INSERT INTO articles VALUES (4, '2000-01-01')")
	s.awaitEqual(t, "articles")
	s.AwaitHealthy(t) // an old commit time is no wrong clock

	s.commitAt(t, "1 day", "DELETE FROM articles WHERE id = 4")
	s.awaitProblem(t, "clock_set_back")
	s.search.AwaitEqual(t, s.prefix+"articles", s.db, strings.ReplaceAll(articlesQuery, "now()", "now() + '1 day'"))

	expect(t, s.CLI("resync"), 0)
	s.requireEqual(t)
	s.awaitHealthy(t)
	expect(t, s.CLI("explain", s.prefix+"articles", "2"), 0, "now() has it written again")
	s.schedule(t, "UPDATE articles SET published_at = $1 WHERE id = 2")
}

func TestMomentsOutlastARebuildAndItsRollback(t *testing.T) {
	t.Parallel()
	s := startArticles(t)
	alias := s.prefix + "articles"
	expect(t, s.CLI("reindex", alias), 0)
	s.schedule(t, "UPDATE articles SET expires_at = $1 WHERE id = 1")
	s.search.RequireEqual(t, alias+"_v1", s.db, articlesQuery)
	expect(t, s.CLI("rollback", alias), 0)

	t.Log("a moment that passes during a pause")
	s.db.Exec(t, "INSERT INTO articles VALUES (3, NULL), (4, now() + '1 hour')")
	s.pauseBeforePublishing(t, 3)
	s.db.Exec(t, "SELECT pg_sleep_until(published_at) FROM articles WHERE id = 3")
	// Explain moves now() on with a fence, which it awaits only briefly.
	var explained testenv.Result
	testenv.Eventually(t, func() error {
		explained = s.CLI("explain", alias, "3")
		return missing(explained.Stdout, []string{"pending"})
	})
	expect(t, explained, 1)
	expect(t, s.CLI("resume"), 0)
	s.awaitEqual(t, "articles")

	t.Log("a row that is gone, or has another id, leaves no moment")
	s.db.Exec(t, "UPDATE articles SET id = 5 WHERE id = 4")
	s.Wait(t)
	s.requireDue(t, map[string]bool{"2": true, "4": false, "5": true})
	s.change(t, s.db, "TRUNCATE articles")
	s.requireDue(t, map[string]bool{"2": false, "5": false})
}

// pauseBeforePublishing pauses once waldex has stored an article's moment, and before that comes.
// The moment is put further ahead until the machine is quick enough for that.
func (s *site) pauseBeforePublishing(t *testing.T, id int) {
	t.Helper()
	for seconds := 2; ; seconds *= 2 {
		s.db.Exec(t, "UPDATE articles SET published_at = now() + make_interval(secs => $1) WHERE id = $2", seconds, id)
		s.Wait(t)
		testenv.Must(t, s.CLI("pause").Err())
		if testenv.Value[bool](t, s.db, "SELECT published_at > now() FROM articles WHERE id = $1", id) {
			return
		}
		testenv.Must(t, s.CLI("resume").Err())
	}
}

func (s *site) requireDue(t *testing.T, want map[string]bool) {
	t.Helper()
	for id, due := range want {
		result := s.CLI("explain", s.prefix+"articles", id, "--json")
		if result.Err() != nil || strings.Contains(result.Stdout, `"due"`) != due {
			t.Errorf("article %s should have a moment: %v; explain gave %+v", id, due, result)
		}
	}
}
