package expression

import (
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
)

// loop is a builtin that evaluates a predicate for the elements of a list.
type loop struct {
	// yields is what the predicate may give.
	yields kinds
	gives  func(list, predicate Type) Type
	run    func(pass) any
}

// pass is one run of a loop.
type pass struct {
	*machine
	*predicate
	elements []any
	// extra is the third argument, if there is one.
	extra []any
}

// predicate is the body of a loop, with the slots of its variables.
type predicate struct {
	body                        term
	element, index, accumulator int
	call                        file.Location
}

var loops = map[string]loop{
	"all":           {bools, fixed(Bool), func(p pass) any { return p.find(false, false) < 0 }},
	"any":           {bools, fixed(Bool), func(p pass) any { return p.find(true, false) >= 0 }},
	"none":          {bools, fixed(Bool), func(p pass) any { return p.find(true, false) < 0 }},
	"one":           {bools, fixed(Bool), func(p pass) any { return p.count() == 1 }},
	"count":         {bools, fixed(Int), func(p pass) any { return p.count() }},
	"find":          {bools, elementType, func(p pass) any { return p.member(p.elements, found(p.find(true, false)), true) }},
	"findLast":      {bools, elementType, func(p pass) any { return p.member(p.elements, found(p.find(true, true)), true) }},
	"findIndex":     {bools, fixed(Int), func(p pass) any { return found(p.find(true, false)) }},
	"findLastIndex": {bools, fixed(Int), func(p pass) any { return found(p.find(true, true)) }},
	"filter":        {bools, listType, pass.filter},
	"map":           {anything, func(_, t Type) Type { return ListOf(t) }, func(p pass) any { return p.all() }},
	"sum":           {numbers, func(_, t Type) Type { return either(Int, t) }, pass.sum},
	"groupBy":       {ordered, fixed(Any), pass.groupBy},
	"reduce":        {anything, func(_, t Type) Type { return t }, pass.reduce},
	"sortBy": {ordered, listType, func(p pass) any {
		return p.sort(p.elements, p.all(), len(p.extra) > 0 && p.descending(p.extra[0]))
	}},
}

func fixed(t Type) func(_, _ Type) Type { return func(_, _ Type) Type { return t } }
func elementType(list, _ Type) Type     { return list.element() }
func listType(list, _ Type) Type        { return ListOf(list.element()) }

func (c *compiler) loop(at file.Location, name string, nodes []ast.Node) term {
	l, list := loops[name], c.operand(nodes[0], name+"()", lists)
	var extra []term
	if len(nodes) > 2 {
		extra = []term{c.compile(nodes[2])}
	}
	body := ast.Node(&ast.PointerNode{})
	body.SetLocation(list.at)
	if len(nodes) > 1 {
		body = nodes[1].(*ast.PredicateNode).Node
	}
	outer := len(c.scope)
	p := &predicate{call: at, element: c.declare("#", list.element()), index: c.declare("#index", Int)}
	if name == "reduce" {
		p.accumulator = c.declare("#acc", Any)
	}
	p.body = c.operand(body, name+"()", l.yields)
	t := l.gives(list.Type, p.body.Type)
	c.glance(list)
	switch name {
	case "sortBy":
		mustCompare(at, p.body.Type)
	case "groupBy":
		mustCompare(at, p.body.Type)
		t = anyOf(list.Type)
	case "reduce":
		start := slices.Concat(extra, []term{{Type: list.element()}})[0].Type
		t = c.reduced(body, start).madeOf(start, p.body.Type)
	}
	c.scope = c.scope[:outer]
	return term{Type: t, run: func(m *machine) any {
		elements, is := list.eval(m).([]any)
		if !is {
			return nil
		}
		run := pass{machine: m, predicate: p, elements: elements}
		if len(extra) > 0 {
			run.extra = []any{extra[0].eval(m)}
		}
		m.at = at
		return l.run(run)
	}}
}

// reduced is the type of reduce: that of #acc, the last variable in scope, if one
// more step leaves it as it is.
func (c *compiler) reduced(body ast.Node, start Type) (t Type) {
	objection := c.objection
	defer func() {
		c.objection = objection
		// The body is valid with an #acc of any type, so that is what remains.
		if caught := recover(); caught != nil {
			if _, is := caught.(fault); !is {
				panic(caught)
			}
			t = Any
		}
	}()
	accumulator := len(c.scope) - 1
	for range 3 {
		c.scope[accumulator].Type = start
		next := either(start, c.compile(body).Type)
		if next.String() == start.String() && next.innermost().Kind != ObjectKind {
			return next
		}
		start = next
	}
	return Any
}

func (p pass) value(i int) any {
	p.variables[p.element], p.variables[p.index] = p.elements[i], i
	value := p.body.eval(p.machine)
	p.at = p.call
	return value
}

// find gives the first or last place whose match is as wanted, or -1.
func (p pass) find(match, last bool) int {
	for i := range p.elements {
		if last {
			i = len(p.elements) - 1 - i
		}
		if (p.value(i) == true) == match {
			return i
		}
	}
	return -1
}

func found(place int) any {
	if place < 0 {
		return nil
	}
	return place
}

func (p pass) count() (matches int) {
	for i := range p.elements {
		if p.value(i) == true {
			matches++
		}
	}
	return matches
}

func (p pass) filter() any {
	kept := p.list(0)
	for i, element := range p.elements {
		if p.value(i) == true {
			p.allocate(1, elementBytes)
			kept = append(kept, element)
		}
	}
	return kept
}

func (p pass) all() []any {
	values := p.list(len(p.elements))
	for i := range p.elements {
		values = append(values, p.value(i))
	}
	return values
}

func (p pass) sum() any {
	var total any
	for i := range p.elements {
		if value := p.value(i); total == nil {
			total = value
		} else if value != nil {
			total = p.calculate("+", total, value)
		}
	}
	if total == nil {
		return 0
	}
	return total
}

// groupBy names each group after the first of its equal values.
func (p pass) groupBy() any {
	groups, names := p.object(0), map[string]string{}
	for i, element := range p.elements {
		value := p.value(i)
		identity := string(p.identity(nil, value, 0))
		key, named := names[identity]
		if !named {
			key = p.key(value)
			names[identity] = key
		}
		group, _ := groups[key].([]any)
		p.allocate(1, fieldBytes)
		groups[key] = append(group, element)
	}
	return groups
}

func (p pass) reduce() any {
	var result any
	start := 0
	if len(p.extra) > 0 {
		result = p.extra[0]
	} else if len(p.elements) > 0 {
		result, start = p.elements[0], 1
	}
	for i := start; i < len(p.elements); i++ {
		p.variables[p.accumulator] = result
		result = p.value(i)
	}
	return result
}
