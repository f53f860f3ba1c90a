//go:build soak

package kubernetes

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"waldex/internal/certs"
	"waldex/testenv"
)

const (
	kubernetesVersion = "1.34.3"
	namespaceName     = "search"
	inNamespace       = "/api/v1/namespaces/" + namespaceName
)

type object = map[string]any

// controlPlane is etcd, the API server, the scheduler and the controllers, on loopback.
type controlPlane struct {
	url, token string
	client     *http.Client
	kubeconfig string
}

func programs(t *testing.T, name, version string) string {
	prefix, err := testenv.Install(name, version)
	testenv.Must(t, err)
	return filepath.Join(prefix, "bin")
}

func startControlPlane(t *testing.T) *controlPlane {
	dir, bin := t.TempDir(), programs(t, "kubernetes-server", kubernetesVersion)
	start := func(folder, name string, args ...string) *testenv.Program {
		cmd := exec.Command(filepath.Join(folder, name), args...)
		// An empty environment names no proxy and no other cluster.
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
		program, err := testenv.StartProgram(cmd)
		testenv.Must(t, err)
		t.Cleanup(program.Kill)
		return program
	}
	etcd, peers, address := "http://"+testenv.FreeAddress(t), "http://"+testenv.FreeAddress(t), testenv.FreeAddress(t)
	start(programs(t, "etcd", "3.4.16"), "etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)

	_, err := certs.Write(dir, map[string]string{"api": address})
	testenv.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read(t, filepath.Join(dir, "ca.crt"))))
	c := &controlPlane{
		url: "https://" + address, token: rand.Text(), kubeconfig: filepath.Join(dir, "kubeconfig"),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}},
	}
	write(t, filepath.Join(dir, "tokens"), c.token+",admin,1,system:masters\n")
	write(t, c.kubeconfig, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: %q, certificate-authority: ca.crt}}], users: [{name: test, user: {token: %q}}],
  contexts: [{name: test, context: {cluster: test, user: test, namespace: %s}}]}`, c.url, c.token, namespaceName))
	host, port, _ := net.SplitHostPort(address)
	server := start(bin, "kube-apiserver", "--etcd-servers="+etcd, "--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--tls-cert-file=api.crt", "--tls-private-key-file=api.key", "--token-auth-file=tokens", "--authorization-mode=RBAC",
		"--service-account-issuer=test", "--service-account-key-file=api.crt", "--service-account-signing-key-file=api.key",
		"--service-cluster-ip-range=10.89.0.0/24", "--endpoint-reconciler-type=none", "--kubelet-preferred-address-types=InternalIP",
		"--disable-admission-plugins=TaintNodesByCondition")
	testenv.Must(t, server.Await(func() error { _, err := c.call(http.MethodGet, "/readyz", nil); return err }))

	client := []string{"--kubeconfig=" + c.kubeconfig, "--leader-elect=false", "--secure-port=0"}
	start(bin, "kube-scheduler", client...)
	start(bin, "kube-controller-manager", append(client,
		"--controllers=statefulset,job,endpointslice,disruption,garbagecollector,serviceaccount,persistentvolume-binder,pvc-protection",
		"--flex-volume-plugin-dir="+dir+"/plugins")...)
	c.create(t, "/api/v1/namespaces", object{"metadata": object{"name": namespaceName, "labels": object{"pod-security.kubernetes.io/enforce": "restricted"}}})
	return c
}

func (c *controlPlane) call(method, path string, body object) (gjson.Result, error) {
	var sent []byte
	if body != nil {
		sent, _ = json.Marshal(body) // It is plain data.
	}
	request, err := http.NewRequest(method, c.url+path, bytes.NewReader(sent))
	if err != nil {
		return gjson.Result{}, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}}
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s %s: %s", method, path, reply)
	}
	return gjson.ParseBytes(reply), err
}

// list is for loops that ask again, so a failure gives nothing.
func (c *controlPlane) list(path string) []gjson.Result {
	reply, _ := c.call(http.MethodGet, path, nil)
	return reply.Get("items").Array()
}

func (c *controlPlane) create(t *testing.T, path string, body object) {
	t.Helper()
	_, err := c.call(http.MethodPost, path, body)
	testenv.Must(t, err)
}

// every repeats work in the background until the test ends.
func every(t *testing.T, pause time.Duration, work func()) {
	ended := make(chan struct{})
	t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		for ; t.Context().Err() == nil; time.Sleep(pause) {
			work()
		}
	}()
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o644))
}
