package plan

import (
	"maps"
	"slices"

	"waldex/internal/expression"
)

// scope is the names that a node's expressions see. An embed hides a column, and
// a column hides a flattened or computed field.
type scope struct {
	*site
	node    *Node
	types   map[string]expression.Type
	columns map[string]*Column
	// read has the types of the names that the expressions read, and delicate is set once one needs them.
	read     map[string]expression.Type
	delicate bool
}

func newScope(s *site, node *Node) *scope {
	sc := &scope{site: s, node: node, types: map[string]expression.Type{}, columns: map[string]*Column{}}
	for i := range s.table.Columns {
		column := &s.table.Columns[i]
		sc.types[column.Name], sc.columns[column.Name] = column.valueType(), column
	}
	return sc
}

func (sc *scope) addEmbed(whole member, parts []member) {
	delete(sc.columns, whole.name)
	sc.types[whole.name] = whole.typ
	for _, part := range parts {
		sc.add(part, true)
	}
}

func (sc *scope) add(m member, replace bool) {
	// A column that was added since the definition was applied takes no name over.
	if sc.columns[m.name] != nil && sc.earlier != nil && !sc.earlier.reads(sc.edge, m.name) {
		delete(sc.columns, m.name)
		replace = true
	}
	if _, taken := sc.types[m.name]; !taken || replace && sc.columns[m.name] == nil {
		sc.types[m.name] = m.typ
	}
}

// expressions checks the computed fields, which it gives, and then the filter.
func (sc *scope) expressions(selection *Selection) ([]member, error) {
	plain := &scope{site: sc.site, node: sc.node, types: map[string]expression.Type{}, columns: maps.Clone(sc.columns)}
	for name, t := range sc.types {
		plain.types[name] = t.Plain()
	}
	members, mistake := sc.checkAll(selection)
	if mistake == nil {
		sc.keepTypes()
		return members, nil
	}
	// A definition that was applied while these types were all text goes on seeing them so.
	members, err := plain.checkAll(selection)
	if err != nil {
		return nil, mistake
	}
	plain.keepTypes()
	return members, sc.refuse(mistake)
}

func (sc *scope) keepTypes() {
	if sc.delicate {
		sc.node.Typing = &Typing{Names: sc.read}
	}
}

func (sc *scope) checkAll(selection *Selection) ([]member, error) {
	sc.node.Computed, sc.read = nil, map[string]expression.Type{}
	var members []member
	for _, formula := range selection.Computed {
		what := sc.formulaTitle(formula)
		typ, err := sc.check(what, formula.Expression)
		if err != nil {
			return nil, err
		}
		m := member{name: formula.Name, at: formula.Expression.At, typ: typ, mapping: valueMapping(typ)}
		m.mapping.origin = what + " (" + typ.String() + ", from " + formula.Expression.Text + ")"
		sc.add(m, false)
		members = append(members, m)
		sc.node.Computed = append(sc.node.Computed, Computed{Name: formula.Name, Expression: formula.Expression.Text})
	}
	sc.node.Where = selection.Where.Text
	if sc.node.Where == "" {
		return members, nil
	}
	typ, err := sc.check("where", selection.Where)
	if err == nil && typ.Kind != expression.BoolKind && typ.Kind != expression.AnyKind {
		err = sc.errorf(selection.Where.At, "where must be true or false, and this gives %s; compare it with something", typ)
	}
	return members, err
}

func (sc *scope) check(what string, source Word) (expression.Type, error) {
	program, err := expression.CompileWithClock(source.Text, sc.types)
	if err != nil {
		return expression.Any, sc.errorf(source.At, "%s: %v", what, err)
	}
	info := program.Info
	sc.index.Timed = sc.index.Timed || info.Timed
	if info.Objection != nil {
		if err := sc.refuse(sc.errorf(source.At, "%s: %v", what, info.Objection)); err != nil {
			return info.Type, err
		}
	}
	sc.delicate = sc.delicate || info.Delicate
	for _, name := range info.Names {
		sc.read[name] = sc.types[name]
		column := sc.columns[name]
		if column == nil || slices.Contains(sc.node.Inputs, column.field(name)) {
			continue
		}
		if err := sc.use(source.At, column); err != nil {
			return info.Type, err
		}
		sc.node.Inputs = append(sc.node.Inputs, column.field(name))
	}
	return info.Type, nil
}
