package random

import (
	"fmt"
	"slices"
	"strings"
)

// address is the part of a definition that only a new generation can change.
type address struct {
	root *table
	// id is empty for the primary key, or for the template.
	id       []*column
	template bool
	routing  *column
	// routingTemplate has part follow the routing column.
	routingTemplate bool
	shards          int
}

func (d *drawing) address() address {
	t := pick(d.dice, d.tables...)
	a := address{root: t, template: d.oneIn(5), shards: 1 + d.IntN(3)}
	switch {
	case a.template || d.oneIn(2):
	case d.redefines:
		// A row with no id is a reject, and new rejects fail a validation.
		a.id = pick(d.dice, []*column{t.id}, []*column{t.part}, []*column{t.part, t.id})
	default:
		a.id = pick(d.dice, []*column{t.slug}, []*column{t.slug, t.n}, []*column{t.up, t.id})
	}
	if d.oneIn(2) {
		a.routing, a.routingTemplate = pick(d.dice, t.part, t.n, t.slug, t.up), d.oneIn(3)
	}
	return a
}

// idSQL gives the id of the row with an alias.
func (a address) idSQL(alias string) string {
	text := func(c *column) string { return c.in(alias) + "::text" }
	escaped := func(c *column) string { return `replace(replace(` + text(c) + `, '\', '\\'), '|', '\|')` }
	columns := a.id
	if columns == nil {
		columns = a.root.key
	}
	switch {
	case a.template:
		return fmt.Sprintf("'p_' || %s || %s", text(a.root.id), text(a.root.part))
	case len(columns) == 1:
		return text(columns[0])
	}
	return strings.Join(mapped(columns, escaped), " || '|' || ")
}

// index is a definition, and a query that gives each document's id, doc and routing.
type index struct {
	address
	config object
	query  string
}

func (d *drawing) index(a address) index {
	s := d.selection(a.root, 2+d.IntN(3)/2, false)
	if len(a.root.key) == 1 && d.oneIn(5) {
		s = d.queried(a.root)
	}
	s.config["settings"] = object{"number_of_shards": a.shards, "number_of_replicas": 0}
	if a.template {
		s.config["id"] = "p_{id}{part}"
	} else if a.id != nil {
		s.config["id"] = mapped(a.id, func(c *column) string { return c.name })
	}
	routing := "''"
	if a.routing != nil {
		s.config["routing"], routing = a.routing.name, "coalesce("+a.routing.in(s.alias)+"::text, '')"
	}
	if a.routing != nil && a.routingTemplate {
		s.config["routing"] = "r_{" + a.routing.name + "}/{part}"
		routing = fmt.Sprintf("coalesce('r_' || %s::text || '/' || %s, '')", a.routing.in(s.alias), a.root.part.in(s.alias))
	}
	if !d.oneIn(3) {
		s.mapRanges()
	}
	if d.oneIn(3) {
		s.config["deletes"] = "tombstone"
	}
	// Of rows that share an id, the lowest key wins.
	return index{a, s.config, fmt.Sprintf(`SELECT DISTINCT ON (1) %[1]s AS id, %[2]s AS doc, %[3]s AS routing FROM %[4]s %[5]s %[6]s
		WHERE %[7]s AND %[1]s <> '' ORDER BY 1, %[8]s`, a.idSQL(s.alias), s.object(), routing, s.table, s.alias, s.laterals, s.where, s.keyOrder())}
}

// queried draws documents that SQL defines: a row, and sums over two levels of watched tables.
func (d *drawing) queried(t *table) *selection {
	child, grandchild := d.anyTable(), d.anyTable()
	down, further := d.join(t, child), d.join(child, grandchild)
	watched := object{"table": grandchild.String(), "join": further.config(), "columns": []string{"n"}}
	watch := object{"table": child.String(), "join": down.config(), "watch": object{"grandchild": watched}}
	joined := down.sql("r", "c") + " AND " + d.rowCondition(watch, "when", "r")
	s := &selection{table: t, alias: "r", where: pick(d.dice, "true", "r.n > 0")}
	s.fields = []field{
		{"id", "r.id"}, {"body", "r.body"},
		{"children", fmt.Sprintf("(SELECT count(c.flag) FROM %s c WHERE %s)", child, joined)},
		{"total", fmt.Sprintf("(SELECT sum(g.n)::bigint FROM %s c JOIN %s g ON %s WHERE %s)", child, grandchild, further.sql("c", "g"), joined)},
	}
	// A join by an expression, or with when, is taken on trust, for one use of its table.
	if down.evaluated() || watch["when"] != nil {
		s.fields = slices.Delete(s.fields, 2, 3)
	}
	s.config = object{
		"table": t.String(), "source": pick(d.dice, d.sources...),
		"query": fmt.Sprintf("SELECT %s FROM %s r WHERE r.id = ANY($1) AND %s", commas(s.fields, func(f field) string { return f.sql + " AS " + f.name }), t, s.where),
		"watch": object{"child": watch},
	}
	return s
}
