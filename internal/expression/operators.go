package expression

import (
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
)

func (c *compiler) unary(n *ast.UnaryNode) term {
	if n.Operator == "-" || n.Operator == "+" {
		return signed(n, c.operand(n.Node, n.Operator, numbers))
	}
	operand := c.operand(n.Node, n.Operator, bools)
	return term{Type: Bool, run: func(m *machine) any {
		if value := operand.eval(m); value != nil {
			return value == false
		}
		return nil
	}}
}

func signed(n *ast.UnaryNode, number term) term {
	if n.Operator == "+" {
		return number
	}
	return term{Type: either(Int, number.Type), run: func(m *machine) any {
		value := number.eval(m)
		m.at = n.Location()
		return m.negate(value)
	}}
}

func (m *machine) negate(number any) any {
	// Subtracting from 0 gives no negative zero.
	switch number := number.(type) {
	case float32:
		return 0 - number
	case float64:
		return 0 - number
	}
	return m.calculate("-", 0, number)
}

func (c *compiler) binary(n *ast.BinaryNode) term {
	if t, is := c.timed(n); is {
		return t
	}
	at, op, left := n.Location(), n.Operator, c.compile(n.Left)
	if list, listed := n.Right.(*ast.ArrayNode); listed && op == "in" {
		return c.oneOf(at, left, list.Nodes)
	}
	right := c.compile(n.Right)
	switch op {
	case "&&", "and", "||", "or":
		return logic(op == "||" || op == "or", restrict(left, op, bools), restrict(right, op, bools))
	case "??":
		t := either(left.Type, right.Type)
		left, right = left.as(t), right.as(t)
		return term{Type: t, run: func(m *machine) any {
			if value := left.eval(m); value != nil {
				return value
			}
			return right.eval(m)
		}}
	case "==", "!=":
		if right.Kind == nilKind {
			c.glance(left)
		}
		left, right = compared(at, left, right)
		wanted := op == "=="
		return apply(at, Bool, left, right, func(m *machine, a, b any) any { return m.equal(a, b, 0) == wanted })
	case "<", "<=", ">", ">=":
		left, right = compared(at, left, right)
		holds := [3]bool{op[0] == '<', len(op) == 2, op[0] == '>'}
		return apply(at, Bool, restrict(left, op, ordered), restrict(right, op, ordered), func(m *machine, a, b any) any {
			return a != nil && b != nil && holds[m.compare(a, b)+1]
		})
	case "in":
		mustBeAlike(at, left.Type, right.element())
		right = restrict(right, op, lists|objects)
		if element := right.element(); right.Kind == ListKind {
			left, right = left.as(facing(at, left.Type, element)), right.as(ListOf(facing(at, element, left.Type)))
		} else {
			left = left.as(facing(at, left.Type, Any))
		}
		return apply(at, Bool, left, right, (*machine).in)
	case "contains", "startsWith", "endsWith", "matches":
		test := textTest(n, left, right)
		left, right = restrict(left, op, texts), restrict(right, op, texts)
		if op != "matches" {
			left, right = caseless(at, left, right)
		}
		return apply(at, Bool, left, right, func(m *machine, a, b any) any {
			m.read(a)
			return a != nil && b != nil && test(m, plain(a).(string), plain(b).(string))
		})
	case "..":
		return apply(at, ListOf(Int), restrict(left, op, ints), restrict(right, op, ints), (*machine).span)
	}
	if op == "+" && left.SQL.temporal() && right.SQL.temporal() {
		c.objection = errorAt(string(c.source), at, addsTimes)
	}
	return arithmetic(at, op, left, right)
}

func mustBeAlike(at file.Location, a, b Type) {
	if !alike(a, b) {
		fail(at, "%s", unlike(a, b))
	}
}

// compared gives two terms as they are when one is compared with the other.
func compared(at file.Location, left, right term) (term, term) {
	mustBeAlike(at, left.Type, right.Type)
	return left.as(facing(at, left.Type, right.Type)), right.as(facing(at, right.Type, left.Type))
}

// oneOf is in with a list that is written out. Each element is compared as by ==.
func (c *compiler) oneOf(at file.Location, left term, nodes []ast.Node) term {
	elements, conversions := make([]term, len(nodes)), make([]conversion, len(nodes))
	for i, node := range nodes {
		if elements[i] = c.compile(node); !alike(left.Type, elements[i].Type) {
			c.objection = errorAt(string(c.source), at, unlike(left.Type, elements[i].Type))
			continue
		}
		var sought term
		sought, elements[i] = compared(at, left, elements[i])
		conversions[i] = convert(left.Type, sought.Type)
	}
	return term{Type: Bool, run: func(m *machine) any {
		value := left.eval(m)
		for i := range elements {
			element := elements[i].eval(m)
			m.at = at
			if m.equal(conversions[i].of(m, value), element, 0) {
				return true
			}
		}
		return false
	}}
}

// caseless prepares a text and a part that is sought in it. Where they would compare as citext, both are folded.
func caseless(at file.Location, text, part term) (term, term) {
	t := either(text.Type, part.Type)
	if t.SQL.is(looseRule) {
		fail(at, "%s", t.SQL.refusal())
	}
	if text.SQL.is(citextRule) && part.SQL.is(citextRule) {
		facing(at, text.Type, part.Type)
	}
	if !t.SQL.is(citextRule) {
		return text, part
	}
	fold := func(side term) term {
		return term{Type: String, at: side.at, run: func(m *machine) any {
			value, is := plain(side.eval(m)).(string)
			if !is {
				return nil
			}
			m.read(value)
			return t.SQL.Folding.Fold(value)
		}}
	}
	return fold(text), fold(part)
}

func apply(at file.Location, t Type, left, right term, operate func(m *machine, a, b any) any) term {
	return term{Type: t, run: func(m *machine) any {
		a, b := left.eval(m), right.eval(m)
		m.at = at
		return operate(m, a, b)
	}}
}

// logic is SQL's AND, which false decides, or its OR, which true does.
func logic(decisive bool, left, right term) term {
	return term{Type: Bool, run: func(m *machine) any {
		a := left.eval(m)
		if a == decisive {
			return a
		}
		if b := right.eval(m); b == decisive || b == nil {
			return b
		}
		return a
	}}
}

func (m *machine) in(value, container any) any {
	if object, is := container.(map[string]any); is {
		_, has := object[m.key(value)]
		return has && value != nil
	}
	list, _ := container.([]any)
	return slices.ContainsFunc(list, func(element any) bool { return m.equal(value, element, 0) })
}

func (m *machine) span(a, b any) any {
	if a == nil || b == nil {
		return nil
	}
	from, count := a.(int), 0
	if to := b.(int); to >= from {
		count = m.integers("+", m.integers("-", to, from), 1)
	}
	list := m.list(count)
	for i := range count {
		list = append(list, from+i)
	}
	return list
}

func textTest(n *ast.BinaryNode, left, right term) func(m *machine, text, part string) bool {
	switch n.Operator {
	case "contains":
		return func(_ *machine, text, part string) bool { return strings.Contains(text, part) }
	case "startsWith":
		return func(_ *machine, text, part string) bool { return strings.HasPrefix(text, part) }
	case "endsWith":
		return func(_ *machine, text, part string) bool { return strings.HasSuffix(text, part) }
	}
	compile := patternOf(left, right, n.Right)
	return func(m *machine, text, source string) bool { return compile(m, source).matches(m, text) }
}

func arithmetic(at file.Location, op string, left, right term) term {
	want, t := numbers, either(left.Type, right.Type)
	// A real stays one only beside another.
	bothReal := left.SQL.is(realRule) && right.SQL.is(realRule)
	switch op {
	case "+":
		if want |= texts; !alike(left.Type, right.Type) {
			fail(at, "%v and %v cannot be added; convert one side with int(), float() or string()", left.Type, right.Type)
		}
		if left.Kind == StringKind || right.Kind == StringKind {
			t = String
		}
	case "%":
		want, t = ints, Int
	case "/", "**", "^":
		t = Float
	}
	switch {
	case bothReal && op != "**" && op != "^":
		t = Real
	case left.Kind == FloatKind || right.Kind == FloatKind:
		t = Float
	case t.Kind == AnyKind && (left.Kind == NumericKind || right.Kind == NumericKind):
		t = Numeric
	}
	return apply(at, t, restrict(left, op, want), restrict(right, op, want), func(m *machine, a, b any) any {
		return m.calculate(op, a, b)
	})
}

func (m *machine) calculate(op string, a, b any) any {
	left, right := kindOf(a), kindOf(b)
	switch {
	case a == nil || b == nil:
		return nil
	case !sameSort(left, right):
		m.fail("%v and %v cannot be added", left, right)
	case left == StringKind:
		x, y := plain(a).(string), plain(b).(string)
		m.allocate(1, len(x)+len(y))
		return x + y
	case op == "**" || op == "^":
		return m.finite(math.Pow(m.float(a), m.float(b)))
	case (op == "/" || op == "%") && m.compare(b, 0) == 0:
		m.fail("division by zero")
	case left == IntKind && right == IntKind && op != "/":
		return m.integers(op, a.(int), b.(int))
	case left == FloatKind || right == FloatKind || left == IntKind && right == IntKind:
		return m.floats(op, a, b)
	}
	x, y := toDecimal(a), toDecimal(b)
	if op != "/" {
		return m.decimals(op, x, y)
	}
	m.weigh(x)
	m.weigh(y)
	return m.finite(x.over(y))
}

func (m *machine) floats(op string, a, b any) any {
	var result float64
	switch x, y := m.float(a), m.float(b); op {
	case "+":
		result = x + y
	case "-":
		result = x - y
	case "*":
		result = x * y
	default:
		result = x / y
	}
	_, aReal := a.(float32)
	_, bReal := b.(float32)
	if aReal && bReal {
		return float32(m.finite(float64(float32(result))))
	}
	return m.finite(result)
}

func (m *machine) integers(op string, a, b int) (result int) {
	fits := true
	switch op {
	case "+":
		result = a + b
		fits = (result > a) == (b > 0)
	case "-":
		result = a - b
		fits = (result < a) == (b > 0)
	case "*":
		result = a * b
		fits = a == 0 || result/a == b && (a != -1 || b != math.MinInt64)
	default:
		result = a % b
	}
	if !fits {
		m.overflow()
	}
	return result
}

func (m *machine) overflow() {
	m.fail("the result does not fit a 64-bit integer; calculate with float() instead")
}
