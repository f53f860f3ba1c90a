package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"waldex/internal/expression"
	"waldex/internal/model"
)

// attach adds the edges of an embed or a watch, and gives that of its own table.
func (s *site) attach(noun string, embed *Embed, node *Node) (*site, error) {
	path, source := s.path+": "+noun+" "+Show(embed.Name), embed.Source.or(s.table.ID.Source)
	first := model.Edge(len(s.index.Edges))
	if s.edge == model.RootEdge {
		s.firstEdges[embed.Name] = first
	}
	parent := s.under(path)
	var taken []link
	if through := embed.Through; through != nil {
		joinTable, err := s.addEdge(path, through.Source.or(source), through.Table)
		if err != nil {
			return nil, err
		}
		joinTable.where, joinTable.through = through.Where, true
		if taken, err = joinTable.joinThrough(parent, embed, node); err != nil {
			return nil, err
		}
		parent = joinTable
	}
	own, err := s.addEdge(path, source, embed.Table)
	if err != nil {
		return nil, err
	}
	own.at, own.where, node.Edge = embed.At, embed.Where, own.edge
	if embed.Unjoined {
		own.joinAll(parent, !embed.When.IsZero() || embed.Aggregate != nil)
	} else if err := own.joinOwn(parent, embed, taken); err != nil {
		return nil, err
	}
	if !embed.When.IsZero() {
		if s.index.Edges[first].From.When, err = s.under(path).rowCondition("when", embed.When); err != nil {
			return nil, err
		}
	}
	if len(embed.Recurse) > 0 {
		err = own.recurse(embed, node)
	}
	return own, err
}

// under gives the same edge, with the errors of another path.
func (s *site) under(path string) *site {
	same := *s
	same.path = path
	return &same
}

func (s *site) joinOwn(parent *site, embed *Embed, taken []link) error {
	links, err := s.join(parent, embed.Join, taken, func(pairs string) string { return "join: " + pairs })
	if err != nil || embed.Join == nil {
		return err
	}
	return s.refuseIfNew(s.polymorphic(parent, links, embed))
}

// joinThrough hangs a join table from its parent.
func (s *site) joinThrough(parent *site, embed *Embed, node *Node) ([]link, error) {
	through := embed.Through
	links, err := s.join(parent, through.Join, nil, func(pairs string) string {
		return fmt.Sprintf("through: {table: %s, join: %s}", Show(through.Table.String()), pairs)
	})
	if err == nil && through.Join != nil {
		err = s.refuseIfNew(s.polymorphic(parent, links, embed))
	}
	if err == nil && !through.Where.IsZero() {
		compile := expression.CompileWithClock
		if embed.Aggregate != nil {
			compile = expression.Compile
		}
		node.ThroughWhere, err = s.compileCondition("through: where", through.Where, compile)
	}
	if err != nil {
		return nil, err
	}
	node.Through = s.edge
	return links, s.orderThrough(node, through.OrderBy)
}

// joinAll gives every row of the parent all rows here. Where the store is to keep
// an index of one end, both have the same constant as their key.
func (s *site) joinAll(parent *site, indexed bool) {
	edge := &s.index.Edges[s.edge]
	edge.Parent, edge.From, edge.To = parent.edge, Lookup{Table: parent.table.ID}, Lookup{Table: s.table.ID}
	if indexed {
		constant := KeyColumn{Kind: model.NumberKey, Expression: &RowExpression{Source: "0"}, Type: expressionTypes[expression.IntKind]}
		edge.From.Columns, edge.To.Columns = []KeyColumn{constant}, []KeyColumn{constant}
	}
}

// Unjoined reports whether the edge has no key, so that each of its rows bears on every document.
func (e *Edge) Unjoined() bool { return e.To.Table != model.TableID{} && len(e.To.Columns) == 0 }

// recurse adds the edge that leads on from the embed's rows. Its rows form trees, so
// there is one way between a row that changes and each row that lists it.
func (s *site) recurse(embed *Embed, node *Node) error {
	further, err := s.addEdge(s.path, s.table.ID.Source, embed.Table)
	if err != nil {
		return err
	}
	if _, err := further.join(s, embed.Recurse, nil, func(pairs string) string { return "recurse: " + pairs }); err != nil {
		return err
	}
	edge := &s.index.Edges[further.edge]
	if edge.From.Evaluated() || edge.To.Evaluated() || edge.From.Multiple() || !s.table.uniqueBy(&edge.To) && !s.table.uniqueBy(&edge.From) {
		return s.errorf(embed.Recurse[0].From.At, "recurse pairs plain columns, and those of one side must be a unique key of %s, as in:\n"+
			"    recurse: {parent_id: id}  # ancestors\n    recurse: {id: parent_id}  # descendants", s.table)
	}
	node.Recurse, edge.Recursive = further.edge, true
	return s.refuseIfNew(s.polymorphicTree(edge, embed))
}

// join hangs the edge from its parent by the given pairs, or else by a foreign key
// other than the one taken. spell writes a choice of pairs as the file would.
func (s *site) join(parent *site, pairs []Pair, taken []link, spell func(string) string) ([]link, error) {
	links, err := s.givenLinks(parent, pairs)
	if err != nil {
		return nil, err
	}
	if len(links) == 0 && s.earlier != nil {
		links = s.earlier.links(parent, s)
	}
	if len(links) == 0 {
		if links, err = s.foreignKey(parent, taken, spell); err != nil {
			return nil, err
		}
	}
	sortLinks(links, parent.table, s.table)
	from, to := Lookup{Table: parent.table.ID}, Lookup{Table: s.table.ID}
	for i, l := range links {
		start, end, why := l.keyColumns()
		if why != "" {
			return nil, s.errorf(l.at, "cannot join %s to %s: %s; %s", l.from.described(), l.to.described(), why, remedy(links, i, spell))
		}
		if start.Elements && from.Multiple() {
			return nil, s.errorf(l.at, "a join may start from one array column only")
		}
		if err := cmp.Or(parent.useKey(l.at, l.from, start), s.useKey(l.at, l.to, end)); err != nil {
			return nil, err
		}
		from.Columns, to.Columns = append(from.Columns, start), append(to.Columns, end)
	}
	edge := &s.index.Edges[s.edge]
	edge.Parent, edge.From, edge.To = parent.edge, from, to
	return links, nil
}

// useKey leaves an expression alone, which has taken its columns.
func (s *site) useKey(at Position, column *Column, key KeyColumn) error {
	if key.Expression != nil {
		return nil
	}
	return s.use(at, column)
}

func (s *site) givenLinks(parent *site, pairs []Pair) ([]link, error) {
	var links []link
	for _, pair := range pairs {
		l := link{at: pair.From.At}
		var errFrom, errTo error
		l.from, l.fromExpression, errFrom = parent.operand(pair.From)
		l.to, l.toExpression, errTo = s.operand(pair.To)
		if err := cmp.Or(errFrom, errTo); err != nil {
			if parent.table.find(pair.To.Text) != nil && s.table.find(pair.From.Text) != nil {
				return nil, s.errorf(pair.From.At, "the column of %s goes first, and that of %s second; did you mean {%s: %s}?",
					parent.table, s.table, Show(pair.To.Text), Show(pair.From.Text))
			}
			return nil, err
		}
		links = append(links, l)
	}
	return links, nil
}

func (s *site) foreignKey(parent *site, taken []link, spell func(string) string) ([]link, error) {
	from, to := parent.table, s.table
	choices := foreignKeys(from, to)
	for _, inward := range foreignKeys(to, from) {
		choices = append(choices, reversed(inward))
	}
	// A join table is not left by the key that led into it.
	back := spellLinks(reversed(taken))
	choices = slices.DeleteFunc(choices, func(c []link) bool { return spellLinks(c) == back })
	slices.SortFunc(choices, func(a, b []link) int { return strings.Compare(spellLinks(a), spellLinks(b)) })
	choices = slices.CompactFunc(choices, func(a, b []link) bool { return spellLinks(a) == spellLinks(b) })
	if len(choices) == 1 {
		return choices[0], nil
	}
	var message strings.Builder
	switch {
	case len(choices) == 0:
		fmt.Fprintf(&message, "no foreign key joins %s and %s; name the columns, or a join table under through:\n    %s\n    %s has %s\n    %s has %s",
			from, to, spell(fmt.Sprintf("{COLUMN OF %s: COLUMN OF %s}", Show(from.Name), Show(to.Name))), from, listColumns(from), to, listColumns(to))
	case from.ID == to.ID:
		fmt.Fprintf(&message, "%s is joined to itself, which can go either way; choose one:", from)
	default:
		fmt.Fprintf(&message, "%d foreign keys join %s and %s; choose one:", len(choices), from, to)
	}
	for _, choice := range choices {
		message.WriteString("\n    " + spell(spellLinks(choice)))
	}
	return nil, s.errorf(s.at, "%s", &message)
}

func foreignKeys(from, to *Table) [][]link {
	var keys [][]link
	for _, key := range from.ForeignKeys {
		if (model.TableID{Source: from.ID.Source, OID: key.Table}) != to.ID {
			continue
		}
		var links []link
		for i, num := range key.Columns {
			links = append(links, link{from: from.Column(num), to: to.Column(key.References[i])})
		}
		keys = append(keys, links)
	}
	return keys
}

func reversed(links []link) []link {
	var back []link
	for _, l := range links {
		back = append(back, link{from: l.to, to: l.from, at: l.at})
	}
	return back
}

// spellLinks gives the same text for the same pairs in any order.
func spellLinks(links []link) string {
	var pairs []string
	for _, l := range links {
		pairs = append(pairs, Show(l.from.Name)+": "+Show(l.to.Name))
	}
	slices.Sort(pairs)
	return "{" + strings.Join(pairs, ", ") + "}"
}

func listColumns(t *Table) string {
	names := columnNames(t.Columns)
	for i, name := range names {
		names[i] = Show(name)
	}
	return strings.Join(names, ", ")
}

// sortLinks makes one end of the join a prefix of its table's key if it can, the
// far end for choice, since the store then needs no index for that end.
func sortLinks(links []link, from, to *Table) {
	rank := func(t *Table, c *Column) int {
		if i := slices.Index(t.Identity, c.Num); i >= 0 {
			return i
		}
		return max(len(t.Identity), len(links)) + int(c.Num)
	}
	byTo := func(a, b link) int { return rank(to, a.to) - rank(to, b.to) }
	byFrom := func(a, b link) int { return rank(from, a.from) - rank(from, b.from) }
	prefix := !slices.ContainsFunc(links, func(l link) bool { return rank(to, l.to) >= len(links) })
	slices.SortFunc(links, func(a, b link) int {
		if prefix {
			return cmp.Or(byTo(a, b), byFrom(a, b))
		}
		return cmp.Or(byFrom(a, b), byTo(a, b))
	})
}

// findsOne reports whether a row of the edge's parent joins at most one row here.
func (s *site) findsOne() bool {
	edge := &s.index.Edges[s.edge]
	return !edge.From.Multiple() && s.table.uniqueBy(&edge.To)
}

// uniqueBy reports whether no two rows have the same key by a lookup.
func (t *Table) uniqueBy(by *Lookup) bool {
	var columns []model.ColumnNum
	for _, key := range by.Columns {
		num := key.Num
		if function, of := key.Conversion(); function == "string" {
			num = of
		}
		switch column := t.Column(num); {
		case column == nil:
		// Long numbers may round to one double.
		case key.Cast.ToDouble() && slices.Contains([]string{"int8", "numeric"}, column.Type.Name):
		// A unique varchar may hold values that differ only in padding.
		case key.Kind == model.TextKey || key.Kind == column.Type.KeyKind():
			columns = append(columns, num)
		}
	}
	return t.unique(columns)
}
