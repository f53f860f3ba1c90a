package plan

import (
	"waldex/internal/expression"
	"waldex/internal/model"
)

// Function is one of SQL's aggregate functions.
type Function string

// The functions.
const (
	Count Function = "count"
	Sum   Function = "sum"
	Avg   Function = "avg"
	Min   Function = "min"
	Max   Function = "max"
)

// Call is an embed's aggregate as written. Count has no Argument.
type Call struct {
	Function Function `json:"function"`
	Argument Word     `json:"argument,omitzero"`
}

// Arithmetic is the type of the numbers of a sum or an average.
type Arithmetic string

// Exact is for integers and numerics.
const (
	Exact  Arithmetic = ""
	Real   Arithmetic = "real"
	Double Arithmetic = "double"
)

// Aggregate makes one value of the rows that an embed joins.
type Aggregate struct {
	Function Function       `json:"function"`
	Where    *RowExpression `json:"where,omitempty"`
	// The argument is a Column or an Expression.
	Column     model.ColumnNum `json:"column,omitempty"`
	Expression *RowExpression  `json:"expression,omitempty"`
	Arithmetic Arithmetic      `json:"arithmetic,omitempty"`
	// Order is for Min and Max, and puts the wanted value first.
	Order *SortKey `json:"order,omitempty"`
	// Type is that of the value.
	Type expression.Type `json:"type"`
}

// Columns lists those that it reads.
func (a *Aggregate) Columns() (columns []model.ColumnNum) {
	if a.Column != 0 {
		columns = append(columns, a.Column)
	}
	for _, e := range []*RowExpression{a.Where, a.Expression} {
		if e == nil {
			continue
		}
		for _, input := range e.Inputs {
			columns = appendNew(columns, input.Column)
		}
	}
	return columns
}

// aggregate makes the node one value, and gives that as a field.
func (s *site) aggregate(node *Node, embed *Embed) (field member, err error) {
	call := embed.Aggregate
	a := &Aggregate{Function: call.Function}
	if !embed.Where.IsZero() {
		if a.Where, err = s.rowCondition("where", embed.Where); err != nil {
			return field, err
		}
	}
	field = member{typ: expression.Int, mapping: valueMapping(expression.Int)}
	if call.Function != Count {
		if field, err = s.argument(a, call.Argument); err != nil {
			return field, err
		}
	}
	if call.Function == Sum || call.Function == Avg {
		field.typ, a.Arithmetic = totalType(call.Function, field.typ)
		field.mapping = valueMapping(field.typ)
		field.mapping.MayOverflow = field.typ.Kind == expression.IntKind
	}
	field.name, field.at, field.column = embed.Name, embed.At, nil
	field.mapping.origin = "aggregate " + Show(embed.Name) + " (" + field.typ.String() + ")"
	a.Type, node.Aggregate = field.typ, a
	return field, nil
}

// argument resolves what is added up or compared. A column's exact name wins over reading it as an expression.
func (s *site) argument(a *Aggregate, argument Word) (value member, err error) {
	compares := a.Function == Min || a.Function == Max
	key := SortKey{Kind: model.NumberKey}
	column := s.table.find(argument.Text)
	if column != nil {
		value, a.Column, key = s.columnMember(column.Name, argument.At, column), column.Num, column.sortKey()
		err = s.use(argument.At, column)
	} else {
		a.Expression, value.typ, err = s.rowExpression("aggregate", argument)
		value.mapping = valueMapping(value.typ)
	}
	if compares {
		key.Descending, a.Order = a.Function == Max, &key
	}
	kind := value.typ.Kind
	switch {
	case err != nil || kind == expression.IntKind || kind == expression.NumericKind || kind == expression.FloatKind:
	case column == nil:
		err = s.errorf(argument.At, "aggregate: an expression in %s() must give a number, and this gives %s; "+
			"convert it with int() or float(), or name a column", a.Function, value.typ)
	case !compares:
		err = s.errorf(argument.At, "aggregate: %s() takes numbers, and not %s; name an integer, numeric or float column, "+
			"or write the document with query", a.Function, column.described())
	case !column.Type.sortable():
		err = s.errorf(argument.At, "aggregate: %s() cannot compare %s as Postgres does; name a number, text, date, time, "+
			"boolean, uuid or enum, or write the document with query", a.Function, column.described())
	}
	return value, err
}

// totalType is SQL's, except that a sum of bigints stays an integer.
func totalType(function Function, of expression.Type) (expression.Type, Arithmetic) {
	isReal := model.SameJSON(of, expression.Real)
	switch {
	case isReal && function == Sum:
		return expression.Real, Real
	case isReal:
		return expression.Float, Real
	case of.Kind == expression.FloatKind:
		return expression.Float, Double
	case function == Sum && of.Kind == expression.IntKind:
		return expression.Int, Exact
	}
	return expression.Numeric, Exact
}
