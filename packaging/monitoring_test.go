package packaging

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"waldex/testenv"
)

func promtool(t *testing.T, input []byte, args ...string) {
	t.Helper()
	path, err := testenv.Promtool()
	testenv.Must(t, err)
	cmd := exec.Command(path, args...)
	cmd.Stdin = bytes.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

func TestEachAlertFiresAndHasARunbookEntry(t *testing.T) {
	t.Parallel()
	promtool(t, nil, "test", "rules", "alerts_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yml"), -1) {
		if !strings.Contains(read(t, "../docs/runbook.md"), "\n## "+alert[1]+"\n") || !strings.Contains(read(t, "alerts_test.yml"), alert[1]+",") {
			t.Errorf("%s lacks an entry in the runbook, or a test", alert[1])
		}
	}
}

func scrape(t *testing.T, node *testenv.Node) []byte {
	t.Helper()
	response, err := http.Get("http://" + node.HTTP + "/metrics")
	testenv.Must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return page
}

func TestEveryQueryFindsSeriesOfARealNode(t *testing.T) {
	t.Parallel()
	db := testenv.NewPostgres(t, testenv.PostgresOptions{Settings: map[string]string{"max_slot_wal_keep_size": "1GB"}}).Database(t)
	testenv.Must(t, db.LoadShop(1000))
	search := testenv.SharedOpenSearch(t)
	alias := search.IndexName(t, "metrics")
	config, err := testenv.ShopConfig(alias)
	testenv.Must(t, err)
	// One reject, one sweep, one version conflict and a slow job, so that every series is there. A change
	// during the first load would race with the build, for any number of conflicts.
	db.Exec(t, `UPDATE products SET status = CASE id WHEN 1 THEN 'private' ELSE '::1' END`)
	node := testenv.RunNode(t, testenv.NodeOptions{Config: config + "    mappings: {properties: {status: {type: ip}}}\n", Env: testenv.Connections(db, search)})
	prometheus := testenv.NewPrometheus(t, "alerts.yml", node)
	node.Wait(t)
	if result := node.CLI("verify"); !strings.Contains(result.Stdout, "999 documents checked, 1 rejected") {
		t.Fatalf("verify gave %+v", result)
	}
	conflicts := 0 // the reject's old copy may have been removed twice
	for _, series := range regexp.MustCompile(`(?m)^waldex_version_conflicts_total.* (\d+)$`).FindAllSubmatch(scrape(t, node), -1) {
		conflicts, err = strconv.Atoi(string(series[1]))
		testenv.Must(t, err)
	}
	search.Do(t, "PUT", "/"+alias+"_v1/_doc/2?version=9000000000000&version_type=external", `{}`)
	db.Exec(t, `UPDATE products SET title = 'Loses' WHERE id = 2`)
	node.Wait(t)
	testenv.Must(t, node.CLI("reindex", alias, "--rate", "1", "--no-wait").Err())

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testenv.Must(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	queries := regexp.MustCompile(`waldex_\w+_\w+|waldex_health`).FindAllString(read(t, "alerts.yml"), -1)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$job", "waldex", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	for _, query := range append(queries, `ALERTS{alertname="WaldexRejects"}`) {
		testenv.Eventually(t, func() error {
			values, err := prometheus.Query(query)
			if err == nil && values == nil {
				return fmt.Errorf("no series for %s", query)
			}
			return err
		})
	}
	for query, want := range map[string]int{
		`waldex_rejected_documents{role="main"}`: 1, `waldex_version_conflicts_total`: conflicts + 1, `waldex_verify_checked_total >= bool 999`: 1,
		`waldex_rows_total{via="load"}`: 10_700, `waldex_raft_leader`: 1, `waldex_health{health="degraded"}`: 1,
	} {
		testenv.Eventually(t, func() error {
			if values, err := prometheus.Query(query); !slices.Equal(values, []string{strconv.Itoa(want)}) {
				return fmt.Errorf("%s is %v, not %d (%v)", query, values, want, err)
			}
			return nil
		})
	}

	page := scrape(t, node)
	promtool(t, page, "check", "metrics")
	if bytes.Contains(page, []byte("private")) {
		t.Error("row data is in the metrics")
	}
	for _, name := range regexp.MustCompile(`# TYPE (waldex_\w+)`).FindAllSubmatch(page, -1) {
		if !strings.Contains(read(t, "../docs/runbook.md"), "`"+string(name[1])+"`") {
			t.Errorf("docs/runbook.md lacks %s", name[1])
		}
	}
}
