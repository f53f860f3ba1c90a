package verify

import (
	"fmt"

	"waldex/internal/aggregate"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// totals is how an embed's aggregate is read. Postgres computes a count, and a sum or an
// average of exact numbers. With an expression, a float or a tie to break, the rows are tallied here.
type totals struct {
	*aggregate.Aggregator
	// columns are those of a row to be tallied, and places are where its cells have them.
	columns []model.ColumnNum
	places  []int
}

func newTotals(of *plan.Aggregate, rows *statement) (_ *totals, err error) {
	t := &totals{}
	rows.anyOrder = true
	switch {
	case of.Where != nil || of.Expression != nil || of.Order != nil || of.Arithmetic != plan.Exact:
		t.columns = of.Columns()
		for _, column := range t.columns {
			t.places = append(t.places, rows.json(column))
		}
	case of.Function == plan.Count:
		rows.total = "count(*)"
	default:
		rows.total = fmt.Sprintf("to_jsonb(%s(%s))", of.Function, columnOf("t", rows.table(), of.Column))
	}
	t.Aggregator, err = aggregate.New(of)
	return t, err
}

// aggregates gives an aggregate's value for each owner.
func (s *snapshot) aggregates(e *embed, from seeds, owners int) ([]value, error) {
	values, tallies := make([]value, owners), make([]aggregate.Tally, owners)
	err := s.pages(e.rows, from, func(page [][][]byte) error {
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
	var row model.Row
	for i, column := range t.columns {
		row = row.Append(column, cellJSON(cells[t.places[i]]))
	}
	one, err := t.Of(row)
	total.Add(&one)
	return err
}
