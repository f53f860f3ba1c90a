package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/model"
)

// polymorphic refuses a join by x_id that pays no heed to the x_type beside it, and so
// takes the rows of one table for those of another. In a watch that only marks too much.
func (s *site) polymorphic(parent *site, links []link, embed *Embed) error {
	if !s.def.Query.IsZero() || !embed.When.IsZero() {
		return nil
	}
	edge := &s.index.Edges[s.edge]
	for _, end := range []struct {
		*site
		other *Table
		by    *Lookup
	}{{parent, s.table, &edge.From}, {s, parent.table, &edge.To}} {
		id, kind := end.unheededType(end.by.Reads(), end.other, end.where)
		if id == nil {
			continue
		}
		condition := quoteYAML(fmt.Sprintf("%s == %q", reference(kind.Name), className(end.other.Name)))
		if kind.Type.Class == Integer {
			condition = quoteYAML(reference(kind.Name) + " == NUMBER")
		}
		line := "where: " + condition
		switch {
		case end.through:
			line = fmt.Sprintf("through: {table: %s, %s}", Show(embed.Through.Table.String()), strings.Join(append(joinKeys(embed.Through.Source, embed.Through.Join), line), ", "))
		case end.site == parent:
			line = "when: " + condition
		}
		return s.errorf(links[0].at, "%s of %s has %s beside it and no foreign key, so it may name a row of another table than %s; "+
			"add this, with the type as your application writes it, or when: true if it never does:\n    %s",
			Show(id.Name), end.table, Show(kind.Name), end.other, line)
	}
	return nil
}

// polymorphicTree refuses a recurse by such an x_id. A when guards only the first step, and
// a where stops none, so one that names the x_type is no excuse.
func (s *site) polymorphicTree(edge *Edge, embed *Embed) error {
	id, kind := s.unheededType(slices.Concat(edge.From.Reads(), edge.To.Reads()), s.table, Word{})
	if id == nil || !s.def.Query.IsZero() || !embed.When.IsZero() && !mentions(embed.When, kind) {
		return nil
	}
	return s.errorf(embed.Recurse[0].From.At, "recurse follows %s whatever %s holds, and neither when nor where stops it, so it may take a row of "+
		"another table for one of %s; write the document with query, or add this if %[1]s never names one:\n    when: true",
		Show(id.Name), Show(kind.Name), s.table)
}

func mentions(condition Word, column *Column) bool {
	return regexp.MustCompile(`(^|[^\pL\pN_])` + regexp.QuoteMeta(column.Name) + `($|[^\pL\pN_])`).MatchString(condition.Text)
}

// unheededType finds an x_id among the columns of a join whose x_type is neither among them nor in the condition.
func (s *site) unheededType(joined []model.ColumnNum, other *Table, condition Word) (id, kind *Column) {
	for _, num := range joined {
		id = s.table.Column(num)
		if kind = s.table.TypeBeside(id.Name); kind == nil && id.Name == "object_id" { // Django's generic relations
			kind = columnNamed(s.table.Columns, "content_type_id")
		}
		if kind == nil || slices.Contains(joined, kind.Num) {
			continue
		}
		leads := func(key ForeignKey) bool { return slices.Contains(key.Columns, num) }
		reaches := func(key ForeignKey) bool {
			return s.table.ID == model.TableID{Source: other.ID.Source, OID: key.Table} && slices.Contains(key.References, num)
		}
		// A column that is unique by itself names its own row.
		declared := s.table.unique([]model.ColumnNum{num}) || slices.ContainsFunc(s.table.ForeignKeys, leads) || slices.ContainsFunc(other.ForeignKeys, reaches)
		if !declared && !mentions(condition, kind) {
			return id, kind
		}
	}
	return nil, nil
}

// TypeBeside finds the x_type of an x_id, or the xType of an xId, or gives nil.
func (t *Table) TypeBeside(id string) *Column {
	if stem, found := strings.CutSuffix(id, "_id"); found {
		return columnNamed(t.Columns, stem+"_type")
	}
	if stem, found := strings.CutSuffix(id, "Id"); found {
		return columnNamed(t.Columns, stem+"Type")
	}
	return nil
}

// className guesses what Rails calls the rows of a table.
func className(table string) string {
	if stem, found := strings.CutSuffix(table, "ies"); found {
		table = stem + "y"
	}
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(strings.TrimSuffix(table, "s"), func(r rune) bool { return r == '_' }) {
		first := string([]rune(word)[:1])
		name.WriteString(strings.ToUpper(first) + word[len(first):])
	}
	return name.String()
}
