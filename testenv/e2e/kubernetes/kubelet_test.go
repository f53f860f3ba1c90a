//go:build soak

package kubernetes

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"waldex/testenv"
)

const syncInterval = 500 * time.Millisecond

// kubelet runs the pods of three nodes. It knows only the fields that the chart uses, and pods of one container.
type kubelet struct {
	t       *testing.T
	api     *controlPlane
	network *network
	image   image
	dir     string
	prober  *http.Client
}

func startKubelet(t *testing.T, api *controlPlane, pods *network) *kubelet {
	k := &kubelet{
		t: t, api: api, network: pods, image: buildImage(t), dir: t.TempDir(),
		prober: &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DialContext: pods.dial, DisableKeepAlives: true}},
	}
	k.registerNodes()
	k.offerVolumes()

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	stops := map[string]context.CancelFunc{}
	every(t, syncInterval, func() {
		for _, spec := range api.list(inNamespace + "/pods?fieldSelector=spec.nodeName!=") {
			uid := spec.Get("metadata.uid").Str
			if stops[uid] == nil {
				ctx, stop := context.WithCancel(t.Context())
				stops[uid] = stop
				running.Go(func() { k.runPod(ctx, spec) })
			}
			if spec.Get("metadata.deletionTimestamp").Exists() {
				stops[uid]()
			}
		}
	})
	return k
}

func (k *kubelet) registerNodes() {
	routes := http.NewServeMux()
	routes.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, k.logFile(r.PathValue("pod")))
	})
	server := httptest.NewTLSServer(routes)
	k.t.Cleanup(server.Close)
	address := server.Listener.Addr().(*net.TCPAddr)
	for _, name := range []string{"x", "y", "z"} {
		k.api.create(k.t, "/api/v1/nodes", object{
			"metadata": object{"name": name, "labels": object{"kubernetes.io/hostname": name}},
			"status": object{
				"capacity":        object{"cpu": "4", "memory": "16Gi", "pods": "100"},
				"addresses":       []object{{"type": "InternalIP", "address": address.IP}},
				"daemonEndpoints": object{"kubeletEndpoint": object{"Port": address.Port}},
			},
		})
	}
}

// logFile has the output of every pod of that name.
func (k *kubelet) logFile(pod string) string { return filepath.Join(k.dir, pod+".log") }

// A pod is one that runs here.
type pod struct {
	*kubelet
	spec         gjson.Result
	name, folder string
	namespace    namespace
	address      string
}

// runPod returns once the pod has been deleted, or the test has ended.
func (k *kubelet) runPod(ctx context.Context, described gjson.Result) {
	uid := described.Get("metadata.uid").Str
	p := &pod{kubelet: k, spec: described.Get("spec"), name: described.Get("metadata.name").Str, folder: filepath.Join(k.dir, uid)}
	if err := p.run(ctx); err != nil && ctx.Err() == nil {
		k.t.Errorf("pod %s: %v", p.name, err)
	}
	<-ctx.Done()
	// A pod that had ended is gone already.
	_, _ = k.api.call(http.MethodDelete, inNamespace+"/pods/"+p.name, object{"gracePeriodSeconds": 0, "preconditions": object{"uid": uid}})
}

func (p *pod) run(ctx context.Context) (err error) {
	// The Secrets may be yet to come.
	if err := testenv.Poll(testenv.Patience, p.syncVolumes); err != nil {
		return err
	}
	p.namespace, p.address, err = p.network.plug()
	if err != nil {
		return err
	}
	defer p.namespace.Close()
	p.setStatus("Pending", false, object{})
	for _, container := range p.spec.Get("initContainers").Array() {
		if code, err := p.runContainer(ctx, container); err != nil || code != 0 {
			p.setStatus("Failed", false, object{"initContainerStatuses": terminated(container, code)})
			return err
		}
	}

	container := p.spec.Get("containers.0")
	p.setStatus("Running", false, object{"containerStatuses": containerStatus(container, object{"running": object{}})})
	watching, stopWatching := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { p.watch(watching, container) })
	code, err := p.runContainer(ctx, container)
	stopWatching()
	watcher.Wait()
	if err == nil && p.spec.Get("restartPolicy").Str == "Always" && (ctx.Err() == nil || code != 0) {
		log, _ := os.ReadFile(p.logFile(p.name))
		p.t.Errorf("pod %s exited with %d:\n%s", p.name, code, log)
	}
	phase := "Succeeded"
	if code != 0 {
		phase = "Failed"
	}
	p.setStatus(phase, false, object{"containerStatuses": terminated(container, code)})
	return err
}

// watch runs the readiness probe, and keeps the volumes up to date.
func (p *pod) watch(ctx context.Context, container gjson.Result) {
	for ready := false; ctx.Err() == nil; time.Sleep(2 * syncInterval) {
		_ = p.syncVolumes() // The files stay when their ConfigMap goes.
		if now := p.passes(container, "startupProbe") && p.passes(container, "livenessProbe") && p.passes(container, "readinessProbe"); now != ready {
			ready = now
			p.setStatus("Running", ready, object{})
		}
	}
}

func (p *pod) passes(container gjson.Result, probe string) bool {
	get := container.Get(probe + ".httpGet")
	if !get.Exists() {
		return true
	}
	port := container.Get(fmt.Sprintf("ports.#(name==%q).containerPort", get.Get("port").Str))
	response, err := p.prober.Get("http://" + net.JoinHostPort(p.address, port.String()) + get.Get("path").Str)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (p *pod) setStatus(phase string, ready bool, status object) {
	condition := object{"type": "Ready", "status": "False", "lastTransitionTime": time.Now().Format(time.RFC3339)}
	if ready {
		condition["status"] = "True"
	}
	status["phase"], status["conditions"], status["podIP"], status["podIPs"] = phase, []object{condition}, p.address, []object{{"ip": p.address}}
	if _, err := p.api.call(http.MethodPatch, inNamespace+"/pods/"+p.name+"/status", object{"status": status}); err != nil {
		p.t.Errorf("pod %s: %v", p.name, err)
	}
}

func containerStatus(container gjson.Result, state object) []object {
	return []object{{"name": container.Get("name").Str, "state": state}}
}

func terminated(container gjson.Result, code int) []object {
	return containerStatus(container, object{"running": nil, "terminated": object{"exitCode": code, "finishedAt": time.Now().Format(time.RFC3339)}})
}
