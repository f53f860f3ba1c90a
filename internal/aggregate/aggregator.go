package aggregate

import (
	"errors"
	"fmt"
	"slices"

	"waldex/internal/expression"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// ErrAbsent says that a row lacks a column, as it does until its table has been read again.
var ErrAbsent = errors.New("a column is absent")

// Flaw is why a row cannot be tallied. It may quote row data.
type Flaw struct {
	// InWhere is set if it is not even known whether the row counts.
	InWhere bool
	Reason  string
}

func (f *Flaw) Error() string { return f.Reason }

// Aggregator is a plan.Aggregate made ready to run. It is safe for concurrent use.
type Aggregator struct {
	*plan.Aggregate
	where, argument *expression.Program
}

// New fails only for a plan that this release did not make.
func New(of *plan.Aggregate) (_ *Aggregator, err error) {
	a := &Aggregator{Aggregate: of}
	if of.Where != nil {
		a.where, err = of.Where.Compile()
	}
	if of.Expression != nil && err == nil {
		a.argument, err = of.Expression.Compile()
	}
	return a, err
}

// Of tallies one row. The error is ErrAbsent or a *Flaw.
func (a *Aggregator) Of(row model.Row) (_ Tally, err error) {
	inWhere := true
	defer func() {
		// While a column changes its type, rows meet programs that were checked for the
		// other one. A panic here would stop every member, at each replay of the entry.
		if recover() != nil {
			err = errors.New("a value is not of its column's type")
		}
		if err != nil && !errors.Is(err, ErrAbsent) {
			err = &Flaw{InWhere: inWhere, Reason: err.Error()}
		}
	}()
	if a.where != nil {
		if matches, err := a.where.Matches(inputs{a.Where, row}); !matches {
			return Tally{}, err
		}
	}
	inWhere = false
	if a.Function == plan.Count {
		return Tally{Count: 1}, nil
	}
	var value model.Value
	if a.argument != nil {
		value, err = a.argument.AppendJSON(nil, inputs{a.Expression, row})
	} else {
		value, err = columnOf(row, a.Column)
	}
	switch {
	case err != nil || value.IsNull():
		return Tally{}, err
	case a.Order != nil:
		// Equal values may print otherwise, as 1.0 and 1.00 do. Their texts then decide.
		return Tally{Count: 1, Rank: a.Order.AppendRank(nil, value).AppendText(string(value)), Value: slices.Clone(value)}, nil
	}
	return addend(value.Text(), a.Aggregate)
}

// Value gives the JSON that SQL gives for the tallied rows. The error is a *Flaw.
func (a *Aggregator) Value(t *Tally) (model.Value, error) {
	switch {
	case a.Function == plan.Count:
		return fmt.Append(nil, t.Count), nil
	case t.Count == 0:
		return model.Null, nil
	case a.Order != nil:
		return t.Value, nil
	case t.NaN > 0 || t.Infinity > 0 && t.MinusInfinity > 0:
		return model.Value(`"NaN"`), nil
	case t.Infinity > 0:
		return model.Value(`"Infinity"`), nil
	case t.MinusInfinity > 0:
		return model.Value(`"-Infinity"`), nil
	case a.Arithmetic != plan.Exact:
		return a.rounded(t)
	case a.Function == plan.Avg:
		return t.exactSum().over(t.Count).text(), nil
	}
	return t.exactSum().text(), nil
}

func columnOf(row model.Row, column model.ColumnNum) (model.Value, error) {
	value := row.Get(column)
	if value == nil {
		return nil, ErrAbsent
	}
	if reason, unusable := value.Unusable(); unusable {
		return nil, errors.New(reason)
	}
	return value, nil
}

// inputs are a row's columns for one expression.
type inputs struct {
	*plan.RowExpression
	row model.Row
}

// Input implements expression.Inputs.
func (in inputs) Input(name string) (any, error) {
	input := in.Inputs[slices.IndexFunc(in.Inputs, func(input plan.RowInput) bool { return input.Name == name })]
	value, err := columnOf(in.row, input.Column)
	if err != nil {
		return nil, err
	}
	return expression.Decode(value, input.Type)
}
