package plan

import (
	"slices"

	"waldex/internal/model"
)

// Fit says why an index that was made from one plan cannot hold the Types of the next, or
// gives nil. A *model.Problem says that it cannot tell.
type Fit func(made, next *Index) error

// Replan is Build after a schema change, for a definition that gave earlier from
// earlierTables. What was decided then stays: the columns of all, the shapes, the
// joins found from foreign keys, and the types, mappings and settings. It fails if a
// field's type has become one that does not fit; an Inherited plan gets the new types instead.
func Replan(def *Definition, earlier *Index, earlierTables map[model.TableID]*Table, catalogs Catalogs, fit Fit) (*Index, error) {
	return (&builder{def: def, catalogs: catalogs}).replan(earlier, earlierTables, fit)
}

func (b *builder) replan(earlier *Index, earlierTables map[model.TableID]*Table, fit Fit) (*Index, error) {
	e := &earlierPlan{Index: earlier, fit: fit, tables: earlierTables, nodes: map[model.Edge]*Node{}}
	var visit func(*Node)
	visit = func(node *Node) {
		e.nodes[node.Edge] = node
		for _, embed := range node.Embeds {
			visit(embed)
		}
	}
	if earlier.Root != nil {
		visit(earlier.Root)
	}
	b.earlier = e
	index, err := b.build()
	if err != nil {
		return nil, err
	}
	index.Settings, index.HardDeletes, index.PurgeAfter = earlier.Settings, earlier.HardDeletes, earlier.PurgeAfter
	return index, nil
}

// earlierPlan answers by edge, as one definition always numbers its edges alike.
type earlierPlan struct {
	*Index
	fit    Fit
	tables map[model.TableID]*Table
	nodes  map[model.Edge]*Node
}

// column gives nil if there is no earlier plan.
func (e *earlierPlan) column(edge model.Edge, name string) *Column {
	if e == nil || e.tables[e.Edges[edge].Table] == nil {
		return nil
	}
	return columnNamed(e.tables[e.Edges[edge].Table].Columns, name)
}

func (e *earlierPlan) fieldNames(edge model.Edge) []string {
	var names []string
	for _, field := range e.nodes[edge].Fields {
		names = append(names, field.Name)
	}
	return names
}

func (e *earlierPlan) reads(edge model.Edge, column string) bool {
	return slices.ContainsFunc(e.nodes[edge].Inputs, func(f Field) bool { return f.Name == column })
}

// links gives the earlier join, or nil if one of its columns is gone.
func (e *earlierPlan) links(parent, child *site) []link {
	edge := e.Edges[child.edge]
	var links []link
	for i, from := range edge.From.Columns {
		l := link{from: e.successor(edge.From.Table, from.Num, parent.table), to: e.successor(edge.To.Table, edge.To.Columns[i].Num, child.table)}
		if l.from == nil || l.to == nil {
			return nil
		}
		links = append(links, l)
	}
	return links
}

// successor finds the column that has taken over a name, or else the one that was renamed.
func (e *earlierPlan) successor(id model.TableID, num model.ColumnNum, now *Table) *Column {
	if was := e.tables[id]; was != nil && was.Column(num) != nil {
		if column := columnNamed(now.Columns, was.Column(num).Name); column != nil {
			return column
		}
	}
	if now.ID == id {
		return now.Column(num)
	}
	return nil
}

// keepTypes gives the plan the types and mappings that its index was made from, if that can hold the present ones.
func (s *site) keepTypes() error {
	s.index.Types.passDown()
	err := s.earlier.fit(s.earlier.Index, s.index)
	switch {
	case err == nil:
		s.index.Types, s.index.Mappings = s.earlier.Types, s.earlier.Mappings
	case model.IsProblem(err):
		return err
	case !s.earlier.Inherited: // An upgrade may correct a field into another kind of value, which then takes a new index.
		return s.errorf(s.at, "%v", err)
	}
	return nil
}

// SameMappings reports whether two plans have the same types and mappings.
func (x *Index) SameMappings(other *Index) bool {
	return model.SameJSON(x.Types, other.Types) && model.SameJSON(x.Mappings, other.Mappings)
}
