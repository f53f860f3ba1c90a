package shop

import (
	"go/build"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestStagesImportOnlyTheVocabulary(t *testing.T) {
	root, err := testenv.ModuleRoot()
	testenv.Must(t, err)
	for stage, own := range map[string][]string{
		"replication":         {"internal/tick"},
		"decoder":             nil,
		"raftstate":           {"raftstate/consensus", "internal/aggregate", "internal/lifecycle"},
		"raftstate/consensus": {"internal/certs", "internal/tick"},
		"assembler":           {"internal/expression", "internal/aggregate"},
		"sink":                nil,
	} {
		found, err := build.ImportDir(filepath.Join(root, stage), 0)
		testenv.Must(t, err)
		allowed := append(own, "internal/model", "internal/plan")
		for _, path := range found.Imports {
			if inner, ours := strings.CutPrefix(path, "waldex/"); ours && !slices.Contains(allowed, inner) {
				t.Errorf("%s imports %s; stages meet only in the workers", stage, inner)
			}
		}
	}
}
