//go:build soak

package source

import (
	"testing"

	"waldex/testenv"
)

func TestABuildThatTrailsItsLoadsLosesItsShard(t *testing.T) {
	l := newLibrary(t, testenv.Database(t))
	nodes := testenv.NewSearchCluster(t, "a", "b", "c")
	l.search = nodes["a"].OpenSearch
	l.Env = append(l.Env, testenv.Connections(l.db, l.search)...)
	l.search.Do(t, "PUT", "/_cluster/settings", `{"persistent": {"cluster.routing.allocation.exclude._name": "a,b"}}`)
	open := l.startTrailing(t)

	nodes["c"].Close()
	l.awaitProblem(t, "opensearch_shard_lost")

	l.search.Do(t, "PUT", "/_cluster/settings", `{"persistent": {"cluster.routing.allocation.exclude._name": null}}`)
	l.search.Do(t, "DELETE", "/"+l.alias+"_v1", nil)
	open.Store(true)
	l.Wait(t)
	l.search.RequireEqual(t, l.alias, l.db, worksQuery)
}
