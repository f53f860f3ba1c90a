//go:build soak

package generations

import (
	"fmt"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestTheAliasMovesToAnIndexOnTwoNodes(t *testing.T) {
	s := prepare(t, key("settings: {number_of_shards: 2, number_of_replicas: 2}")...)
	first := testenv.NewSearchCluster(t, "first", "second")["first"]
	s.search = first.OpenSearch
	s.start(first.URL)

	const recoveries = `{"persistent": {"cluster.routing.allocation.node_concurrent_incoming_recoveries": %s}}`
	first.Do(t, "PUT", "/_cluster/settings", fmt.Sprintf(recoveries, "0"))
	s.run("reindex ALIAS --no-wait", 0)
	s.awaitStatus(func(model.Status) bool {
		return strings.Contains(s.nodes[0].Log(t), `"waiting for the replicas to be copied" index=`+s.alias+"_v2")
	})
	s.requireAlias("", 1)

	first.Do(t, "PUT", "/_cluster/settings", fmt.Sprintf(recoveries, "null"))
	s.awaitStatus(func(status model.Status) bool { return status.Indexes[0].Generation == s.alias+"_v2" })
	// Each shard's second replica has no node to go to.
	if active := fmt.Sprint(first.Do(t, "GET", "/_cluster/health/"+s.alias+"_v2", nil)["active_shards"]); active != "4" {
		t.Errorf("the alias moved with %s copies of the two shards", active)
	}
}
