package plan

import (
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
	types := map[string]expression.Type{}
	for _, input := range e.Inputs {
		types[input.Name] = input.Type
	}
	return expression.Compile(e.Source, types)
}

// rowExpression checks an expression against the table's columns, and takes those that it reads.
func (s *site) rowExpression(what string, source Word) (*RowExpression, expression.Type, error) {
	types := map[string]expression.Type{}
	for i := range s.table.Columns {
		types[s.table.Columns[i].Name] = s.table.Columns[i].valueType()
	}
	info, err := expression.Check(source.Text, types)
	if err == nil && info.Objection != nil {
		err = info.Objection
	}
	if err != nil {
		return nil, info.Type, s.errorf(source.At, "%s: %v", what, err)
	}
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
	e, typ, err := s.rowExpression(what, source)
	if err == nil && typ.Kind != expression.BoolKind && typ.Kind != expression.AnyKind {
		err = s.errorf(source.At, "%s must be true or false, and this gives %s; compare it with something", what, typ)
	}
	return e, err
}
