package expression

import (
	"github.com/expr-lang/expr/ast"
)

func (c *compiler) member(n *ast.MemberNode) term {
	name, named := n.Property.(*ast.StringNode)
	if env, is := n.Node.(*ast.IdentifierNode); is && env.Value == "$env" && named {
		return c.input(name.Location(), name.Value)
	}
	whole, key, at := c.compile(n.Node), c.operand(n.Property, "an index", ordered), n.Location()
	c.glance(whole)
	var t Type
	switch {
	case whole.open():
		t = anyOf(whole.Type)
	case whole.Kind == ObjectKind && named:
		var known bool
		if t, known = whole.Fields[name.Value]; !known {
			fail(at, "unknown field %q%s", name.Value, suggest(name.Value, whole.Fields))
		}
	case whole.Kind == ObjectKind:
		t = anyOf(whole.Type)
	case whole.Kind == ListKind && named:
		fail(at, "a list has no field %q; take it from each element with map(list, .%s)", name.Value, name.Value)
	case whole.Kind == ListKind:
		t, key = whole.element(), restrict(key, "a list's index", ints)
	default:
		fail(at, "%v has no fields or elements", whole.Type)
	}
	return term{Type: t, run: func(m *machine) any {
		container, index := whole.eval(m), key.eval(m)
		m.at = at
		return m.member(container, index, n.Optional)
	}}
}

// member gives nil for a missing field, and for an index out of range if optional.
func (m *machine) member(container, key any, optional bool) any {
	if container == nil || key == nil {
		return nil
	}
	if object, is := container.(map[string]any); is {
		return object[m.key(key)]
	}
	list, isList := container.([]any)
	index, isIndex := key.(int)
	switch {
	case !isList || !isIndex:
		m.fail("%v has no member %.40s", kindOf(container), m.toJSON(key))
	case index >= 0 && index < len(list):
		return list[index]
	case index < 0 && index >= -len(list):
		return list[len(list)+index]
	case !optional:
		m.fail("index %d is outside a list of %d; get(list, index) gives nil instead", index, len(list))
	}
	return nil
}

// key is the name under which an object holds a value, which JSON wants as text.
func (m *machine) key(value any) string {
	m.read(value)
	return m.text(value)
}

func (c *compiler) slice(n *ast.SliceNode) term {
	whole := c.operand(n.Node, "a slice", lists|texts)
	bound := func(node ast.Node, otherwise int) term {
		if node == nil {
			return constant(Int, otherwise)
		}
		return c.operand(node, "a slice's bound", ints)
	}
	from, to, at := bound(n.From, 0), bound(n.To, 1<<62), n.Location()
	t := whole.Type
	if t.Kind == StringKind {
		t = String
	}
	return term{Type: t, run: func(m *machine) any {
		value, low, high := plain(whole.eval(m)), from.eval(m), to.eval(m)
		if value == nil || low == nil || high == nil {
			return nil
		}
		if list, is := value.([]any); is {
			return cut(list, low.(int), high.(int))
		}
		m.at = at
		m.allocate(len(value.(string)), 5)
		return string(cut([]rune(value.(string)), low.(int), high.(int)))
	}}
}

// cut counts negative bounds from the end, and moves those outside to the nearest end.
func cut[T any](all []T, from, to int) []T {
	place := func(index int) int {
		if index < 0 {
			index += len(all)
		}
		return min(max(index, 0), len(all))
	}
	return all[min(place(from), place(to)):place(to)]
}
