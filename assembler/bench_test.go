package assembler

import (
	"fmt"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// hashed is Rows that cost next to nothing, for lookups by one column.
type hashed struct {
	roots []model.Row
	by    map[*plan.Lookup]map[string][]model.Row
}

func (*hashed) Now(string) model.Moment { return 0 }

func (h *hashed) Each(by *plan.Lookup, probe model.Probe, _ model.Key, visit func(model.Key, model.Row) (bool, error)) error {
	rows := h.roots
	if len(by.Columns) > 0 {
		rows = h.by[by][string(probe.Key)]
	}
	for _, row := range rows {
		if more, err := visit(model.Key(row.Get(1)), row); !more || err != nil {
			return err
		}
	}
	return nil
}

// BenchmarkPage builds a page of 1,000 documents.
func BenchmarkPage(b *testing.B) {
	const size = 1000
	stored := newMemory()
	for id := range 5 * size {
		stored.put(products, id%size, id%200, id%50, "null", `"`+strings.Repeat("x", 400)+`"`)
		stored.put(prices, id, id%size, fmt.Sprintf("%d.99", id))
		stored.put(links, id%(3*size), id%size, id%97)
		stored.put(categories, id%50, id%50/10-1, 1)
		stored.put(sellers, id%200, 1, 1)
		stored.put(tags, id%97, 1, 1)
	}
	for _, expressions := range []bool{false, true} {
		index := shopIndex()
		index.Root.Fields = fields("id", "", "", "", "text")
		if expressions {
			index.Root.Inputs, index.Root.Where = fields("id"), "id >= 0 && len(prices) > 0"
			index.Root.Computed = []plan.Computed{{Name: "x", Expression: "min(map(prices, .c))"}, {Name: "y", Expression: "any(tags, .a > 50)"}}
		}
		rows := &hashed{by: map[*plan.Lookup]map[string][]model.Row{}}
		for _, row := range stored.tables[products] {
			rows.roots = append(rows.roots, row)
		}
		for _, lookup := range index.Lookups() {
			rows.by[lookup] = map[string][]model.Row{}
			for _, row := range stored.tables[lookup.Table.OID] {
				for _, key := range keysBy(lookup, row) {
					rows.by[lookup][key] = append(rows.by[lookup][key], row)
				}
			}
		}
		a := mustNew(b, index)
		for _, helpers := range [][]Rows{nil, {rows}} {
			b.Run(fmt.Sprintf("expressions=%v/cores=%d", expressions, 1+len(helpers)), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := pageOf(b, a, rows, build).Documents(func(model.Document) error { return nil }, helpers...); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
