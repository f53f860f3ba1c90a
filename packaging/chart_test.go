package packaging

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/tidwall/gjson"

	"waldex/internal/config"
	"waldex/internal/node"
	"waldex/testenv"
)

const chartConfig = "# Kept {{ as it is }}\nsource: {url: '${DATABASE_URL}'}\nopensearch: {url: 'http://search'}\nindexes:\n  no: {table: y, columns: [on, n]}"

// render gives the chart's objects by kind and name, or what Helm refused it with.
func render(t *testing.T, file string, settings ...string) (objects map[string]gjson.Result, refusal string) {
	t.Helper()
	helm, err := testenv.Helm()
	testenv.Must(t, err)
	home := t.TempDir()
	path := filepath.Join(home, "waldex.yaml")
	testenv.Must(t, os.WriteFile(path, []byte(file), 0o600))
	cmd := exec.Command(helm, "template", "shop", "helm/waldex", "--namespace", "search", "--set-file", "config="+path,
		"--set", strings.Join(append([]string{"image.repository=waldex", "tls.certManager=true"}, settings...), ","))
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"HOME=" + home}, &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, stderr.String()
	}
	objects = map[string]gjson.Result{}
	for document := range strings.SplitSeq(string(output), "\n---\n") {
		encoded, err := yaml.YAMLToJSON([]byte(document))
		testenv.Must(t, err)
		object := gjson.ParseBytes(encoded)
		objects[object.Get("kind").Str+" "+object.Get("metadata.name").Str] = object
	}
	return objects, ""
}

func TestTheChartKeepsTheUsersFileAndScopesTheAlerts(t *testing.T) {
	t.Parallel()
	objects, refusal := render(t, chartConfig, "monitoring.enabled=true")
	if refusal != "" {
		t.Fatal(refusal)
	}
	if image := objects["StatefulSet shop-waldex"].Get("spec.template.spec.containers.0.image").Str; image != "waldex:"+node.Version {
		t.Errorf("the image is %s; correct the versions in Chart.yaml", image)
	}
	text := objects["ConfigMap shop-waldex"].Get(`data.waldex\.yaml`).Str
	file, err := config.Read("waldex.yaml", strings.NewReader(text))
	testenv.Must(t, err)
	cluster, err := file.Cluster()
	if err != nil || !strings.HasPrefix(text, chartConfig) || cluster.Members["shop-waldex-2"] != "shop-waldex-2.shop-waldex-members:7300" {
		t.Errorf("the config is (%v):\n%s", err, text)
	}

	rules, path := objects["PrometheusRule shop-waldex"].Get("spec"), filepath.Join(t.TempDir(), "rules.json")
	testenv.Must(t, os.WriteFile(path, []byte(rules.Raw), 0o600))
	promtool(t, nil, "check", "rules", path)
	expressions := rules.Get("groups.0.rules.#.expr").Array()
	if len(expressions) != strings.Count(read(t, "alerts.yml"), "- alert:") {
		t.Errorf("the chart has %d alerts", len(expressions))
	}
	job := objects["PodMonitor shop-waldex"].Get(`spec.podMetricsEndpoints.0.relabelings.#(targetLabel=="job").replacement`).Str
	scoped := regexp.MustCompile(`waldex_\w+\{job="` + job + `"`)
	for _, expression := range expressions {
		if strings.Contains(scoped.ReplaceAllString(expression.Str, ""), "waldex_") {
			t.Errorf("%s sees other jobs than %s", expression, job)
		}
	}
}

func TestMembersRestartForAllButTheIndexes(t *testing.T) {
	t.Parallel()
	pod := func(file string) string {
		objects, refusal := render(t, file)
		if refusal != "" {
			t.Fatal(refusal)
		}
		return objects["StatefulSet shop-waldex"].Get("spec.template").Raw
	}
	before := pod(chartConfig)
	if pod(chartConfig+"\n  more: {table: more, columns: all}") != before {
		t.Error("a new index restarts the members")
	}
	if pod(chartConfig+"\nnotify: {url: 'http://ops'}") == before {
		t.Error("the members would not read a new notify")
	}
}

// A definition may have ${NAME:-default}, so a job without the variable would apply another one.
func TestDefinitionsAreAppliedWithTheMembersVariables(t *testing.T) {
	t.Parallel()
	objects, refusal := render(t, chartConfig, "env[0].name=REGION", "env[0].value=us", "envFrom[0].secretRef.name=waldex-env")
	for _, name := range []string{"StatefulSet shop-waldex", "Job shop-waldex-apply"} {
		container := objects[name].Get("spec.template.spec.containers.0")
		if container.Get(`env.#(name=="REGION").value`).Str != "us" || container.Get("envFrom.0.secretRef.name").Str != "waldex-env" {
			t.Errorf("%s lacks variables: %s%s", name, container.Raw, refusal)
		}
	}
}

func TestTheChartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, setting, want string }{
		{"", "members=3", "--set-file config=waldex.yaml"},
		{read(t, "waldex.yaml"), "members=3", "take `cluster` out"},
		{chartConfig, "members=2", "members"},
		{chartConfig, "replicas=1", "replicas"},
		{chartConfig, "image.repository=", "make image"},
		{chartConfig, "tls.certManager=false,tls.membersSecret=certs", "tls.operatorSecret"},
	} {
		if _, refusal := render(t, c.file, c.setting); !strings.Contains(refusal, c.want) {
			t.Errorf("%s gave %q, without %q", c.setting, refusal, c.want)
		}
	}
}
