package plan

import (
	"regexp"
	"slices"

	"waldex/internal/model"
)

// lacksAnyKey reports whether the table is Keyless, or would be with a replica identity.
func (t *Table) lacksAnyKey() bool {
	return t.Keyless || t.Unfit != nil && t.Unfit.Code == "no_key" && t.Uniques == nil
}

var unquotedName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// needsKey refuses a use of a table that has no key.
func (s *site) needsKey(at Position, why string) error {
	name := s.table.String()
	if !unquotedName.MatchString(s.table.Schema) || !unquotedName.MatchString(s.table.Name) {
		name = sqlIdentifier(s.table.Schema) + "." + sqlIdentifier(s.table.Name)
	}
	key := "id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
	if columnNamed(s.table.Columns, "id") != nil {
		key = "PRIMARY KEY (id)"
	}
	return s.unfit(at, &model.Problem{
		Code: "no_key", Message: s.table.String() + " has no primary key, and " + why,
		Fix: "ALTER TABLE " + name + " ADD " + key + ";",
	})
}

// fitKeyless completes the edge of a Keyless table, once all that it uses is known.
func (s *site) fitKeyless() error {
	edge := &s.index.Edges[s.edge]
	switch {
	case edge.Recursive:
		return s.needsKey(s.at, "recurse needs one to notice a cycle")
	case len(edge.Columns) == 0: // The store holds no empty row.
		i := slices.IndexFunc(s.table.Columns, func(c Column) bool { return c.Unfit == nil })
		if i < 0 {
			return s.needsKey(s.at, "no column of it can be read")
		}
		edge.Columns = []model.ColumnNum{s.table.Columns[i].Num}
	}
	node := s.index.Root.at(s.edge)
	if node == nil || node.Aggregate != nil || node.Through == 0 && s.findsOne() {
		return nil
	}
	var spellings []SortKey
	for _, num := range edge.Columns {
		column := s.table.Column(num)
		if !column.Type.sortable() {
			return s.needsKey(s.at, "its rows cannot be put in order by "+column.described())
		}
		key := column.sortKey()
		node.Order = append(node.Order, key)
		if key.Kind == model.FoldedKey || key.Kind == model.PaddedKey || column.Type.Class == Numeric {
			spellings = append(spellings, SortKey{Column: num, Kind: model.TextKey})
		}
	}
	// Equal values may be written otherwise, as 1.0 and 1.00 are. Rows that still tie give the same item.
	node.Order = append(node.Order, spellings...)
	return nil
}

// at finds the node that an edge gives the rows of, or nil.
func (n *Node) at(edge model.Edge) *Node {
	if n == nil || n.Edge == edge {
		return n
	}
	for _, embed := range n.Embeds {
		if found := embed.at(edge); found != nil {
			return found
		}
	}
	return nil
}
