package expression

import (
	"errors"
	"fmt"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
)

// Error is a fault in an expression, found when it is checked or when it runs.
// In the second case Message may quote row data.
type Error struct {
	// Line and Column count from 1, within the expression.
	Line, Column int
	Message      string
}

func (e *Error) Error() string {
	if e.Line > 1 {
		return fmt.Sprintf("at line %d, column %d of the expression: %s", e.Line, e.Column, e.Message)
	}
	return fmt.Sprintf("at column %d of the expression: %s", e.Column, e.Message)
}

func errorAt(source string, at file.Location, message string) *Error {
	bound := (&file.Error{Location: at}).Bind(file.NewSource(source))
	return &Error{Line: bound.Line, Column: bound.Column + 1, Message: message}
}

// Info is what checking an expression finds out.
type Info struct {
	// Names are those of the environment that it reads, sorted.
	Names []string
	Type  Type
	// Delicate is unset if the outcome hangs only on bools, ints, plain text and what is
	// nil. It is then the same under the Plain types of the names.
	Delicate bool
	// Timed is set if it compares a time with now(). Its Inputs must then be a Clock.
	Timed bool
	// Objection is a mistake that does not keep it from running, as in id in [1, "2"].
	Objection *Error
}

// Program is a checked expression. It is safe for concurrent use.
type Program struct {
	Info
	source     string
	root       term
	variables  int
	conditions []condition
}

// Inputs gives the values of names, as Decode makes them. It is asked only when
// evaluation reaches a name, and each time it does.
type Inputs interface {
	Input(name string) (any, error)
}

// Parse checks the syntax alone. The error is an *Error.
func Parse(source string) error {
	_, err := parse(source)
	return err
}

func parse(source string) (ast.Node, error) {
	tree, err := parser.Parse(source)
	if syntax, is := errors.AsType[*file.Error](err); is {
		if at, message := sqlHabits(source); message != "" {
			return nil, errorAt(source, at, message)
		}
		return nil, errorAt(source, syntax.Location, syntax.Message)
	}
	return tree.Node, err
}

// Check checks an expression against the names that it may use. The error is an *Error.
func Check(source string, env map[string]Type) (Info, error) {
	program, err := Compile(source, env)
	if err != nil {
		return Info{}, err
	}
	return program.Info, nil
}

// Compile is Check that also makes the expression ready to run.
func Compile(source string, env map[string]Type) (*Program, error) {
	return compile(source, compiler{env: env})
}

// CompileWithClock is Compile for a place where now() may stand.
func CompileWithClock(source string, env map[string]Type) (*Program, error) {
	return compile(source, compiler{env: env, clock: true})
}

// CompileForJoin is Compile for a side of a join, where string() gives Postgres's text.
func CompileForJoin(source string, env map[string]Type) (*Program, error) {
	return compile(source, compiler{env: env, join: true})
}

func compile(source string, c compiler) (_ *Program, err error) {
	tree, err := parse(source)
	if err != nil {
		return nil, err
	}
	defer catch(source, &err)
	c.source, c.conditions = []rune(source), conditionsOf(tree)
	root := c.compile(tree)
	slices.Sort(c.names)
	info := Info{Names: slices.Compact(c.names), Type: root.Type.asJSON(), Delicate: c.delicate > 0, Timed: c.usesClock, Objection: c.objection}
	return &Program{Info: info, source: source, root: root, variables: c.variables, conditions: c.conditions}, nil
}

// Matches evaluates a condition. The error is an *Error, or one from inputs.
func (p *Program) Matches(inputs Inputs) (matches bool, err error) {
	defer catch(p.source, &err)
	m := p.machine(inputs)
	return m.expect(p.root.at, "a condition", p.root.eval(m), bools) == true, nil
}

// AppendJSON adds the expression's value as compact JSON with sorted keys. The
// error is an *Error, or one from inputs.
func (p *Program) AppendJSON(out []byte, inputs Inputs) (_ []byte, err error) {
	defer catch(p.source, &err)
	m := p.machine(inputs)
	value := p.root.eval(m)
	m.at = p.root.at
	return m.appendJSON(out, value), nil
}

func (p *Program) machine(inputs Inputs) *machine {
	return &machine{inputs: inputs, variables: make([]any, p.variables), steps: maxSteps, bytes: maxBytes}
}

// fault unwinds the compiler or the machine. It never leaves the package.
type fault struct {
	at      file.Location
	message string
	input   error
}

func fail(at file.Location, format string, args ...any) {
	panic(fault{at: at, message: fmt.Sprintf(format, args...)})
}

func catch(source string, err *error) {
	switch caught := recover().(type) {
	case nil:
	case fault:
		if *err = caught.input; *err == nil {
			*err = errorAt(source, caught.at, caught.message)
		}
	default:
		panic(caught)
	}
}
