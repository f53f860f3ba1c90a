package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"waldex/internal/model"
)

// link is one pair of columns of a join.
type link struct {
	from, to *Column
	at       Position
}

// attach adds the edges of an embed or a watch, and gives that of its own table.
func (s *site) attach(noun string, embed *Embed, node *Node) (*site, error) {
	path, source := s.path+": "+noun+" "+Show(embed.Name), embed.Source.or(s.table.ID.Source)
	if s.edge == model.RootEdge {
		s.firstEdges[embed.Name] = model.Edge(len(s.index.Edges))
	}
	parent := s
	var taken []link
	if through := embed.Through; through != nil {
		joinTable, err := s.addEdge(path, through.Source.or(source), through.Table)
		if err != nil {
			return nil, err
		}
		spell := func(pairs string) string {
			return fmt.Sprintf("through: {table: %s, join: %s}", Show(through.Table.String()), pairs)
		}
		if taken, err = joinTable.join(s, through.Join, nil, spell); err != nil {
			return nil, err
		}
		parent, node.Through = joinTable, joinTable.edge
	}
	own, err := s.addEdge(path, source, embed.Table)
	if err != nil {
		return nil, err
	}
	own.at, node.Edge = embed.At, own.edge
	if _, err := own.join(parent, embed.Join, taken, func(pairs string) string { return "join: " + pairs }); err != nil {
		return nil, err
	}
	if len(embed.Recurse) == 0 {
		return own, nil
	}
	ancestors, err := s.addEdge(path, source, embed.Table)
	if err != nil {
		return nil, err
	}
	if _, err := ancestors.join(own, embed.Recurse, nil, nil); err != nil {
		return nil, err
	}
	if !ancestors.findsOne() {
		return nil, own.errorf(embed.Recurse[0].From.At, "recurse climbs from a row to its one parent, so it must lead "+
			"from plain columns to a unique key of %s, such as {parent_id: id}", own.table)
	}
	node.Recurse, s.index.Edges[ancestors.edge].Recursive = ancestors.edge, true
	return own, nil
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
	for _, l := range links {
		kind, err := s.linkKind(l)
		if err != nil {
			return nil, err
		}
		elements := l.from.Type.Class == Array
		if elements && from.Multiple() {
			return nil, s.errorf(l.at, "a join may start from one array column only")
		}
		if err := cmp.Or(parent.use(l.at, l.from), s.use(l.at, l.to)); err != nil {
			return nil, err
		}
		var folding model.Folding
		if kind == model.FoldedKey {
			folding = l.to.Type.Folding // Between two databases, the one that is searched decides.
		}
		from.Columns = append(from.Columns, KeyColumn{Num: l.from.Num, Kind: kind, Folding: folding, Elements: elements})
		to.Columns = append(to.Columns, KeyColumn{Num: l.to.Num, Kind: kind, Folding: folding})
	}
	edge := &s.index.Edges[s.edge]
	edge.Parent, edge.From, edge.To = parent.edge, from, to
	return links, nil
}

func (s *site) givenLinks(parent *site, pairs []Pair) ([]link, error) {
	var links []link
	for _, pair := range pairs {
		start := *parent
		start.path = s.path
		from, errFrom := start.column(pair.From)
		to, errTo := s.column(pair.To)
		if err := cmp.Or(errFrom, errTo); err != nil {
			if parent.table.find(pair.To.Text) != nil && s.table.find(pair.From.Text) != nil {
				return nil, s.errorf(pair.From.At, "the column of %s goes first, and that of %s second; did you mean {%s: %s}?",
					parent.table, s.table, Show(pair.To.Text), Show(pair.From.Text))
			}
			return nil, err
		}
		links = append(links, link{from, to, pair.From.At})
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
		back = append(back, link{l.to, l.from, l.at})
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

func (s *site) linkKind(l link) (model.KeyKind, error) {
	from := l.from.Type
	if from.Class == Array {
		from = from.Element
	}
	kind, ok := joinKind(from, l.to.Type)
	var why string
	switch {
	case l.to.Type.Class == Array:
		why = "a join may start from an array, but not lead to one"
	case !ok && from.Name == l.to.Type.Name:
		why = "values of this type can be equal while their texts differ"
	case !ok:
		why = "Postgres does not compare these types value for value"
	case l.from.LooseCollation || l.to.LooseCollation:
		why = "under a nondeterministic collation, only Postgres knows which texts are equal"
	default:
		return kind, nil
	}
	return "", s.errorf(l.at, "cannot join %s to %s: %s; join other columns, or write the document with query",
		l.from.described(), l.to.described(), why)
}

// findsOne reports whether a row of the edge's parent joins at most one row here.
func (s *site) findsOne() bool {
	edge := &s.index.Edges[s.edge]
	var columns []model.ColumnNum
	for _, column := range edge.To.Columns {
		// A unique varchar may hold values that differ only in padding.
		if column.Kind == model.TextKey || column.Kind == s.table.Column(column.Num).Type.KeyKind() {
			columns = append(columns, column.Num)
		}
	}
	return !edge.From.Multiple() && s.table.unique(columns)
}
