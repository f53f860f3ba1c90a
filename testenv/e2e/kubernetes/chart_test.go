//go:build soak

package kubernetes

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	shopSize = 200
	// quickRestarts suits the name server here, whose answers are at most dnsLag old.
	quickRestarts = "minReadySeconds: 3\n"
	upgrade       = `helm upgrade waldex "$CLONE/packaging/helm/waldex" -f values.yaml --set-file config=waldex.yaml`
)

func TestTheManual(t *testing.T) {
	c := startCluster(t)
	t.Run("three members", func(t *testing.T) { threeMembers(c.newUser(t)) })
	t.Run("a single member with add-ons", func(t *testing.T) { oneMember(c.newUser(t)) })
	t.Run("the image alone", func(t *testing.T) { imageAlone(c.newUser(t)) })
}

func threeMembers(u *user) {
	u.follow("2. Make the Secrets")
	u.save("values.yaml", u.manual("3. Install", "yaml helm")+quickRestarts)
	installBeforeNamesResolve(u)
	u.requireEqual("waldex-1")
	if nodes := u.ofMembers("spec.nodeName"); len(slices.Compact(slices.Sorted(slices.Values(nodes)))) != 3 {
		u.t.Errorf("the members are on the nodes %q", nodes)
	}

	churn := u.db.Churn(u.t, testenv.ChurnOptions{Products: shopSize, Rate: 5})
	changeDefinitions(u)
	replaceVolume(u)
	restartAll(u)
	evictTwo(u)
	testenv.Must(u.t, churn.Stop())
	u.requireEqual("waldex-0")
	u.search.RequireEqual(u.t, u.alias+"_tags", u.db, "SELECT id::text, jsonb_build_object('name', name) FROM tags")

	u.fails(upgrade+" --set members=1", "would have no quorum")
	u.requireSlots(1)
	u.follow("Uninstalling")
	u.requireSlots(0)
}

// installBeforeNamesResolve holds the members' names back until a member has missed them.
func installBeforeNamesResolve(u *user) {
	u.names.frozen.Store(true)
	missed := make(chan error, 1)
	go func() {
		defer u.names.frozen.Store(false)
		missed <- testenv.Poll(testenv.Patience, func() error {
			if log, _ := os.ReadFile(u.logFile("waldex-0")); !strings.Contains(string(log), "the name waldex-2.waldex-members does not resolve") {
				return fmt.Errorf("waldex-0 misses no name:\n%s", log)
			}
			return nil
		})
	}()
	u.follow("3. Install")
	testenv.Must(u.t, <-missed)
}

func changeDefinitions(u *user) {
	pods := u.ofMembers("metadata.uid")
	u.config += "  " + u.alias + "_sellers: {table: sellers, columns: [name]}\n"
	u.save("waldex.yaml", u.config)
	u.follow("Changing an index")
	u.search.Do(u.t, http.MethodGet, "/"+u.alias+"_sellers/_doc/1", nil)

	u.save("waldex.yaml", u.config+"  "+u.alias+"_wrong: {table: tags, colums: [name]}\n")
	u.fails(u.manual("Changing an index", "sh"), "pre-upgrade", fmt.Sprintf("waldex.yaml:%d", strings.Count(u.config, "\n")+1), "did you mean columns")
	u.succeeds("kubectl get configmap waldex -o yaml | { ! grep colums; }")

	u.save("waldex.yaml", u.config+"  "+u.alias+"_wrong: {table: tags, columns: [names]}\n")
	u.fails(u.manual("Changing an index", "sh"), "post-upgrade", "did you mean name")
	u.succeeds("kubectl logs job/waldex-apply", "did you mean name")
	u.succeeds("kubectl get job waldex-apply -o 'jsonpath=tries: {.status.failed}.'", "tries: 1.")
	u.succeeds("helm rollback waldex 2")
	u.awaitHealthy(3)
	if !slices.Equal(pods, u.ofMembers("metadata.uid")) {
		u.t.Error("a change of the indexes restarted a member")
	}
}

func replaceVolume(u *user) {
	address := u.ofMembers("status.podIP")[1]
	u.succeeds("kubectl exec waldex-0 -- waldex member transfer waldex-1")
	u.follow("Replacing a volume")
	u.awaitHealthy(3)
	if u.ofMembers("status.podIP")[1] == address {
		u.t.Error("the member has its old address")
	}
	u.succeeds("cat "+u.dir+"/waldex-?.log | grep afresh", "member=waldex-1")
}

// restartAll adds a target and an index on it. Without --wait, the job starts long before the members know that target.
func restartAll(u *user) {
	addresses := u.ofMembers("status.podIP")
	u.save("waldex.yaml", u.config+"  "+u.alias+"_tags: {table: tags, columns: [name], to: second}\n"+
		"targets: {second: {opensearch: {url: '${OPENSEARCH_URL}'}}}\n")
	u.succeeds(upgrade)
	for _, address := range u.ofMembers("status.podIP") {
		if slices.Contains(addresses, address) {
			u.t.Errorf("the member at %s has not restarted", address)
		}
	}
	u.awaitHealthy(3)
}

func evictTwo(u *user) {
	evict := func(name string) error {
		_, err := u.api.call(http.MethodPost, inNamespace+"/pods/"+name+"/eviction", object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": name}})
		return err
	}
	testenv.Eventually(u.t, func() error { return evict("waldex-2") })
	if err := evict("waldex-1"); !strings.Contains(fmt.Sprint(err), "disruption budget") {
		u.t.Errorf("a second eviction gave %v", err)
	}
}

func oneMember(u *user) {
	u.succeeds("kubectl create secret generic waldex-env --from-env-file=waldex.env")
	values := "image: {repository: registry.example/waldex}\nenvFrom: [{secretRef: {name: waldex-env}}]\n" +
		"tls: {certManager: true}\nmonitoring: {enabled: true}\n" + quickRestarts
	u.save("values.yaml", values+"members: 1\n")
	u.follow("3. Install")
	u.requireEqual("waldex-0")

	u.succeeds("kubectl scale statefulset waldex --replicas 0; kubectl wait --for=delete pod/waldex-0")
	u.fails(u.manual("Uninstalling", "sh"), "no member can be reached")
	u.requireSlots(1)
	u.succeeds("kubectl scale statefulset waldex --replicas 1; kubectl rollout status statefulset waldex")
	u.follow("Uninstalling")
	u.requireSlots(0)

	u.db.Exec(u.t, "UPDATE sellers SET name = 'missed'")
	u.succeeds(strings.Replace(upgrade, "upgrade", "install", 1) + " --wait --set apply.enabled=false; kubectl exec waldex-0 -- waldex resync")
	u.requireEqual("waldex-0")

	u.succeeds("kubectl scale statefulset waldex --replicas 0; kubectl delete pvc data-waldex-0")
	u.db.Exec(u.t, "UPDATE sellers SET name = 'missed again'")
	u.succeeds("kubectl scale statefulset waldex --replicas 1; kubectl rollout status statefulset waldex; kubectl exec waldex-0 -- waldex resync --adopt --yes")
	u.requireEqual("waldex-0")

	u.save("values.yaml", values+"members: 3\n")
	u.succeeds(upgrade + " --set apply.enabled=false")
	u.follow("From one member to three")
	u.awaitHealthy(3)

	u.succeeds("for pod in waldex-2 waldex-1; do kubectl exec waldex-0 -- waldex member remove $pod; done; kubectl scale statefulset waldex --replicas 1")
	u.succeeds(upgrade + " --set members=1 --wait")
	u.awaitHealthy(1)
}

// imageAlone runs the image with its own defaults, twice on one volume, under two host names.
func imageAlone(u *user) {
	u.api.create(u.t, inNamespace+"/persistentvolumeclaims", object{
		"metadata": object{"name": "data"},
		"spec":     object{"accessModes": []string{"ReadWriteOnce"}, "resources": object{"requests": object{"storage": "1Gi"}}},
	})
	u.succeeds("kubectl create secret generic waldex-env --from-env-file=waldex.env; kubectl create configmap alone --from-file=waldex.yaml")
	uid, gid, _ := strings.Cut(u.image.config.Get("User").Str, ":")
	for _, host := range []string{"first", "second"} {
		u.save("pod.yaml", fmt.Sprintf(lonePod, host, uid, gid))
		u.succeeds("kubectl create -f pod.yaml; kubectl wait --for=condition=Ready --timeout 2m pod/" + host)
		u.db.Exec(u.t, "UPDATE sellers SET name = $1", host)
		u.requireEqual(host)
		u.succeeds("kubectl exec "+host+" -- waldex member list", "first")
		u.succeeds("kubectl delete pod " + host)
	}
}

const lonePod = `apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  automountServiceAccountToken: false
  securityContext: {runAsUser: %s, runAsGroup: %s, fsGroup: %[3]s, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: waldex
      image: registry.example/waldex
      securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      envFrom: [{secretRef: {name: waldex-env}}]
      ports: [{name: http, containerPort: 7301}]
      readinessProbe: {httpGet: {path: /readyz, port: http}}
      volumeMounts: [{name: data, mountPath: /var/lib/waldex}, {name: config, mountPath: /etc/waldex}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: config, configMap: {name: alone}}]
`
