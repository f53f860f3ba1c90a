package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"waldex/decoder"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// statement joins seeds to a table. A seed is the number of its owner and the text
// of the values that it joins by. Each result row starts with its owner's number.
type statement struct {
	// hops are two where a join table lies between.
	hops []hop
	// search, if set, turns legs into those to the keys of their rows.
	search *search
	// placed is set if a seed ends in the place of its leg, which a term of the order that is no column stands for.
	placed bool
	// ranks has each row end in its rank under the order.
	ranks bool
	// climb leads from the rows that were found to their ancestors or descendants.
	climb *hop
	// order is empty for that of the table's identity, or for upwards in a climb.
	order []plan.SortKey
	// anyOrder is set where an owner has one row at most, or its rows are tallied.
	anyOrder bool
	// limit is the most rows for each owner, or 0.
	limit    int
	selected []string
	// total, if set, is an aggregate to select for each owner in place of its rows.
	total string
	// decoded has the columns, by their places, whose text is to be turned into JSON here.
	decoded map[int]plan.Column
}

// hop equates the values of some columns of one table with columns of another.
type hop struct {
	from, to *plan.Table
	edge     plan.Edge
	// probed is set if the values are worked out here, and an array is sent as its elements.
	probed bool
}

// startType is that of one of the values that the hop starts from, or of its elements.
func (h hop) startType(i int) *plan.Type {
	start := h.edge.From.Columns[i]
	of := start.Type
	if start.Expression == nil {
		of = h.from.Column(start.Num).Type
	}
	if start.Elements {
		return of.Element
	}
	return of
}

func (s *statement) table() *plan.Table { return s.hops[len(s.hops)-1].to }

// text has a column selected as Postgres text, and gives its place in a row.
func (s *statement) text(num model.ColumnNum) int { return s.selects(columnOf("t", s.table(), num)) }

// json has a column selected as a document holds it, and gives its place in a row.
func (s *statement) json(num model.ColumnNum) int {
	name, of := columnOf("t", s.table(), num), s.table().Column(num).Type
	element := of
	if of.Class == plan.Array {
		element = of.Element
	}
	switch {
	case of.Class == plan.Integer:
		return s.selects(name)
	case of.Contains(beyondJSONB):
		place := s.selects("(" + name + ")") // apart from the same column as text
		if s.decoded == nil {
			s.decoded = map[int]plan.Column{}
		}
		s.decoded[place] = *s.table().Column(num)
		return place
	case element.Class == plan.Vector:
		return s.selects(`replace(to_jsonb(` + name + `)::text, '"', '')::jsonb`)
	// These stay text although they may have a cast to json.
	case of.Class == plan.Other:
		return s.selects(fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN to_jsonb(concat(%[1]s)) END", name))
	case element.Name == "geometry":
		return s.selects("to_jsonb(" + name + "::text[])")
	}
	return s.selects("to_jsonb(" + name + ")")
}

// beyondJSONB reports whether to_jsonb fails on some values of a type, or gives them otherwise than documents do.
func beyondJSONB(t *plan.Type) bool {
	return t.Name == "json" || t.Spatial != nil || t.ExtraDecimals != 0
}

// decode puts JSON in the cells that hold the text of decoded columns.
func (s *statement) decode(page [][][]byte) error {
	for place, column := range s.decoded {
		tuples := decoder.NewTuples([]plan.Column{column})
		for _, cells := range page {
			value := tuples.Row(cells[place : place+1]).Get(column.Num)
			if _, unusable := value.Unusable(); unusable {
				return replication.ErrBadValue
			}
			cells[place] = slices.Clone(value)
		}
	}
	return nil
}

func (s *statement) selects(expression string) int {
	if !slices.Contains(s.selected, expression) {
		s.selected = append(s.selected, expression)
	}
	return 1 + slices.Index(s.selected, expression)
}

func columnOf(alias string, table *plan.Table, num model.ColumnNum) string {
	return pgx.Identifier{alias, table.Column(num).Name}.Sanitize()
}

func columnsOf(alias string, table *plan.Table, nums []model.ColumnNum) (names []string) {
	for _, num := range nums {
		names = append(names, columnOf(alias, table, num))
	}
	return names
}

func nameOf(table *plan.Table) string { return pgx.Identifier{table.Schema, table.Name}.Sanitize() }

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func list(items ...[]string) string { return strings.Join(slices.Concat(items...), ", ") }

func numsOf(lookup plan.Lookup) (nums []model.ColumnNum) {
	for _, column := range lookup.Columns {
		nums = append(nums, column.Num)
	}
	return nums
}

func (s *statement) sql(r *replication.Reading) string {
	width := len(s.hops[0].edge.From.Columns)
	arrays, names := []string{"$1::int[]"}, numbered("v", width)
	for i := range width {
		arrays = append(arrays, fmt.Sprintf("$%d::text[]", i+2))
	}
	if s.placed {
		arrays, names = append(arrays, fmt.Sprintf("$%d::int[]", width+2)), append(names, "place")
	}
	from := fmt.Sprintf("unnest(%s) AS seed(%s)", list(arrays), list([]string{"owner"}, names))
	values := numbered("seed.v", width)
	if len(s.hops) == 2 {
		from += s.hops[0].join(r, values, "link")
		values = columnsOf("link", s.hops[1].from, numsOf(s.hops[1].edge.From))
	}
	from += s.hops[len(s.hops)-1].join(r, values, "t")
	if s.climb != nil {
		from = s.ancestors(r, from)
	}
	if s.total != "" {
		return fmt.Sprintf("SELECT seed.owner, %s FROM %s GROUP BY seed.owner", s.total, from)
	}
	if s.ranks {
		return fmt.Sprintf("SELECT %s, dense_rank() OVER (ORDER BY %s) FROM %s", list([]string{"seed.owner"}, s.selected), s.terms(r), from)
	}
	if s.limit == 0 {
		return fmt.Sprintf("SELECT %s FROM %s ORDER BY seed.owner, %s", list([]string{"seed.owner"}, s.selected), from, s.terms(r))
	}
	results := list(numbered("c", 1+len(s.selected)))
	return fmt.Sprintf("SELECT %s FROM (SELECT %s, row_number() OVER (PARTITION BY seed.owner ORDER BY %s) FROM %s) "+
		"AS ranked(%[1]s, place) WHERE place <= %[5]d ORDER BY c0, place", results, list([]string{"seed.owner"}, s.selected), s.terms(r), from, s.limit)
}

// join gives the clauses that lead from the values to the hop's table.
func (h hop) join(r *replication.Reading, values []string, alias string) (clauses string) {
	equal := []string{"true"}
	for i, start := range h.edge.From.Columns {
		end := h.edge.To.Columns[i].Num
		from, to := h.startType(i), h.to.Column(end).Type
		column, value, brackets := columnOf(alias, h.to, end), values[i], ""
		if start.Elements && !h.probed {
			brackets = "[]"
		}
		// The value may be of another database, so its type is named by what this one has.
		cast := from.Name
		switch {
		case start.Cast.ToDouble():
			cast = "float8"
		case from.Class == plan.Integer:
			cast = "int8"
		case from.Name == to.Name && end != placeColumn:
			cast = r.TypeOf(h.to, end)
		case from.Name == "citext":
			cast = "text"
		}
		if to.Class == plan.Enum { // A domain over an enum has no = of its own.
			column, value = column+"::"+cast, value+"::text"+brackets
		}
		if value += "::" + cast + brackets; brackets != "" {
			clauses += fmt.Sprintf(" CROSS JOIN LATERAL (SELECT DISTINCT unnest(%s)) AS %s_array(element)", value, alias)
			value = alias + "_array.element"
		}
		equal = append(equal, column+" = "+value)
	}
	return fmt.Sprintf("%s JOIN %s AS %s ON %s", clauses, nameOf(h.to), alias, strings.Join(equal, " AND "))
}

// ancestors widens a FROM list to each row above or below those that it finds, once for each owner.
func (s *statement) ancestors(r *replication.Reading, first string) string {
	table, upward := s.table(), numsOf(s.climb.edge.From)
	keys := numbered("k", len(table.Identity))
	carried := list(columnsOf("t", table, table.Identity), columnsOf("t", table, upward))
	back := lookupBy(table, table.Identity).join(r, numbered("seed.k", len(keys)), "t")
	return fmt.Sprintf(`(WITH RECURSIVE path(owner, depth, %s) AS (
			SELECT seed.owner, 1, %s FROM %s
			UNION ALL SELECT path.owner, path.depth + 1, %[2]s FROM path%[4]s WHERE path.depth <= %[5]d
		) CYCLE %[6]s SET repeated USING visited
		SELECT owner, min(depth) AS depth, %[6]s FROM path GROUP BY owner, %[6]s) AS seed%[7]s`,
		list(keys, numbered("up", len(upward))), carried, first,
		s.climb.join(r, numbered("path.up", len(upward)), "t"), plan.MaxRecursion, list(keys), back)
}

// lookupBy finds a table's rows by the text of their own columns.
func lookupBy(table *plan.Table, columns []model.ColumnNum) hop {
	var by plan.Lookup
	for _, num := range columns {
		by.Columns = append(by.Columns, plan.KeyColumn{Num: num})
	}
	return hop{from: table, to: table, edge: plan.Edge{From: by, To: by}}
}

// terms order text by its bytes in UTF-8, whatever the column's collation.
func (s *statement) terms(r *replication.Reading) string {
	if s.anyOrder || len(s.order) == 0 && s.table().Keyless {
		return "1"
	}
	order := s.order
	if len(order) == 0 && s.climb != nil {
		return "seed.depth"
	} else if len(order) == 0 {
		for _, num := range s.table().Identity {
			order = append(order, plan.SortKey{Column: num})
		}
	}
	var terms []string
	for _, key := range order {
		term := "seed.place"
		if key.In == "" {
			term = s.sortedBy(r, key)
		}
		if key.Descending {
			term += " DESC"
		}
		if key.NullsFirst {
			terms = append(terms, term+" NULLS FIRST")
		} else {
			terms = append(terms, term+" NULLS LAST")
		}
	}
	return list(terms)
}

func (s *statement) sortedBy(r *replication.Reading, key plan.SortKey) string {
	name, of := columnOf("t", s.table(), key.Column), s.table().Column(key.Column).Type
	switch {
	case key.Kind == model.TextKey && of.KeyKind() != model.TextKey: // A cast would drop the padding.
		return r.InByteOrder("concat(" + name + ")")
	case of.KeyKind() == model.FoldedKey:
		return r.InByteOrder("lower(" + name + `::text COLLATE "default")`)
	case of.Class == plan.Text || of.Class == plan.Other:
		return r.InByteOrder(name + "::text")
	}
	return name
}
