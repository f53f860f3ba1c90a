//go:build soak

package kubernetes

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"waldex/testenv"
)

// An image is the archive of `make image`, unpacked.
type image struct {
	root   string
	config gjson.Result
}

func buildImage(t *testing.T) image {
	clone, err := testenv.ModuleRoot()
	testenv.Must(t, err)
	dir := t.TempDir()
	run := func(args ...string) {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", args, err, output)
		}
	}
	run("make", "-C", clone, "image", "FLAGS=-arch "+runtime.GOARCH+" -o "+dir+"/image.tar")
	run("tar", "-xf", dir+"/image.tar", "-C", dir)
	blob := func(document, path string) string {
		return filepath.Join(dir, "blobs", strings.Replace(gjson.Get(read(t, document), path+".digest").Str, ":", "/", 1))
	}
	manifest := blob(blob(dir+"/index.json", "manifests.0"), "manifests.0")
	root := filepath.Join(dir, "root")
	run("install", "-d", "-m", "0755", root)
	run("tar", "-xzf", blob(manifest, "layers.0"), "--numeric-owner", "-C", root)
	return image{root, gjson.Get(read(t, blob(manifest, "config")), "config")}
}

func texts(list gjson.Result) (values []string) {
	for _, item := range list.Array() {
		values = append(values, item.Str)
	}
	return values
}

// runcRoot is where runc keeps the containers, each under its pod's name.
func (k *kubelet) runcRoot() string { return filepath.Join(k.dir, "runc") }

// runContainer gives the exit code. When ctx ends, it stops the container as a kubelet does.
func (p *pod) runContainer(ctx context.Context, container gjson.Result) (int, error) {
	if err := p.writeBundle(container); err != nil {
		return 0, err
	}
	log, err := os.OpenFile(p.logFile(p.name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	// runc passes signals on. The death signal is sent when the thread that forked it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	runc := exec.CommandContext(ctx, "runc", "--root", p.runcRoot(), "run", "--bundle", p.folder, p.name)
	runc.Stdout, runc.Stderr, runc.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	runc.Cancel = func() error { return runc.Process.Signal(syscall.SIGTERM) }
	runc.WaitDelay = time.Duration(p.spec.Get("terminationGracePeriodSeconds").Int()) * time.Second
	if err := runc.Run(); runc.ProcessState == nil {
		return 0, err
	}
	if !runc.ProcessState.Exited() {
		err = exec.Command("runc", "--root", p.runcRoot(), "delete", "--force", p.name).Run()
	}
	return runc.ProcessState.ExitCode(), err
}

func (p *pod) writeBundle(container gjson.Result) error {
	args := texts(container.Get("args"))
	if args == nil {
		args = texts(p.image.config.Get("Cmd"))
	}
	env, err := p.environment(container)
	if err != nil {
		return err
	}
	mounts := []object{
		{"destination": "/proc", "type": "proc", "source": "proc"},
		{"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": []string{"nosuid", "mode=755"}},
		{"destination": "/etc/resolv.conf", "type": "bind", "source": filepath.Join(p.folder, "resolv.conf"), "options": []string{"bind", "ro"}},
	}
	for _, mount := range container.Get("volumeMounts").Array() {
		access := "rw"
		if mount.Get("readOnly").Bool() {
			access = "ro"
		}
		source := filepath.Join(p.folder, mount.Get("name").Str)
		mounts = append(mounts, object{"destination": mount.Get("mountPath").Str, "type": "bind", "source": source, "options": []string{"bind", access}})
	}
	own, shared := container.Get("securityContext"), p.spec.Get("securityContext")
	bundle, err := json.Marshal(object{
		"ociVersion": "1.0.2", "hostname": p.name, "mounts": mounts,
		"root": object{"path": p.image.root, "readonly": own.Get("readOnlyRootFilesystem").Bool()},
		"process": object{
			"args": append(texts(p.image.config.Get("Entrypoint")), args...), "env": env, "cwd": p.image.config.Get("WorkingDir").Str,
			"user":         object{"uid": shared.Get("runAsUser").Int(), "gid": shared.Get("runAsGroup").Int(), "additionalGids": []int{p.fsGroup()}},
			"capabilities": object{}, "noNewPrivileges": !own.Get("allowPrivilegeEscalation").Bool(),
		},
		"linux": object{"namespaces": []object{{"type": "pid"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"}, {"type": "network", "path": p.namespace.path()}}},
	})
	resolver := filepath.Join(p.folder, "resolv.conf")
	return errors.Join(err, os.WriteFile(filepath.Join(p.folder, "config.json"), bundle, 0o600), os.WriteFile(resolver, []byte(resolvConf), 0), os.Chmod(resolver, 0o644))
}

func (p *pod) environment(container gjson.Result) ([]string, error) {
	lines := map[string]string{}
	set := func(name, value string) { lines[name] = name + "=" + value }
	for _, line := range texts(p.image.config.Get("Env")) {
		name, value, _ := strings.Cut(line, "=")
		set(name, value)
	}
	for _, name := range texts(container.Get("envFrom.#.secretRef.name")) {
		secret, err := p.api.call(http.MethodGet, inNamespace+"/secrets/"+name, nil)
		if err != nil {
			return nil, err
		}
		for name, encoded := range secret.Get("data").Map() {
			value, _ := base64.StdEncoding.DecodeString(encoded.Str) // The API server has checked it.
			set(name, string(value))
		}
	}
	for _, variable := range container.Get("env").Array() {
		value := variable.Get("value").Str
		if variable.Get("valueFrom.fieldRef.fieldPath").Str == "metadata.name" {
			value = p.name
		}
		set(variable.Get("name").Str, value)
	}
	return slices.Collect(maps.Values(lines)), nil
}
