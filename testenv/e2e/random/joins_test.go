package random

import (
	"fmt"
	"slices"
	"strings"
)

// join pairs columns, or expressions, of an outer table with those of an inner one.
type join [][2]*column

// derived is an expression in a join. It has no kind, and in place of a type has SQL with @ for the table.
func derived(expression, sql string) *column { return &column{name: expression, typ: sql} }

// operand is the SQL for a column, or for what derived gave.
func (c *column) operand(alias string) string {
	if c.kind == nil {
		return "(" + strings.ReplaceAll(c.typ, "@", alias+".") + ")"
	}
	return c.in(alias)
}

func (d *drawing) join(outer, inner *table) join {
	up, down, parts := [2]*column{outer.up, inner.id}, [2]*column{outer.id, inner.up}, [2]*column{outer.part, inner.part}
	array := [2]*column{outer.refs, inner.id}
	if d.oneIn(4) {
		flagged, digits := derived("flag ? id : nil", "CASE WHEN @flag THEN @id END"), derived("string(n)", "@n::text")
		fails := derived("7 % n", "7 % nullif(@n, 0)")
		return pick(d.dice, join{{flagged, inner.up}}, join{{outer.up, flagged}}, join{array, {fails, inner.part}}, join{{outer.refs, flagged}},
			join{down, {outer.part, fails}}, join{{digits, derived("string(part)", "@part::text")}}, join{up, {digits, digits}},
			join{{derived("len(slug)", "length(@slug)"), derived("int(string(n))", "@n")}})
	}
	return pick(d.dice, join{up}, join{up}, join{up, parts}, join{down}, join{down, parts}, join{array}, join{parts, array},
		join{{outer.id, inner.id}}, join{{outer.n, inner.part}, up}, join{{outer.slug, inner.slug}})
}

func (j join) config() object {
	pairs := object{}
	for _, pair := range j {
		pairs[pair[0].name] = pair[1].name
	}
	return pairs
}

func (j join) sql(outer, inner string) string {
	return strings.Join(append(mapped(j, func(pair [2]*column) string {
		if pair[0].array {
			return fmt.Sprintf("%s = ANY(%s)", pair[1].operand(inner), pair[0].operand(outer))
		}
		return pair[1].operand(inner) + " = " + pair[0].operand(outer)
	}), "true"), " AND ")
}

func (j join) evaluated() bool {
	return slices.ContainsFunc(j, func(pair [2]*column) bool { return pair[0].kind == nil || pair[1].kind == nil })
}

func (j join) findsOne(t *table) bool {
	return t.key != nil && !slices.ContainsFunc(j, func(pair [2]*column) bool { return pair[0].array }) && !slices.ContainsFunc(t.key, func(c *column) bool {
		return !slices.ContainsFunc(j, func(pair [2]*column) bool { return pair[1] == c })
	})
}

// rowCondition may put one under a key of config. It gives the SQL for it, or true.
func (d *drawing) rowCondition(config object, key, alias string) string {
	if !d.oneIn(4) {
		return "true"
	}
	f := pick(d.dice, formula{"flag", "@flag"}, formula{"n > 0", "@n > 0"}, formula{`slug != "a"`, "@slug IS DISTINCT FROM 'a'"})
	config[key] = f.expression
	return strings.ReplaceAll(f.sql, "@", alias+".")
}

// rows draws how an embed is joined. It gives a FROM item, its order, and whether that is a list.
func (d *drawing) rows(outer, e *selection) (from, order string, list bool) {
	when := d.rowCondition(e.config, "when", outer.alias)
	if d.oneIn(5) {
		through := d.anyTable()
		in, out := d.join(outer.table, through), d.join(through, e.table)
		config := object{"table": through.String(), "join": in.config()}
		e.config["through"], e.config["join"] = config, out.config()
		return fmt.Sprintf("(SELECT x.*, link.n AS link_n FROM %s link JOIN %s x ON %s WHERE %s AND %s AND %s)", through, e.table, out.sql("link", "x"),
			in.sql(outer.alias, "link"), d.rowCondition(config, "where", "link"), when), e.keyOrder(), true
	}
	j := d.join(outer.table, e.table)
	if d.oneIn(15) {
		j = nil
	}
	e.config["join"] = j.config()
	first := fmt.Sprintf("FROM %s x WHERE %s AND %s", e.table, j.sql(outer.alias, "x"), when)
	if j != nil && e.key != nil && (j.findsOne(e.table) && d.oneIn(3) || d.oneIn(10)) {
		from, order = d.recurse(e, first, j.findsOne(e.table))
		return from, order, true
	}
	for _, pair := range j {
		if pair[0].array {
			e.array = &[2]string{pair[0].operand(outer.alias), pair[1].operand(e.alias)}
		}
	}
	return "(SELECT x.* " + first + ")", e.keyOrder(), !j.findsOne(e.table)
}

// copies adds a list from a table with no key to outer, and gives its config. It is sorted by
// all that it shows, so the order of the other columns does not matter.
func (d *drawing) copies(outer *selection, name string) object {
	e, limit := d.bare(pick(d.dice, d.keyless...)), "ALL"
	from, _, _ := d.rows(outer, e)
	e.config["pluck"], e.config["order_by"] = "n", []string{"n desc"}
	order := d.joinOrder(e, e.n.in(e.alias)+" DESC")
	if d.oneIn(2) {
		e.config["limit"], limit = 2, "2"
	}
	outer.laterals += fmt.Sprintf("\n\tCROSS JOIN LATERAL (SELECT to_jsonb(ARRAY(SELECT %s FROM %s %s WHERE %s ORDER BY %s LIMIT %s)) AS value OFFSET 0) %s",
		e.n.in(e.alias), from, e.alias, d.rowCondition(e.config, "where", e.alias), order, limit, name)
	outer.fields = append(outer.fields, field{name, name + ".value"})
	outer.offer(name, name+".value", true, true)
	return e.config
}

// recurse adds ancestors or descendants to the first rows.
func (d *drawing) recurse(e *selection, first string, oneRow bool) (from, order string) {
	step, order := join{{e.up, e.id}, {e.part, e.part}}[:len(e.key)], e.keyOrder()
	if d.oneIn(2) {
		step[0] = [2]*column{e.id, e.up}
	} else if oneRow {
		order = "cardinality(" + e.alias + ".seen)"
	}
	e.config["recurse"] = step.config()
	return fmt.Sprintf(`(WITH RECURSIVE path AS (
			SELECT x.*, ARRAY[(x.id, x.part)::text] AS seen %[2]s
			UNION ALL SELECT x.*, seen || (x.id, x.part)::text FROM path JOIN %[1]s x ON %[3]s WHERE (x.id, x.part)::text <> ALL(seen)
		) SELECT DISTINCT ON (id, part) * FROM path)`, e.table, first, step.sql("path", "x")), order
}

// joinOrder may put the order of an embed's join table, or of its array, before another.
func (d *drawing) joinOrder(e *selection, order string) string {
	direction := pick(d.dice, "", " desc")
	switch through, _ := e.config["through"].(object); {
	case through != nil && d.oneIn(2):
		through["order_by"] = "n" + direction
		return e.alias + ".link_n" + direction + ", " + order
	case e.array != nil && d.oneIn(2):
		terms, _ := e.config["order_by"].([]string)
		e.config["order_by"] = append([]string{"array" + direction}, terms...)
		return fmt.Sprintf("(SELECT min(place) FROM unnest(%s) WITH ORDINALITY AS elements (element, place) WHERE element = %s)%s, %s",
			e.array[0], e.array[1], direction, order)
	}
	return order
}
