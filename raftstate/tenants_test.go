package raftstate

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// step applies an entry that does what no one command does.
func (f *family) step(do func(*application)) {
	f.Helper()
	a := f.member.begin(f.member.Applied()+1, Format, time.Now())
	do(a)
	a.finish()
	f.must(a.failure)
	f.member.state.Store(a.State)
}

func TestTheRowsOfATenantThatIsGoneAreMarkedInPages(t *testing.T) {
	const rows = 5 * familyPage
	retire := func(a *application, other model.GenerationID) {
		a.edit()
		a.advance(a.Generation(other), lifecycle.Retire)
	}
	for name, c := range map[string]struct {
		// meanwhile happens after the first page, to the table and to another generation that uses it.
		meanwhile func(a *application, table *Table, other model.GenerationID)
		left      int
	}{
		"the table stays": {left: rows, meanwhile: func(*application, *Table, model.GenerationID) {}},
		"the table goes":  {meanwhile: func(a *application, _ *Table, other model.GenerationID) { retire(a, other) }},
		"it is truncated": {meanwhile: func(a *application, table *Table, _ model.GenerationID) { a.truncate(table) }},
		"it is loaded afresh": {meanwhile: func(a *application, table *Table, _ model.GenerationID) {
			a.edit()
			a.loadAfresh(a.Table(table.Schema.ID), "its key changed")
		}},
		"its rows are deleted": {meanwhile: func(a *application, table *Table, _ model.GenerationID) {
			a.scanRows(table, func(key model.Key, row model.Row) { a.replace(table, key, row, nil) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFamily(t, rows)
			f.define(&simIndex{name: "x", id: []string{"id"}, simSelection: &simSelection{table: f.children}})
			f.settle()
			other, own := f.member.State().Generations[0], *f.member.State().Generations[0].Plan
			own.Name, own.Tenant = "y", &plan.Tenant{Name: "a"}
			var id model.GenerationID
			f.step(func(a *application) {
				a.edit()
				g := a.addGeneration(other.Definition, &own, other.Target, lifecycle.Serving)
				a.planTenant(g, TenantChange{Tenant: "a", Plan: &own})
				id, g.Surveyed = g.ID, true
			})
			requireDeletes := func(want int) {
				t.Helper()
				ids, prefix := map[string]bool{}, areaMark.prefix(uint32(id))
				f.must(scan(f.member.db, prefix, nil, func(key, _ []byte) (bool, error) {
					if mark := parseMark(key[len(appendEpochPrefix(nil, id, 0, 0))-len(prefix):]); mark.Edge == model.IDEdge {
						ids[string(mark.Value)] = true
					}
					return true, nil
				}))
				if len(ids) != want {
					t.Fatalf("%d ids are marked, and should be %d", len(ids), want)
				}
			}
			maintain := func(a *application) { f.must((&Maintain{}).apply(a)) }

			f.step(func(a *application) {
				a.edit()
				a.dropTenant(a.Generation(id), "a")
			})
			requireDeletes(0)
			if state := f.member.State(); !state.Loading(state.Generation(id)) {
				t.Error("a wait would not wait")
			}
			f.step(maintain)
			requireDeletes(familyPage)
			f.step(func(a *application) { c.meanwhile(a, a.Table(own.Key.Table), other.ID) })
			for f.member.State().HasChores() {
				f.step(maintain)
			}
			requireDeletes(rows)
			if left := f.keys(areaRow); left != c.left {
				t.Errorf("%d rows are stored, and should be %d", left, c.left)
			}
		})
	}
}

func TestOnlyLargeTablesHaveFilesOfTheirOwn(t *testing.T) {
	s := &State{Layout: &Layout{}, Contents: map[space]*Contents{}}
	for i, rows := range []int64{1, 1, ownFileRows, 1, 1} {
		s.Tables, s.Contents[space(i)] = append(s.Tables, &Table{Space: space(i)}), &Contents{Rows: rows}
	}
	var got []string
	for key := areaRow.key(0, firstKey); bytes.HasPrefix(key, []byte{byte(areaRow)}); {
		key = s.fileEnd(key)
		got = append(got, fmt.Sprint(key))
	}
	if want := []string{fmt.Sprint(areaRow.prefix(2)), fmt.Sprint(areaRow.prefix(3)), fmt.Sprint([]byte{byte(areaRow) + 1})}; !slices.Equal(got, want) {
		t.Errorf("files end at %v, not at %v", got, want)
	}
}
