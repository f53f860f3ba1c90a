package assembler

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// memory is Rows by table and key. The key of every table is its column 1.
type memory struct {
	tables  map[model.OID]map[string]model.Row
	lookups map[*plan.Lookup]int
}

func newMemory() *memory {
	return &memory{tables: map[model.OID]map[string]model.Row{}, lookups: map[*plan.Lookup]int{}}
}

// put stores a row, given as the JSON of its columns. An empty one is absent.
func (m *memory) put(table model.OID, columns ...any) model.Row {
	var row model.Row
	for i, column := range columns {
		if text := fmt.Sprint(column); text != "" {
			row = row.Append(model.ColumnNum(i+1), model.Value(text))
		}
	}
	if m.tables[table] == nil {
		m.tables[table] = map[string]model.Row{}
	}
	m.tables[table][string(keyOf(columns[0]))] = row
	return row
}

func keyOf(number any) model.Key {
	return model.Key(nil).Append(model.NumberKey, model.Value(fmt.Sprint(number)))
}

func keysBy(by *plan.Lookup, row model.Row) (keys []string) {
	if by.ID != nil {
		key, _ := by.AppendKey(nil, row)
		return []string{string(key)}
	}
	for _, probe := range by.Probes(row) {
		keys = append(keys, string(probe.Key))
	}
	return keys
}

// Each spoils the key and the row after each visit, to show up code that keeps them.
func (*memory) Now(string) model.Moment { return 0 }

func (m *memory) Each(by *plan.Lookup, probe model.Probe, after model.Key, visit func(model.Key, model.Row) (bool, error)) error {
	m.lookups[by]++
	table := m.tables[by.Table.OID]
	keys := []string{string(probe.Key)}
	if len(by.Columns) != 1 || by.Columns[0].Num != 1 {
		keys = slices.Sorted(maps.Keys(table))
	}
	for _, stored := range keys {
		if stored <= string(after) || !slices.Contains(keysBy(by, table[stored]), string(probe.Key)) {
			continue
		}
		key, row := model.Key(stored), bytes.Clone(table[stored])
		more, err := visit(key, row)
		clear(key)
		clear(row)
		if !more || err != nil {
			return err
		}
	}
	return nil
}

func by(table model.OID, column model.ColumnNum) plan.Lookup {
	return plan.Lookup{Table: model.TableID{OID: table}, Columns: []plan.KeyColumn{{Num: column, Kind: model.NumberKey}}}
}

func joined(parent model.Edge, from, to plan.Lookup) plan.Edge {
	return plan.Edge{Table: to.Table, Parent: parent, From: from, To: to}
}

const (
	products model.OID = iota + 1
	sellers
	countries
	categories
	links
	tags
	prices
)

// newIndex is a plan over products, whose id is the given column.
func newIndex(id model.ColumnNum, root *plan.Node, edges ...plan.Edge) *plan.Index {
	key := by(products, 1)
	format := &plan.IDFormat{Columns: []plan.TextColumn{{Num: id}}, RowKey: []plan.TextColumn{{Num: 1}}}
	return &plan.Index{
		Name: "products", Root: root, Key: key, ByID: plan.Lookup{Table: key.Table, ID: format}, UniqueID: id == 1,
		Edges: append([]plan.Edge{{Table: key.Table}}, edges...),
	}
}

// fields are JSON columns with these names, from column 1 on. Empty names are left out.
func fields(names ...string) (all []plan.Field) {
	for i, name := range names {
		if name != "" {
			all = append(all, plan.Field{Name: name, Column: model.ColumnNum(i + 1), Class: plan.JSON})
		}
	}
	return all
}

var byKey = plan.SortKey{Column: 1, Kind: model.NumberKey}

func mustNew(t testing.TB, index *plan.Index) *Assembler {
	t.Helper()
	a, err := New(index)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func describe(d model.Document) string {
	text := fmt.Sprintf("%s %q", [...]string{"skip", "write", "remove", "vacate", "query"}[d.Action], d.ID)
	if d.Routing != "" {
		text += "@" + d.Routing
	}
	if d.Shared {
		text += " shared"
	}
	if d.Reject != "" {
		text += " reject: " + d.Reject
	}
	for _, claim := range d.Claims {
		text += " " + strings.Join(claim.Key, ",")
	}
	if d.Routings != nil {
		text += " among " + strings.Join(d.Routings, ",")
	}
	return strings.TrimSpace(text + " " + string(d.Body))
}

func documents(t testing.TB, page *Page) (lines []string) {
	t.Helper()
	if err := page.Documents(func(d model.Document) error { lines = append(lines, describe(d)); return nil }); err != nil {
		t.Fatal(err)
	}
	return lines
}

func pageOf(t testing.TB, a *Assembler, rows Rows, marks ...model.Mark) *Page {
	t.Helper()
	page := a.NewPage(rows)
	for _, mark := range marks {
		if fits, err := page.TryAdd(mark, 1_000_000); !fits || err != nil {
			t.Fatalf("%v fits: %v, %v", mark, fits, err)
		}
	}
	return page
}

// expect compares documents with lines, of which one that ends in … is a prefix.
func expect(t *testing.T, page *Page, want ...string) {
	t.Helper()
	got := documents(t, page)
	if !slices.EqualFunc(got, want, func(got, want string) bool {
		prefix, open := strings.CutSuffix(want, "…")
		return got == want || open && strings.HasPrefix(got, prefix)
	}) {
		t.Errorf("got\n%.2000s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

var (
	build   = model.Mark{Edge: model.BuildEdge}
	rewrite = model.Mark{Edge: model.RewriteEdge}
)

func markOf(edge model.Edge, value any) model.Mark {
	return model.Mark{Edge: edge, Value: keyOf(value)}
}
