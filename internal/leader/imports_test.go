package leader

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// imports gives what each package of the module imports of the others, leaving out tests.
func imports(t *testing.T) map[string][]string {
	graph, module := map[string][]string{}, os.DirFS("../..")
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "testdata" || name != "." && name[0] == '.') {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from := path.Dir(name)
		for _, spec := range file.Imports {
			to, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "waldex/")
			if ours && !slices.Contains(graph[from], to) {
				graph[from] = append(graph[from], to)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func TestImportsGoOneWay(t *testing.T) {
	const wiring, supervisor = "internal/node", "internal/leader"
	graph := imports(t)
	// A new worker or kind of target needs no entry here.
	isWorker := func(name string) bool {
		return name != wiring && name != supervisor && slices.Contains(graph[name], "internal/worker")
	}
	isTarget := func(name string) bool { return path.Dir(name) == "sink" && name != "sink/sinktest" }
	if !slices.ContainsFunc(graph[supervisor], isWorker) || !slices.ContainsFunc(graph[wiring], isTarget) {
		t.Fatalf("%s imports no worker, or %s no kind of target, so this test checks nothing", supervisor, wiring)
	}
	for from, all := range graph {
		works := isWorker(from) || from == "internal/worker"
		for _, to := range all {
			switch {
			case works && isWorker(to):
				t.Errorf("%s imports the worker %s; declare the methods that it needs as an interface, and join the two in %s", from, to, supervisor)
			case (works || from == supervisor) && to == "raftstate/consensus":
				t.Errorf("%s imports %s; reach the log through worker.Log", from, to)
			case isTarget(to) && from != wiring && from != "cmd/waldex" && !strings.HasPrefix(from, "testenv"):
				t.Errorf("%s imports %s; only %s and the command may know a kind of target, and others use sink.Target", from, to, wiring)
			}
		}
	}
}
