package random

import (
	"fmt"
	"slices"
	"strings"
)

var exactTypes = []string{"smallint", "integer", "bigint", "counter", "numeric", "numeric(8,2)"}

// aggregate adds an embed that is one value to outer, and gives its config.
func (d *drawing) aggregate(outer *selection, name string) object {
	var e *selection
	var from string
	for e == nil || e.config["recurse"] != nil {
		e = d.bare(d.anyTable())
		from, _, _ = d.rows(outer, e)
	}
	if d.oneIn(2) {
		timed := func(f formula) bool { return strings.Contains(f.expression, "now()") }
		condition := pick(d.dice, slices.DeleteFunc(e.conditions, timed)...)
		e.config["where"], e.where = condition.expression, "("+condition.sql+")"
	}
	rows := fmt.Sprintf("FROM %s %s WHERE %s", from, e.alias, e.where)
	function, c := pick(d.dice, "count", "sum", "avg", "min", "max"), pick(d.dice, e.columns...)
	argument, small := pick(d.dice, formula{"n", e.n.in(e.alias)}, formula{"n * 2 + part", e.n.in(e.alias) + " * 2 + " + e.part.in(e.alias)}), true
	compares := function == "min" || function == "max"
	// Of texts that citext holds equal, SQL may give any.
	if compares && !c.unsorted && !c.array && c.typ != "citext" || slices.Contains(exactTypes, c.typ) {
		argument, small = formula{c.name, c.in(e.alias)}, false
	}
	e.config["aggregate"] = function + "(" + argument.expression + ")"
	query := fmt.Sprintf("SELECT %s(%s) %s", function, argument.sql, rows)
	switch {
	case function == "count":
		e.config["aggregate"], query, small = function, "SELECT count(*) "+rows, true
	case compares:
		// Postgres has no min for some types that it can sort.
		direction := map[string]string{"min": "ASC", "max": "DESC"}[function]
		query = fmt.Sprintf("SELECT %s %s ORDER BY 1 %s NULLS LAST LIMIT 1", argument.sql, rows, direction)
	}
	value := name + ".value"
	outer.laterals += fmt.Sprintf("\n\tCROSS JOIN LATERAL (SELECT (%s) AS value OFFSET 0) %s", query, name)
	outer.fields = append(outer.fields, field{name, "to_jsonb(" + value + ")"})
	if small {
		outer.conditions = append(outer.conditions, formula{name + " > 1", value + " > 1"})
		outer.values = append(outer.values, formula{"(" + name + " ?? 0) + 1", "coalesce(" + value + ", 0) + 1"})
	}
	return e.config
}
