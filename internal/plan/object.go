package plan

import (
	"slices"

	"waldex/internal/expression"
)

// member is one field of an object.
type member struct {
	name    string
	at      Position
	typ     expression.Type
	mapping *FieldType
	// column is set for one of the row's own columns.
	column *Column
}

func memberNamed(members []member, name string) *member {
	if i := slices.IndexFunc(members, func(m member) bool { return m.name == name }); i >= 0 {
		return &members[i]
	}
	return nil
}

func memberNames(members []member) []string {
	var names []string
	for _, m := range members {
		names = append(names, m.name)
	}
	return names
}

// object fills in what a node makes of one row. It gives the fields that are
// written, or the one that is plucked.
func (s *site) object(node *Node, selection *Selection, pluck Word) ([]member, error) {
	members, err := s.columnMembers(selection)
	if err != nil {
		return nil, err
	}
	names := newScope(s, node)
	s.inline = append(wordTexts(selection.Spread), pluck.Text)
	for _, embed := range selection.Embeds {
		whole, parts, err := s.embed(node, embed)
		if err != nil {
			return nil, err
		}
		names.addEmbed(whole, parts)
		switch {
		case !embed.Flatten:
			members = append(members, whole)
		case !excludes(selection, embed.Name) || memberNamed(parts, embed.Name) != nil:
			members = append(members, parts...)
		}
	}
	computed, err := names.expressions(selection)
	if err != nil {
		return nil, err
	}
	members = append(members, computed...)
	if members, err = s.spreadColumns(selection, members); err != nil {
		return nil, err
	}
	if err := s.distinct(members); err != nil {
		return nil, err
	}
	if members, err = s.exclude(node, selection, members); err != nil {
		return nil, err
	}
	if !pluck.IsZero() {
		if members, err = s.pluck(selection, members, pluck); err != nil {
			return nil, err
		}
		node.Pluck = members[0].name
	}
	// Only now are columns taken, so that one that is left out is never stored.
	for _, m := range members {
		if m.column != nil {
			if err := s.use(m.at, m.column); err != nil {
				return nil, err
			}
			node.Fields = append(node.Fields, m.column.field(m.name))
		}
	}
	node.Ranges = s.ranges(members)
	return s.spread(node, selection, members)
}

func (c *Column) field(name string) Field {
	field := Field{Name: name, Column: c.Num, Class: c.Type.readAs()}
	if c.Type.Class == Array {
		field.Element = c.Type.Element.readAs()
	}
	return field
}

// readAs is the class whose JSON the type's values have.
func (t *Type) readAs() Class {
	if t.Spatial != nil {
		return JSON
	}
	return t.Class
}

func (s *site) columnMember(name string, at Position, column *Column) member {
	m := member{name: name, at: at, typ: column.valueType(), mapping: column.fieldType(), column: column}
	m.mapping.origin = "column " + column.described() + " of " + s.table.String()
	if was := s.earlier.column(s.edge, column.Name); was != nil {
		m.mapping.was = was.fieldType()
	}
	return m
}

func (s *site) columnMembers(selection *Selection) ([]member, error) {
	refs := selection.Columns
	if selection.All {
		names := columnNames(s.table.Columns)
		if s.earlier != nil {
			names = s.earlier.fieldNames(s.edge)
		}
		for _, name := range names {
			if !slices.ContainsFunc(selection.Embeds, func(e *Embed) bool { return e.Name == name && !e.Flatten }) &&
				!slices.ContainsFunc(selection.Computed, func(f Formula) bool { return f.Name == name }) {
				refs = append(refs, ColumnRef{Column: Word{Text: name, At: selection.At}})
			}
		}
	}
	var members []member
	for _, ref := range refs {
		column, err := s.column(ref.Column)
		if err != nil {
			return nil, err
		}
		members = append(members, s.columnMember(Word{Text: ref.Field}.or(column.Name), ref.Column.At, column))
	}
	return members, nil
}

func (s *site) distinct(members []member) error {
	seen := map[string]bool{}
	for _, m := range members {
		if seen[m.name] {
			return s.errorf(m.at, "two fields are named %s; remove one, or rename it (a column as {new_name: column})", Show(m.name))
		}
		seen[m.name] = true
	}
	return nil
}

func excludes(selection *Selection, name string) bool {
	return slices.ContainsFunc(selection.Exclude, func(w Word) bool { return w.Text == name })
}

func (s *site) exclude(node *Node, selection *Selection, members []member) ([]member, error) {
	for _, name := range selection.Exclude {
		m, column := memberNamed(members, name.Text), columnNamed(s.table.Columns, name.Text)
		renamed := slices.IndexFunc(members, func(m member) bool { return m.column == column && !excludes(selection, m.name) })
		switch {
		case m != nil && m.column == nil || slices.ContainsFunc(selection.Embeds, func(e *Embed) bool { return e.Name == name.Text }):
			node.Exclude = appendNew(node.Exclude, name.Text)
		case m != nil || s.earlier != nil:
			// After a schema change, an excluded column may be gone.
		case column == nil:
			valid := append(memberNames(members), columnNames(s.table.Columns)...)
			slices.Sort(valid)
			return nil, s.errorf(name.At, "exclude: there is no column, embed or computed field %s%s",
				Show(name.Text), Suggest(name.Text, slices.Compact(valid)))
		case renamed >= 0:
			return nil, s.errorf(name.At, "exclude: the column %s is listed as %s; exclude that name", Show(name.Text), Show(members[renamed].name))
		}
	}
	return slices.DeleteFunc(members, func(m member) bool { return excludes(selection, m.name) }), nil
}

func (s *site) pluck(selection *Selection, members []member, name Word) ([]member, error) {
	if excludes(selection, name.Text) {
		return nil, s.errorf(name.At, "%s is both plucked and excluded; remove it from exclude", Show(name.Text))
	}
	if m := memberNamed(members, name.Text); m != nil {
		return []member{*m}, nil
	}
	if slices.ContainsFunc(selection.Embeds, func(e *Embed) bool { return e.Name == name.Text }) {
		return nil, s.errorf(name.At, "pluck: the embed %s is flattened; pluck one of its fields, or remove flatten", Show(name.Text))
	}
	if column := s.table.find(name.Text); column != nil {
		return []member{s.columnMember(column.Name, name.At, column)}, nil
	}
	valid := append(memberNames(members), columnNames(s.table.Columns)...)
	slices.Sort(valid)
	return nil, s.errorf(name.At, "pluck: there is no column, embed or computed field %s%s", Show(name.Text), Suggest(name.Text, slices.Compact(valid)))
}

// embed adds an embed to the node. It gives its value, and its fields if it is flattened.
func (s *site) embed(parent *Node, embed *Embed) (whole member, parts []member, err error) {
	node := &Node{Name: embed.Name, Limit: embed.Limit, Flatten: embed.Flatten}
	parent.Embeds = append(parent.Embeds, node)
	own, err := s.attach("embed", embed, node)
	if err != nil {
		return whole, nil, err
	}
	if embed.Aggregate != nil {
		whole, err = own.aggregate(node, embed)
		return whole, nil, err
	}
	if err := own.shape(node, embed); err != nil {
		return whole, nil, err
	}
	own.given = s.givenTo(embed)
	members, err := own.object(node, &embed.Selection, embed.Pluck)
	if err != nil {
		return whole, nil, err
	}
	whole = member{name: embed.Name, at: embed.At}
	if node.Pluck != "" {
		whole.typ, whole.mapping = members[0].typ, members[0].mapping
	} else {
		fields := map[string]expression.Type{}
		for _, m := range members {
			fields[m.name] = m.typ
		}
		whole.typ = expression.ObjectOf(fields)
	}
	if node.List {
		for _, m := range members {
			m.mapping.forgetDimensions()
		}
		whole.typ = expression.ListOf(whole.typ)
	}
	switch {
	case embed.Flatten:
		for i := range members {
			members[i].column = nil
		}
		return whole, members, nil
	case node.Pluck == "":
		whole.mapping, err = own.objectMapping(members)
	}
	return whole, nil, err
}

// shape decides whether the embed is a list, and in what order.
func (s *site) shape(node *Node, embed *Embed) error {
	oneRow := node.Through == 0 && s.findsOne()
	switch {
	case s.earlier != nil:
		node.List = s.earlier.nodes[s.edge].List
	case embed.As.IsZero():
		node.List = !oneRow || node.Recurse != 0
	default:
		node.List = embed.As.Text == AsList
	}
	switch {
	case embed.Flatten && !embed.Pluck.IsZero():
		return s.errorf(embed.Pluck.At, "flatten needs fields, and pluck leaves only a value; remove one of them")
	case embed.Flatten && node.List:
		return s.errorf(s.at, "flatten needs one row, and this embed is a list; add as: object to take its first row")
	case embed.Limit > 0 && !node.List:
		return s.errorf(s.at, "limit is for lists, and this embed is one object; remove it, or add as: list")
	}
	climbs := node.Recurse == 0 || s.table.uniqueBy(&s.index.Edges[node.Recurse].To)
	asFound := oneRow && climbs || node.Through == 0 && node.Recurse == 0 && !s.index.Edges[s.edge].From.Multiple() && s.table.keyedInOrder()
	if len(embed.OrderBy) > 0 || !asFound {
		return s.orderEmbed(node, embed)
	}
	return nil
}
