package expression

import (
	"maps"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
)

// function is a builtin that takes no predicate.
type function struct {
	// takes has the kinds of the arguments, of which the last optional may be left
	// out. If variadic, the last may be repeated.
	takes    []kinds
	optional int
	variadic bool
	// elements, if set, is what a list among the arguments may hold.
	elements kinds
	// seesNil is set unless a nil argument makes the result nil.
	seesNil bool
	// compares is set if it compares what is in its arguments. With unites, they are
	// converted to the type that it gives.
	compares, unites bool
	// searches is set if it looks for its second argument in its first.
	searches bool
	// patterned is set if its second argument is a regular expression, which run gets as a pattern.
	patterned bool
	// seesTypes is set unless strings among the arguments are to be plain text.
	seesTypes bool
	gives     func(args []Type) Type
	run       func(m *machine, args []any) any
}

func always(t Type) func([]Type) Type { return func([]Type) Type { return t } }
func likeFirst(args []Type) Type      { return args[0] }
func elementOfFirst(args []Type) Type { return args[0].element() }

var functions = func() map[string]function {
	all := maps.Clone(scalarFunctions)
	maps.Copy(all, collectionFunctions)
	maps.Copy(all, patternFunctions)
	return all
}()

func (c *compiler) call(at file.Location, name string, nodes []ast.Node) term {
	if _, is := loops[name]; is {
		return c.loop(at, name, nodes)
	}
	f, known := functions[name]
	switch {
	case name == "now" && !c.clock:
		fail(at, noClockHere)
	case name == "now":
		fail(at, onlyCompare)
	case name == "duration":
		fail(at, onlyBesideNow)
	case name == "date" || name == "timezone":
		fail(at, "%s() is not available: a document must not depend on a machine's clock or time zones. "+
			`Compare a time with a literal, as in created_at >= "2024-01-01", or with now()`, name)
	case !known:
		valid := maps.Clone(functions)
		for name := range loops {
			valid[name] = function{}
		}
		fail(at, "unknown function %q%s", name, unknown(name, valid))
	case len(nodes) < len(f.takes)-f.optional:
		fail(at, "%s() has too few arguments: it needs %d", name, len(f.takes)-f.optional)
	case len(nodes) > len(f.takes) && !f.variadic:
		fail(at, "%s() has too many arguments: it takes %d", name, len(f.takes))
	}
	asSQL := c.join && name == "string"
	if asSQL {
		f = sqlString
	}
	args, types := make([]term, len(nodes)), make([]Type, len(nodes))
	for i, node := range nodes {
		if args[i] = c.compile(node); asSQL {
			mustHaveSQLText(args[i])
		}
		args[i] = restrict(args[i], name+"()", f.takes[min(i, len(f.takes)-1)])
		if types[i] = args[i].Type; f.elements != 0 && !f.elements.admits(types[i].element()) {
			fail(args[i].at, "%s() needs elements of %v, not %v", name, f.elements, types[i].element())
		}
	}
	// These take the same time whatever the size of a list.
	direct := slices.Contains([]string{"len", "first", "last", "get", "take", "type"}, name)
	t := f.gives(types).madeOf(types...)
	if name == "len" && types[0].Kind == ListKind {
		c.glance(args[0])
	}
	if f.compares {
		mustCompare(at, t)
	}
	if f.unites {
		for i := range args {
			args[i] = args[i].as(t)
		}
	}
	if f.searches {
		args[0], args[1] = caseless(at, args[0], args[1])
	}
	if f.patterned {
		f.run = withPattern(f, args, nodes)
	}
	return term{Type: t, run: func(m *machine) any {
		values := make([]any, len(args))
		for i := range args {
			if values[i] = args[i].eval(m); values[i] == nil && !f.seesNil {
				return nil
			}
		}
		m.at = at
		for i, value := range values {
			if !direct {
				m.read(value)
			}
			if !f.seesTypes {
				values[i] = plain(value)
			}
		}
		return f.run(m, values)
	}}
}
