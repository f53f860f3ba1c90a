package assembler

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// slugIndex is over products (id, slug, tenant, visible), with the slug as id.
func slugIndex() *plan.Index {
	index := newIndex(2, &plan.Node{Fields: fields("n"), Inputs: fields("", "", "", "visible"), Where: "visible"})
	index.Routing = &plan.Routing{TextColumn: plan.TextColumn{Num: 3}}
	return index
}

func TestIDsAndRouting(t *testing.T) {
	index, rows := slugIndex(), newMemory()
	a := mustNew(t, index)
	rows.put(products, 1, `"a"`, `"x"`, false)
	rows.put(products, 2, `"a"`, `"y"`, true)
	rows.put(products, 3, `"a"`, "null", true)
	rows.put(products, 4, `"b"`, `"x"`, false)
	rows.put(products, 5, `"b"`, `"y"`, "null")
	rows.put(products, 6, "null", `"x"`, true)
	rows.put(products, 7, `""`, `"x"`, false)
	rows.put(products, 8, `"c"`, `"x"`, 0)
	const (
		winner  = `write "a"@y shared {"n":2}`
		unnamed = `skip "\x006"@x reject: the row with key 6 has no id…`
		failed  = `remove "c"@x reject: where of the document: at column 1…`
	)
	expect(t, pageOf(t, a, rows, rewrite),
		`vacate "a"`, `vacate "a"@x`, winner, `remove "b"@y`, `remove "b"@x`, unnamed, `skip "\x007"@x`, failed)
	expect(t, pageOf(t, a, rows, build),
		`vacate "a"`, `vacate "a"@x`, winner, `skip "b"@x`, unnamed, `skip "\x007"@x`, failed)
	expect(t, pageOf(t, a, rows, model.IDMark("a", "y"), model.IDMark("a", "z"), markOf(0, 3), markOf(0, 1)),
		`vacate "a"`, `vacate "a"@x`, `vacate "a"@z`, winner)
	expect(t, pageOf(t, a, rows, model.IDMark("gone", "y"), model.IDMark("gone", ""), model.IDMark(model.Unnamed("9"), "x")),
		`remove "gone"@y`, `remove "gone"`, `skip "\x009"@x`)
	expect(t, pageOf(t, a, rows, model.IDMark(model.Unnamed("6"), "old")), unnamed)
	expect(t, pageOf(t, a, rows, markOf(0, 99), markOf(7, 1)))

	if got := strings.Join(documents(t, pageOf(t, a, rows, markOf(0, 4), build)), "\n"); !strings.Contains(got, `remove "b"@x`) {
		t.Errorf("a build hides the removal that another mark calls for:\n%s", got)
	}
	index.RootOrder = []plan.SortKey{{Column: 1, Kind: model.NumberKey, Descending: true}}
	expect(t, pageOf(t, a, rows, markOf(0, 2)), `vacate "a"@x`, `vacate "a"@y`, `write "a" shared {"n":3}`)

	for id, want := range map[model.DocumentID]error{"a": nil, "b": ErrFiltered, "c": nil, "d": ErrNoRow} {
		if _, err := a.Document(rows, id); !errors.Is(err, want) {
			t.Errorf("document %s: got %v, want %v", id, err, want)
		}
	}
}

func TestQueryIndex(t *testing.T) {
	index, rows := newIndex(2, nil, joined(0, by(products, 1), by(prices, 2))), newMemory()
	index.Query, index.Routing = &plan.Query{Key: plan.TextColumn{Num: 1}}, &plan.Routing{TextColumn: plan.TextColumn{Num: 3}}
	rows.put(products, 7, `"a"`, `"x"`)
	expect(t, pageOf(t, mustNew(t, index), rows, markOf(1, 7), model.IDMark("a", "old")), `query "a"@x 7 among old,x`)

	rows.put(products, 8, `"a"`, `"y"`)
	expect(t, pageOf(t, mustNew(t, index), rows, markOf(1, 8)), `query "a"@x shared 7 8 among x,y`)
	index.RootOrder = []plan.SortKey{{Column: 1, Kind: model.NumberKey, Descending: true}}
	expect(t, pageOf(t, mustNew(t, index), rows, markOf(1, 8)), `query "a"@y shared 8 7 among x,y`)

	rows.put(products, 7, `"a"`, string(model.Unusable("too long")))
	expect(t, pageOf(t, mustNew(t, index), rows, markOf(1, 8)), `query "a"@y shared reject: the routing: too long 8 among ,y`)
}

func TestAbsentAndUnusable(t *testing.T) {
	index, rows := newIndex(1, &plan.Node{
		Fields: fields("", "title", "", "", "secret"), Exclude: []string{"secret"},
		Embeds: []*plan.Node{{Name: "seller", Edge: 1, Fields: fields("", "name"), Inputs: fields("", "", "open"), Where: "open"}},
	}, joined(0, by(products, 3), by(sellers, 1))), newMemory()
	index.Routing = &plan.Routing{TextColumn: plan.TextColumn{Num: 4}}
	bad := string(model.Unusable("too long"))
	rows.put(sellers, 1, `"s"`, true)
	rows.put(sellers, 2, "", true)
	rows.put(sellers, 3, bad, true)
	rows.put(sellers, 4, `"s"`, bad)
	rows.put(sellers, 5, bad, false)
	for id, columns := range [][]any{
		{`"t"`, 1, 1, bad}, {"", 1, 1}, {`"t"`, "", 1}, {`"t"`, 1, ""}, {`"t"`, 2, 1}, {`"t"`, 2, 1},
		{bad, 1, 1}, {`"t"`, bad, 1}, {`"t"`, 1, bad}, {`"t"`, 3, 1}, {`"t"`, 3, 1}, {`"t"`, 4, 1}, {`"t"`, 5, 1},
	} {
		rows.put(products, append([]any{id}, columns...)...)
	}
	expect(t, pageOf(t, mustNew(t, index), rows, rewrite, model.IDMark("1", "old"), model.IDMark("2", "1")),
		`write "0"@1 {"title":"t","seller":{"name":"s"}}`,
		`vacate "1"@old`,
		`skip "6"@1 reject: field title of the document: too long`,
		`skip "7"@1 reject: a column of a join: too long`,
		`skip "8" reject: the routing: too long`,
		`skip "9"@1 reject: field name of embed seller: too long`,
		`skip "10"@1 reject: field name of embed seller: too long`,
		`remove "11"@1 reject: column open of embed seller: too long`,
		`write "12"@1 {"title":"t","seller":null}`)

	rows = newMemory()
	rows.put(products, 1, "", `"x"`, true)
	expect(t, pageOf(t, mustNew(t, slugIndex()), rows, rewrite))
}

func TestLookupsAreNotRepeated(t *testing.T) {
	index, rows := shopIndex(), newMemory()
	rows.put(sellers, 1, 1, 0)
	rows.put(tags, 1, 0, 0)
	rows.put(tags, 2, 0, 0)
	for id := range 50 {
		rows.put(products, id, 1, "null", "null")
		rows.put(links, 2*id, id, 1)
		rows.put(links, 2*id+1, id, 2)
	}
	a := mustNew(t, index)
	if got := documents(t, pageOf(t, a, rows, build)); len(got) != 50 {
		t.Errorf("got %d documents", len(got))
	}
	pageOf(t, a, rows, markOf(tagEdge, 1), markOf(tagEdge, 2))
	for lookup, want := range map[*plan.Lookup]int{
		&index.Key: 0, &index.ByID: 0, &index.Edges[sellerEdge].To: 1, &index.Edges[tagEdge].To: 2, &index.Edges[linkEdge].From: 50,
	} {
		if got := rows.lookups[lookup]; got != want {
			t.Errorf("%d lookups by %+v, want %d", got, lookup, want)
		}
	}
}

func TestRootsBeyondThePagesMemory(t *testing.T) {
	index, rows := newIndex(1, &plan.Node{Fields: fields("n")}), newMemory()
	for id := range 3 {
		rows.put(products, id, strings.Repeat("1", maxHeldBytes/3))
	}
	expect(t, pageOf(t, mustNew(t, index), rows, build), `write "0" {"n":0}`, `write "1" {"n":1}`, `write "2" {"n":2}`)
	if got := rows.lookups[&index.Key]; got != 1 {
		t.Errorf("%d rows were read again, want 1", got)
	}
}

// children is one product, whose every join finds count rows (n, text).
type children struct {
	count, visited int
	text           model.Value
	err            error
}

func (*children) Now(string) model.Moment { return 0 }

func (c *children) Each(by *plan.Lookup, _ model.Probe, after model.Key, visit func(model.Key, model.Row) (bool, error)) error {
	if by.Table.OID == products {
		_, err := visit(keyOf(1), model.Row(nil).Append(1, model.Value("1")))
		return err
	}
	var row model.Row
	for n := range c.count {
		c.visited++
		row = row[:0].Append(1, fmt.Append(nil, n)).Append(2, c.text)
		if more, err := visit(after, row); !more || err != nil {
			return err
		}
	}
	return c.err
}

func TestLongLists(t *testing.T) {
	const tooLarge = `skip "1" reject: embed e is larger than 16 MiB…`
	descending := []plan.SortKey{{Column: 1, Kind: model.NumberKey, Descending: true}}
	for name, c := range map[string]struct {
		node       plan.Node
		want       string
		maxVisited int
	}{
		"too large":          {plan.Node{}, tooLarge, 17_000},
		"too large, ordered": {plan.Node{Order: descending}, tooLarge, 100_000},
		"first few":          {plan.Node{Limit: 2, Pluck: "n"}, `write "1" {"e":[0,1]}`, 2},
		"filtered":           {plan.Node{Where: "n == 99998", Pluck: "n"}, `write "1" {"e":[99998]}`, 100_000},
		"best few":           {plan.Node{Order: descending, Limit: 2, Where: "n % 2 == 0", Pluck: "n"}, `write "1" {"e":[99998,99996]}`, 100_000},
		"flaws past the limit": {
			plan.Node{Order: descending, Limit: 1, Where: "1 / n > 0", Pluck: "c", Computed: []plan.Computed{{Name: "c", Expression: "n % (n - 1)"}}},
			`write "1" {"e":[1]}`, 100_000,
		},
		"flaw within the limit": {
			plan.Node{Order: descending, Limit: 2, Where: "1 / (n - 99998) > 0"}, `remove "1" reject: where of embed e: at column 3…`, 100_000,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.node.Name, c.node.Edge, c.node.List, c.node.Fields, c.node.Inputs = "e", 1, true, fields("n", "text"), fields("n")
			a := mustNew(t, newIndex(1, &plan.Node{Embeds: []*plan.Node{&c.node}}, joined(0, by(products, 1), by(prices, 3))))
			rows := &children{count: 100_000, text: quote(strings.Repeat("x", 1000))}
			expect(t, pageOf(t, a, rows, rewrite), c.want)
			if rows.visited > c.maxVisited {
				t.Errorf("visited %d rows", rows.visited)
			}
		})
	}
}

func TestRankingKeepsLittle(t *testing.T) {
	text := make([]byte, 1000)
	for limit, most := range map[int]int{3: 10, 0: 2 * maxDocumentBytes / len(text)} {
		var r ranking
		for n := 100_000; n > 0; n-- {
			if err := r.add(&shape{limit: limit}, item{rank: keyOf(n), text: text}); err != nil || len(r.items) > most {
				t.Fatalf("limit %d: holds %d items, %v", limit, len(r.items), err)
			}
		}
	}
}

func TestHelpersShareAPage(t *testing.T) {
	rows := newMemory()
	rows.put(sellers, 1, 1, 0)
	for id := range 50 {
		rows.put(products, id, 1, "null", "null")
		rows.put(prices, id, id, id)
	}
	a := mustNew(t, shopIndex())
	want := documents(t, pageOf(t, a, rows, build))
	slices.Sort(want)
	for _, count := range []int{1, 2, 60} {
		var helpers []Rows
		for range count {
			helpers = append(helpers, &memory{tables: rows.tables, lookups: map[*plan.Lookup]int{}})
		}
		var got []string
		err := pageOf(t, a, rows, build).Documents(func(d model.Document) error { got = append(got, describe(d)); return nil }, helpers...)
		if slices.Sort(got); err != nil || !slices.Equal(got, want) || len(helpers[count-1].(*memory).lookups) == 0 {
			t.Errorf("with %d helpers: %v, %q", count, err, got)
		}
		full, visits := errors.New("full"), 0
		err = pageOf(t, a, rows, build).Documents(func(model.Document) error { visits++; return full }, helpers...)
		if !errors.Is(err, full) || visits != 1 {
			t.Errorf("with %d helpers, a refusal gave %v after %d visits", count, err, visits)
		}
	}
}

func TestFailureToReadIsNoReject(t *testing.T) {
	a := mustNew(t, newIndex(1, &plan.Node{Where: "len(e) > 0", Embeds: []*plan.Node{{Name: "e", Edge: 1, List: true}}},
		joined(0, by(products, 1), by(prices, 3))))
	rows := &children{err: errors.New("the disk failed")}
	err := pageOf(t, a, rows, rewrite).Documents(func(d model.Document) error { return errors.New(describe(d)) })
	if !errors.Is(err, rows.err) {
		t.Errorf("got %v", err)
	}
}
