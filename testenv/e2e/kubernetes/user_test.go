//go:build soak

package kubernetes

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"waldex/testenv"
)

// cluster is what the tests share.
type cluster struct {
	*kubelet
	names    *nameServer
	postgres *testenv.Postgres
	search   *testenv.OpenSearch
	clone    string
	// tools is the PATH of the manual's commands.
	tools string
}

func startCluster(t *testing.T) *cluster {
	pods, api := newNetwork(t), startControlPlane(t)
	c := &cluster{postgres: testenv.NewPostgres(t, testenv.PostgresOptions{}), search: testenv.SharedOpenSearch(t)}
	pods.relay(t, "5432", c.postgres.Address)
	pods.relay(t, "9200", strings.TrimPrefix(c.search.URL, "http://"))
	defineKinds(t, api, "cert-manager.io", "Issuer", "Certificate")
	defineKinds(t, api, "monitoring.coreos.com", "PodMonitor", "PrometheusRule")
	startCertManager(t, api)
	c.names, c.kubelet = startNameServer(t, api, pods), startKubelet(t, api, pods)

	helm, err := testenv.Helm()
	testenv.Must(t, err)
	c.tools = strings.Join([]string{c.image.root + "/usr/bin", filepath.Dir(helm), programs(t, "kubernetes-client", kubernetesVersion), os.Getenv("PATH")}, ":")
	c.clone, err = testenv.ModuleRoot()
	testenv.Must(t, err)
	return c
}

// A user has a database and a folder, and types what the manual says.
type user struct {
	*cluster
	t             *testing.T
	db            *testenv.DB
	alias, config string
	folder        string
}

func (c *cluster) newUser(t *testing.T) *user {
	u := &user{cluster: c, t: t, db: c.postgres.Database(t), alias: c.search.IndexName(t, "products"), folder: t.TempDir()}
	testenv.Must(t, u.db.LoadShop(shopSize))
	config, err := testenv.ShopConfig(u.alias)
	testenv.Must(t, err)
	u.config = config
	u.save("waldex.yaml", config)
	u.save("waldex.env", fmt.Sprintf("DATABASE_URL=postgres://postgres@db.example/%s?sslmode=disable\nOPENSEARCH_URL=http://search.example:9200\n", u.db.Name))
	t.Cleanup(func() {
		if t.Failed() {
			u.run("kubectl get pods,pvc -o wide; kubectl get events | tail -n 30; tail -n 25 " + c.dir + "/*.log")
		}
		u.run("helm uninstall waldex --no-hooks --ignore-not-found; kubectl delete jobs,pods,pvc --all; kubectl delete secret waldex-env")
	})
	return u
}

func (u *user) save(name, text string) { write(u.t, filepath.Join(u.folder, name), text) }

// manual gives the first block of a kind under a heading.
func (u *user) manual(heading, kind string) string {
	page := read(u.t, filepath.Join(u.clone, "docs", "kubernetes.md"))
	block := regexp.MustCompile("(?s)\n## " + regexp.QuoteMeta(heading) + "\n.*?```" + kind + "\n(.*?)```").FindStringSubmatch(page)
	if block == nil {
		u.t.Fatalf("the manual has no %s block under %s", kind, heading)
	}
	return block[1]
}

func (u *user) follow(heading string) {
	u.t.Helper()
	u.succeeds(u.manual(heading, "sh"))
}

// shell stands in for the part of `kubectl exec POD -- COMMAND` that is a real kubelet's.
const shell = `kubectl() { if [ "$1" = exec ]; then runc --root "$RUNC_ROOT" exec "$2" "${@:4}"; else command kubectl "$@"; fi; }
set -eo pipefail
`

func (u *user) run(script string) (output string, succeeded bool) {
	u.t.Helper()
	cmd := exec.Command("timeout", "6m", "bash", "-c", shell+script)
	cmd.Dir, cmd.Env = u.folder, []string{"PATH=" + u.tools, "HOME=" + u.folder, "CLONE=" + u.clone, "KUBECONFIG=" + u.api.kubeconfig, "RUNC_ROOT=" + u.runcRoot()}
	printed, err := cmd.CombinedOutput()
	u.t.Logf("$ %s\n%s", strings.TrimSpace(script), printed)
	return string(printed), err == nil
}

func (u *user) expect(success bool, script string, texts []string) string {
	u.t.Helper()
	output, succeeded := u.run(script)
	if succeeded != success {
		u.t.Fatalf("the command's success is %t", succeeded)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			u.t.Errorf("no %q in the output", text)
		}
	}
	return output
}

func (u *user) succeeds(script string, texts ...string) string {
	u.t.Helper()
	return u.expect(true, script, texts)
}

func (u *user) fails(script string, texts ...string) {
	u.t.Helper()
	u.expect(false, script, texts)
}

// ofMembers gives one field of each member's pod.
func (u *user) ofMembers(field string) []string {
	u.t.Helper()
	pods, err := u.api.call(http.MethodGet, inNamespace+"/pods?labelSelector=app.kubernetes.io/component=member", nil)
	testenv.Must(u.t, err)
	return texts(pods.Get("items.#." + field))
}

func (u *user) awaitHealthy(members int) {
	u.t.Helper()
	testenv.Eventually(u.t, func() error {
		output, _ := exec.Command("runc", "--root", u.runcRoot(), "exec", "waldex-0", "waldex", "status", "--json").Output()
		if status := gjson.ParseBytes(output); status.Get("health").Str != "ok" || len(status.Get("members").Array()) != members {
			return fmt.Errorf("the status is %s", output)
		}
		return nil
	})
}

func (u *user) requireEqual(pod string) {
	u.t.Helper()
	u.succeeds("kubectl exec " + pod + " -- waldex wait")
	u.search.RequireEqual(u.t, u.alias, u.db, testenv.ShopQuery)
}

func (u *user) requireSlots(want int) {
	u.t.Helper()
	if got := testenv.Value[int](u.t, u.db, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"); got != want {
		u.t.Fatalf("the database has %d slots, not %d", got, want)
	}
}
