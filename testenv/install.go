package testenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

func cacheDir() (string, error) {
	if dir := os.Getenv("WALDEX_TEST_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	if os.Geteuid() == 0 {
		return "/var/cache/waldex-testenv", nil // nobody cannot read root's home
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no place to install servers: %w; set WALDEX_TEST_CACHE to a directory", err)
	}
	return filepath.Join(dir, "waldex-testenv"), nil
}

func findInstaller() (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("none of micromamba, mamba and conda is on the PATH; micromamba is a single file, and " +
		"https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html says how to get it")
}

// Install puts one version of a conda-forge package, and any extra packages, into the cache unless it is there
// already. It returns the directory that holds their bin. Several processes may call it at once.
func Install(name, version string, extras ...string) (string, error) {
	return installAs(name+"-"+version, name, version, extras...)
}

// installAs is Install into a directory of the cache with the given name.
func installAs(dir, name, version string, extras ...string) (string, error) {
	prefix, err := install(dir, name, version, extras)
	if err != nil {
		return "", fmt.Errorf("install %s %s from conda-forge: %w", name, version, err)
	}
	return prefix, nil
}

// InstallServers installs the default Postgres and search engine, for a caller that will have no network later.
func InstallServers() error {
	_, postgres := installPostgres(PostgresVersion())
	_, search := engines[Engine()].install(EngineVersion(Engine()))
	return errors.Join(postgres, search)
}

func install(dir, name, version string, extras []string) (string, error) {
	return cached(dir, findInstaller, func(installer, prefix string) error {
		args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		args = append(append(args, name+"="+version), extras...)
		if err := runToEnd(exec.Command(installer, args...)); err != nil || name != "opensearch" {
			return err
		}
		// The package leaves out empty directories, and the server does not start without these.
		home := openSearchHome(prefix)
		return errors.Join(os.MkdirAll(filepath.Join(home, "plugins"), 0o755), os.MkdirAll(filepath.Join(home, "extensions"), 0o755))
	})
}

// cached gives a directory of the cache. If that is not whole yet, fill makes it with the program that find gives.
func cached(dir string, find func() (string, error), fill func(installer, prefix string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	// An installation has its own path written into it and cannot be renamed into place, so a file marks it whole.
	prefix := filepath.Join(cache, dir)
	marker := filepath.Join(prefix, ".complete")
	if _, err := os.Stat(marker); err == nil {
		return prefix, nil
	}
	installer, err := find()
	if err != nil {
		return "", err
	}

	if _, err := os.Stat(cache); errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(os.MkdirAll(cache, 0o755), os.Chmod(cache, 0o755)); err != nil {
			return "", err
		}
	}
	lock, err := os.OpenFile(filepath.Join(cache, "lock"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(marker); err == nil {
		return prefix, nil
	}

	fmt.Fprintf(os.Stderr, "installing %s\n", prefix)
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	if err := fill(installer, prefix); err != nil {
		return "", err
	}
	if err := runToEnd(exec.Command("chmod", "-R", "a+rX", prefix)); err != nil {
		return "", err
	}
	return prefix, os.WriteFile(marker, nil, 0o644)
}
