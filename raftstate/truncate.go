package raftstate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// truncatedRows are those that a large table had. They stand for their marks until these are made.
type truncatedRows struct {
	Table model.TableID `json:"table"`
	Space space         `json:"space"`
	// Rows counts those from the key Unmarked on.
	Unmarked model.Key `json:"unmarked"`
	Rows     int64     `json:"rows"`
	Since    time.Time `json:"since"`
	Users    []user    `json:"users"`
}

// user is a generation that had documents of truncated rows. If they were its roots,
// it says how their addresses were made, since its plan may change meanwhile.
type user struct {
	Generation model.GenerationID `json:"generation"`
	ID         *plan.IDFormat     `json:"id,omitempty"`
	Routing    *plan.Routing      `json:"routing,omitempty"`
	Tenant     string             `json:"tenant,omitempty"`
	// Unlisted is set if the generation's Listing may lack their addresses.
	Unlisted bool `json:"unlisted,omitempty"`
}

func (r truncatedRows) concerns(g *Generation) bool {
	return slices.ContainsFunc(r.Users, func(u user) bool { return u.Generation == g.owner() }) && (g.HasParts() || g.Plan.TenantName() == "" || g.uses(r.Table))
}

// rowSpace is where a table's rows are.
func (s *State) rowSpace(t *Table) space { return cmp.Or(s.Contents[t.Space].RowSpace, t.Space) }

// truncate deletes a table's rows and indexes as ranges. A few rows are marked first.
// A crash in between starts it again, from the state that is saved here.
func (a *application) truncate(t *Table) {
	a.save()
	switch {
	case len(t.watchers) == 0:
	case a.Format() >= 2 && a.Contents.get(t.Space).Rows > int64(pageRows):
		a.setAside(t)
	default:
		outer := a.cause
		a.cause.lane = model.Bulk
		a.scanRows(t, func(key model.Key, row model.Row) {
			for _, w := range t.watchers {
				a.markChange(w, key, row, nil)
			}
		})
		a.cause = outer
	}
	for _, prefix := range a.prefixes(t) {
		a.deletePrefix(prefix)
	}
	a.forgetFar(t)
	contents := a.Contents.edit(t.Space)
	contents.Rows, contents.Load.Emptied = 0, contents.Load.tracking()
}

// setAside leaves a table's rows to Maintain, and gives the table a new space for those to come.
func (a *application) setAside(t *Table) {
	contents := a.Contents.edit(t.Space)
	rows := truncatedRows{Table: t.Schema.ID, Space: a.rowSpace(t), Unmarked: firstKey, Rows: contents.Rows, Since: a.cause.at}
	for _, w := range t.watchers {
		u := user{Generation: w.generation.owner()}
		if w.number == model.RootEdge {
			u.ID, u.Routing, u.Tenant = w.generation.Plan.ByID.ID, w.generation.Plan.Routing, w.generation.Tenant
			u.Unlisted = a.Work.get(u.Generation).Listing.From != nil
		}
		rows.Users = append(rows.Users, u)
	}
	a.Chores.Truncated = append(slices.Clip(a.Chores.Truncated), rows)
	// The layout cannot change inside a transaction, so these numbers are taken from the other end than its own.
	contents.RowSpace = space(math.MaxUint32 - a.Chores.SetAside)
	a.Chores.SetAside++
}

// forceTruncated is for a generation whose Listing starts now, and so will lack the rows that are set aside.
func (a *application) forceTruncated(g *Generation) {
	a.Chores.Truncated = slices.Clone(a.Chores.Truncated)
	for i := range a.Chores.Truncated {
		users := slices.Clone(a.Chores.Truncated[i].Users)
		for j := range users {
			users[j].Unlisted = users[j].Unlisted || users[j].Generation == g.ID
		}
		a.Chores.Truncated[i].Users = users
	}
}

// markTruncated makes the marks of a page of truncated rows.
func (a *application) markTruncated() {
	all := slices.Clone(a.Chores.Truncated)
	rows := &all[0]
	a.cause = cause{lane: model.Bulk, at: rows.Since, committed: true}
	a.cause.forced = slices.ContainsFunc(rows.Users, func(u user) bool { return u.Unlisted })
	var watchers []watcher
	if t := a.Table(rows.Table); t != nil {
		// Joins that have changed since have had every document marked.
		watchers = slices.DeleteFunc(slices.Clone(t.watchers), func(w watcher) bool {
			return w.number == model.RootEdge || !rows.concerns(w.generation)
		})
	}
	addresses := map[*Generation]*plan.Index{}
	for _, u := range rows.Users {
		if g := a.Generation(u.Generation); u.ID != nil && g != nil && !g.Phase.Retired() {
			addresses[g] = &plan.Index{ByID: plan.Lookup{ID: u.ID}, Routing: u.Routing, Tenant: &plan.Tenant{Name: u.Tenant}}
		}
	}
	rows.Unmarked = a.page(rows.Space, rows.Unmarked, func(key model.Key, row model.Row) {
		rows.Rows--
		for _, w := range watchers {
			a.markChange(w, key, row, nil)
		}
		for g, then := range addresses {
			a.mark(g, model.IDMark(then.Address(row)), 1)
		}
	})
	if rows.Unmarked == nil {
		a.erased, all = append(a.erased, areaRow.prefix(uint32(rows.Space))), nilIfEmpty(all[1:])
		for _, u := range rows.Users {
			a.reconsider(u.Generation)
		}
		if t := a.Table(rows.Table); t != nil {
			for _, g := range t.users {
				a.reconsider(g.ID)
			}
		}
	}
	a.Chores.Truncated = all
	a.cause = cause{lane: model.Bulk, at: a.now}
}
