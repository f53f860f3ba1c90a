package plan

import (
	"slices"

	"waldex/internal/model"
)

// SortSource says where a SortKey's value is, unless the embedded row has it.
type SortSource string

const (
	// InThrough is a column of the row of the join table that led there.
	InThrough SortSource = "through"
	// InArray is the place of the array's element that led there.
	InArray SortSource = "array"
)

// RanksByJoin reports whether a row's place in the list depends on how it was reached.
func (n *Node) RanksByJoin() bool {
	return slices.ContainsFunc(n.Order, func(key SortKey) bool { return key.In != "" })
}

// order gives the terms and then the rest of the primary key.
func (s *site) order(terms []Term) ([]SortKey, error) {
	order, err := s.sortKeys(terms)
	for _, num := range s.table.primaryKey() {
		if err == nil {
			order, err = s.thenBy(order, s.table.Column(num), Term{})
		}
	}
	return order, err
}

func (s *site) sortKeys(terms []Term) (order []SortKey, err error) {
	for _, term := range terms {
		if order, err = s.thenByTerm(order, term); err != nil {
			return nil, err
		}
	}
	return order, nil
}

func (s *site) thenByTerm(order []SortKey, term Term) ([]SortKey, error) {
	if s.meansArray(term.Column.Text) {
		return append(order, SortKey{In: InArray, Kind: model.NumberKey, Descending: term.Descending}), nil
	}
	column, err := s.column(term.Column)
	if err != nil {
		return nil, err
	}
	if !column.Type.sortable() {
		return nil, s.errorf(term.Column.At, "order_by cannot sort %s as Postgres does; sort by a number, text, date, time, "+
			"boolean, uuid or enum, or write the document with query", column.described())
	}
	return s.thenBy(order, column, term)
}

// meansArray lets a column of that name win, unless it was added after the definition was applied.
func (s *site) meansArray(name string) bool {
	if name != string(InArray) {
		return false
	}
	if s.earlier != nil && s.earlier.nodes[s.edge] != nil {
		return slices.ContainsFunc(s.earlier.nodes[s.edge].Order, func(key SortKey) bool { return key.In == InArray })
	}
	return s.table.find(name) == nil
}

func (s *site) thenBy(order []SortKey, column *Column, term Term) ([]SortKey, error) {
	key := column.sortKey()
	key.Descending, key.NullsFirst = term.Descending, term.NullsFirst
	if !slices.ContainsFunc(order, func(k SortKey) bool { return k.Column == column.Num }) {
		order = append(order, key)
	}
	return order, s.useScalar(term.Column.At, column, "the order of "+s.table.String())
}

// orderEmbed adds the embed's own order to what its join table has given the node.
func (s *site) orderEmbed(node *Node, embed *Embed) error {
	own, err := s.order(embed.OrderBy)
	node.Order = append(node.Order, own...)
	i := slices.IndexFunc(embed.OrderBy, func(term Term) bool { return s.meansArray(term.Column.Text) })
	switch {
	case err != nil || i < 0:
	case node.Through != 0:
		err = s.errorf(embed.OrderBy[i].Column.At, "order_by: array does not go with through; name a column of the join table there:\n"+
			"    through: {table: %s, order_by: [COLUMN]}", Show(embed.Through.Table.String()))
	case node.Recurse != 0 || !s.index.Edges[s.edge].From.Multiple():
		err = s.errorf(embed.OrderBy[i].Column.At, "order_by: array needs a join that starts from an array, and no recurse; sort by a column:\n"+
			"    order_by: [%s]", Show(s.table.Columns[0].Name))
	}
	return err
}

// orderThrough starts the node's order with that of its join table.
func (s *site) orderThrough(node *Node, terms []Term) (err error) {
	if node.Order, err = s.sortKeys(terms); err != nil {
		return err
	}
	for i := range node.Order {
		if node.Order[i].In == InArray {
			return s.errorf(terms[0].Column.At, "through: order_by takes columns of %s, and array is none%s", s.table, Suggest("array", columnNames(s.table.Columns)))
		}
		node.Order[i].In = InThrough
	}
	return nil
}
