package plan_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
	"waldex/sink/search"
)

// What definitions mean, and how they are refused, is tested on real catalogs by
// the transcripts in internal/preview. Here is what no document shows.

var (
	integer = &plan.Type{OID: 23, Name: "int4", Class: plan.Integer}
	bigint  = &plan.Type{OID: 20, Name: "int8", Class: plan.Integer}
	text    = &plan.Type{OID: 25, Name: "text", Class: plan.Text}
)

// shop has products (id, seller_id, title, cost, status) and sellers (id, name, email).
func shop() (products, sellers *plan.Table) {
	table := func(oid model.OID, name string, columns ...string) *plan.Table {
		t := &plan.Table{
			ID: model.TableID{Source: model.DefaultSource, OID: oid}, Schema: "public", Name: name,
			PrimaryKey: []model.ColumnNum{1}, Identity: []model.ColumnNum{1},
		}
		for i, name := range columns {
			column := plan.Column{Num: model.ColumnNum(i + 1), Name: name, Type: text}
			if strings.HasSuffix(name, "id") || name == "cost" {
				column.Type = integer
			}
			t.Columns = append(t.Columns, column)
		}
		return t
	}
	products, sellers = table(1, "products", "id", "seller_id", "title", "cost", "status"), table(2, "sellers", "id", "name", "email")
	products.ForeignKeys = []plan.ForeignKey{{Columns: []model.ColumnNum{2}, Table: 2, References: []model.ColumnNum{1}}}
	return products, sellers
}

func catalogs(products, sellers *plan.Table) plan.Catalogs {
	return plan.Catalogs{model.DefaultSource: {Named: map[plan.TableName]*plan.Table{{Name: "products"}: products, {Name: "sellers"}: sellers}}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t *testing.T, keys string) (*plan.Definition, *plan.Index) {
	t.Helper()
	file, err := config.Read("waldex.yaml", strings.NewReader("source: {url: unused}\nindexes: {products: {table: products, "+keys+"}}"))
	check(t, err)
	defs, err := file.Definitions()
	check(t, err)
	index, err := plan.Build(defs[0], catalogs(shop()))
	check(t, err)
	return defs[0], index
}

func encoded(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	check(t, err)
	return string(text)
}

func TestOnlyColumnsThatDecideADocumentAreStored(t *testing.T) {
	products, sellers := shop()
	for keys, want := range map[string]map[model.TableID][]model.ColumnNum{
		"columns: [title]":                                           {products.ID: {1, 3}},
		"columns: all, exclude: [cost, status]":                      {products.ID: {1, 2, 3}},
		"columns: [], where: cost > 0, id: title, routing: status":   {products.ID: {1, 3, 4, 5}},
		"columns: [], embed: {sellers: {columns: all, pluck: name}}": {products.ID: {1, 2}, sellers.ID: {1, 2}},
	} {
		_, index := build(t, keys)
		if got := plan.Uses(index); !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%s: got %v, want %v", keys, got, want)
		}
	}
}

const everything = "columns: all, id: 'p{id}', where: cost > 0, computed: {b: cost + 1, a: title}, embed: {sellers: {columns: [name]}}"

func TestADefinitionFromTheLogGivesTheSamePlan(t *testing.T) {
	def, want := build(t, everything)
	var stored plan.Definition
	check(t, json.Unmarshal([]byte(encoded(t, def)), &stored))
	got, err := plan.Build(&stored, catalogs(shop()))
	check(t, err)
	if encoded(t, got) != encoded(t, want) {
		t.Errorf("got  %s\nwant %s", encoded(t, got), encoded(t, want))
	}
}

func TestReplan(t *testing.T) {
	def, earlier := build(t, everything)
	for name, c := range map[string]struct {
		alter   func(products *plan.Table)
		refusal string
	}{
		"a new column is not taken by all": {alter: func(p *plan.Table) { p.Columns = append(p.Columns, plan.Column{Num: 6, Name: "a", Type: text}) }},
		"a join outlives its foreign key":  {alter: func(p *plan.Table) { p.ForeignKeys = nil }},
		"an integer grows":                 {alter: func(p *plan.Table) { p.Columns[3].Type = bigint }},
		"a column is renamed":              {func(p *plan.Table) { p.Columns[4].Name = "state" }, "has no column status"},
		"a number becomes text":            {func(p *plan.Table) { p.Columns[0].Type = text }, "no longer fits the field id, which is mapped as long"},
	} {
		was, sellers := shop()
		products, _ := shop()
		c.alter(products)
		got, err := plan.Replan(def, earlier, map[model.TableID]*plan.Table{was.ID: was, sellers.ID: sellers}, catalogs(products, sellers), search.Fit)
		switch {
		case c.refusal != "":
			if err == nil || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s: got %v, want %s", name, err, c.refusal)
			}
		case err != nil || encoded(t, got) != encoded(t, earlier):
			t.Errorf("%s: %v\ngot  %s\nwant %s", name, err, encoded(t, got), encoded(t, earlier))
		}
	}
}

func TestTableNamesReadAsInSQL(t *testing.T) {
	for written, want := range map[string]plan.TableName{
		"Products":        {Name: "products"},
		"Shop.Été":        {Schema: "shop", Name: "Été"},
		`"a.b"."C ""d"""`: {Schema: "a.b", Name: `C "d"`},
	} {
		got, ok := plan.ParseTableName(written)
		if again, _ := plan.ParseTableName(got.String()); !ok || got != want || again != want {
			t.Errorf("%s gave %#v, and then %#v", written, got, again)
		}
	}
	for _, written := range []string{"", "a.", "a.b.c", `"a`, `""`, `a"b"`} {
		if got, ok := plan.ParseTableName(written); ok {
			t.Errorf("%s gave %#v", written, got)
		}
	}
}

func TestAPlanKnowsNoEngine(t *testing.T) {
	_, index := build(t, "columns: [id, title], mappings: {properties: {title: {type: wildcard}}}")
	const want = `[{"kind":"object","fields":{"id":{"kind":"integer"},"title":{"kind":"text"}}},{"properties":{"title":{"type":"wildcard"}}}]`
	if got := encoded(t, []any{index.Types, index.Mappings}); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAPlanOfFormat1KeepsItsMapping(t *testing.T) {
	def, fresh := build(t, everything)
	earlier := *fresh
	earlier.Types, earlier.Mappings, earlier.Inherited = nil, search.Mappings(model.OpenSearch, fresh), true
	products, sellers := shop()
	got, err := plan.Replan(def, &earlier, map[model.TableID]*plan.Table{products.ID: products, sellers.ID: sellers}, catalogs(shop()), search.Fit)
	check(t, err)
	if !got.SameDocuments(&earlier) {
		t.Errorf("got  %s\nwant %s", encoded(t, got), encoded(t, earlier))
	}
	cluster, err := search.New(search.Config{URLs: []string{"http://127.0.0.1"}})
	if err != nil {
		t.Fatal(err)
	}
	if changes, err := cluster.Compare(t.Context(), sink.Generation{Plan: got}, fresh); err != nil || len(changes) > 0 {
		t.Errorf("applying the same definition takes %v, %v", changes, err)
	}
}
