package testenv

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const prometheusVersion = "2.34.0"

// Prometheus is a server that scrapes nodes five times a second.
type Prometheus struct{ URL string }

// NewPrometheus starts a server for this test, with the rules in a file.
func NewPrometheus(t T, rules string, nodes ...*Node) *Prometheus {
	t.Helper()
	prefix, err := Install("prometheus", prometheusVersion)
	Must(t, err)
	dir, err := TempDir("prometheus")
	Must(t, err)
	rules, err = filepath.Abs(rules)
	Must(t, err)
	var targets []string
	for _, node := range nodes {
		targets = append(targets, node.HTTP)
	}
	type object = map[string]any
	config, err := json.Marshal(object{ // JSON is YAML
		"global":         object{"scrape_interval": "200ms", "evaluation_interval": "1s"},
		"rule_files":     []string{rules},
		"scrape_configs": []object{{"job_name": "waldex", "static_configs": []object{{"targets": targets}}}},
	})
	Must(t, err)
	Must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), config, 0o644))

	address, log := FreeAddress(t), filepath.Join(dir, "log")
	cmd := exec.Command(filepath.Join(prefix, "bin", "prometheus"), "--web.listen-address", address)
	cmd.Dir = dir
	proc, err := startLogged(cmd, syscall.SIGKILL, log)
	Must(t, err)
	closeAfter(t, "Prometheus", log, proc.kill)
	p := &Prometheus{URL: "http://" + address}
	Must(t, proc.awaitReady(log, func() error { _, err := p.Query("1 + up"); return err }))
	return p
}

// Query gives the present value of each series that an expression returns.
func (p *Prometheus) Query(expression string) (values []string, err error) {
	response, err := http.PostForm(p.URL+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct{ Result []struct{ Value [2]any } }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error != "" {
		return nil, fmt.Errorf("%s: %s %s", expression, response.Status, reply.Error)
	}
	for _, series := range reply.Data.Result {
		values = append(values, fmt.Sprint(series.Value[1]))
	}
	return values, nil
}

// Promtool returns the path of that program. conda-forge lacks it, so where the PATH does too it is taken out of
// Debian's package, which is not installed.
func Promtool() (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	prefix, err := Install("prometheus", prometheusVersion)
	if err != nil {
		return "", err
	}
	path := filepath.Join(prefix, "bin", "promtool")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	// From Debian 13 on, it has a package of its own.
	const script = `set -e; cd "$(mktemp -d "$1.XXXXXX")"; trap 'rm -r "$PWD"' EXIT
		apt-get download promtool || apt-get download prometheus; dpkg-deb -x ./*.deb .; mv usr/bin/promtool "$1"`
	if err := runToEnd(exec.Command("sh", "-c", script, "sh", path)); err != nil {
		return "", fmt.Errorf("put promtool, which comes with Prometheus, on the PATH; apt-get could not fetch it: %w", err)
	}
	return path, nil
}

// Metric is the sum of a metric's series, as the node serves them now.
func (n *Node) Metric(name string) (sum float64, err error) {
	code, page, err := (&OpenSearch{URL: "http://" + n.HTTP}).Request(http.MethodGet, "/metrics", nil)
	if err == nil && code != http.StatusOK {
		err = fmt.Errorf("/metrics: %d %s", code, page)
	}
	for line := range strings.Lines(string(page)) {
		if err == nil && (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) {
			var value float64
			value, err = strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += value
		}
	}
	return sum, err
}
