package expression

import (
	"slices"

	"github.com/expr-lang/expr/ast"
)

// condition is one of those that && joins at the top of an expression.
type condition struct {
	node ast.Node
	term
	names []string
}

func conditionsOf(node ast.Node) []condition {
	if both, is := node.(*ast.BinaryNode); is && (both.Operator == "&&" || both.Operator == "and") {
		return append(conditionsOf(both.Left), conditionsOf(both.Right)...)
	}
	return []condition{{node: node}}
}

// keepCondition notes a term, and the names that it reads, if it is that of a condition.
func (c *compiler) keepCondition(node ast.Node, t term, names []string) {
	if i := slices.IndexFunc(c.conditions, func(each condition) bool { return each.node == node }); i >= 0 {
		c.conditions[i] = condition{node, t, slices.Compact(slices.Sorted(slices.Values(names)))}
	}
}

// Unmet gives the first of the conditions joined by && that is not true, and the names
// in it. It gives "" if Matches is true. The error is as for Matches.
func (p *Program) Unmet(inputs Inputs) (text string, names []string, err error) {
	defer catch(p.source, &err)
	m := p.machine(inputs)
	for _, each := range p.conditions {
		if each.eval(m) != true {
			return each.node.String(), each.names, nil
		}
	}
	return "", nil, nil
}
