//go:build soak

package search

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

// lastingItems are never deleted, so every search must find them all.
const lastingItems = 3000

// recoveryPatience is for the copying of shards, which three servers on a busy machine are slow at.
const recoveryPatience = 5 * testenv.Patience

// threeNodes is the fixture on a search cluster. Its search is a node that runs.
type threeNodes struct {
	*fixture
	nodes map[string]*testenv.OpenSearchServer
}

func TestThreeSearchNodes(t *testing.T) {
	c := &threeNodes{&fixture{db: testenv.Database(t), name: "items"}, testenv.NewSearchCluster(t, "a", "b", "c")}
	c.search = c.nodes["a"].OpenSearch
	c.db.Exec(t, itemsSQL)
	c.db.Exec(t, "INSERT INTO items SELECT i, 'owner' || i % 7, 'item ' || i FROM generate_series(41, $1::int) i", lastingItems)
	c.start(t, fmt.Sprintf("opensearch: {url: [%q, %q, %q]}\nindexes:\n  NAME: %s, settings: {number_of_shards: 3, number_of_replicas: 1}}",
		c.nodes["a"].URL, c.nodes["b"].URL, c.nodes["c"].URL, itemsIndex))
	c.wantEveryCopyEqual(t)
	defer c.keepSearching(t)()

	for _, fault := range []struct {
		name  string
		cause func(*testing.T)
	}{
		{"primaries fail over", c.failPrimaries},
		{"shards move during a build", c.moveShards},
		{"a node is killed during a build", c.killDuringBuild},
		{"a rolling restart meets the end of a build", c.restartInTurn},
		{"a node is lost for good during a build", c.loseNode},
	} {
		passed := t.Run(fault.name, func(t *testing.T) {
			churn := c.churn(t, lastingItems)
			fault.cause(t)
			testenv.Must(t, churn.Stop())
			c.wantEveryCopyEqual(t)
			// Every acknowledged write was on a replica, and a refill would hide one that waldex lost.
			wantSilence(t, "the log", c.node.Log(t), "written again", "given up", "not waiting for the replicas")
		})
		if !passed {
			return
		}
	}
	c.run(t, "verify")
}

// churn writes and deletes items until it is stopped.
func (f *fixture) churn(t *testing.T, lasting int) *testenv.Churn {
	script, err := filepath.Abs("testdata/items.pgbench")
	testenv.Must(t, err)
	return f.db.Churn(t, testenv.ChurnOptions{Products: lasting, Rate: 4, Script: script})
}

func (c *threeNodes) failPrimaries(t *testing.T) {
	live := c.live(t)
	for shard, was := range c.primaries(t, live) {
		c.node.Wait(t)
		c.search.Do(t, "POST", "/_cluster/reroute", fmt.Sprintf(
			`{"commands": [{"cancel": {"index": %q, "shard": %s, "node": %q, "allow_primary": true}}]}`, live, shard, was))
		c.awaitGreen(t)
		if c.primaries(t, live)[shard] == was {
			t.Fatalf("the primary of shard %s is still on node %s", shard, was)
		}
	}
}

func (c *threeNodes) moveShards(t *testing.T) {
	build := c.beginBuild(t)
	for _, index := range []string{build, c.live(t)} {
		emptied := c.primaries(t, index)["0"]
		c.set(t, "cluster.routing.allocation.exclude._name", emptied)
		testenv.Must(t, testenv.Poll(recoveryPatience, func() error {
			if time.Sleep(time.Second); c.primaries(t, index)["0"] == emptied {
				return fmt.Errorf("shard 0 of %s is still on node %s", index, emptied)
			}
			return nil
		}))
	}
	c.set(t, "cluster.routing.allocation.exclude._name", nil)
	c.awaitLive(t, build)
}

func (c *threeNodes) killDuringBuild(t *testing.T) {
	build := c.beginBuild(t)
	server := c.leave(c.primaries(t, build)["0"])
	server.Crash()
	c.node.Wait(t) // the live generation takes writes meanwhile
	c.wantNotLive(t, build)
	testenv.Must(t, server.Start())
	c.awaitBuilt(t)
}

// restartInTurn follows the engines' own procedure. The build that ends as it begins gets no replicas yet.
func (c *threeNodes) restartInTurn(t *testing.T) {
	const allocation = "cluster.routing.allocation.enable"
	build := c.beginBuild(t)
	c.set(t, allocation, "primaries")
	c.awaitProblem(t, "opensearch_allocation_off")
	c.wantNotLive(t, build)
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		c.set(t, allocation, "primaries")
		server := c.leave(name)
		testenv.Must(t, server.Stop())
		c.node.Wait(t)
		testenv.Must(t, server.Start())
		c.set(t, allocation, nil)
		c.awaitGreen(t)
	}
	c.awaitBuilt(t)
}

func (c *threeNodes) loseNode(t *testing.T) {
	build := c.beginBuild(t)
	lost := c.primaries(t, build)["0"]
	c.leave(lost).Close()
	delete(c.nodes, lost)
	c.awaitProblem(t, "opensearch_shard_lost")
	c.node.Wait(t)
	c.awaitBuilt(t)
	c.wantNotLive(t, build)
}

// leave gives a node that is about to stop, and has the test ask another from now on.
func (c *threeNodes) leave(name string) *testenv.OpenSearchServer {
	for other, server := range c.nodes {
		if other != name {
			c.search = server.OpenSearch
		}
	}
	return c.nodes[name]
}

func (c *threeNodes) set(t *testing.T, setting string, value any) {
	c.search.Do(t, "PUT", "/_cluster/settings", map[string]any{"persistent": map[string]any{setting: value}})
}

func (c *threeNodes) awaitGreen(t *testing.T) {
	t.Helper()
	path := fmt.Sprintf("/_cluster/health?wait_for_status=green&wait_for_no_relocating_shards=true&wait_for_nodes=%d&timeout=5s", len(c.nodes))
	testenv.Must(t, testenv.Poll(recoveryPatience, func() error { return c.search.Call("GET", path, nil, nil) }))
}

// primaries gives the node of each shard's.
func (c *threeNodes) primaries(t *testing.T, index string) map[string]string {
	var copies []struct{ Shard, Prirep, Node string }
	testenv.Must(t, c.search.Call("GET", "/_cat/shards/"+index+"?format=json&h=shard,prirep,node", nil, &copies))
	nodes := map[string]string{}
	for _, each := range copies {
		if each.Prirep == "p" {
			nodes[each.Shard], _, _ = strings.Cut(each.Node, " ") // one that moves is followed by its destination
		}
	}
	return nodes
}

func (c *threeNodes) live(t *testing.T) string {
	return strings.Join(slices.Sorted(maps.Keys(c.search.Do(t, "GET", "/_alias/"+c.name, nil))), ",")
}

func (c *threeNodes) wantNotLive(t *testing.T, build string) {
	t.Helper()
	if c.live(t) == build {
		t.Fatalf("the alias has moved to %s", build)
	}
}

func (c *threeNodes) awaitLive(t *testing.T, build string) {
	t.Helper()
	if c.awaitBuilt(t); c.live(t) != build {
		t.Fatalf("the alias points at %s, not at %s", c.live(t), build)
	}
}

// beginBuild starts one that takes fifteen seconds, and names its index once that has documents.
func (c *threeNodes) beginBuild(t *testing.T) (build string) {
	c.run(t, "reindex", c.name, "--no-wait", "--rate", fmt.Sprint(lastingItems/15))
	_, err := c.node.AwaitStatus(func(s model.Status) bool {
		for _, g := range s.Indexes[0].Generations {
			if g.Role == "next" && g.Written > 100 {
				build = g.Name
			}
		}
		return build != ""
	})
	testenv.Must(t, err)
	return build
}

// awaitBuilt returns once a build has taken the alias. If its node stayed away for long, that is a later one.
func (c *threeNodes) awaitBuilt(t *testing.T) {
	t.Helper()
	testenv.Must(t, testenv.Poll(recoveryPatience, func() error {
		time.Sleep(time.Second)
		status, err := c.node.Status()
		if err == nil && slices.ContainsFunc(status.Indexes[0].Generations, func(g model.GenerationStatus) bool { return g.Role == "next" }) {
			err = fmt.Errorf("the build has not ended: %+v", status)
		}
		return err
	}))
	c.node.Wait(t)
}

// wantEveryCopyEqual reads each generation once for each node, from that node's copies where it has them.
func (c *threeNodes) wantEveryCopyEqual(t *testing.T) {
	t.Helper()
	c.node.Wait(t)
	c.awaitGreen(t)
	generations := c.awaitHealthy(t).Indexes[0].Generations
	gateway := testenv.NewGateway(t, c.search.URL, nil)
	for name := range c.nodes {
		gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.URL.Query().Has("scroll") {
				r.URL.RawQuery += "&preference=_prefer_nodes:" + c.nodeID(t, name)
			}
			server.ServeHTTP(w, r)
		})
		for _, g := range generations {
			if err := (&testenv.OpenSearch{URL: gateway.URL}).Compare(g.Name, c.db, itemsQuery); err != nil {
				t.Fatalf("on node %s: %v", name, err)
			}
		}
	}
}

func (c *threeNodes) nodeID(t *testing.T, name string) string {
	var reply struct{ Nodes map[string]any }
	if err := c.search.Call("GET", "/_nodes/"+name+"?filter_path=nodes.*.name", nil, &reply); err != nil || len(reply.Nodes) != 1 {
		t.Errorf("the name %s is that of the nodes %v, error %v", name, reply.Nodes, err)
	}
	return strings.Join(slices.Collect(maps.Keys(reply.Nodes)), "")
}

// keepSearching searches the alias at each node in turn, until stop. A node may be down, but
// then the next must answer, and every answer must have each lasting item once.
func (c *threeNodes) keepSearching(t *testing.T) (stop func()) {
	nodes := slices.Collect(maps.Values(c.nodes))
	query := fmt.Sprintf(`{"size": 0, "track_total_hits": true, "query": {"range": {"id": {"lte": %d}}}}`, lastingItems)
	ctx, cancel := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	reader.Go(func() {
		for turn, failures := 0, 0; ctx.Err() == nil; turn++ {
			var reply struct {
				Hits struct{ Total struct{ Value int } }
			}
			err := nodes[turn%len(nodes)].Call("POST", "/"+c.name+"/_search?request_cache=false&allow_partial_search_results=false", query, &reply)
			if failures++; err == nil {
				failures = 0
			}
			if failures > 2*len(nodes) || err == nil && reply.Hits.Total.Value != lastingItems {
				t.Errorf("a search found %d of %d items, error %v", reply.Hits.Total.Value, lastingItems, err)
				return
			}
			time.Sleep(200 * time.Millisecond)
		}
	})
	return func() {
		cancel()
		reader.Wait()
	}
}
