package main

import (
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

const password = "hunter2secret"

// serversDown names servers that do not run, with passwords.
func serversDown(t *testing.T) []string {
	return []string{
		"DATABASE_URL=postgres://waldex:" + password + "@" + testenv.FreeAddress(t) + "/shop",
		"OPENSEARCH_URL=http://waldex:" + password + "@" + testenv.FreeAddress(t),
	}
}

func get(t *testing.T, node *testenv.Node, path string) (int, string) {
	response, err := http.Get("http://" + node.HTTP + path)
	testenv.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(body)
}

func hasProblem(code string) func(model.Status) bool {
	return func(status model.Status) bool {
		return slices.ContainsFunc(status.Problems, func(p model.Problem) bool { return p.Code == code })
	}
}

func TestNodeWhoseServersAreDown(t *testing.T) {
	node := testenv.NewNode(t, testenv.NodeOptions{Config: shopConfig(t, "products"), Env: serversDown(t), Args: []string{"--log-format", "json"}})
	node.DataDir = filepath.Join(node.DataDir, strings.Repeat("long ", 30))
	testenv.Must(t, node.Start())
	testenv.Must(t, node.Ready())
	node.Kill()
	expect(t, node.CLI("status"), 1, "no node is running")
	testenv.Must(t, node.Start())
	_, err := node.AwaitStatus(func(s model.Status) bool { return s.Leader == "a" && hasProblem("source_unreachable")(s) })
	testenv.Must(t, err)

	var printed []string
	try := func(result testenv.Result, code int, texts ...string) {
		t.Helper()
		expect(t, result, code, texts...)
		printed = append(printed, result.Stdout, result.Stderr)
	}
	bare := func(args ...string) testenv.Result {
		return testenv.Command{Args: append(args, "--data-dir", node.DataDir), Dir: t.TempDir(), Env: noSecrets}.Run()
	}
	try(bare("status"), 1, "Health: stalled", "refused", "Fix: ")
	try(bare("status", "--json"), 1, `"jobs": []`)
	try(bare("member", "list"), 0, "leader")
	try(bare("member", "remove", "a"), 1, "only member")
	try(node.WaitInVain(t, "refused"), 1, "timed out after ")
	try(node.CLI("check"), 1, "failed   Postgres", testenv.ForEngine("failed   OpenSearch"))
	try(node.CLI("preview", "products", "1"), 1, "refused")
	try(node.CLI("run", "--node", "a", "--http", testenv.FreeAddress(t)), 1, "in use by another waldex")
	try(node.CLI("member", "recover", "--node", "a", "--yes"), 1, "in use by another waldex")
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 200, "/v1/status": 200, "/v1/wait?timeout=200ms": 504, "/v1/rejects": 404} {
		code, body := get(t, node, path)
		if printed = append(printed, body); code != want {
			t.Errorf("%s gave %d %s", path, code, body)
		}
	}
	second := testenv.NewNode(t, testenv.NodeOptions{Config: shopConfig(t, "products"), Env: serversDown(t)})
	try(second.CLI("run", "--http", node.HTTP), 1, "--http")

	if code := node.Terminate(); code != 0 {
		t.Errorf("exit code %d after SIGTERM", code)
	}
	for line := range strings.Lines(node.Log(t)) {
		if printed = append(printed, line); !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	for _, text := range printed {
		if strings.Contains(text, password) {
			t.Errorf("the password is in: %s", text)
		}
	}
	testenv.Must(t, filepath.Walk(node.DataDir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestMalformedURLsKeepTheirPasswords(t *testing.T) {
	for _, wrong := range []string{
		"DATABASE_URL=postgres://waldex:" + password + "%zz@127.0.0.1/shop",
		"DATABASE_URL=host=127.0.0.1 password='" + password,
		"OPENSEARCH_URL=http://waldex:" + password + "/x@127.0.0.1",
	} {
		node := testenv.NewNode(t, testenv.NodeOptions{Config: shopConfig(t, "products"), Env: append(serversDown(t), wrong)})
		for _, command := range []string{"run", "check"} {
			result := node.CLI(command)
			if expect(t, result, 2, "url"); strings.Contains(result.Stdout+result.Stderr, password) {
				t.Errorf("%s printed the password: %+v", command, result)
			}
		}
	}
}

func TestMemberCommandsThroughAFollower(t *testing.T) {
	cluster := testenv.RunCluster(t, testenv.NodeOptions{Config: shopConfig(t, "products"), Env: serversDown(t)})
	awaitReady := func() {
		for _, node := range cluster.Nodes {
			testenv.Must(t, node.Ready())
			testenv.Eventually(t, func() error {
				if code, _ := get(t, node, "/readyz"); code != 200 {
					return io.ErrNoProgress
				}
				return nil
			})
		}
	}
	// A change of members is refused while one of them is slow to answer.
	insist := func(command testenv.Command) (result testenv.Result) {
		testenv.Eventually(t, func() error { result = command.Run(); return result.Err() })
		return result
	}
	awaitReady()
	followers := cluster.Others(cluster.Leader(t))
	asked, other := followers[0], followers[1]

	expect(t, asked.CLI("member", "remove", "nobody"), 1, "a, b, c")
	expect(t, insist(asked.Command("member", "remove", other.Name)), 0, "Removed")
	_, err := other.AwaitStatus(hasProblem("not_a_member"))
	testenv.Must(t, err)
	expect(t, asked.CLI("member", "add", other.Name, cluster.Members[other.Name]), 0, "Added")
	awaitReady()
	expect(t, insist(asked.Command("member", "transfer", other.Name)), 0, other.Name+" leads")
	expect(t, other.CLI("member", "list", "--json"), 0, `"leader": "`+other.Name+`"`)

	for _, node := range cluster.Others(asked) {
		node.Freeze()
	}
	expect(t, asked.CLI("status"), 1, "Health: stalled")
	_, err = asked.AwaitStatus(hasProblem("no_quorum"))
	testenv.Must(t, err)
	asked.WaitInVain(t, "no leader")
	asked.Terminate()
	expect(t, asked.CLI("member", "recover", "--node", asked.Name, "--yes"), 0, "cluster of one")
	testenv.Must(t, asked.Start())
	status, err := asked.AwaitStatus(func(s model.Status) bool { return s.Leader == asked.Name })
	if err != nil || len(status.Members) != 1 {
		t.Errorf("after recovery: %+v, %v", status, err)
	}
}
