package plan

import (
	"regexp"

	"waldex/internal/model"
)

// address plans the id and the routing of the root's documents.
func (s *site) address() error {
	names, format := s.def.ID, &IDFormat{}
	if !s.def.IDTemplate.IsZero() {
		var err error
		if names, format.Literals, err = s.template("id", s.def.IDTemplate); err != nil {
			return err
		}
	}
	if s.tenant != "" {
		var err error
		if names, err = s.tenantID(format, names); err != nil {
			return err
		}
	}
	if len(names) == 0 {
		for _, num := range s.table.primaryKey() {
			names = append(names, Word{Text: s.table.Column(num).Name})
		}
	}
	var nums []model.ColumnNum
	for _, name := range names {
		column, err := s.textColumn(name, "id")
		if err != nil {
			return err
		}
		format.Columns, nums = append(format.Columns, column), append(nums, column.Num)
	}
	for _, num := range s.table.Identity {
		format.RowKey = append(format.RowKey, s.table.Column(num).asText())
	}
	s.index.ByID = Lookup{Table: s.table.ID, ID: format}
	// A template escapes nothing, so two of its columns can run together.
	s.index.UniqueID = s.table.unique(nums) && (format.Literals == nil || len(nums) == 1)
	if !s.index.UniqueID && !s.table.keyedInOrder() {
		var err error
		if s.index.RootOrder, err = s.order(nil); err != nil {
			return err
		}
	}
	if s.def.Routing.IsZero() {
		return nil
	}
	routing, err := s.routing(s.def.Routing)
	s.index.Routing = routing
	return err
}

func (s *site) textColumn(name Word, role string) (TextColumn, error) {
	column, err := s.column(name)
	if err != nil {
		return TextColumn{}, err
	}
	return column.asText(), s.useScalar(name.At, column, role)
}

func (c *Column) asText() TextColumn {
	return TextColumn{
		Num: c.Num, Class: c.Type.Class,
		Padded: c.Type.KeyKind() == model.PaddedKey, Real: c.Type.Name == "float4", Masked: c.Type.Name == "inet",
	}
}

var templatePart = regexp.MustCompile(`\{\{|\}\}|\{[^{}]+\}|[{}]|[^{}]+`)

func (s *site) template(key string, template Word) (names []Word, literals []string, err error) {
	literals = []string{""}
	for _, part := range templatePart.FindAllString(template.Text, -1) {
		switch {
		case part == "{" || part == "}":
			return nil, nil, s.errorf(template.At, "%s has a stray %s; write {column} for a column, and {{ or }} for a brace", key, part)
		case part == "{{" || part == "}}":
			literals[len(names)] += part[:1]
		case part[0] == '{':
			names, literals = append(names, Word{Text: part[1 : len(part)-1], At: template.At}), append(literals, "")
		default:
			literals[len(names)] += part
		}
	}
	if len(names) == 0 {
		return nil, nil, s.errorf(template.At, "%s names no column, so all rows would share it; write one as {column}", key)
	}
	return names, literals, nil
}
