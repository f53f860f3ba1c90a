package engines

import (
	"fmt"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const products = 300

// The steps are those of docs/changing.md#moving-to-another-cluster-or-engine.
func TestMoveBetweenEnginesUnderWrites(t *testing.T) {
	flat := model.Counterpart{OpenSearch: "flat_object", Elasticsearch: "flattened"}
	for _, from := range []model.Engine{model.OpenSearch, model.Elasticsearch} {
		to := from.Other()
		t.Run(fmt.Sprintf("from %s to %s", from, to), func(t *testing.T) {
			t.Parallel()
			db, old, next := testenv.Shop(t, products), testenv.SharedSearch(t, from), testenv.SharedSearch(t, to)
			alias := old.IndexName(t, "engines")
			next.DeleteAfter(t, alias)
			shop, err := testenv.ShopConfig(alias)
			testenv.Must(t, err)
			_, index, _ := strings.Cut(shop, "\nindexes:\n")

			node := testenv.NewNode(t, testenv.NodeOptions{Verbatim: true})
			configure := func(clusters, targets string, mappedFor model.Engine) {
				config := fmt.Sprintf("source: {url: %q}\n%s\nindexes:\n%s    mappings: {properties: {seller: {type: %s}}}\n", db.URL, clusters, index, flat.In(mappedFor))
				if targets != "" {
					config += "    to: [" + targets + "]\n"
				}
				testenv.Must(t, node.WriteConfig(config))
			}
			run := func(args string, code int, wanted ...string) {
				t.Helper()
				result := node.CLI(strings.Fields(args)...)
				said := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
				for _, want := range append(wanted, "") {
					if result.ExitCode != code || !strings.Contains(said, want) {
						t.Fatalf("%s: want exit code %d and %q, got %d: %s", args, code, want, result.ExitCode, said)
					}
				}
			}
			restart := func() {
				node.Kill()
				testenv.Must(t, node.Start())
				node.Wait(t)
			}
			cluster := func(engine model.Engine, search *testenv.OpenSearch) string {
				return fmt.Sprintf("%s: {url: %q}", engine, search.URL)
			}

			configure(cluster(to, old), "", to)
			run("check", 1, fmt.Sprintf("Write %s: in place of %s:", from, to))

			configure(cluster(from, old), "", from)
			churn := db.Churn(t, testenv.ChurnOptions{Products: products, Rate: 10})
			restart()
			both := fmt.Sprintf("%s\ntargets: {%s: {%s}}", cluster(from, old), to, cluster(to, next))
			configure(both, "", from)
			restart()
			configure(both, "opensearch, elasticsearch", from)
			run("apply --yes", 0, "build it")
			run("reindex "+alias, 0)
			run("verify "+alias, 0, alias+"_v2 equals Postgres", alias+"_v2 on elasticsearch equals Postgres")
			testenv.Must(t, churn.Stop())
			node.Wait(t)
			old.RequireEqual(t, alias, db, testenv.ShopQuery)
			next.RequireEqual(t, alias, db, testenv.ShopQuery)

			churn = db.Churn(t, testenv.ChurnOptions{Products: products, Rate: 10})
			configure(both, string(to), from)
			run("apply --yes", 1, "Write type: "+flat.In(to))
			configure(both, string(to), to)
			run("apply --yes", 0, "stop feeding it")
			configure(cluster(to, next), "", to)
			restart()
			run("plan", 0, "No changes")
			testenv.Must(t, churn.Stop())
			db.Exec(t, "UPDATE sellers SET name = 'Moved'")
			node.Wait(t)
			next.RequireEqual(t, alias, db, testenv.ShopQuery)
			// The generation that was built beside the old one still serves.
			next.RequireEqual(t, alias+"_v2", db, testenv.ShopQuery)
			const moved = `{"query": {"term": {"seller.name": "Moved"}}}`
			if here, there := next.Do(t, "POST", alias+"/_count", moved), old.Do(t, "POST", alias+"/_count", moved); fmt.Sprint(here["count"]) == "0" || fmt.Sprint(there["count"]) != "0" {
				t.Errorf("the last change is found %v times in the new cluster and %v times in the old", here["count"], there["count"])
			}
			run("teardown --yes", 0)
		})
	}
}
