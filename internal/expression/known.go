package expression

import "github.com/expr-lang/expr/ast"

// CheckFunctions refuses a call of a function that does not exist. It needs no types.
func CheckFunctions(source string) (err error) {
	tree, err := parse(source)
	if err != nil {
		return err
	}
	defer catch(source, &err)
	ast.Walk(&tree, unknownCalls{})
	return nil
}

type unknownCalls struct{}

func (unknownCalls) Visit(node *ast.Node) {
	var name string
	switch n := (*node).(type) {
	case *ast.BuiltinNode:
		name = n.Name
	case *ast.CallNode:
		if callee, is := n.Callee.(*ast.IdentifierNode); is {
			name = callee.Value
		}
	}
	_, isLoop := loops[name]
	if _, known := functions[name]; name != "" && !known && !isLoop && name != "now" && name != "duration" {
		new(compiler).call((*node).Location(), name, nil) // It fails with the names that come close.
	}
}
