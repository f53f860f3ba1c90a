package decoder

import (
	"cmp"
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

var errRowTooLarge = fmt.Errorf("it takes the row's used columns past %d MiB; shorten it, or leave it out of the index", model.MaxRowBytes>>20)

type column struct {
	plan.Column
	identity bool
}

func newColumn(c plan.Column, identity []model.ColumnNum) column {
	return column{Column: c, identity: slices.Contains(identity, c.Num)}
}

func (c *column) reason(err error) string {
	return fmt.Sprintf("column %q (%s): %v", c.Name, c.Type.Name, err)
}

// cell is a value before it is converted.
type cell struct {
	state cellState
	text  []byte
}

type cellState uint8

const (
	absent cellState = iota
	null
	present
	oversized
)

// shed marks the largest cells as oversized until the rest fit model.MaxRowBytes.
func shed(columns []column, cells []cell) {
	total := 0
	for i := range cells {
		total += len(cells[i].text)
	}
	for total > model.MaxRowBytes {
		largest, size := 0, 0
		for i := range cells {
			if !columns[i].identity && len(cells[i].text) > size {
				largest, size = i, len(cells[i].text)
			}
		}
		if size == 0 {
			return
		}
		cells[largest] = cell{state: oversized}
		total -= size
	}
}

// convert gives the JSON of a cell that is not absent, valid until the next call.
// Its row has used so many bytes already.
func (e *encoder) convert(t *plan.Type, c cell, used int) (model.Value, error) {
	switch c.state {
	case null:
		return model.Null, nil
	case oversized:
		return nil, errRowTooLarge
	}
	return e.encode(t, c.text, maxRowJSON-used)
}

// appendRow converts cells, and reports whether they hold the whole identity.
func (e *encoder) appendRow(row model.Row, columns []column, cells []cell) (_ model.Row, identified bool) {
	shed(columns, cells)
	identified = true
	for i, c := range cells {
		column := &columns[i]
		if column.identity && c.state != present {
			identified = false
		}
		if c.state == absent {
			continue
		}
		used := len(row)
		if column.identity {
			used = 0 // without it, the row could not even be a reject
		}
		value, err := e.convert(column.Type, c, used)
		if err != nil {
			value = model.Unusable(column.reason(err))
			identified = identified && !column.identity
		}
		row = row.Append(column.Num, value)
	}
	return row, identified
}

// Tuples converts the rows of a SELECT in text format, as Decoder converts those
// of the stream. Its methods take one value for each column, with nil for NULL,
// and their results are valid until the next call.
type Tuples struct {
	// columns are ascending, and positions has the place of each among the values.
	columns   []column
	positions []int
	cells     []cell
	encoder   encoder
	result    []byte
}

// NewTuples prepares for rows with the given columns, in any order. The values of
// identity columns are kept in a row that exceeds model.MaxRowBytes.
func NewTuples(columns []plan.Column, identity ...model.ColumnNum) *Tuples {
	t := &Tuples{cells: make([]cell, len(columns))}
	for i := range columns {
		t.positions = append(t.positions, i)
	}
	slices.SortStableFunc(t.positions, func(a, b int) int { return cmp.Compare(columns[a].Num, columns[b].Num) })
	for _, position := range t.positions {
		t.columns = append(t.columns, newColumn(columns[position], identity))
	}
	return t
}

func (t *Tuples) fill(values [][]byte) {
	for i, position := range t.positions {
		t.cells[i] = cell{state: present, text: values[position]}
		if values[position] == nil {
			t.cells[i].state = null
		}
	}
}

// Row gives the row that the stream gives for an insert of the same values.
func (t *Tuples) Row(values [][]byte) model.Row {
	t.fill(values)
	t.result, _ = t.encoder.appendRow(t.result[:0], t.columns, t.cells)
	return t.result
}

// Object gives a JSON object with a field for each column, or else the reason why
// one of the values is unusable.
func (t *Tuples) Object(values [][]byte) (json []byte, unusable string) {
	t.fill(values)
	shed(t.columns, t.cells)
	t.result = append(t.result[:0], '{')
	for i := range t.columns {
		column := &t.columns[i]
		if i > 0 {
			t.result = append(t.result, ',')
		}
		value, err := t.encoder.convert(column.Type, t.cells[i], len(t.result))
		if err == nil {
			t.result, err = appendString(t.result, []byte(column.Name))
		}
		if err != nil {
			return nil, column.reason(err)
		}
		t.result = append(append(t.result, ':'), value...)
	}
	t.result = append(t.result, '}')
	return model.ShowStandIns(t.result), ""
}
