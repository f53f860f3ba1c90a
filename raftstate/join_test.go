package raftstate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// This file draws definitions, and gives their documents by nested loops that
// share nothing with plan or assembler.

// simJoin pairs columns of the enclosing table with columns of the joined one.
type simJoin [][2]string

func (j simJoin) holds(outer, inner simRow) bool {
	return !slices.ContainsFunc(j, func(pair [2]string) bool {
		values, isArray := outer[pair[0]].([]any)
		if !isArray {
			values = []any{outer[pair[0]]}
		}
		return inner[pair[1]] == nil || !slices.Contains(values, inner[pair[1]])
	})
}

func (j simJoin) findsOne(t *simTable) bool {
	joined := func(column string) bool {
		return slices.ContainsFunc(j, func(pair [2]string) bool { return pair[1] == column && pair[0] != "refs" })
	}
	return !slices.ContainsFunc(t.key, func(column string) bool { return !joined(column) })
}

func (j simJoin) pairs() (pairs []plan.Pair) {
	for _, pair := range j {
		pairs = append(pairs, plan.Pair{From: plan.Word{Text: pair[0]}, To: plan.Word{Text: pair[1]}})
	}
	return pairs
}

// simSelection is the root of an index, or an embed.
type simSelection struct {
	table   *simTable
	columns []string
	embeds  []*simSelection
	// aboveOne names a column that must be above 1, and needsFirst says that the
	// first embed must have a row.
	aboveOne   string
	needsFirst bool

	join, toThrough, recurse simJoin
	through                  *simTable
	descendingBy             string
	limit                    int
	list                     bool
	// function, if set, makes the embed one value of the column of.
	function plan.Function
	of       string
}

type simIndex struct {
	*simSelection
	name    string
	id      []string
	routing string
	urgent  bool
}

func (d dice) join() simJoin {
	return pick(d,
		simJoin{{"a", "id"}}, simJoin{{"a", "id"}}, simJoin{{"id", "a"}}, simJoin{{"id", "id"}}, simJoin{{"b", "a"}},
		simJoin{{"refs", "id"}}, simJoin{{"slug", "slug"}}, simJoin{{"b", "id"}, {"part", "part"}},
	)
}

func (d dice) selection(tables []*simTable, t *simTable, depth int) *simSelection {
	s := &simSelection{table: t}
	for _, column := range simColumns[:len(simColumns)-1] {
		if d.oneIn(3) || column == "body" && d.oneIn(2) {
			s.columns = append(s.columns, column)
		}
	}
	for range d.IntN(depth + 1) {
		s.embeds = append(s.embeds, d.embed(tables, depth-1))
	}
	if d.oneIn(4) {
		s.aboveOne = pick(d, "a", "b")
	} else if s.embeds != nil && d.oneIn(4) {
		s.needsFirst = true
	}
	return s
}

func (d dice) embed(tables []*simTable, depth int) *simSelection {
	e := d.selection(tables, pick(d, tables...), depth)
	e.join = d.join()
	if d.oneIn(3) {
		return d.aggregate(tables, e)
	}
	e.list = !e.join.findsOne(e.table)
	switch parent := (simJoin{{"b", "id"}, {"part", "part"}})[:len(e.table.key)]; {
	case d.oneIn(5):
		e.through, e.toThrough, e.list = pick(d, tables...), d.join(), true
	case !e.list && d.oneIn(3):
		e.recurse, e.list = parent, true
	}
	if e.list && d.oneIn(3) {
		e.descendingBy = pick(d, "a", "b")
	}
	if e.list && d.oneIn(3) {
		e.limit = 1 + d.IntN(2)
	}
	return e
}

func (d dice) aggregate(tables []*simTable, like *simSelection) *simSelection {
	e := &simSelection{table: like.table, join: like.join, aboveOne: like.aboveOne, function: pick(d, plan.Count, plan.Sum, plan.Min, plan.Max)}
	if e.function != plan.Count {
		e.of = pick(d, "a", "b")
		e.columns = []string{e.of}
	}
	if d.oneIn(2) {
		e.through, e.toThrough = pick(d, tables...), d.join()
	}
	return e
}

// total gives an aggregate's value as its one item, or no item for NULL.
func (s *simSelection) total(items []any) []any {
	var numbers []int
	sum := 0
	for _, item := range items {
		if number, is := item.(map[string]any)[s.of].(int); is {
			numbers, sum = append(numbers, number), sum+number
		}
	}
	switch {
	case s.function == plan.Count:
		return []any{len(items)}
	case numbers == nil:
		return nil
	case s.function == plan.Min:
		return []any{slices.Min(numbers)}
	case s.function == plan.Max:
		return []any{slices.Max(numbers)}
	}
	return []any{sum}
}

func (d dice) index(name string, tables []*simTable) *simIndex {
	root := pick(d, tables...)
	return &simIndex{
		simSelection: d.selection(tables, root, 2+d.IntN(4)/3), name: name, urgent: d.oneIn(2),
		id: pick(d, root.key, root.key, []string{"slug"}, []string{"a", "part"}), routing: pick(d, "", "", "b", "slug"),
	}
}

func embedName(i int) string { return fmt.Sprint("e", i) }

func (t *simTable) ref() (plan.Word, plan.TableRef) {
	return plan.Word{Text: t.source.name}, plan.TableRef{TableName: plan.TableName{Name: t.Name}}
}

func (s *simSelection) definition() (selection plan.Selection) {
	selection.Source, selection.Table = s.table.ref()
	for _, column := range s.columns {
		selection.Columns = append(selection.Columns, plan.ColumnRef{Column: plan.Word{Text: column}})
	}
	switch {
	case s.aboveOne != "":
		selection.Where.Text = s.aboveOne + " > 1"
	case s.needsFirst && s.embeds[0].list:
		selection.Where.Text = "len(e0) > 0"
	case s.needsFirst:
		selection.Where.Text = "e0 != nil"
	}
	for i, e := range s.embeds {
		embed := &plan.Embed{Name: embedName(i), Selection: e.definition(), Join: e.join.pairs(), Recurse: e.recurse.pairs(), Limit: e.limit}
		if e.through != nil {
			embed.Through = &plan.Through{Join: e.toThrough.pairs()}
			embed.Through.Source, embed.Through.Table = e.through.ref()
		}
		if e.function != "" {
			embed.Columns, embed.Aggregate = nil, &plan.Call{Function: e.function, Argument: plan.Word{Text: e.of}}
		}
		if e.descendingBy != "" {
			embed.OrderBy = []plan.Term{{Column: plan.Word{Text: e.descendingBy}, Descending: true}}
		}
		selection.Embeds = append(selection.Embeds, embed)
	}
	return selection
}

func (x *simIndex) definition() *plan.Definition {
	definition := &plan.Definition{Name: x.name, Selection: x.simSelection.definition(), Routing: plan.Word{Text: x.routing}}
	for _, column := range x.id {
		definition.ID = append(definition.ID, plan.Word{Text: column})
	}
	if x.urgent && x.embeds != nil {
		definition.Urgent = []plan.Word{{Text: embedName(0)}}
	}
	return definition
}

// object gives nil for a row that the filter leaves out.
func (s *simSelection) object(db snapshot, row simRow) map[string]any {
	if number, _ := row[s.aboveOne].(int); s.aboveOne != "" && number <= 1 {
		return nil
	}
	object := map[string]any{}
	for _, column := range s.columns {
		object[column] = row[column]
	}
	for i, e := range s.embeds {
		items := e.items(db, row)
		if e.function != "" {
			items = e.total(items)
		}
		if i == 0 && s.needsFirst && len(items) == 0 {
			return nil
		}
		if object[embedName(i)] = items; !e.list {
			object[embedName(i)] = append(items, nil)[0]
		}
	}
	return object
}

func (s *simSelection) items(db snapshot, outer simRow) []any {
	matches := func(t *simTable, join simJoin, outer simRow) []simRow {
		return slices.DeleteFunc(db.rows(t), func(inner simRow) bool { return !join.holds(outer, inner) })
	}
	links := []simRow{outer}
	if s.through != nil {
		links = matches(s.through, s.toThrough, outer)
	}
	var rows []simRow
	for _, link := range links {
		rows = append(rows, matches(s.table, s.join, link)...)
	}
	for i := 0; s.recurse != nil && i < len(rows); i++ {
		for _, parent := range matches(s.table, s.recurse, rows[i]) {
			if !slices.ContainsFunc(rows, func(row simRow) bool { return s.table.keyOf(row) == s.table.keyOf(parent) }) {
				rows = append(rows, parent)
			}
		}
	}
	if s.recurse == nil || s.descendingBy != "" {
		slices.SortFunc(rows, func(x, y simRow) int {
			first, _ := x[s.descendingBy].(int)
			second, _ := y[s.descendingBy].(int)
			return cmp.Or(second-first, cmp.Compare(s.table.keyOf(x), s.table.keyOf(y)))
		})
	}
	items := []any{}
	for _, row := range rows {
		if object := s.object(db, row); object != nil && (s.limit == 0 || len(items) < s.limit) {
			items = append(items, object)
		}
	}
	return items
}

// found is a document as a search finds it, with its keys sorted.
type found struct{ routing, body string }

// outcome is what an index should come to.
type outcome struct {
	documents map[model.DocumentID]found
	// notes counts the rows that have no id, and the ids that rows share.
	notes [noteKinds]int64
}

func (x *simIndex) outcome(db snapshot) outcome {
	want, holders := outcome{documents: map[model.DocumentID]found{}}, map[model.DocumentID]int{}
	for _, row := range db.rows(x.table) {
		object := x.object(db, row)
		var parts []string
		for _, column := range x.id {
			if row[column] != nil {
				parts = append(parts, fmt.Sprint(row[column]))
			}
		}
		if object == nil {
			continue
		} else if len(parts) < len(x.id) {
			want.notes[Rejected]++
			continue
		}
		id := model.DocumentID(strings.Join(parts, "|"))
		if holders[id]++; holders[id] == 1 {
			want.documents[id] = found{routing: fmt.Sprint(cmp.Or(row[x.routing], "")), body: string(mustJSON(object))}
		} else if holders[id] == 2 {
			want.notes[Shared]++
		}
	}
	return want
}

// columnSet has the columns in use of each table.
type columnSet map[*simTable]map[model.ColumnNum]bool

func (c columnSet) add(t *simTable, columns ...string) {
	if c[t] == nil {
		c[t] = map[model.ColumnNum]bool{}
	}
	for _, column := range slices.Concat(columns, t.key) {
		if column != "" {
			c[t][columnNum(column)] = true
		}
	}
}

func (c columnSet) of(t *simTable) []model.ColumnNum { return slices.Sorted(maps.Keys(c[t])) }

func (c columnSet) addJoin(outer, inner *simTable, join simJoin) {
	for _, pair := range join {
		c.add(outer, pair[0])
		c.add(inner, pair[1])
	}
}

func (c columnSet) addSelection(s *simSelection) {
	c.add(s.table, slices.Concat(s.columns, []string{s.aboveOne, s.descendingBy})...)
	for _, e := range s.embeds {
		c.addJoin(s.table, e.through, e.toThrough)
		c.addJoin(cmp.Or(e.through, s.table), e.table, e.join)
		c.addJoin(e.table, e.table, e.recurse)
		c.addSelection(e)
	}
}

func (c columnSet) addIndex(x *simIndex) {
	c.add(x.table, slices.Concat(x.id, []string{x.routing})...)
	c.addSelection(x.simSelection)
}
