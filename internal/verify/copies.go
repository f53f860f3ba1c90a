package verify

import (
	"encoding/json"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// placeColumn is the number that Postgres gives to ctid.
const placeColumn model.ColumnNum = -1

// keyedByPlace gives a table that has no key one that holds within a transaction.
func keyedByPlace(table *plan.Table) *plan.Table {
	keyed := *table
	place := plan.Column{Num: placeColumn, Name: "ctid", Type: &plan.Type{Name: "tid", Class: plan.Other}}
	keyed.Columns, keyed.Identity = append(slices.Clip(table.Columns), place), []model.ColumnNum{placeColumn}
	return &keyed
}

// besideCopies is beside for a table with no key, whose rows pair off with equal ones.
func (t *traced) besideCopies(list TableRows, store Store, columns []model.ColumnNum, by *plan.Lookup, probes []model.Probe) (TableRows, error) {
	table, found := t.rows.table(), t.found[:min(len(t.found), tracedRows)]
	whole := func(row model.Row) []byte {
		return rowJSON(table, columns, row, func(value []byte) json.RawMessage { return value })
	}
	for _, row := range found {
		list.Rows = append(list.Rows, Row{Values: rowJSON(table, columns, row, shortened), Store: NotInStore})
	}
	pairOff := func(_ model.Key, stored model.Row) (bool, error) {
		for i, row := range found {
			if list.Rows[i].Store == NotInStore && differences(whole(row), whole(stored), nil) == nil {
				list.Rows[i].Store = SameInStore
				return true, nil
			}
		}
		if !list.More {
			list.Rows = append(list.Rows, Row{Values: rowJSON(table, columns, stored, shortened), Store: OnlyInStore})
			list.More = len(list.Rows) > tracedRows
		}
		return true, nil
	}
	for _, probe := range probes {
		if err := store.Each(by, probe, nil, pairOff); err != nil {
			return list, err
		}
	}
	return list, nil
}
