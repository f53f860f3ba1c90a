package testenv

import (
	"cmp"
	"os"
	"path/filepath"
)

// Helm returns the path of that program, in the version that WALDEX_TEST_HELM_VERSION names or else 4.2.0.
func Helm() (string, error) {
	prefix, err := Install("kubernetes-helm", cmp.Or(os.Getenv("WALDEX_TEST_HELM_VERSION"), "4.2.0"))
	return filepath.Join(prefix, "bin", "helm"), err
}
