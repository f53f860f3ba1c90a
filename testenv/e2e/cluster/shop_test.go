package cluster

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // These tests wait for timers, not for cores.
	testenv.Main(m)
}

const products = 50

// churnScript adds a product in each transaction, so that no later one hides its loss.
const churnScript = `\set p random(1, :products)
BEGIN;
INSERT INTO products (id, seller_id, slug, title) VALUES (1000000 + txid_current(), :p, 'new-' || txid_current(), 'New');
UPDATE prices SET amount = amount + 0.01 WHERE product_id = :p;
DELETE FROM products WHERE id = 1000000 + txid_current() - 5 AND :p % 4 = 0;
COMMIT;
`

// shop is a database, its index, and three nodes that talk over TLS.
type shop struct {
	*testenv.Cluster
	db     *testenv.DB
	search *testenv.OpenSearch
	alias  string
	certs  string
}

func newShop(t *testing.T) *shop {
	s := &shop{db: testenv.Shop(t, products), search: testenv.SharedOpenSearch(t), certs: t.TempDir()}
	s.alias = s.search.IndexName(t, "cluster")
	config, err := testenv.ShopConfig(s.alias)
	testenv.Must(t, err)
	s.Cluster = testenv.NewCluster(t, testenv.NodeOptions{Config: config, Env: testenv.Connections(s.db, s.search)})
	for _, node := range s.Nodes {
		testenv.Must(t, node.WriteConfig(read(t, node.ConfigFile)+"  tls: "+s.certs+"\n"))
	}
	testenv.Must(t, s.Nodes[0].CLI("certs", s.certs).Err())
	return s
}

func runShop(t *testing.T) *shop {
	s := newShop(t)
	testenv.Must(t, s.Start())
	s.requireEqual(t)
	return s
}

// step runs a fault under writes, and ends the test unless the index is then
// equal to SQL and every member that runs is ready.
func (s *shop) step(t *testing.T, name string, fault func(t *testing.T)) {
	passed := t.Run(name, func(t *testing.T) {
		script := filepath.Join(t.TempDir(), "churn.pgbench")
		testenv.Must(t, os.WriteFile(script, []byte(churnScript), 0o644))
		churn := s.db.Churn(t, testenv.ChurnOptions{Products: products, Rate: 30, Script: script})
		fault(t)
		s.awaitReady(t)
		testenv.Must(t, churn.Stop())
		s.requireEqual(t)
	})
	if !passed {
		t.FailNow()
	}
}

func (s *shop) requireEqual(t *testing.T) {
	t.Helper()
	s.Wait(t)
	s.search.RequireEqual(t, s.alias, s.db, testenv.ShopQuery)
}

// requireOneSlot matters because a slot that was confirmed too far is replaced
// and the tables are read again, after which the index is equal too.
func (s *shop) requireOneSlot(t *testing.T) {
	t.Helper()
	if made := s.logged(t, `msg="made the slot"`); made != 1 {
		t.Errorf("the slot was made %d times", made)
	}
}

func (s *shop) logged(t *testing.T, words string) (times int) {
	for _, node := range s.Nodes {
		times += strings.Count(node.Log(t), words)
	}
	return times
}

// awaitWriting returns once a new change has reached the index, without help
// from any command.
func (s *shop) awaitWriting(t *testing.T) {
	t.Helper()
	text := testenv.UniqueName("described")
	s.db.Exec(t, "UPDATE products SET description = $1 WHERE id = 1", text)
	testenv.Eventually(t, func() error {
		_, reply, err := s.search.Request("GET", "/"+s.alias+"/_doc/1", nil)
		if err == nil && !strings.Contains(string(reply), text) {
			err = fmt.Errorf("the index has %s", reply)
		}
		return err
	})
}

func (s *shop) awaitReady(t *testing.T) {
	t.Helper()
	for _, node := range s.Nodes {
		if node.Running() {
			testenv.Eventually(t, func() error { return get(node, "/readyz", http.StatusOK, "") })
		}
	}
}

func (s *shop) follower(t *testing.T) *testenv.Node { return s.Others(s.Leader(t))[0] }

// get is nil if the node's HTTP port answers with this code and these words.
func get(node *testenv.Node, path string, code int, words string) error {
	reply, err := http.Get("http://" + node.HTTP + path)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && (reply.StatusCode != code || !strings.Contains(string(body), words)) {
		err = fmt.Errorf("%s on %s gave %d %s, want %d with %q", path, node.Name, reply.StatusCode, body, code, words)
	}
	return err
}

func awaitProblem(t *testing.T, node *testenv.Node, code, words string) model.Status {
	t.Helper()
	status, err := node.AwaitStatus(func(status model.Status) bool {
		return slices.ContainsFunc(status.Problems, func(p model.Problem) bool { return p.Code == code && strings.Contains(p.Error(), words) })
	})
	testenv.Must(t, err)
	return status
}

func expect(t *testing.T, result testenv.Result, code int, words string) {
	t.Helper()
	if output := strings.Join(strings.Fields(result.Stdout+result.Stderr), " "); result.ExitCode != code || !strings.Contains(output, words) {
		t.Fatalf("exit code %d, want %d with %q:\n%s%s", result.ExitCode, code, words, result.Stdout, result.Stderr)
	}
}

// insist repeats a change of members that is refused while one of them is slow to answer.
func insist(t *testing.T, command testenv.Command) (result testenv.Result) {
	t.Helper()
	testenv.Eventually(t, func() error {
		result = command.Run()
		return result.Err()
	})
	return result
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}
