//go:build soak

package kubernetes

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/tidwall/gjson"
)

// offerVolumes makes enough empty volumes for every claim of the tests.
func (k *kubelet) offerVolumes() {
	for i := range 10 {
		name := fmt.Sprint("disk-", i)
		k.api.create(k.t, "/api/v1/persistentvolumes", object{
			"metadata": object{"name": name},
			"spec":     object{"capacity": object{"storage": "20Gi"}, "accessModes": []string{"ReadWriteOnce"}, "hostPath": object{"path": filepath.Join(k.dir, name)}},
		})
	}
}

// syncVolumes makes each volume a name in the pod's folder.
func (p *pod) syncVolumes() error {
	err := os.MkdirAll(p.folder, 0o755)
	for _, volume := range p.spec.Get("volumes").Array() {
		path := filepath.Join(p.folder, volume.Get("name").Str)
		switch claim, config, secret := volume.Get("persistentVolumeClaim"), volume.Get("configMap"), volume.Get("secret"); {
		case claim.Exists():
			err = errors.Join(err, p.attach(path, claim.Get("claimName").Str))
		case config.Exists():
			err = errors.Join(err, p.project(path, "configmaps", config.Get("name").Str, config.Get("items"), config.Get("defaultMode")))
		case secret.Exists():
			err = errors.Join(err, p.project(path, "secrets", secret.Get("secretName").Str, secret.Get("items"), secret.Get("defaultMode")))
		}
		for _, source := range volume.Get("projected.sources.#.secret").Array() {
			err = errors.Join(err, p.project(path, "secrets", source.Get("name").Str, source.Get("items"), volume.Get("projected.defaultMode")))
		}
	}
	return err
}

func (p *pod) fsGroup() int { return int(p.spec.Get("securityContext.fsGroup").Int()) }

// attach leaves the top of a volume root's, as on a real one.
func (p *pod) attach(path, claimName string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	claim, err := p.api.call(http.MethodGet, inNamespace+"/persistentvolumeclaims/"+claimName, nil)
	if err != nil {
		return err
	}
	disk := filepath.Join(p.dir, claim.Get("spec.volumeName").Str)
	return errors.Join(os.MkdirAll(filepath.Join(disk, "lost+found"), 0o700), os.Chown(disk, 0, p.fsGroup()), os.Chmod(disk, os.ModeSetgid|0o775), os.Symlink(disk, path))
}

// project writes the given items of a ConfigMap or a Secret, or else all.
func (p *pod) project(dir, kind, name string, items, mode gjson.Result) error {
	source, err := p.api.call(http.MethodGet, inNamespace+"/"+kind+"/"+name, nil)
	if err = errors.Join(err, os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	data := source.Get("data").Map()
	files := data
	if items.Exists() {
		files = map[string]gjson.Result{}
		for _, item := range items.Array() {
			files[item.Get("path").Str] = data[item.Get("key").Str]
		}
	}
	for file, value := range files {
		path, content := filepath.Join(dir, file), []byte(value.Str)
		if kind == "secrets" {
			content, _ = base64.StdEncoding.DecodeString(value.Str) // The API server has checked it.
		}
		if !value.Exists() {
			return fmt.Errorf("%s lacks the key for %s", name, file)
		}
		if old, _ := os.ReadFile(path); !bytes.Equal(old, content) {
			next := filepath.Join(p.folder, "next")
			err = errors.Join(err, os.WriteFile(next, content, 0), os.Chmod(next, os.FileMode(mode.Uint())), os.Chown(next, 0, p.fsGroup()), os.Rename(next, path))
		}
	}
	return err
}
