package plan

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"weak"

	"waldex/internal/expression"
	"waldex/internal/model"
)

// RowExpression reads only one row's own columns, and has all that it takes to run
// without a catalog or a node. So the store can evaluate it as it writes the row.
type RowExpression struct {
	Source string     `json:"source"`
	Inputs []RowInput `json:"inputs,omitempty"`
}

// RowInput is a column as a RowExpression sees it.
type RowInput struct {
	Name   string          `json:"name"`
	Column model.ColumnNum `json:"column"`
	Type   expression.Type `json:"type"`
}

// Compile makes it ready to run.
func (e *RowExpression) Compile() (*expression.Program, error) {
	return e.compile(expression.CompileWithClock)
}

func (e *RowExpression) compile(by compiler) (*expression.Program, error) {
	types := map[string]expression.Type{}
	for _, input := range e.Inputs {
		types[input.Name] = input.Type
	}
	return by(e.Source, types)
}

// programs has each RowExpression's for as long as that is in use. Plans are plain
// data that is copied and compared, so they cannot hold one themselves.
var programs sync.Map

// program is always called with the same compiler for one expression.
func (e *RowExpression) program(by compiler) (*expression.Program, error) {
	key := weak.Make(e)
	if known, has := programs.Load(key); has {
		return known.(*expression.Program), nil
	}
	program, err := e.compile(by)
	if err == nil {
		programs.Store(key, program)
		runtime.AddCleanup(e, func(key weak.Pointer[RowExpression]) { programs.Delete(key) }, key)
	}
	return program, err
}

// Reads lists the columns that it names. A nil expression has none.
func (e *RowExpression) Reads() (columns []model.ColumnNum) {
	if e == nil {
		return nil
	}
	for _, input := range e.Inputs {
		columns = append(columns, input.Column)
	}
	return columns
}

// ErrAbsent says that a row lacks a column, as it does until its table has been read again.
var ErrAbsent = errors.New("a column is absent")

// Matches evaluates a condition. Only one with now() needs a clock. An error other than ErrAbsent may quote row data.
func (e *RowExpression) Matches(row model.Row, clock expression.Clock) (_ bool, err error) {
	defer survive(&err)
	program, err := e.program(expression.CompileWithClock)
	if err != nil {
		return false, err
	}
	return program.Matches(rowInputs{e, row, clock})
}

// Value evaluates it to JSON. Errors are as for Matches.
func (e *RowExpression) Value(row model.Row) (model.Value, error) {
	return e.value(row, expression.CompileWithClock)
}

func (e *RowExpression) value(row model.Row, by compiler) (_ model.Value, err error) {
	defer survive(&err)
	program, err := e.program(by)
	if err != nil {
		return nil, err
	}
	return program.AppendJSON(nil, rowInputs{RowExpression: e, row: row})
}

// survive ends a panic. While a column changes its type, rows meet programs that were checked
// for the other one, and a panic in the store would stop every member at each replay of the entry.
func survive(err *error) {
	if recover() != nil {
		*err = errors.New("a value is not of its column's type")
	}
}

// ColumnOf gives a column's value, or else ErrAbsent or why it is unusable.
func ColumnOf(row model.Row, column model.ColumnNum) (model.Value, error) {
	value := row.Get(column)
	if value == nil {
		return nil, ErrAbsent
	}
	if reason, unusable := value.Unusable(); unusable {
		return nil, errors.New(reason)
	}
	return value, nil
}

// rowInputs are a row's columns for one expression.
type rowInputs struct {
	*RowExpression
	row model.Row
	expression.Clock
}

// Input implements expression.Inputs.
func (in rowInputs) Input(name string) (any, error) {
	input := in.Inputs[slices.IndexFunc(in.Inputs, func(input RowInput) bool { return input.Name == name })]
	value, err := ColumnOf(in.row, input.Column)
	if err != nil {
		return nil, err
	}
	return expression.Decode(value, input.Type)
}

// rowExpression checks an expression against the table's columns, and takes those that it reads.
func (s *site) rowExpression(what string, source Word) (*RowExpression, expression.Type, error) {
	return s.compileRow(what, source, expression.Compile)
}

// compiler is expression.Compile, or one of its variants.
type compiler func(string, map[string]expression.Type) (*expression.Program, error)

func (s *site) compileRow(what string, source Word, compile compiler) (*RowExpression, expression.Type, error) {
	types := map[string]expression.Type{}
	for i := range s.table.Columns {
		types[s.table.Columns[i].Name] = s.table.Columns[i].valueType()
	}
	program, err := compile(source.Text, types)
	if err == nil && program.Objection != nil {
		err = program.Objection
	}
	if err != nil {
		return nil, expression.Any, s.errorf(source.At, "%s: %v", what, err)
	}
	info := program.Info
	s.index.Timed = s.index.Timed || info.Timed
	e := &RowExpression{Source: source.Text}
	for _, name := range info.Names {
		column := columnNamed(s.table.Columns, name)
		if err := s.use(source.At, column); err != nil {
			return nil, info.Type, err
		}
		e.Inputs = append(e.Inputs, RowInput{Name: name, Column: column.Num, Type: types[name]})
	}
	return e, info.Type, nil
}

// rowCondition is rowExpression for one that must be true or false.
func (s *site) rowCondition(what string, source Word) (*RowExpression, error) {
	return s.compileCondition(what, source, expression.Compile)
}

func (s *site) compileCondition(what string, source Word, compile compiler) (*RowExpression, error) {
	e, typ, err := s.compileRow(what, source, compile)
	if err == nil && typ.Kind != expression.BoolKind && typ.Kind != expression.AnyKind {
		err = s.errorf(source.At, "%s must be true or false, and this gives %s; compare it with something", what, typ)
	}
	return e, err
}
