package plan

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"waldex/internal/model"
)

// Replan is Build after a schema change, for a definition that gave earlier from
// earlierTables. What was decided then stays: the columns of all, the shapes, the
// joins found from foreign keys, and the mappings and settings. It fails if a
// field's type has become one that its mapping cannot hold; an Inherited plan gets
// other mappings instead.
func Replan(def *Definition, earlier *Index, earlierTables map[model.TableID]*Table, catalogs Catalogs) (*Index, error) {
	e := &earlierPlan{Index: earlier, tables: earlierTables, nodes: map[model.Edge]*Node{}}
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
	index, err := (&builder{def: def, catalogs: catalogs, earlier: e}).build()
	if err != nil {
		return nil, err
	}
	index.Settings, index.HardDeletes, index.PurgeAfter = earlier.Settings, earlier.HardDeletes, earlier.PurgeAfter
	return index, nil
}

// earlierPlan answers by edge, as one definition always numbers its edges alike.
type earlierPlan struct {
	*Index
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

func (s *site) stillHolds(derived *mapping, given object) error {
	fixed, err := decodeObject(s.earlier.Mappings)
	if err != nil {
		return fmt.Errorf("reading the mapping of index %s: %w", s.def.Name, err)
	}
	return s.checkFields(derived, fixed, given, "")
}

// checkFields compares the fields of an object with the mapping that the index
// has, of which given is the definition's part.
func (s *site) checkFields(derived *mapping, fixed, given object, path string) error {
	for _, name := range slices.Sorted(maps.Keys(derived.properties)) {
		field := derived.properties[name]
		have, _ := properties(fixed)[name].(object)
		chosen, _ := properties(given)[name].(object)
		field.origin = cmp.Or(field.origin, derived.origin)
		if field.was == nil && derived.was != nil {
			field.was = derived.was.properties[name]
		}
		switch {
		case have == nil:
		case field.kind == objectKind && holdsFields(have):
			if err := s.checkFields(field, have, chosen, path+name+"."); err != nil {
				return err
			}
		case chosen != nil && (field.was == nil || reflect.DeepEqual(field.json(), field.was.json())):
			// The definition chose this mapping for these values, whatever it is.
		case !holds(have, field):
			return s.errorf(s.at, "%s no longer fits the field %s, which is mapped as %v; change the type back, "+
				"or index it under a new mapping", field.origin, Show(path+name), cmp.Or(have["type"], any(objectKind)))
		}
	}
	return nil
}

// holds reports whether a mapping indexes the field's values without loss.
func holds(have object, field *mapping) bool {
	is := func(kinds ...string) bool { return slices.Contains(kinds, field.kind) }
	if is(pointKind, shapeKind) {
		return holdsShapes(have, field)
	}
	switch have["type"] {
	case nil, "object", "nested":
		return !holdsFields(have)
	case "flat_object":
		return is(objectKind, storedKind)
	case "text", "keyword", "wildcard", "match_only_text", "search_as_you_type":
		return !is(objectKind, storedKind, dynamicKind)
	case "long", "integer", "short", "byte", "unsigned_long":
		return is("long")
	case "double", "float", "half_float", "scaled_float", "knn_vector":
		return is("long", "double", "float")
	case "date", "date_nanos":
		return is("date")
	case "boolean":
		return is("boolean")
	}
	// Types such as ip and geo_point read a text, whatever Postgres calls it.
	return is("text", "keyword") && field.was != nil && (field.was.kind == "text" || field.was.kind == "keyword")
}
