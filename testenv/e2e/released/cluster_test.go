package released

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

const clusterRelease release = "format-1-cluster"

// The raft log has the members' addresses, so they are fixed. No other test listens on these hosts.
const members = `
cluster:
  members: {a: "127.0.16.1:7300", b: "127.0.16.2:7300", c: "127.0.16.3:7300"}
`

var (
	// rightIndexes are equal to their SQL in format 1 too, and wrongIndexes only after the upgrade.
	rightIndexes = []string{"books", "authors", "titles", "badges"}
	wrongIndexes = []string{"orders", "notes", "people", "places", "prices"}
	// wrongTables are those whose stored rows format 1 has wrong.
	wrongTables = []string{"notes", "people", "places", "prices"}
)

// upgrade is three members with the data of format 1.
type upgrade struct {
	*testenv.Cluster
	t      *testing.T
	db     *testenv.DB
	search *testenv.OpenSearch
}

func newUpgrade(t *testing.T, db *testenv.DB, search *testenv.OpenSearch, searchURL string) *upgrade {
	u := &upgrade{Cluster: &testenv.Cluster{}, t: t, db: db, search: search}
	for _, name := range []string{"a", "b", "c"} {
		u.Nodes = append(u.Nodes, testenv.NewNode(t, testenv.NodeOptions{
			Name: name, Config: clusterRelease.read(t, "waldex.yaml") + members, Env: []string{"DATABASE_URL=" + db.URL, "OPENSEARCH_URL=" + searchURL},
		}))
	}
	return u
}

func TestAClusterOfTheLastReleaseIsUpgradedOneMemberAtATime(t *testing.T) {
	db, search := clusterRelease.continuingDatabase(t, "written.sql", "in-log.sql"), emptySearch(t)
	u := newUpgrade(t, db, search, clusterRelease.restoreIndexes(t, search))
	for _, node := range u.Nodes {
		clusterRelease.restoreData(t, node.Name+".zip", node)
		if _, err := os.Stat(filepath.Join(node.DataDir, "snapshot.json")); err != nil {
			t.Fatalf("member %s should have a raft snapshot: %v", node.Name, err)
		}
	}
	testenv.Must(t, u.Node("a").Start())
	testenv.Must(t, u.Node("b").Start())
	awaitBuild(t, u.Leader(t))
	stopWrites := u.write()
	u.awaitPending("c")
	stopWrites()
	u.requireFormat1()
	u.finish(func() { testenv.Must(t, u.Node("c").Start()) })
}

// write changes books and authors until it is stopped. It leaves book 11 and its author alone.
func (u *upgrade) write() (stop func()) {
	ctx, cancel := context.WithCancel(u.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if err := u.db.Run(`
				UPDATE authors SET name = 'Author ' || txid_current() WHERE id = 20 + txid_current() % 10;
				DELETE FROM books WHERE id = (SELECT min(id) FROM books WHERE id > 90);
				INSERT INTO books VALUES (txid_current(), 20 + txid_current() % 10, 'New')`); err != nil {
				u.t.Error(err)
			}
		}
	})
	stop = func() {
		cancel()
		writer.Wait()
	}
	u.t.Cleanup(stop)
	return stop
}

func (u *upgrade) awaitPending(members string) {
	u.t.Helper()
	await(u.t, u.Leader(u.t), func(s model.Status) bool {
		return slices.ContainsFunc(s.Problems, func(p model.Problem) bool {
			return p.Code == "upgrade_pending" && strings.Contains(p.Message, "waits for "+members+":")
		})
	})
}

func (u *upgrade) compare(index string) error {
	return u.search.Compare("released_"+index, u.db, "TABLE expected_"+index)
}

// findsByID reports whether a GET finds a document or a tombstone.
func (u *upgrade) findsByID(index, id string) bool {
	status, _, err := u.search.Request("GET", "/released_"+index+"/_doc/"+id, nil)
	testenv.Must(u.t, err)
	return status == 200
}

// requireFormat1 wants a cluster that works as the release did, faults included.
func (u *upgrade) requireFormat1() {
	t := u.t
	t.Helper()
	u.Wait(t)
	for _, index := range rightIndexes {
		testenv.Must(t, u.compare(index))
	}
	for _, index := range wrongIndexes {
		if u.compare(index) == nil {
			t.Errorf("index %s is right already, so the upgrade has nothing to show there", index)
		}
	}
	if !u.findsByID("books", "100") {
		t.Error("a tombstone went while a member of the last release could still lead")
	}
	if result := u.Leader(t).CLI("apply", "--yes"); result.ExitCode != 1 || !strings.Contains(result.Stderr, "until every member") {
		t.Errorf("apply gave %+v", result)
	}
	u.requireFormat(1)
}

func (u *upgrade) requireFormat(format int) {
	u.t.Helper()
	for _, node := range u.Nodes {
		testenv.Eventually(u.t, func() error {
			identity, err := os.ReadFile(filepath.Join(node.DataDir, "member.json"))
			if err == nil && !regexp.MustCompile(fmt.Sprintf(`"format": ?%d\b`, format)).Match(identity) {
				err = fmt.Errorf("member %s has %s, and should have format %d", node.Name, identity, format)
			}
			return err
		})
	}
}

// finish upgrades the last member, kills all three in the middle of the migration, and wants all of it done.
func (u *upgrade) finish(upgradeLast func()) {
	t := u.t
	untouched := u.search.Documents(t, books)["11"]
	stopWrites := u.write()
	holder := u.db.Connect(t)
	_, err := holder.Exec(t.Context(), `BEGIN; LOCK people`)
	testenv.Must(t, err)
	upgradeLast()
	u.requireFormat(2)
	await(t, u.Leader(t), func(s model.Status) bool {
		return slices.ContainsFunc(s.Jobs, func(job model.Job) bool { return job.Kind == "load" && job.Subject == "public.people" })
	})
	for _, node := range u.Nodes {
		node.Kill()
	}
	testenv.Must(t, holder.Close(t.Context()))
	testenv.Must(t, u.Start())
	await(t, u.Leader(t), func(s model.Status) bool { return len(s.Indexes) > 0 && len(s.Jobs) == 0 })
	stopWrites()
	u.Wait(t)

	for _, index := range slices.Concat(rightIndexes, wrongIndexes) {
		testenv.Must(t, u.compare(index))
	}
	if now := u.search.Documents(t, books)["11"]; untouched == nil || fmt.Sprint(now) != fmt.Sprint(untouched) {
		t.Errorf("a document that was right has been written again: from %v to %v", untouched, now)
	}
	if read := u.tablesRead(); !slices.Equal(read, wrongTables) {
		t.Errorf("the tables read again are %v, and should be %v", read, wrongTables)
	}
	u.requireTombstonesOnlyWhereAskedFor()

	// The mistake that the release let pass is all that is left to report.
	await(t, u.Leader(t), func(s model.Status) bool {
		return len(s.Problems) == 1 && s.Problems[0].Code == "definition_outdated" && strings.Contains(s.Problems[0].Message, "Guest")
	})
	leader := u.Leader(t)
	succeed(t, leader, "plan") // which it does not hold up
	testenv.Must(t, leader.WriteConfig(strings.Replace(clusterRelease.read(t, "waldex.yaml"), `, where: rank != "Guest"`, "", 1)+members))
	succeed(t, leader, "apply", "--yes")
	succeed(t, leader, "plan")
	succeed(t, leader, "verify")
	await(t, leader, func(s model.Status) bool { return s.Health == model.Healthy })
}

func (u *upgrade) tablesRead() (tables []string) {
	for _, node := range u.Nodes {
		for _, line := range regexp.MustCompile(`reading a table again.*table=public\.(\w+)`).FindAllStringSubmatch(node.Log(u.t), -1) {
			tables = append(tables, line[1])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tables)))
}

func (u *upgrade) requireTombstonesOnlyWhereAskedFor() {
	t := u.t
	testenv.Eventually(t, func() error {
		u.search.Refresh(t, books+"_v1")
		return u.search.Compare(books+"_v1", u.db, "TABLE expected_books") // which no alias filters
	})
	u.db.Exec(t, `DELETE FROM books WHERE id = 1`)
	u.Wait(t)
	if u.findsByID("books", "1") || u.findsByID("books", "100") || !u.findsByID("titles", "1") {
		t.Error("a GET should find a deleted row under deletes: tombstone alone")
	}
}
