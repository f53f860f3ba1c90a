package plan

import (
	"strings"

	"waldex/internal/model"
)

// Routing chooses a document's shard: by one column, or by a template that starts with that one.
type Routing struct {
	TextColumn
	// Further and Literals are a template's other columns, and its text around all of them.
	Further  []TextColumn `json:"further,omitempty" format:"2"`
	Literals []string     `json:"literals,omitempty" format:"2"`
}

// Columns lists those that it reads.
func (r *Routing) Columns() []TextColumn { return append([]TextColumn{r.TextColumn}, r.Further...) }

// Text is a root row's routing, or false if a column is NULL.
func (r *Routing) Text(row model.Row) (string, bool) {
	if r.Literals == nil {
		return r.TextColumn.Text(row)
	}
	return joinText(r.Columns(), r.Literals, row)
}

func (s *site) routing(written Word) (routing *Routing, err error) {
	names, routing := []Word{written}, &Routing{}
	if s.table.find(written.Text) == nil && strings.ContainsAny(written.Text, "{}") {
		if names, routing.Literals, err = s.template("routing", written); err != nil {
			return nil, err
		}
	}
	for i, name := range names {
		column, err := s.textColumn(name, "routing")
		switch {
		case err != nil:
			return nil, err
		case i == 0:
			routing.TextColumn = column
		default:
			routing.Further = append(routing.Further, column)
		}
	}
	return routing, nil
}
