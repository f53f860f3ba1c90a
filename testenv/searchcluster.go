package testenv

import (
	"maps"
	"sync"

	"waldex/internal/model"
)

// NewSearchCluster starts a cluster of [Engine] for this test alone, with a node of each name.
// All of them hold data and may be elected.
func NewSearchCluster(t T, names ...string) map[string]*OpenSearchServer {
	t.Helper()
	var seeds []string
	ports := map[string]int{}
	for _, name := range names {
		port, err := FreePort()
		Must(t, err)
		ports[name], seeds = port, append(seeds, loopback(port))
	}
	shared := map[string]any{"discovery.type": "zen", "cluster.initial_cluster_manager_nodes": names}
	if Engine() == model.Elasticsearch {
		shared = map[string]any{"discovery.type": "multi-node", "cluster.initial_master_nodes": names}
	}

	// No node is ready before a majority runs.
	servers, failures := make([]*OpenSearchServer, len(names)), make([]error, len(names))
	var starts sync.WaitGroup
	for i, name := range names {
		settings := map[string]any{"node.name": name, "transport.port": ports[name], "discovery.seed_hosts": seeds}
		maps.Copy(settings, shared)
		starts.Go(func() { servers[i], failures[i] = StartOpenSearch(OpenSearchOptions{HeapMB: 384, Settings: settings}) })
	}
	starts.Wait()
	nodes := map[string]*OpenSearchServer{}
	for i, server := range servers {
		if server != nil {
			nodes[names[i]] = server
			closeAfter(t, "search node "+names[i], server.LogFile, server.Close)
		}
	}
	for _, err := range failures {
		Must(t, err)
	}
	return nodes
}
