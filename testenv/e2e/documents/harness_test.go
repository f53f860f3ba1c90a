package documents

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const connections = "source:\n  url: ${DATABASE_URL}\nopensearch:\n  url: ${OPENSEARCH_URL}\n"

// site is a node, and the SQL that each of its indexes must equal.
type site struct {
	*testenv.Node
	db     *testenv.DB
	search *testenv.OpenSearch
	// prefix starts each alias, and stands in a config wherever that has a ~.
	prefix   string
	expected map[string]string
}

// newSite prepares a node without starting it.
func newSite(t *testing.T, db *testenv.DB, config string, expected map[string]string, env ...string) *site {
	search := testenv.SharedOpenSearch(t)
	s := &site{db: db, search: search, prefix: search.IndexName(t, "documents") + "_", expected: expected}
	s.Node = testenv.NewNode(t, testenv.NodeOptions{
		Config: strings.ReplaceAll(config, "~", s.prefix),
		Env:    append(testenv.Connections(db, search), env...),
	})
	return s
}

func (s *site) start(t *testing.T) {
	t.Helper()
	testenv.Must(t, s.Start())
	s.requireEqual(t)
}

func (s *site) requireEqual(t *testing.T) {
	t.Helper()
	s.Wait(t)
	for name, query := range s.expected {
		s.search.RequireEqual(t, s.prefix+name, s.db, query)
	}
}

func (s *site) awaitEqual(t *testing.T, name string) {
	t.Helper()
	s.search.AwaitEqual(t, s.prefix+name, s.db, s.expected[name])
}

// digest changes whenever a document that some index should hold does.
func (s *site) digest(t *testing.T) (digest string) {
	for _, name := range slices.Sorted(maps.Keys(s.expected)) {
		digest += testenv.Value[string](t, s.db,
			"SELECT md5(coalesce(string_agg(e::text, '' ORDER BY e::text), '')) FROM ("+s.expected[name]+") e")
	}
	return digest
}

// change runs statements one by one in db, and compares the indexes after each.
func (s *site) change(t *testing.T, db *testenv.DB, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		t.Log(sql)
		before := s.digest(t)
		db.Exec(t, sql)
		if s.digest(t) == before {
			t.Fatal("this changes no document, and so tests nothing")
		}
		s.requireEqual(t)
	}
}

// get fetches a document by id, which unlike a search also finds a tombstone.
func (s *site) get(t *testing.T, name, idAndQuery string) (status int, reply string) {
	t.Helper()
	status, body, err := s.search.Request("GET", "/"+s.prefix+name+"/_doc/"+idAndQuery, nil)
	testenv.Must(t, err)
	return status, string(body)
}

// versions gives the version of each document that a search finds.
func (s *site) versions(t *testing.T, name string) map[string]int64 {
	t.Helper()
	s.search.Refresh(t, s.prefix+name)
	return s.search.Versions(t, s.prefix+name)
}

// awaitProblem returns the status's first problem whose code and message have all the parts.
func (s *site) awaitProblem(t *testing.T, parts ...string) (problem model.Problem) {
	t.Helper()
	_, err := s.AwaitStatus(func(status model.Status) bool {
		return slices.ContainsFunc(status.Problems, func(p model.Problem) bool {
			problem = p
			return missing(p.Code+" "+p.Message, parts) == nil
		})
	})
	testenv.Must(t, err)
	return problem
}

func (s *site) awaitHealthy(t *testing.T) {
	t.Helper()
	_, err := s.AwaitStatus(func(status model.Status) bool { return status.Health == model.Healthy })
	testenv.Must(t, err)
}

func missing(text string, parts []string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}

func expect(t *testing.T, result testenv.Result, exitCode int, parts ...string) {
	t.Helper()
	output := result.Stdout + result.Stderr
	if result.ExitCode != exitCode {
		t.Errorf("exit code %d, want %d:\n%s", result.ExitCode, exitCode, output)
	} else if err := missing(output, parts); err != nil {
		t.Error(err)
	}
}
