package aggregate

import (
	"errors"
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Flaw is why a row cannot be tallied. It may quote row data.
type Flaw struct {
	// InWhere is set if it is not even known whether the row counts.
	InWhere bool
	Reason  string
}

func (f *Flaw) Error() string { return f.Reason }

// Aggregator is a plan.Aggregate made ready to run. It is safe for concurrent use.
type Aggregator struct{ *plan.Aggregate }

// New fails only for a plan that this release did not make.
func New(of *plan.Aggregate) (_ *Aggregator, err error) {
	if of.Where != nil {
		_, err = of.Where.Compile()
	}
	if of.Expression != nil && err == nil {
		_, err = of.Expression.Compile()
	}
	return &Aggregator{Aggregate: of}, err
}

// Of tallies one row. The error is plan.ErrAbsent or a *Flaw.
func (a *Aggregator) Of(row model.Row) (_ Tally, err error) {
	inWhere := true
	defer func() {
		if err != nil && !errors.Is(err, plan.ErrAbsent) {
			err = &Flaw{InWhere: inWhere, Reason: err.Error()}
		}
	}()
	if a.Where != nil {
		if matches, err := a.Where.Matches(row, nil); !matches {
			return Tally{}, err
		}
	}
	inWhere = false
	if a.Function == plan.Count {
		return Tally{Count: 1}, nil
	}
	var value model.Value
	if a.Expression != nil {
		value, err = a.Expression.Value(row)
	} else {
		value, err = plan.ColumnOf(row, a.Column)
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
