package model

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestEveryProblemCodeIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/problems.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented []string
	for _, cell := range regexp.MustCompile("(?m)^\\| `[^|]+").FindAllString(string(page), -1) {
		documented = append(documented, regexp.MustCompile("[a-z_]+").FindAllString(cell, -1)...)
	}
	used := codesInSource(t)
	for _, code := range used {
		if !slices.Contains(documented, code) {
			t.Errorf("docs/problems.md lacks %s", code)
		}
	}
	for _, code := range documented {
		if !slices.Contains(used, code) {
			t.Errorf("docs/problems.md lists %s, which nothing reports", code)
		}
	}
}

// codesInSource finds the strings given to a field or constant named code, or first to a function that makes a problem.
func codesInSource(t *testing.T) (codes []string) {
	takesCode := regexp.MustCompile(`^([cC]ode|[cC]ode[A-Z]\w+|nothingToDo|QueryRefused|problem|newProblem|Problemf|made|report)$`)
	collect := func(name ast.Expr, values ...ast.Expr) {
		if selector, is := name.(*ast.SelectorExpr); is {
			name = selector.Sel
		}
		if ident, is := name.(*ast.Ident); !is || !takesCode.MatchString(ident.Name) {
			return
		}
		for _, value := range values {
			if literal, is := value.(*ast.BasicLit); is {
				if code, _ := strconv.Unquote(literal.Value); code != "" && strings.Trim(code, "abcdefghijklmnopqrstuvwxyz_") == "" {
					codes = append(codes, code)
				}
				return
			}
		}
	}
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.KeyValueExpr:
				collect(node.Key, node.Value)
			case *ast.ValueSpec:
				collect(node.Names[0], node.Values...)
			case *ast.CallExpr:
				collect(node.Fun, node.Args...)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}
