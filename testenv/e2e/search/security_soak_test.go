//go:build soak

package search

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"waldex/internal/model"
	"waldex/testenv"
)

// printedRole gives the role that the manual has for the engine, as JSON.
func printedRole(t *testing.T) string {
	manual, err := os.ReadFile("../../../docs/opensearch.md")
	testenv.Must(t, err)
	label := map[model.Engine]string{model.OpenSearch: "yaml roles.yml", model.Elasticsearch: "json role.json"}[testenv.Engine()]
	block := regexp.MustCompile("(?s)```" + label + "\n(.*?)```").FindSubmatch(manual)
	if block == nil {
		t.Fatalf("the manual has no block %q", label)
	}
	if testenv.Engine() == model.Elasticsearch {
		return string(block[1])
	}
	var roles map[string]any
	testenv.Must(t, yaml.Unmarshal(block[1], &roles))
	role, err := json.Marshal(roles["waldex"])
	testenv.Must(t, err)
	return string(role)
}

// An account is one way to log in.
type account struct {
	// keys name the file SECRET in a config.
	keys string
	// issue gives a secret for a role, and ends the one before.
	issue func(t *testing.T, role string) string
}

func passwordAccount(server *testenv.SecureSearch) account {
	return account{"username: waldex, password_file: SECRET", func(t *testing.T, role string) string {
		secret, roles := rand.Text()+" é:%/x", []string{"waldex"}
		if testenv.Engine() == model.Elasticsearch {
			server.Do(t, "PUT", "/_security/user/waldex", map[string]any{"password": secret, "roles": roles})
			server.Do(t, "PUT", "/_security/role/waldex", role)
			return secret
		}
		const api = "/_plugins/_security/api/"
		server.Do(t, "PUT", api+"internalusers/waldex", map[string]any{"password": secret})
		server.Do(t, "PUT", api+"roles/waldex", role)
		server.Do(t, "PUT", api+"rolesmapping/waldex", map[string]any{"users": []string{"waldex"}})
		return secret
	}}
}

func newKey(t *testing.T, server *testenv.SecureSearch, role, expiration string) string {
	request := map[string]any{"name": "waldex", "expiration": expiration, "role_descriptors": map[string]any{"waldex": json.RawMessage(role)}}
	return fmt.Sprint(server.Do(t, "POST", "/_security/api_key", request)["encoded"])
}

func keyAccount(server *testenv.SecureSearch) account {
	return account{"api_key_file: SECRET", func(t *testing.T, role string) string {
		server.Do(t, "DELETE", "/_security/api_key", `{"name": "waldex"}`)
		return newKey(t, server, role, "1d")
	}}
}

// secured is the fixture for a node that has the manual's role and no other.
type secured struct {
	*fixture
	account
	server     *testenv.SecureSearch
	role       string
	secretFile string
	// secrets has all that were handed out.
	secrets []string
}

func TestTheManualsRole(t *testing.T) {
	server := testenv.NewSecureSearch(t)
	accounts := map[string]account{"password": passwordAccount(server)}
	if testenv.Engine() == model.Elasticsearch {
		accounts["API key"] = keyAccount(server)
	}
	for name, account := range accounts {
		t.Run(name, func(t *testing.T) {
			s := &secured{
				fixture: &fixture{db: testenv.Database(t), search: server.OpenSearch, name: "products"},
				account: account, server: server, role: printedRole(t), secretFile: filepath.Join(t.TempDir(), "secret"),
			}
			t.Cleanup(func() { server.Do(t, "DELETE", "/products*?expand_wildcards=all", nil) })
			s.db.Exec(t, itemsSQL)
			s.store(t, s.issue(t, s.role))
			s.prepare(t, "")

			// waldex does without some answers, so a command that passes may still have been refused something.
			s.wantNoDenial(t, s.runEveryCommand)
			s.replaceCredentials(t)
			s.wantNoDenial(t, s.tearDown)
			wantSilence(t, "the log", s.node.Log(t), s.secrets...)
		})
	}
}

func (s *secured) wantNoDenial(t *testing.T, work func(*testing.T)) {
	before := len(s.server.Denials(t))
	defer func() {
		if denials := s.server.Denials(t)[before:]; len(denials) > 0 {
			t.Errorf("the role was refused %d times:\n%.4000s", len(denials), strings.Join(denials, "\n"))
		}
	}()
	work(t)
}

func (s *secured) store(t *testing.T, secret string) {
	s.secrets = append(s.secrets, secret)
	testenv.Must(t, os.WriteFile(s.secretFile, []byte(secret+"\n"), 0o600))
}

// define writes a config with the index products, which gets further keys, and other indexes.
func (s *secured) define(t *testing.T, keys string, others ...string) {
	testenv.Must(t, s.node.WriteConfig(s.config(fmt.Sprintf(`opensearch: {url: %q, tls: {ca: %q}, %s}
indexes:
  products: {table: items, deletes: tombstone, aliases: [products_shop], tenant: {column: owner, alias: "products-{tenant}"}, %s}
  %s`, s.server.Endpoint, s.server.CAFile, strings.ReplaceAll(s.keys, "SECRET", s.secretFile), keys, strings.Join(others, "\n  ")))))
}

func (s *secured) commands(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if err := s.node.CLI(strings.Fields(line)...).Err(); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
	}
}

func (s *secured) awaitLog(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if !strings.Contains(s.node.Log(t), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}

func (s *secured) runEveryCommand(t *testing.T) {
	// Another tool's index has the name, and a template gives the generations an alias.
	s.search.Do(t, "PUT", "/products/_doc/1?refresh=true", `{"id": 1, "owner": "owner1", "name": "item 1"}`)
	s.search.Do(t, "PUT", "/_index_template/products", `{"index_patterns": ["products_v*"], "template": {"aliases": {"products_all": {}}}}`)
	// The keys of its JSON are mapped as they come. The build of Elasticsearch under test has no processors.
	s.db.Exec(t, `CREATE TABLE notes (id int PRIMARY KEY, body jsonb); INSERT INTO notes VALUES (1, '{"size": {"width": 1}}')`)
	notes := "products_notes: {table: notes, columns: [id, body], mappings: {properties: {body: {type: object, enabled: true, dynamic: true}}}"
	if testenv.Engine() == model.OpenSearch {
		s.search.Do(t, "PUT", "/_ingest/pipeline/notes", `{"processors": [{"set": {"field": "piped", "value": true}}]}`)
		notes += ", settings: {default_pipeline: notes, replication.type: SEGMENT}"
	}
	notes += "}"
	s.define(t, "columns: [id, owner]", notes)
	s.commands(t, "check", "preview products 1")
	testenv.Must(t, s.node.Start())
	s.node.Wait(t)
	s.commands(t, "swap products --replace --yes", "status", "show", "member list", "verify", "explain products 1")

	s.define(t, "columns: [id, owner, name], purge_after: 2s, settings: {refresh_interval: 2s}", notes)
	if result := s.node.CLI("plan"); !strings.Contains(result.Stdout, "backfill") {
		t.Fatalf("plan: %+v", result)
	}
	s.commands(t, "apply --yes")
	s.db.Exec(t, "UPDATE items SET owner = 'moved' WHERE id = 2; DELETE FROM items WHERE id = 3")
	s.wantEqual(t, "products")
	s.search.AwaitEqual(t, "products_v1", s.db, itemsQuery) // the tombstone is purged

	s.db.Exec(t, `INSERT INTO notes VALUES (2, '{"size": "large"}')`)
	s.commands(t, "wait")
	if rejects := s.run(t, "rejects", "list"); !strings.Contains(rejects, "size") {
		t.Errorf("rejects list: %s", rejects)
	}
	if result := s.node.CLI("rejects", "retry"); result.ExitCode != 1 {
		t.Errorf("rejects retry: %+v", result)
	}

	s.define(t, "columns: [id, owner, name], settings: {number_of_shards: 2}")
	s.commands(t, "apply --yes --prune --no-swap", "reindex products --cancel", "apply --yes", "rollback products", "swap products",
		"retire products --yes", "reindex products --tenant owner1", "rollback products --tenant owner1", "swap products",
		"pause", "resume", "backfill products", "backfill products --id 1", "backfill products --tenant owner1", "backfill products --since 1h",
		"resync", "verify products --sample 5", "verify products --count-by owner")
	if result := s.node.CLI("verify", "products", "--against", "products_before_waldex", "--json"); !json.Valid([]byte(result.Stdout)) {
		t.Errorf("verify --against: %+v", result)
	}

	// What waldex heals: a version that is too high, a mass delete, and a deleted index.
	live := s.awaitHealthy(t).Indexes[0].Generation
	s.search.Do(t, "PUT", "/"+live+"/_doc/1?routing=owner1&version_type=external&version=9000000000000000&refresh=true", `{"id": 1}`)
	s.commands(t, "verify products --repair")
	s.wantEqual(t, "products")
	var deletes strings.Builder
	for id := 10; id <= 40; id++ {
		fmt.Fprintf(&deletes, `{"delete": {"_id": "%d", "routing": "owner%d"}}`+"\n", id, id%7)
	}
	s.search.Do(t, "POST", "/"+live+"/_bulk", deletes.String())
	s.awaitLog(t, "documents were deleted from the index")
	s.wantEqual(t, "products")
	s.search.Do(t, "DELETE", "/"+live, nil)
	s.awaitLog(t, "the index was deleted or restored")
	s.wantEqual(t, "products")
}

// replaceCredentials has each go wrong under writes. The index must catch up, and not by being built again.
func (s *secured) replaceCredentials(t *testing.T) {
	before, denials := s.awaitHealthy(t).Indexes[0].Generation, len(s.server.Denials(t))
	churn := s.churn(t, 40)
	reload := func(secret string) {
		s.store(t, secret)
		s.commands(t, "reload")
	}

	next := s.issue(t, s.role)
	s.awaitProblem(t, "opensearch_credentials")
	reload(next)
	s.awaitHealthy(t)

	// The engines leave out of a list the indexes that a role may not see, as if they were deleted.
	reload(s.issue(t, strings.ReplaceAll(s.role, "products", "orders")))
	s.awaitProblem(t, "opensearch_forbidden")
	if result := s.node.CLI("wait", "--timeout", "5s"); result.ExitCode != 1 {
		t.Errorf("wait, with the role of other indexes: %+v", result)
	}
	if len(s.server.Denials(t)) == denials {
		t.Error("the server's log shows no denial")
	}

	if strings.Contains(s.keys, "api_key") {
		reload(newKey(t, s.server, s.role, "15s"))
		s.awaitProblem(t, "opensearch_credentials")
	}
	reload(s.issue(t, s.role))
	s.awaitHealthy(t)
	testenv.Must(t, churn.Stop())
	s.wantEqual(t, "products")
	if after := s.awaitHealthy(t).Indexes[0]; after.Generation != before || after.Rejected > 0 {
		t.Errorf("%s has become %+v", before, after)
	}
}

// tearDown does it through the node, and again from the file alone.
func (s *secured) tearDown(t *testing.T) {
	live := s.awaitHealthy(t).Indexes[0].Generation
	s.db.Exec(t, "DELETE FROM items WHERE id = 4")
	s.commands(t, "wait", "teardown --yes")
	s.search.RequireEqual(t, live, s.db, itemsQuery)
	s.node.Terminate()
	s.commands(t, "teardown --yes")
}
