package raftstate

import (
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// reloadRefusedJSON reads again the tables in which format 1 stored a reason in
// place of a json value, for having \u0000 or half of a surrogate pair.
func (a *application) reloadRefusedJSON() {
	for _, t := range a.Tables {
		columns := slices.DeleteFunc(slices.Clone(t.Columns), func(num model.ColumnNum) bool {
			return !t.Schema.Column(num).Type.Contains(func(part *plan.Type) bool { return part.Name == "json" })
		})
		if len(columns) == 0 {
			continue
		}
		a.scan(areaRow.prefix(uint32(a.rowSpace(t))), nil, func(_, row []byte) bool {
			refused := slices.ContainsFunc(columns, func(num model.ColumnNum) bool {
				reason, _ := model.Row(row).Get(num).Unusable()
				return strings.Contains(reason, "in a string, which jsonb refuses too")
			})
			if refused {
				a.wantLoad(t, "an earlier release could not read some of its JSON")
			}
			return !refused
		})
	}
}
