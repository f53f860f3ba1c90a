package plan

import (
	"slices"
	"strconv"

	"waldex/internal/model"
)

// Reads is what a query's result depends on, through its views and functions too.
type Reads struct {
	// Uses has an item for each place that reads a table.
	Uses  []TableUse
	Joins []UseJoin
	// Results has, for each column of the result, the columns that a filter on it would filter.
	Results [][]UseColumn
	// Unknown says what else it depends on, in phrases such as "reads the clock with now()".
	Unknown []string
	// Digest changes when one of the views or functions is redefined. It is empty if there are none.
	Digest string
}

// TableUse is one place where a query reads a relation that is no view.
type TableUse struct {
	// Table is the partitioned table where a partition is read.
	Table   model.OID
	Columns []string
	// Within names the view or function that has the place, if one does.
	Within string
	// Ranked is set if its rows meet in a window, a LIMIT or a DISTINCT ON before they are filtered.
	Ranked bool
}

// UseColumn is a column of one of Reads.Uses.
type UseColumn struct {
	Use  int
	Name string
}

// askedUse stands for the root row whose document is asked for.
const askedUse = -1

// AskedKey stands for a column of that row's key, by its place: 0 for $1.
func AskedKey(place int) UseColumn { return UseColumn{Use: askedUse, Name: strconv.Itoa(place)} }

// filtersBy reports whether the query holds a column of its result to the array for a place in the key.
func (r Reads) filtersBy(place int, result model.ColumnNum) bool {
	decided := decidedBy(r.Joins, AskedKey(place))
	return int(result) <= len(r.Results) && slices.ContainsFunc(r.Results[result-1], func(c UseColumn) bool { return slices.Contains(decided, c) })
}

// UseJoin says that the rows at To matter only where it equals From, or an element of From.
type UseJoin struct{ From, To UseColumn }

// decidedBy gives the columns whose value one column decides, through any number of joins.
func decidedBy(joins []UseJoin, from UseColumn) []UseColumn {
	decided := []UseColumn{from}
	for i := 0; i < len(decided); i++ {
		for _, join := range joins {
			if join.From == decided[i] && !slices.Contains(decided, join.To) {
				decided = append(decided, join.To)
			}
		}
	}
	return decided
}
