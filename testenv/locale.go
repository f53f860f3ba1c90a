package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// installLocales compiles locales such as tr_TR.UTF-8 into the cache, and gives the directory for LOCPATH.
func installLocales(names []string) (string, error) {
	if len(names) == 0 {
		return "", nil
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "locales")
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return "", err
	}
	for _, name := range names {
		if err := compileLocale(dir, name); err != nil {
			return "", fmt.Errorf("compile locale %s, which needs glibc's sources (Debian's package locales): %w", name, err)
		}
	}
	return dir, nil
}

func compileLocale(dir, name string) error {
	final := filepath.Join(dir, name)
	if _, err := os.Stat(final); err == nil {
		return nil
	}
	draft, err := os.MkdirTemp(dir, "draft")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	source, charmap, _ := strings.Cut(name, ".")
	if err := runToEnd(exec.Command("localedef", "--inputfile", source, "--charmap", charmap, draft)); err != nil {
		return err
	}
	if err := runToEnd(exec.Command("chmod", "-R", "a+rX", draft)); err != nil {
		return err
	}
	// Another process may have made it meanwhile.
	if err := os.Rename(draft, final); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
