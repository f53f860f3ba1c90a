package leader

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// declarations has the module's top-level names as package.Name, and its methods as package.Type.Name.
func declarations(t *testing.T, root string) map[string]bool {
	declared := map[string]bool{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		prefix := file.Name.Name + "."
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				receiver := ""
				if node.Recv != nil {
					receiver, _, _ = strings.Cut(strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"), "[")
					receiver += "."
				}
				declared[prefix+receiver+node.Name.Name] = true
				return false
			case *ast.TypeSpec:
				declared[prefix+node.Name.Name] = true
			case *ast.ValueSpec:
				for _, name := range node.Names {
					declared[prefix+name.Name] = true
				}
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return declared
}

func TestTheArchitectureNamesOnlyWhatExists(t *testing.T) {
	const root = "../.."
	page, err := os.ReadFile(root + "/docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	declared := declarations(t, root)
	for _, quoted := range regexp.MustCompile("`([a-z]+[./][\\w./]+)`").FindAllSubmatch(page, -1) {
		name := string(quoted[1])
		if strings.Contains(name, "/") {
			if _, err := os.Stat(filepath.Join(root, name)); err != nil {
				t.Error(err)
			}
		} else if !declared[name] && !strings.HasSuffix(name, ".go") {
			t.Errorf("there is no %s", name)
		}
	}
}
