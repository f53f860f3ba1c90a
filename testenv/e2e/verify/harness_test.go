package verify

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/verify"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const connections = "source:\n  url: ${DATABASE_URL}\nopensearch:\n  url: ${OPENSEARCH_URL}\n"

// site is a node. In its config, commands and paths, ~ stands for a name that no other test has.
type site struct {
	*testenv.Node
	db     *testenv.DB
	search *testenv.OpenSearch
	name   string
}

func newSite(t *testing.T, db *testenv.DB, config string, env ...string) *site {
	s := &site{db: db, search: testenv.SharedOpenSearch(t)}
	s.name = s.search.IndexName(t, "verify")
	s.Node = testenv.NewNode(t, testenv.NodeOptions{Config: s.named(config), Env: append(testenv.Connections(db, s.search), env...)})
	return s
}

// newShop prepares the index ~, with more keys for it.
func newShop(t *testing.T, products int, keys string) *site {
	config, err := testenv.ShopConfig("~")
	testenv.Must(t, err)
	return newSite(t, testenv.Shop(t, products), config+keys)
}

func (s *site) named(text string) string { return strings.ReplaceAll(text, "~", s.name) }

func (s *site) start(t *testing.T) *site {
	t.Helper()
	testenv.Must(t, s.Start())
	s.Wait(t)
	return s
}

// run runs a command, and checks its exit code and that it prints all the parts.
func (s *site) run(t *testing.T, command string, exitCode int, parts ...string) testenv.Result {
	t.Helper()
	result := s.CLI(strings.Fields(s.named(command))...)
	output := result.Stdout + result.Stderr
	if result.ExitCode != exitCode {
		t.Errorf("%s: exit code %d, want %d:\n%s", command, result.ExitCode, exitCode, output)
	}
	for _, part := range parts {
		contains(t, output, s.named(part))
	}
	return result
}

// contains takes any run of spaces and line breaks for one space.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

type counts = model.VerifyCounts

// verify runs `waldex verify` for one index, and checks its counts and its exit code.
func (s *site) verify(t *testing.T, arguments string, want counts) verify.Result {
	t.Helper()
	result := s.CLI(strings.Fields(s.named("verify --json " + arguments))...)
	var report struct{ Indexes []verify.Result }
	if json.Unmarshal([]byte(result.Stdout), &report) != nil || len(report.Indexes) != 1 || report.Indexes[0].VerifyCounts != want {
		t.Fatalf("verify %s: want %+v, got:\n%s%s", arguments, want, result.Stdout, result.Stderr)
	}
	found, exitCode := report.Indexes[0], 0
	if want.Drift() > want.Repaired || found.Rejected > 0 || found.Unchecked > 0 {
		exitCode = 1
	}
	if result.ExitCode != exitCode {
		t.Errorf("verify %s: exit code %d, want %d:\n%s%s", arguments, result.ExitCode, exitCode, result.Stdout, result.Stderr)
	}
	return found
}

// tamper sends a request to OpenSearch, as someone at its console would.
func (s *site) tamper(t *testing.T, method, path string, body any) {
	t.Helper()
	s.search.Do(t, method, s.named(path), body)
}

func (s *site) status(t *testing.T) model.Status {
	t.Helper()
	status, err := s.Status()
	testenv.Must(t, err)
	return status
}

func hasProblem(status model.Status, code string) bool {
	return slices.ContainsFunc(status.Problems, func(p model.Problem) bool { return p.Code == code })
}

func equal(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// fieldsOf gives each field of a summary with its three counts.
func fieldsOf(result verify.Result) (fields []string) {
	for _, f := range result.Fields {
		fields = append(fields, fmt.Sprintf("%s:%d/%d/%d", f.Field, f.Differs, f.Missing, f.Extra))
	}
	return fields
}
