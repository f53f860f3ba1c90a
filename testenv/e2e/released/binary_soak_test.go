//go:build soak

package released

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

// lastRelease is the commit of format 1.
const lastRelease = "587d320"

func buildLastRelease(t *testing.T) (binary string) {
	root, err := testenv.ModuleRoot()
	testenv.Must(t, err)
	dir := t.TempDir()
	for _, line := range [][]string{
		{"git", "clone", "--quiet", "--no-checkout", root, "."},
		{"git", "checkout", "--quiet", lastRelease},
		{"go", "build", "-o", "waldex", "./cmd/waldex"},
	} {
		step := exec.Command(line[0], line[1:]...)
		step.Dir, step.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := step.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", line, err, output)
		}
	}
	return filepath.Join(dir, "waldex")
}

// runLastRelease gives three of its members, with a raft snapshot, tombstones and a build under way.
func runLastRelease(t *testing.T) (u *upgrade, binary string) {
	binary = buildLastRelease(t)
	db, search := clusterRelease.sameDatabase(t), emptySearch(t)
	u = newUpgrade(t, db, search, search.URL)
	for _, node := range u.Nodes {
		node.Binary = binary
	}
	testenv.Must(t, u.Start())
	u.Wait(t)

	// A snapshot takes 32 MiB of log. These compress to nothing, and their author has no books.
	succeed(t, u.Leader(t), "pause")
	for range 36 {
		db.Exec(t, `UPDATE authors SET name = repeat('x', 1 << 20) WHERE id = 60`)
	}
	db.Exec(t, `UPDATE authors SET name = 'Author 60' WHERE id = 60`)
	for _, node := range u.Nodes {
		testenv.Eventually(t, func() error {
			_, err := os.Stat(filepath.Join(node.DataDir, "snapshot.json"))
			return err
		})
	}
	succeed(t, u.Leader(t), "resume")

	db.Exec(t, clusterRelease.read(t, "written.sql"))
	u.Wait(t)
	succeed(t, u.Leader(t), "reindex", authors, "--rate", "4", "--no-wait")
	awaitBuild(t, u.Leader(t))
	return u, binary
}

func TestMembersOfTheLastReleaseRunBesideNewOnes(t *testing.T) {
	u, old := runLastRelease(t)
	a, b, c := u.Node("a"), u.Node("b"), u.Node("c")
	restart := func(node *testenv.Node, binary string) {
		if code := node.Terminate(); code != 0 {
			t.Fatalf("member %s exited with %d", node.Name, code)
		}
		node.Binary = binary
		testenv.Must(t, node.Start())
		testenv.Must(t, node.Ready())
	}
	lead := func(node *testenv.Node) {
		testenv.Eventually(t, func() error { return c.CLI("member", "transfer", node.Name).Err() })
		await(t, node, func(s model.Status) bool { return s.Leader == node.Name })
	}
	// plan runs one release's command on a node of either.
	plan := func(command string, node *testenv.Node, want string) {
		t.Helper()
		defer func(own string) { node.Binary = own }(node.Binary)
		node.Binary = command
		if result := node.CLI("plan"); !strings.Contains(result.Stdout+result.Stderr, want) {
			t.Errorf("plan by %q on member %s should say %q, and gave %+v", command, node.Name, want, result)
		}
	}
	stopWrites := u.write()

	restart(a, "")
	lead(b)
	await(t, a, func(s model.Status) bool { return s.Leader == b.Name })
	plan(old, b, "No changes")
	plan("", b, "the node cannot read the request")
	plan("", a, "the leader, b, runs an older waldex")
	plan(old, a, "come from waldex 0.1.0")

	// Old members follow all that a new leader writes: definitions, loads, builds and comparisons.
	lead(a)
	u.awaitPending("b, c")
	plan("", a, "until every member")
	plan(old, c, "come from waldex 0.1.0")
	u.db.Exec(t, `ALTER TABLE people ADD nickname citext; ALTER TYPE rank ADD VALUE 'owner'; ALTER TABLE orders ADD paid money`)
	c.Wait(t)
	succeed(t, c, "reindex", "released_orders")
	succeed(t, c, "verify", books)

	// An old member leads again after that, and the new one can go back.
	lead(b)
	b.Wait(t)
	restart(a, old)
	a.Wait(t)

	restart(a, "")
	restart(b, "")
	lead(b)
	u.awaitPending("c")
	stopWrites()
	u.requireFormat1()
	u.finish(func() { restart(c, "") })
	plan(old, a, "come from waldex 0.1.0")
}

func TestTheLastReleasesClusterIsRecorded(t *testing.T) {
	_, err := os.Stat(clusterRelease.path(indexesFile))
	if err == nil || !*record {
		testenv.Must(t, err)
		return
	}
	u, _ := runLastRelease(t)
	u.db.Exec(t, clusterRelease.read(t, "in-log.sql"))
	clusterRelease.skipWAL(t, u.db, storeAt)
	awaitStored(t, u.Leader(t), u.db)
	awaitBuild(t, u.Leader(t))
	for _, node := range u.Nodes {
		node.Kill()
	}
	clusterRelease.keepIndexes(t, u.search)
	for _, node := range u.Nodes {
		clusterRelease.keepData(t, node.Name+".zip", node)
	}
}
