package generations

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func refuseCredentials(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusUnauthorized)
}

func TestATargetThatIsDownFailsNoCommandOnAnother(t *testing.T) {
	s := prepare(t)
	green := testenv.NewGateway(t, s.search.URL, nil)
	s.edit("indexes:\n", fmt.Sprintf("targets: {green: {opensearch: {url: %q}}}\nindexes:\n", green.URL)+
		"  ALIAS-tags: {table: tags, columns: [name], to: [green]}\n")
	s.start(s.search.URL)
	s.run("reindex ALIAS-tags", 0)

	green.Follow(refuseCredentials)
	s.awaitStatus(func(status model.Status) bool {
		problems := fmt.Sprint(status.Problems)
		return strings.Contains(problems, s.alias+"-tags_v1") && strings.Contains(problems, s.alias+"-tags_v2")
	})
	s.edit(otherAnalyzer...)
	s.run("apply --yes", 0)
	s.run("reindex ALIAS --rate 70", 0)
	s.requireAlias("", 3)
	s.run("wait", 1, "credentials")
}

func TestASourceThatIsDownFailsNoCommandOnAnother(t *testing.T) {
	s := prepare(t)
	other := testenv.Database(t)
	other.Exec(t, "CREATE TABLE notes (id int PRIMARY KEY)")
	s.edit("indexes:\n", fmt.Sprintf("sources: {other: {url: %q, slot: %s}}\nindexes:\n", other.URL, testenv.UniqueName("other"))+
		"  ALIAS-notes: {source: other, table: notes, columns: [id]}\n")
	s.start(s.search.URL)
	s.db.Exec(t, "ALTER DATABASE "+other.Name+" ALLOW_CONNECTIONS false")
	s.db.Exec(t, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '"+other.Name+"'")
	t.Cleanup(func() { s.db.Exec(t, "ALTER DATABASE "+other.Name+" ALLOW_CONNECTIONS true") })
	s.awaitStatus(func(status model.Status) bool { return status.Health == model.Stalled })
	s.edit(otherAnalyzer...)
	s.run("apply --yes", 0)
	s.requireAlias("", 2)
}

func TestTwoGenerationsEachShowTheirProblem(t *testing.T) {
	s := prepare(t)
	gateway := testenv.NewGateway(t, s.search.URL, nil)
	s.start(gateway.URL)
	var amending atomic.Bool
	// The live generation and the change to it are both "index ALIAS".
	gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/_settings"):
			amending.Store(true)
			fallthrough
		case amending.Load():
			refuseCredentials(w, r, server)
		default:
			server.ServeHTTP(w, r)
		}
	})
	s.edit(key("settings: {refresh_interval: 2s}")...)
	s.run("apply --yes --no-wait", 0)
	s.awaitStatus(func(status model.Status) bool {
		problems := fmt.Sprint(status.Problems)
		return strings.Contains(problems, "change index") && strings.Contains(problems, "examine index")
	})
}

func TestTheAliasWaitsForReplicasThatAreBeingCopied(t *testing.T) {
	s := prepare(t)
	gateway := testenv.NewGateway(t, s.search.URL, nil)
	s.start(gateway.URL)
	var asked atomic.Int32
	gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path != "/_cluster/health/"+s.alias+"_v2" {
			server.ServeHTTP(w, r)
			return
		}
		asked.Add(1)
		fmt.Fprint(w, `{"initializing_shards": 1}`)
	})
	s.run("reindex ALIAS --no-wait", 0)
	s.awaitStatus(func(model.Status) bool { return asked.Load() > 3 })
	s.requireAlias("", 1)
	gateway.Follow(nil)
	s.awaitStatus(func(status model.Status) bool { return status.Indexes[0].Generation == s.alias+"_v2" })
}
