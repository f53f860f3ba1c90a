package generations

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"waldex/testenv"
)

func TestJobsSurviveALeaderKillAtEachStep(t *testing.T) {
	s := prepare(t)
	gate := s.newGate()
	cluster := testenv.RunCluster(t, testenv.NodeOptions{Config: s.config, Env: testenv.Connections(s.db, &testenv.OpenSearch{URL: gate.URL})})
	cluster.Wait(t)
	config, err := os.ReadFile(cluster.Nodes[0].ConfigFile)
	testenv.Must(t, err)
	s.config, s.nodes = string(config), cluster.Nodes
	stop := s.traffic()

	// killAt runs a command, and kills the leader at each of the requests in turn.
	killAt := func(command string, requests ...string) {
		t.Helper()
		arrived, killed := make(chan struct{}), make(chan struct{})
		arm := func(request string) {
			pattern, once := regexp.MustCompile(request), new(sync.Once)
			gate.on(func(r *http.Request) {
				if pattern.MatchString(r.Method + " " + r.URL.Path) {
					once.Do(func() {
						select {
						case arrived <- struct{}{}:
							<-killed
						case <-t.Context().Done():
						}
					})
				}
			})
		}
		arm(requests[0])
		ended := make(chan testenv.Result, 1)
		asked := cluster.Others(cluster.Leader(t))[0]
		go func() { ended <- asked.CLI(strings.Fields(strings.ReplaceAll(command, "ALIAS", s.alias))...) }()
		for i, request := range requests {
			select {
			case <-arrived:
			case result := <-ended:
				t.Fatalf("%s ended before %s: %v", command, request, result.Err())
			}
			leader := cluster.Leader(t)
			leader.Kill()
			if i+1 < len(requests) {
				arm(requests[i+1])
			}
			killed <- struct{}{}
			testenv.Must(t, leader.Start())
			testenv.Must(t, leader.Ready())
		}
		testenv.Must(t, (<-ended).Err())
	}

	s.edit("created_at]", "created_at, cost_price]")
	killAt("apply --yes", `PUT .*/_mapping`)
	const withCost = `SELECT e.id, doc || jsonb_build_object('cost_price', cost_price) FROM expected_products e JOIN products p ON p.id::text = e.id`
	s.edit(otherAnalyzer...)
	killAt("apply --yes", `PUT /\w+_v2$`, `_v2_write.*/_bulk`, `PUT .*_v2/_settings`, `_v2/_count`, `POST /_aliases`)
	s.requireAlias("", 2)
	killAt("rollback ALIAS", `POST /_aliases`)
	s.requireAlias("", 1)
	stop()
	s.requireEqual(withCost)
	s.requireGenerationEqual(2, withCost)
	killAt("retire ALIAS --yes", `DELETE .*_v2`)
	s.requireGenerations(1)
}
