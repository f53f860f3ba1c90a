package debezium

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/plan"
)

// rowFilter turns a publication's row filter, as pg_get_expr prints it, into a where. It knows only
// forms whose meaning is certain: tests of one column against constants, under AND, OR and NOT.
type rowFilter struct {
	tokens  []string
	table   *draft.Table
	columns []string
	failed  bool
}

// truth has the conditions under which an expression of SQL is true, and false. Under neither, it is NULL.
type truth struct{ yes, no string }

func (t truth) not() truth { return truth{t.no, t.yes} }

var (
	sqlToken  = regexp.MustCompile(`'(?:[^']|'')*'|"(?:[^"]|"")*"|character varying|[\w.]+|::|[<>=!~]+|\S`)
	sqlNumber = regexp.MustCompile(`^-?\d{1,18}(\.\d+)?$`)
	// opposites pairs each comparison of SQL with its form in a where, and that of its opposite.
	opposites = map[string]truth{"=": {"==", "!="}, "<>": {"!=", "=="}, "<": {"<", ">="}, "<=": {"<=", ">"}, ">": {">", "<="}, ">=": {">=", "<"}}
)

// whereOf gives the condition and the columns that it reads, or "" if the filter has another form.
func whereOf(sql string, table *draft.Table) (string, []string) {
	f := &rowFilter{tokens: sqlToken.FindAllString(sql, -1), table: table}
	whole := f.condition()
	if f.failed || len(f.tokens) > 0 {
		return "", nil
	}
	return whole.yes, f.columns
}

func (f *rowFilter) next() string {
	if len(f.tokens) == 0 {
		f.failed = true
		return ""
	}
	token := f.tokens[0]
	f.tokens = f.tokens[1:]
	return token
}

// skip consumes the tokens if they come next.
func (f *rowFilter) skip(tokens ...string) bool {
	found := len(f.tokens) >= len(tokens) && slices.Equal(f.tokens[:len(tokens)], tokens)
	if found {
		f.tokens = f.tokens[len(tokens):]
	}
	return found
}

func (f *rowFilter) require(holds bool) { f.failed = f.failed || !holds }

// condition reads a boolean column, or anything in parentheses, which Postgres puts around every operation.
func (f *rowFilter) condition() truth {
	if f.skip("true") {
		return truth{"true", "false"}
	}
	if f.skip("false") {
		return truth{"false", "true"}
	}
	if !f.skip("(") {
		column, name := f.column()
		f.require(column.Type.Class == plan.Boolean)
		return truth{name + " == true", name + " == false"}
	}
	before := *f
	result := f.test()
	if f.failed {
		*f = before
		result = f.connective()
	}
	f.require(f.skip(")"))
	return result
}

func (f *rowFilter) connective() truth {
	if f.skip("NOT") {
		return f.condition().not()
	}
	result := f.condition()
	for !f.failed {
		switch {
		case f.skip("AND"):
			other := f.condition()
			result = truth{result.yes + " && " + other.yes, "(" + result.no + " || " + other.no + ")"}
		case f.skip("OR"):
			other := f.condition()
			result = truth{"(" + result.yes + " || " + other.yes + ")", result.no + " && " + other.no}
		default:
			return result
		}
	}
	return result
}

// column reads a column, which may be cast from varchar to text, and gives its name in a where too.
func (f *rowFilter) column() (plan.Column, string) {
	cast := f.skip("(")
	name := f.next()
	if quoted, is := strings.CutPrefix(name, `"`); is {
		name = strings.ReplaceAll(strings.TrimSuffix(quoted, `"`), `""`, `"`)
	}
	i := slices.IndexFunc(f.table.Columns, func(c plan.Column) bool { return c.Name == name })
	if i < 0 {
		f.failed = true
		return plan.Column{Type: &plan.Type{}}, ""
	}
	column := f.table.Columns[i]
	f.require(!cast || column.Type.Name == "varchar" && f.skip(")", "::", "text"))
	f.columns = append(f.columns, name)
	return column, draft.Field{Column: name}.Value()
}

func (f *rowFilter) test() truth {
	column, name := f.column()
	if f.skip("IS") {
		return f.is(column, name)
	}
	sql := f.next()
	operator, known := opposites[sql]
	// The order of text depends on its collation.
	f.require(known && (sql == "=" || sql == "<>" || column.Type.Class == plan.Integer || column.Type.Class == plan.Numeric))
	if sql == "=" && f.skip("ANY") || sql == "<>" && f.skip("ALL") {
		values := f.array(column)
		among := truth{name + " in " + values, name + " != nil && " + name + " not in " + values}
		if sql == "<>" {
			return among.not()
		}
		return among
	}
	value := f.constant(column)
	compare := func(operator string) string {
		if operator == "!=" {
			return name + " != nil && " + name + " != " + value
		}
		return name + " " + operator + " " + value
	}
	return truth{compare(operator.yes), compare(operator.no)}
}

func (f *rowFilter) is(column plan.Column, name string) truth {
	negated := f.skip("NOT")
	var value string
	if f.skip("DISTINCT", "FROM") {
		negated, value = !negated, f.constant(column)
	} else {
		value = map[string]string{"NULL": "nil", "TRUE": "true", "FALSE": "false"}[f.next()]
		// JSON's null is nil too, and a composite is NULL if its fields are.
		f.require(value != "" && column.Type.Class != plan.JSON && column.Type.Class != plan.Composite)
	}
	same := truth{name + " == " + value, name + " != " + value}
	if negated {
		return same.not()
	}
	return same
}

func (f *rowFilter) array(column plan.Column) string {
	f.require(f.skip("(", "ARRAY", "["))
	values := []string{f.constant(column)}
	for f.skip(",") {
		values = append(values, f.constant(column))
	}
	f.require(f.skip("]", ")"))
	return "[" + strings.Join(values, ", ") + "]"
}

// constant reads a value to compare the column with.
func (f *rowFilter) constant(column plan.Column) string {
	var value string
	if f.skip("(") {
		value = f.constant(column)
		f.require(f.skip(")"))
	} else {
		value = f.literal(column)
	}
	if f.skip("::") {
		cast := f.next()
		rounds := strings.Contains(value, ".") && (cast == "smallint" || cast == "integer" || cast == "bigint")
		f.require(!rounds && slices.Contains([]string{"text", "character varying", "uuid", "smallint", "integer", "bigint", "numeric"}, cast))
	}
	return value
}

func (f *rowFilter) literal(column plan.Column) string {
	token := f.next()
	text, quoted := strings.CutPrefix(token, "'")
	text = strings.ReplaceAll(strings.TrimSuffix(text, "'"), "''", "'")
	switch column.Type.Name {
	case "bool":
		f.require(token == "true" || token == "false")
	case "int2", "int4", "int8", "numeric":
		f.require(sqlNumber.MatchString(text))
	case "text", "varchar", "uuid":
		// How a backslash is printed depends on a setting.
		f.require(quoted && !column.LooseCollation && !strings.Contains(text, `\`))
		return strconv.Quote(text)
	default:
		f.failed = true
	}
	return text
}
