package expression

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
)

// maxParts bounds the terms of a program, and the parts of a type. The parser
// shares the operands of ?: and of a < b < c, so its own limit does not.
const maxParts = 100_000

// term is a checked part of an expression.
type term struct {
	Type
	at  file.Location
	run func(*machine) any
}

func (t *term) eval(m *machine) any {
	m.spend(1)
	return t.run(m)
}

func constant(t Type, value any) term {
	return term{Type: t, run: func(*machine) any { return value }}
}

// variable is a name from let, or one of #, #index and #acc.
type variable struct {
	Type
	name string
	slot int
}

type compiler struct {
	source           []rune
	env              map[string]Type
	names            []string
	scope            []variable
	variables, terms int
	// delicate counts the terms of delicate types whose values matter.
	delicate   int
	objection  *Error
	conditions []condition
	// clock is set if now() may be used, and usesClock once it is.
	clock, usesClock bool
	// join is set for a side of a join.
	join bool
}

func (c *compiler) compile(node ast.Node) term {
	named := len(c.names)
	t := c.translate(node)
	t.at = node.Location()
	c.keepCondition(node, t, c.names[named:])
	c.terms++
	if parts := maxParts; c.terms > maxParts || !t.within(&parts) {
		fail(t.at, "it has more than %d parts; make it simpler", maxParts)
	}
	if t.delicate() {
		c.delicate++
	}
	return t
}

// glance notes that nothing is asked of a term but a part of it, its length or whether it is nil.
func (c *compiler) glance(t term) {
	if t.delicate() {
		c.delicate--
	}
}

// operand compiles a node whose value must be nil or of the wanted kinds. That is
// checked again on each run, since JSON and arrays hold more than types tell.
func (c *compiler) operand(node ast.Node, what string, want kinds) term {
	return restrict(c.compile(node), what, want)
}

func restrict(t term, what string, want kinds) term {
	if !want.admits(t.Type) {
		fail(t.at, "%s needs %v, not %v", what, want, t.Type)
	}
	run, at := t.run, t.at
	t.run = func(m *machine) any { return m.expect(at, what, run(m), want) }
	return t
}

func (c *compiler) translate(node ast.Node) term {
	switch n := node.(type) {
	case *ast.NilNode:
		return constant(nilType, nil)
	case *ast.BoolNode:
		return constant(Bool, n.Value)
	case *ast.IntegerNode:
		return constant(Int, n.Value)
	case *ast.FloatNode:
		return c.fraction(n)
	case *ast.StringNode:
		return constant(Type{Kind: StringKind, literals: []literal{{n.Value, n.Location()}}}, n.Value)
	case *ast.IdentifierNode:
		return c.name(n.Location(), n.Value)
	case *ast.PointerNode:
		if t, found := c.variable("#" + n.Name); found {
			return t
		}
		fail(n.Location(), "there is no #%s here; a predicate has # and #index, and that of reduce also #acc", n.Name)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ChainNode:
		return c.compile(n.Node)
	case *ast.MemberNode:
		return c.member(n)
	case *ast.SliceNode:
		return c.slice(n)
	case *ast.BuiltinNode:
		return c.call(n.Location(), n.Name, n.Arguments)
	case *ast.CallNode:
		if callee, is := n.Callee.(*ast.IdentifierNode); is {
			return c.call(n.Location(), callee.Value, n.Arguments)
		}
		fail(n.Location(), "values have no methods; call a function, as in lower(title)")
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.VariableDeclaratorNode:
		return c.let(n)
	case *ast.ArrayNode:
		return c.array(n)
	case *ast.MapNode:
		return c.object(n)
	case *ast.SequenceNode:
		fail(n.Location(), "the value before ; is never used; name it with let, or join conditions with &&")
	}
	fail(node.Location(), "a document cannot hold bytes; write a string")
	return term{}
}

// fraction reads a literal again, since the parser keeps only the nearest float.
func (c *compiler) fraction(n *ast.FloatNode) term {
	at := n.Location()
	number, valid := parseDecimal(strings.ReplaceAll(string(c.source[at.From:at.To]), "_", ""))
	if !valid {
		return constant(Float, n.Value)
	}
	return constant(Numeric, number)
}

func (c *compiler) declare(name string, t Type) (slot int) {
	c.scope = append(c.scope, variable{Type: t, name: name, slot: c.variables})
	c.variables++
	return c.variables - 1
}

func (c *compiler) variable(name string) (term, bool) {
	for _, v := range slices.Backward(c.scope) {
		if v.name == name {
			return term{Type: v.Type, run: func(m *machine) any { return m.variables[v.slot] }}, true
		}
	}
	return term{}, false
}

func (c *compiler) name(at file.Location, name string) term {
	if t, found := c.variable(name); found {
		return t
	}
	return c.input(at, name)
}

func (c *compiler) input(at file.Location, name string) term {
	t, known := c.env[name]
	switch {
	case known:
	case name == "$env":
		fail(at, `$env needs a name in quotes, as in $env["unit price"]`)
	default:
		fail(at, "unknown name %q%s", name, unknown(name, c.env))
	}
	c.names = append(c.names, name)
	return term{Type: t, run: func(m *machine) any {
		value, err := m.inputs.Input(name)
		if err != nil {
			panic(fault{input: err})
		}
		return value
	}}
}

func (c *compiler) let(n *ast.VariableDeclaratorNode) term {
	value := c.compile(n.Value)
	slot := c.declare(n.Name, value.Type)
	body := c.compile(n.Expr)
	c.scope = c.scope[:len(c.scope)-1]
	return term{Type: body.Type, run: func(m *machine) any {
		m.variables[slot] = value.eval(m)
		return body.eval(m)
	}}
}

func (c *compiler) conditional(n *ast.ConditionalNode) term {
	condition, yes, no := c.operand(n.Cond, "a condition", bools), c.compile(n.Exp1), c.compile(n.Exp2)
	// As in CASE, the type of the last has the first say.
	t := either(no.Type, yes.Type)
	yes, no = yes.as(t), no.as(t)
	return term{Type: t, run: func(m *machine) any {
		if condition.eval(m) == true {
			return yes.eval(m)
		}
		return no.eval(m)
	}}
}

func (c *compiler) array(n *ast.ArrayNode) term {
	elements, element := make([]term, len(n.Nodes)), nilType
	for i, node := range n.Nodes {
		elements[i] = c.compile(node)
		element = either(element, elements[i].Type)
	}
	// Numbers keep their types, as a list may be a row of unrelated values.
	if !numbers.has(element.innermost().Kind) {
		for i := range elements {
			elements[i] = elements[i].as(element)
		}
	}
	return term{Type: ListOf(element), run: func(m *machine) any {
		list := m.list(len(elements))
		for i := range elements {
			list = append(list, elements[i].eval(m))
		}
		return list
	}}
}

func (c *compiler) object(n *ast.MapNode) term {
	var keys, values []term
	t := ObjectOf(map[string]Type{})
	for i, node := range n.Pairs {
		pair := node.(*ast.PairNode)
		keys, values = append(keys, c.operand(pair.Key, "a key", ordered)), append(values, c.compile(pair.Value))
		if name, fixed := pair.Key.(*ast.StringNode); fixed && t.Kind == ObjectKind {
			t.Fields[name.Value] = values[i].Type
		} else {
			t = Any
		}
	}
	for _, value := range values {
		if t.Kind == AnyKind {
			t = anyOf(t, value.Type)
		}
	}
	return term{Type: t, run: func(m *machine) any {
		object := m.object(len(keys))
		for i := range keys {
			object[m.key(keys[i].eval(m))] = values[i].eval(m)
		}
		return object
	}}
}
