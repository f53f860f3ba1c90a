package raftstate

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// truncatedRows are those that a large table had, or the roots of a large tenant that is gone. They stand for their marks until these are made.
type truncatedRows struct {
	Table model.TableID `json:"table"`
	Space space         `json:"space"`
	// Rows counts those from the key Unmarked on.
	Unmarked model.Key `json:"unmarked"`
	Rows     int64     `json:"rows"`
	Since    time.Time `json:"since"`
	Users    []user    `json:"users"`
	// Gone is set for a tenant's. The table may still have them, as after a rename.
	Gone bool `json:"gone,omitempty"`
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
	if r.Gone { // Whoever takes the name waits for the end of the last one's documents.
		return r.Users[0].Generation == g.owner() && (g.Of == 0 || g.Tenant == r.Users[0].Tenant)
	}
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
	for _, prefix := range a.discard(t) {
		a.deletePrefix(prefix)
	}
	a.forgetFar(t)
	load := &a.Contents.edit(t.Space).Load
	load.Emptied = load.tracking()
}

// setAside leaves a table's rows to Maintain.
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
}

func (a *application) newRowSpace(t *Table) {
	// The layout cannot change inside a transaction, so these numbers are taken from the other end than its own.
	a.Contents.edit(t.Space).RowSpace = space(math.MaxUint32 - a.Chores.SetAside)
	a.Chores.SetAside++
}

func (c *Chores) reads(rows space) bool {
	return slices.ContainsFunc(c.Truncated, func(r truncatedRows) bool { return r.Space == rows })
}

// markLater leaves the addresses of a part that is about to go to Maintain.
func (a *application) markLater(part *Generation) {
	t := a.Table(part.Plan.Key.Table)
	a.Chores.Truncated = append(slices.Clip(a.Chores.Truncated), truncatedRows{
		Table: t.Schema.ID, Space: a.rowSpace(t), Unmarked: firstKey, Rows: a.RootRows(part), Since: a.now, Gone: true,
		Users: []user{{Generation: part.Of, ID: part.Plan.ByID.ID, Routing: part.Plan.Routing, Tenant: part.Tenant}},
	})
}

// markAhead marks a row's address for each tenant that is gone, if the row changes before Maintain has come to it.
func (a *application) markAhead(t *Table, key model.Key, old model.Row) {
	for _, rows := range a.Chores.Truncated {
		if !rows.Gone || rows.Space != a.rowSpace(t) || bytes.Compare(key, rows.Unmarked) < 0 {
			continue
		}
		if g := a.Layout.Generation(rows.Users[0].Generation); g != nil && g.Phase.Tracked() {
			a.mark(g, model.IDMark(rows.Users[0].addresses().Address(old)), 1)
		}
	}
}

// addresses is as much of the user's plan as gives those.
func (u user) addresses() *plan.Index {
	return &plan.Index{ByID: plan.Lookup{ID: u.ID}, Routing: u.Routing, Tenant: &plan.Tenant{Name: u.Tenant}}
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
	a.cause = cause{lane: model.Bulk, at: rows.Since, committed: !rows.Gone}
	a.cause.forced = slices.ContainsFunc(rows.Users, func(u user) bool { return u.Unlisted })
	var watchers []watcher
	if t := a.Table(rows.Table); t != nil && !rows.Gone {
		// Joins that have changed since have had every document marked.
		watchers = slices.DeleteFunc(slices.Clone(t.watchers), func(w watcher) bool {
			return w.number == model.RootEdge || !rows.concerns(w.generation)
		})
	}
	addresses := map[*Generation]*plan.Index{}
	for _, u := range rows.Users {
		if g := a.Generation(u.Generation); u.ID != nil && g != nil && !g.Phase.Retired() {
			addresses[g] = u.addresses()
		}
	}
	rows.Unmarked = a.page(rows.Space, rows.Unmarked, func(key model.Key, row model.Row) {
		rows.Rows = max(0, rows.Rows-1)
		for _, w := range watchers {
			a.markChange(w, key, row, nil)
		}
		for g, then := range addresses {
			a.mark(g, model.IDMark(then.Address(row)), 1)
		}
	})
	a.Chores.Truncated = all
	if rows.Unmarked == nil {
		a.Chores.Truncated = nilIfEmpty(all[1:])
		a.endTruncated(rows)
	}
	a.cause = cause{lane: model.Bulk, at: a.now}
}

// endTruncated erases marked rows that nothing else reads, and lets go on what has waited for them.
func (a *application) endTruncated(rows *truncatedRows) {
	t := a.Table(rows.Table)
	if !a.Chores.reads(rows.Space) && (t == nil || a.rowSpace(t) != rows.Space) {
		a.erased = append(a.erased, areaRow.prefix(uint32(rows.Space)))
	}
	for _, u := range rows.Users {
		a.reconsider(u.Generation)
		if g := a.Generation(u.Generation); g != nil && a.Part(g, u.Tenant) != nil {
			a.reconsider(a.Part(g, u.Tenant).ID)
		}
	}
	if t != nil {
		for _, g := range t.users {
			a.reconsider(g.ID)
		}
	}
}
