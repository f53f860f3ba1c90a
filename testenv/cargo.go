package testenv

import (
	"os/exec"
	"path/filepath"
)

// InstallCrate builds one version of a Rust program into the cache unless it is there already, and returns its bin.
func InstallCrate(name, version string) (string, error) {
	prefix, err := cached(name+"-"+version, func() (string, error) { return exec.LookPath("cargo") }, func(cargo, prefix string) error {
		return runToEnd(exec.Command(cargo, "install", name, "--locked", "--version", version, "--root", prefix))
	})
	return filepath.Join(prefix, "bin"), err
}
