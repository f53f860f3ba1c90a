package random

import (
	"fmt"
	"slices"
	"strings"
)

// This file draws each part of a definition together with the SQL that it means.

type object = map[string]any

// formula is an expression, and SQL with the same value.
type formula struct{ expression, sql string }

type field struct{ name, sql string }

// selection is what an index or an embed takes from a row of its table.
type selection struct {
	config object
	*table
	alias string
	// laterals join the embeds' values to the row.
	laterals, where string
	// array has the SQL of the one that it is joined from, and of what equals an element.
	array  *[2]string
	fields []field
	// conditions and values are what its expressions are drawn from.
	conditions, values []formula
}

func (s *selection) object() string {
	return "jsonb_build_object(" + commas(s.fields, func(f field) string { return literal(f.name) + ", " + f.sql }) + ")"
}

func (s *selection) json(c *column) string {
	if strings.HasPrefix(c.typ, "vector") {
		return "to_jsonb(" + c.in(s.alias) + "::real[])"
	}
	return "to_jsonb(" + c.in(s.alias) + ")"
}

func (s *selection) keyOrder() string {
	return commas(s.key, func(c *column) string { return c.in(s.alias) })
}

// bare has no fields yet, and the formulas about a row's own columns.
func (d *drawing) bare(t *table) *selection {
	s := &selection{config: object{"table": t.String(), "source": pick(d.dice, d.sources...)}, table: t, alias: d.name("r"), where: "true"}
	own := func(expression, sql string) formula {
		return formula{expression, strings.ReplaceAll(sql, "@", s.alias+".")}
	}
	s.conditions = []formula{
		own("n > 0", "@n > 0"), own("n != 3", "@n IS DISTINCT FROM 3"), own("flag", "@flag"), own("!flag || n == nil", "NOT @flag OR @n IS NULL"),
		own(`slug in ["a", "b", "c", "x|y"]`, "@slug IN ('a', 'b', 'c', 'x|y')"), own("len(body) > 5", "length(@body) > 5"),
		own("at <= now()", "@at <= now()"), own("at == nil || now() < at", "@at IS NULL OR now() < @at"),
	}
	s.values = []formula{
		own("n * 2 + part", "@n * 2 + @part"), own("n ?? -7", "coalesce(@n, -7)"), own("len(body)", "length(@body)"),
		own(`flag ? "yes" : "no"`, "CASE WHEN @flag THEN 'yes' ELSE 'no' END"), own(`slug + "!"`, "@slug || '!'"), own("n / 4", "@n / 4.0"),
		own("round(n / 8, 2)", "round(@n / 8.0, 2)"), own("sha256(slug)", "encode(sha256(convert_to(@slug, 'UTF8')), 'hex')"),
		own(`match(body, "[0-9]([a-f]+)")`, "substring(@body FROM '[0-9]([a-f]+)')"),
		own(`replaceAll(slug, "([a-c])", "<$1>")`, `regexp_replace(@slug, '([a-c])', '<\1>', 'g')`),
		own(`len(matchAll(slug, "[a-x]"))`, "length(regexp_replace(@slug, '[^a-x]', '', 'g'))"),
		own(`stripHTML("<p>a</p><b>&amp;" + slug + "</b>")`, `E'a\n&' || @slug`),
		own(`at > now() - duration("200ms")`, "coalesce(@at > now() - interval '200ms', false)"),
		own(`at + duration("100ms") < now() ? n : part`, "CASE WHEN @at + interval '100ms' < now() THEN @n ELSE @part END"),
	}
	return s
}

// selection renames every column if its fields may come to lie beside others.
func (d *drawing) selection(t *table, depth int, rename bool) *selection {
	s := d.bare(t)
	d.listColumns(s, rename)
	embeds := object{}
	for range d.IntN(depth + 1) {
		name := d.name("e")
		embeds[name] = d.embed(s, name, depth-1)
	}
	if len(embeds) > 0 {
		s.config["embed"] = embeds
	}
	// The last formulas are about embeds, and are the more telling.
	late := func(formulas []formula) formula { return formulas[max(d.IntN(len(formulas)), d.IntN(len(formulas)))] }
	if d.oneIn(2) {
		name, value := d.name("c"), late(s.values)
		s.config["computed"], s.fields = object{name: value.expression}, append(s.fields, field{name, "to_jsonb(" + value.sql + ")"})
		s.conditions = append(s.conditions, formula{name + " != nil", "(" + value.sql + ") IS NOT NULL"})
	}
	if d.oneIn(3) {
		condition := late(s.conditions)
		s.config["where"], s.where = condition.expression, "("+condition.sql+")"
	}
	if len(s.fields) > 1 && d.oneIn(4) {
		i := d.IntN(len(s.fields))
		s.config["exclude"] = []string{s.fields[i].name}
		s.fields = slices.Delete(s.fields, i, i+1)
	}
	if !rename && d.oneIn(5) {
		d.spread(s)
	}
	return s
}

// spread adds a field through an object, whose other key loses a clash.
func (d *drawing) spread(s *selection) {
	name, key := d.name("c"), d.name("k")
	made := fmt.Sprintf("{%s: n, %q: 0}", key, pick(d.dice, s.fields...).name)
	if d.oneIn(2) {
		made = "fromJSON(toJSON(" + made + "))"
	}
	if s.config["computed"] == nil {
		s.config["computed"] = object{}
	}
	s.config["computed"].(object)[name], s.config["spread"] = made, []string{name}
	s.fields = append(s.fields, field{key, s.json(s.n)})
}

// mapRanges has the range columns among the fields sent as objects.
func (s *selection) mapRanges() {
	properties := object{}
	for i, f := range s.fields {
		for _, c := range s.columns {
			if strings.HasSuffix(c.typ, "range") && f.sql == s.json(c) {
				properties[f.name], s.config["mappings"] = object{"type": "double_range"}, object{"properties": properties}
				s.fields[i].sql = strings.ReplaceAll(`CASE WHEN NOT isempty(@) THEN jsonb_strip_nulls(jsonb_build_object(
					CASE WHEN lower_inc(@) THEN 'gte' ELSE 'gt' END, lower(@), CASE WHEN upper_inc(@) THEN 'lte' ELSE 'lt' END, upper(@))) END`, "@", c.in(s.alias))
			}
		}
	}
}

func (d *drawing) listColumns(s *selection, rename bool) {
	all, listed := !rename && d.oneIn(5), []any{}
	for _, c := range s.columns {
		name := c.name
		switch {
		case all:
		case !d.oneIn(3) && c != s.id:
			continue
		case rename || d.oneIn(5):
			name = d.name("f")
			listed = append(listed, object{name: c.name})
		default:
			listed = append(listed, name)
		}
		s.fields = append(s.fields, field{name, s.json(c)})
	}
	if s.config["columns"] = listed; all {
		s.config["columns"] = "all"
	}
}

// embed adds an embed to outer, and gives its config.
func (d *drawing) embed(outer *selection, name string, depth int) object {
	if d.oneIn(3) {
		return d.aggregate(outer, name)
	}
	if d.keyless != nil && d.oneIn(4) {
		return d.copies(outer, name)
	}
	flatten := d.oneIn(5)
	e := d.selection(pick(d.dice, d.tables...), depth, flatten)
	from, order, list := d.rows(outer, e)
	if c := pick(d.dice, e.columns...); !c.unsorted && !c.array && d.oneIn(2) {
		direction := pick(d.dice, "", " desc", " asc nulls first", " DESC NULLS LAST")
		e.config["order_by"], order = []string{c.name + direction}, c.in(e.alias)+direction+", "+e.keyOrder()
	}
	order = d.joinOrder(e, order)
	if list && (flatten || d.oneIn(6)) {
		e.config["as"], list = "object", false
	} else if !list && !flatten && d.oneIn(6) {
		e.config["as"], list = "list", true
	}
	item, limit, value := e.object(), "ALL", name+".value"
	if list && d.oneIn(3) {
		e.config["limit"] = 1 + d.IntN(3)
		limit = fmt.Sprint(e.config["limit"])
	}
	if plucked := pick(d.dice, e.fields...); !flatten && e.config["spread"] == nil && d.oneIn(3) {
		if e.config["exclude"] == nil && d.oneIn(2) {
			plucked = field{"n", e.json(e.n)}
		}
		e.config["pluck"], item = plucked.name, plucked.sql
	}

	rows := fmt.Sprintf("SELECT %s FROM %s %s %s WHERE %s ORDER BY %s", item, from, e.alias, e.laterals, e.where, order)
	if list {
		outer.laterals += fmt.Sprintf("\n\tCROSS JOIN LATERAL (SELECT to_jsonb(ARRAY(%s LIMIT %s)) AS value OFFSET 0) %s", rows, limit, name)
	} else {
		outer.laterals += fmt.Sprintf("\n\tCROSS JOIN LATERAL (SELECT nullif((%s LIMIT 1), 'null') AS value OFFSET 0) %s", rows, name)
	}
	if flatten {
		e.config["flatten"] = true
		for _, f := range e.fields {
			outer.fields = append(outer.fields, field{f.name, value + " -> " + literal(f.name)})
		}
		return e.config
	}
	outer.fields = append(outer.fields, field{name, value})
	outer.offer(name, value, list, e.config["pluck"] == "n")
	return e.config
}

// offer adds the formulas that can be written about an embed.
func (s *selection) offer(name, value string, list, numbers bool) {
	if !list {
		s.conditions = append(s.conditions, formula{name + " != nil", value + " IS NOT NULL"})
		s.values = append(s.values, formula{name + " == nil", value + " IS NULL"})
		return
	}
	length := "jsonb_array_length(" + value + ")"
	s.conditions, s.values = append(s.conditions, formula{"len(" + name + ") > 0", length + " > 0"}), append(s.values, formula{"len(" + name + ")", length})
	if numbers {
		over := func(aggregate string) string {
			return fmt.Sprintf("(SELECT %s FROM jsonb_array_elements_text(%s) AS numbers (number))", aggregate, value)
		}
		s.conditions = append(s.conditions, formula{"any(" + name + ", # > 1)", over("bool_or(number::int > 1)")})
		s.values = append(s.values, formula{"min(" + name + ")", over("min(number::int)")}, formula{"sum(" + name + ")", over("coalesce(sum(number::int), 0)")})
	}
}
