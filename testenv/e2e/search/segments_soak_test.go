//go:build soak

package search

import (
	"fmt"
	"testing"

	"waldex/testenv"
)

// twoNodes starts an OpenSearch cluster that can hold a replica.
func twoNodes(t *testing.T) *testenv.OpenSearch {
	port, err := testenv.FreePort()
	testenv.Must(t, err)
	join := func(name string, settings map[string]any) *testenv.OpenSearchServer {
		settings["node.name"], settings["discovery.type"] = name, "zen"
		settings["discovery.seed_hosts"] = fmt.Sprintf("127.0.0.1:%d", port)
		return testenv.NewOpenSearch(t, testenv.OpenSearchOptions{HeapMB: 512, Settings: settings})
	}
	first := join("first", map[string]any{"transport.port": port, "cluster.initial_cluster_manager_nodes": "first"})
	join("second", map[string]any{})
	return first.OpenSearch
}

func TestWaitCoversReplicasUnderSegmentReplication(t *testing.T) {
	testenv.OnFullEngine(t) // only OpenSearch has segment replication
	f := &fixture{db: testenv.Database(t), search: twoNodes(t), name: "items"}
	f.db.Exec(t, itemsSQL)
	f.start(t, "opensearch: {url: '${OPENSEARCH_URL}'}\nindexes:\n  NAME: "+itemsIndex+
		", settings: {number_of_replicas: 1, replication.type: SEGMENT}}")
	f.node.Wait(t)
	f.search.Do(t, "GET", "/_cluster/health?wait_for_status=green&timeout=60s", nil)
	f.search.Do(t, "PUT", "/_cluster/settings", map[string]any{"transient": map[string]any{"indices.recovery.max_bytes_per_sec": "20kb"}})
	for round := range 20 {
		if round%2 == 0 {
			f.db.Exec(t, "INSERT INTO items SELECT i, 'new', md5(i::text) FROM generate_series(100, 199) i")
		} else {
			f.db.Exec(t, "DELETE FROM items WHERE id >= 100")
		}
		f.node.Wait(t)
		var found struct{ Count int64 }
		testenv.Must(t, f.search.Call("GET", "/items/_count?preference=_replica", nil, &found))
		if want := testenv.Value[int64](t, f.db, "SELECT count(*) FROM items"); found.Count != want {
			t.Fatalf("round %d: the replica has %d documents, want %d", round, found.Count, want)
		}
	}
}
