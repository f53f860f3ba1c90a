package assembler

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	sellerEdge model.Edge = iota + 1
	countryEdge
	categoryEdge
	ancestorEdge
	regionEdge
	linkEdge
	tagEdge
	arrayEdge
	priceEdge
)

// shopIndex has every kind of join. Products are (id, seller, category, tag ids),
// and all other rows are three numbers.
func shopIndex() *plan.Index {
	ancestors := joined(categoryEdge, by(categories, 2), by(categories, 1))
	ancestors.Recursive = true
	array := by(products, 4)
	array.Columns[0].Elements = true
	all := fields("a", "b", "c")
	return newIndex(1, &plan.Node{Fields: fields("id"), Embeds: []*plan.Node{
		{Name: "seller", Edge: sellerEdge, Fields: all, Embeds: []*plan.Node{{Name: "country", Edge: countryEdge, Fields: all}}},
		{Name: "path", Edge: categoryEdge, Recurse: ancestorEdge, List: true, Fields: all,
			Embeds: []*plan.Node{{Name: "region", Edge: regionEdge, Fields: all}}},
		{Name: "tags", Edge: tagEdge, Through: linkEdge, List: true, Fields: all, Order: []plan.SortKey{byKey}},
		{Name: "labels", Edge: arrayEdge, List: true, Fields: all, Order: []plan.SortKey{byKey}, Limit: 2},
		{Name: "prices", Edge: priceEdge, List: true, Fields: all},
	}},
		joined(0, by(products, 2), by(sellers, 1)), joined(sellerEdge, by(sellers, 2), by(countries, 1)),
		joined(0, by(products, 3), by(categories, 1)), ancestors, joined(categoryEdge, by(categories, 3), by(countries, 1)),
		joined(0, by(products, 1), by(links, 2)), joined(linkEdge, by(links, 3), by(tags, 1)),
		joined(0, array, by(tags, 1)), joined(0, by(products, 1), by(prices, 2)))
}

const shopValues = 6

func putRandom(r *rand.Rand, rows *memory, table model.OID, id int) model.Row {
	value := func() any {
		if n := r.IntN(shopValues + 1); n < shopValues {
			return n
		}
		return "null"
	}
	return rows.put(table, id, value(), value(), fmt.Sprintf("[%v,%v,%v]", value(), value(), value()))
}

// change writes or deletes a random row, and gives the marks that the store makes for that.
func change(r *rand.Rand, index *plan.Index, rows *memory) (marks []model.Mark) {
	table, id := products+model.OID(r.IntN(int(prices))), r.IntN(shopValues)
	versions := []model.Row{rows.tables[table][string(keyOf(id))], putRandom(r, rows, table, id)}
	if r.IntN(5) == 0 {
		delete(rows.tables[table], string(keyOf(id)))
		versions = versions[:1]
	}
	if table == products {
		return []model.Mark{markOf(0, id)}
	}
	for number, edge := range index.Edges {
		for _, row := range versions {
			for _, key := range keysBy(&edge.To, row) {
				if edge.Table.OID == table {
					marks = append(marks, model.Mark{Edge: model.Edge(number), Value: model.Key(key)})
				}
			}
		}
	}
	return marks
}

// hanging is the naive model of a walk: it goes down from every root, and gives
// the ids that reach each join value.
func hanging(index *plan.Index, rows *memory) map[junction]map[model.DocumentID]bool {
	reached := map[junction]map[model.DocumentID]bool{}
	reach := func(at junction, id model.DocumentID) (first bool) {
		if reached[at] == nil {
			reached[at] = map[model.DocumentID]bool{}
		}
		first, reached[at][id] = !reached[at][id], true
		return first
	}
	var descend func(id model.DocumentID, parent model.Edge, row model.Row)
	descend = func(id model.DocumentID, parent model.Edge, row model.Row) {
		if parent == ancestorEdge {
			parent = categoryEdge
		}
		for number, edge := range index.Edges {
			for _, key := range keysBy(&edge.From, row) {
				if number == 0 || edge.Parent != parent || !reach(junction{model.Edge(number), key}, id) {
					continue
				}
				for _, child := range rows.tables[edge.Table.OID] {
					if slices.Contains(keysBy(&edge.To, child), key) {
						descend(id, model.Edge(number), child)
					}
				}
			}
		}
	}
	for key, row := range rows.tables[products] {
		reach(junction{0, key}, index.ByID.ID.Of(row))
		descend(index.ByID.ID.Of(row), 0, row)
	}
	return reached
}

func bodies(t *testing.T, page *Page, into map[model.DocumentID]string) {
	t.Helper()
	seen := map[model.DocumentID]bool{}
	err := page.Documents(func(d model.Document) error {
		if seen[d.ID] || d.Action != model.Write || !json.Valid(d.Body) {
			return fmt.Errorf("repeated or wrong: %s", describe(d))
		}
		into[d.ID], seen[d.ID] = string(d.Body), true
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// drain pages through a mark, with its cursor through JSON, calling between after each page.
func drain(t *testing.T, a *Assembler, rows Rows, mark model.Mark, limit int, between func(*Page)) (pages int) {
	t.Helper()
	var cursor model.Cursor
	for pages = 1; ; pages++ {
		page := a.NewPage(rows)
		added, next, err := page.Add(mark, cursor, limit)
		if err != nil || added > limit || added != page.Len() || pages > 10_000 {
			t.Fatalf("page %d: added %d of %d, %v", pages, added, limit, err)
		}
		if between(page); next == nil {
			return pages
		}
		stored, _ := json.Marshal(next)
		if cursor = nil; json.Unmarshal(stored, &cursor) != nil {
			t.Fatalf("unreadable cursor %s", stored)
		}
	}
}

func randomShop(r *rand.Rand) *memory {
	rows := newMemory()
	for table := products; table <= prices; table++ {
		for id := range shopValues {
			putRandom(r, rows, table, id)
		}
	}
	return rows
}

func sortedIDs[V any](ids map[model.DocumentID]V) []model.DocumentID {
	return slices.Sorted(maps.Keys(ids))
}

func TestMarksLeadToExactlyTheirRoots(t *testing.T) {
	index := shopIndex()
	a := mustNew(t, index)
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		rows := randomShop(r)
		for range 15 {
			marks := change(r, index, rows)
			reached := hanging(index, rows)
			shared, union := a.NewPage(rows), map[model.DocumentID]bool{}
			for _, mark := range marks {
				want := reached[junction{mark.Edge, string(mark.Value)}]
				for limit := 1; limit <= shopValues; limit++ {
					got := map[model.DocumentID]string{}
					drain(t, a, rows, mark, limit, func(page *Page) { bodies(t, page, got) })
					if !slices.Equal(sortedIDs(got), sortedIDs(want)) {
						t.Fatalf("seed %d, %v by %d: got %v, want %v", seed, mark, limit, sortedIDs(got), sortedIDs(want))
					}
				}
				// In one page, marks add what it lacks or nothing, whatever was tried before.
				for range 2 {
					all, limit := maps.Clone(union), r.IntN(shopValues)
					maps.Copy(all, want)
					fits, err := shared.TryAdd(mark, limit)
					if err != nil || fits != (len(all)-len(union) <= limit) {
						t.Fatalf("seed %d, %v within %d: %v, %v", seed, mark, limit, fits, err)
					}
					if fits {
						union = all
					}
					if !slices.Equal(sortedIDs(shared.byID), sortedIDs(union)) || shared.Len() != len(union) {
						t.Fatalf("seed %d: the page has %v, want %v", seed, sortedIDs(shared.byID), sortedIDs(union))
					}
				}
			}
		}
	}
}

func TestIndexConvergesThoughRowsChangeBetweenPages(t *testing.T) {
	index := shopIndex()
	a := mustNew(t, index)
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 1))
		rows := randomShop(r)
		indexed, marks, changes := map[model.DocumentID]string{}, []model.Mark{build}, 0
		for ; len(marks) > 0; marks = marks[1:] {
			drain(t, a, rows, marks[0], 1+r.IntN(2), func(page *Page) {
				if bodies(t, page, indexed); changes < 15 {
					marks, changes = append(marks, change(r, index, rows)...), changes+1
				}
			})
		}
		// Each in a page of its own, so that no cache has a part in it.
		for key := range rows.tables[products] {
			fresh := map[model.DocumentID]string{}
			bodies(t, pageOf(t, a, rows, model.Mark{Value: model.Key(key)}), fresh)
			for id, body := range fresh {
				if indexed[id] != body {
					t.Fatalf("seed %d: indexed\n%s\nwant\n%s", seed, indexed[id], body)
				}
			}
		}
	}
}

func TestWalkThatFindsFewRootsStillPages(t *testing.T) {
	rows := newMemory()
	for id := range 600 {
		rows.put(sellers, id, 1, 0)
	}
	rows.put(products, 1, 599, "null", "null")
	got := map[model.DocumentID]string{}
	pages := drain(t, mustNew(t, shopIndex()), rows, markOf(countryEdge, 1), 2, func(page *Page) { bodies(t, page, got) })
	if pages < 2 || len(got) != 1 {
		t.Errorf("%d documents in %d pages", len(got), pages)
	}
}

func TestOnlyAWalkOfAllRootsEndsAtTheLastRoot(t *testing.T) {
	rows := newMemory()
	for id := range 5 {
		rows.put(products, id, 1, "null", "null")
	}
	for mark, want := range map[*model.Mark]int{{Edge: model.BuildEdge}: 3, new(markOf(sellerEdge, 1)): 5} {
		page := mustNew(t, shopIndex()).NewPage(rows)
		page.LastRoot = func(model.TableID) (model.Key, error) { return keyOf(2), nil }
		if added, next, err := page.Add(*mark, nil, 100); added != want || next != nil || err != nil {
			t.Errorf("edge %d gives %d ids, the cursor %q and %v", mark.Edge, added, next, err)
		}
	}
}

func TestLongestPath(t *testing.T) {
	rows := newMemory()
	for id := range plan.MaxRecursion + 5 {
		rows.put(categories, id, id-1, "null")
	}
	rows.put(products, 1, "null", plan.MaxRecursion-1, "null")
	rows.put(products, 2, "null", plan.MaxRecursion, "null")
	var got []string
	drain(t, mustNew(t, shopIndex()), rows, markOf(ancestorEdge, 0), 100, func(page *Page) { got = append(got, documents(t, page)...) })
	if len(got) != 2 || strings.Count(got[0], "region") != plan.MaxRecursion || !strings.Contains(got[1], "more than 1000 rows") {
		t.Errorf("got %.200q", got)
	}
}
