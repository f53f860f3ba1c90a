package replication

import (
	"cmp"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Use is a table and the columns that definitions read from it.
type Use struct {
	Table   *plan.Table
	Columns []model.ColumnNum
}

// UsesOf lists the tables of one source that plans read, by OID.
func UsesOf(source string, catalog *plan.Catalog, plans ...*plan.Index) (uses []Use) {
	for id, columns := range plan.Uses(plans...) {
		if id.Source == source && catalog.Tables[id.OID] != nil {
			uses = append(uses, Use{Table: catalog.Tables[id.OID], Columns: columns})
		}
	}
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Compare(a.Table.ID.OID, b.Table.ID.OID) })
	return uses
}
