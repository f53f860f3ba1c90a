package plan

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/expression"
	"waldex/internal/model"
)

// link is one pair of values of a join. An expression stands as a column that has its text for a name, and no number.
type link struct {
	from, to                     *Column
	fromExpression, toExpression *RowExpression
	at                           Position
}

// operators tell an expression from the misspelt name of a column.
var operators = regexp.MustCompile(`[(\[.?+*/%<>=:!&|-]`)

// operand resolves one side of a pair. A column's exact name wins over reading it as an expression.
func (s *site) operand(word Word) (*Column, *RowExpression, error) {
	column, err := s.column(word)
	if err == nil || !operators.MatchString(word.Text) {
		return column, nil, err
	}
	e, typ, err := s.compileRow("join: "+word.Text, word, expression.CompileForJoin)
	if err != nil {
		return nil, nil, err
	}
	if len(e.Inputs) == 0 {
		return nil, nil, s.errorf(word.At, "join: %s reads no column of %s; to choose rows by a constant, write when or where", word.Text, s.table)
	}
	column = &Column{Name: word.Text, Type: s.typeOf(typ, e)}
	if column.Type == nil {
		return nil, nil, s.errorf(word.At, "join: %s gives %s, which has no type to be compared by; write one of:\n    %s\n    %s",
			word.Text, typ, Show(converted("int", word.Text, typ.Kind == expression.ListKind)), Show(converted("string", word.Text, typ.Kind == expression.ListKind)))
	}
	column.LooseCollation = model.SameJSON(typ, expression.LooseText) || model.SameJSON(typ.Element, expression.LooseText)
	return column, e, nil
}

var expressionTypes = map[expression.Kind]*Type{
	expression.BoolKind:    {Name: "bool", Class: Boolean},
	expression.IntKind:     {Name: "int8", Class: Integer},
	expression.NumericKind: {Name: "numeric", Class: Numeric},
	expression.FloatKind:   {Name: "float8", Class: Float},
	expression.StringKind:  {Name: "text", Class: Text},
}

// typeOf gives the SQL type of an expression's values, or nil. One that only Postgres has comes from a column.
func (s *site) typeOf(t expression.Type, e *RowExpression) *Type {
	if t.Kind == expression.ListKind {
		if element := s.typeOf(*t.Element, e); element != nil && element.Class != Array {
			return &Type{Name: "_" + element.Name, Class: Array, Element: element}
		}
		return nil
	}
	if t.SQL == nil || model.SameJSON(t, expression.LooseText) {
		return expressionTypes[t.Kind]
	}
	var found *Type
	for _, num := range e.Reads() {
		s.table.Column(num).Type.Contains(func(part *Type) bool {
			if model.SameJSON(part.valueType(false), t) {
				found = part
			}
			return found != nil
		})
	}
	return found
}

var conversion = regexp.MustCompile(`^(int|string)\(\s*([\pL\pN_]+)\s*\)$`)

// Conversion gives the function and the column of an expression such as int(x) or string(x). The function is empty for any other.
func (c *KeyColumn) Conversion() (function string, column model.ColumnNum) {
	if c.Expression == nil || len(c.Expression.Inputs) != 1 {
		return "", 0
	}
	parts := conversion.FindStringSubmatch(c.Expression.Source)
	if parts == nil {
		return "", 0
	}
	return parts[1], c.Expression.Inputs[0].Column
}

// keyColumns gives both ends of the link, or else why it cannot be joined by.
func (l link) keyColumns() (from, to KeyColumn, why string) {
	start, end := l.from.Type, l.to.Type
	if start.Class == Array {
		start = start.Element
	}
	from, to, ok := joinColumns(start, end)
	switch {
	case end.Class == Array:
		why = "a join may start from an array, but not lead to one"
	case !ok && start.Name == end.Name:
		why = "values of this type can be equal while their texts differ"
	case !ok:
		why = "Postgres does not compare these types value for value"
	case l.from.LooseCollation || l.to.LooseCollation:
		why = "under a nondeterministic collation, only Postgres knows which texts are equal"
	}
	if from.Kind == model.FoldedKey {
		from.Folding, to.Folding = end.Folding, end.Folding // Between two databases, the one that is searched decides.
	}
	// Go and Postgres print a few floats otherwise.
	if start.Class == Float && (l.fromExpression != nil || l.toExpression != nil) {
		from.Cast, to.Cast = start.toDouble(), end.toDouble()
	}
	from.Num, from.Elements, to.Num = l.from.Num, l.from.Type.Class == Array, l.to.Num
	if l.fromExpression != nil {
		from.Expression, from.Type = l.fromExpression, l.from.Type
	}
	if l.toExpression != nil {
		to.Expression, to.Type = l.toExpression, l.to.Type
	}
	return from, to, why
}

// remedy gives the join with one of its links converted. It keeps the far side a column
// where it can, since Postgres then has an index for verify and preview.
func remedy(links []link, at int, spell func(string) string) string {
	l := links[at]
	from, to := *l.from, *l.to
	start, array := from.Type, from.Type.Class == Array
	if array {
		start = start.Element
	}
	source := func(c Column) string {
		switch {
		case c.Num == 0:
			return c.Name
		case c.Type.Class == JSON || c.Type.Class == Hstore || c.Type.Class == Composite:
			return reference(c.Name) + ".KEY"
		}
		return reference(c.Name)
	}
	asText := func(t *Type) bool { return t.Class == Text && !from.LooseCollation && !to.LooseCollation }
	textless := func(t *Type) bool { return t.Class == Vector || t.Spatial != nil || t.Name == "money" }
	switch {
	case to.Type.Class == Array || array && !start.scalar() || textless(start) || textless(to.Type):
		return "join other columns, or write the document with query"
	case (start.Class == Text || start.Class == JSON || start.Class == Hstore) && to.Type.Class == Integer:
		from.Name = converted("int", source(from), array)
	default:
		if !asText(start) {
			from.Name = converted("string", source(from), array)
		}
		if !asText(to.Type) {
			to.Name = converted("string", source(to), false)
		}
	}
	links = slices.Clone(links)
	links[at] = link{from: &from, to: &to}
	return "to compare them by converted values, write:\n    " + spell(spellLinks(links))
}

func converted(function, source string, list bool) string {
	if list {
		return "map(" + source + ", " + function + "(#))"
	}
	return function + "(" + source + ")"
}

// reference is how an expression names a column.
func reference(column string) string {
	if plainName.MatchString(column) {
		return column
	}
	return "$env[" + strconv.Quote(column) + "]"
}

// quoteYAML leaves a text alone unless it would not stand in a flow mapping.
func quoteYAML(text string) string {
	if strings.ContainsAny(text, "[]{},:#") {
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return text
}
