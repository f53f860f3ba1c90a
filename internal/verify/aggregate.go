package verify

import (
	"fmt"

	"waldex/internal/aggregate"
	"waldex/internal/plan"
)

// totals is how an embed's aggregate is read. Postgres computes a count, and a sum or an
// average of exact numbers. With an expression, a float or a tie to break, the rows are tallied here.
type totals struct {
	*aggregate.Aggregator
	reader
}

func newTotals(of *plan.Aggregate, rows *statement) (_ *totals, err error) {
	t := &totals{}
	rows.anyOrder = true
	switch {
	case of.Where != nil || of.Expression != nil || of.Order != nil || of.Arithmetic != plan.Exact:
		t.reader = rows.reader(of.Columns())
	case of.Function == plan.Count:
		rows.total = "count(*)"
	default:
		rows.total = fmt.Sprintf("to_jsonb(%s(%s))", of.Function, columnOf("t", rows.table(), of.Column))
	}
	t.Aggregator, err = aggregate.New(of)
	return t, err
}

// aggregates gives an aggregate's value for each owner.
func (s *snapshot) aggregates(e *embed, from []leg, owners int) ([]value, error) {
	values, tallies := make([]value, owners), make([]aggregate.Tally, owners)
	err := s.joined(e.rows, from, func(page [][][]byte) error {
		for _, cells := range page {
			owner := ownerOf(cells)
			if e.rows.total != "" {
				values[owner].json = cellJSON(cells[1])
			} else if values[owner].flaw == nil {
				values[owner].flaw = e.totals.add(&tallies[owner], cells)
			}
		}
		return nil
	})
	for owner := range values {
		if v := &values[owner]; v.json == nil && v.flaw == nil {
			v.json, v.flaw = e.totals.Value(&tallies[owner])
		}
	}
	return values, err
}

func (t *totals) add(total *aggregate.Tally, cells [][]byte) error {
	one, err := t.Of(t.row(cells))
	total.Add(&one)
	return err
}
