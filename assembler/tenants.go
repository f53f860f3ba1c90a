package assembler

import (
	"maps"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// tenantsPerPage bounds the cursors that the marks of a whole index keep open in one view.
const tenantsPerPage = 200

// Collector is a page: a *Page, or a *TenantsPage.
type Collector interface {
	Len() int
	Add(mark model.Mark, from model.Cursor, limit int) (added int, next model.Cursor, err error)
	TryAdd(mark model.Mark, limit int) (fits bool, err error)
	Documents(visit func(model.Document) error, helpers ...Rows) error
}

// Tenants makes the documents of an index in which each tenant has its own plan. It is for one goroutine.
type Tenants map[string]*Assembler

// TenantsPage is a Page for marks that model.Mark.ForTenant gave.
type TenantsPage struct {
	LastRoot LastRoot

	assemblers Tenants
	rows       Rows
	plans      []*plan.Index
	pages      map[string]*Page
	// orphans are the addresses that are no tenant's.
	orphans        map[address]bool
	ids, heldBytes int
}

type address struct {
	id      model.DocumentID
	routing string
}

// NewPage starts an empty page for some plans, which are in the order of their tenants. It
// passes over the marks of any other tenant, except that it removes what a mark of an id names.
func (t Tenants) NewPage(rows Rows, plans []*plan.Index) *TenantsPage {
	if len(t) > 2*len(plans) {
		clear(t)
	}
	return &TenantsPage{assemblers: t, rows: rows, plans: plans, pages: map[string]*Page{}, orphans: map[address]bool{}}
}

// Len is the number of ids collected.
func (p *TenantsPage) Len() int { return p.ids + len(p.orphans) }

func (p *TenantsPage) find(tenant string) (at int, found bool) {
	return slices.BinarySearchFunc(p.plans, tenant, func(index *plan.Index, tenant string) int { return strings.Compare(index.TenantName(), tenant) })
}

// reached gives the plans that a mark is for, and the mark as they know it.
func (p *TenantsPage) reached(mark model.Mark) ([]*plan.Index, model.Mark) {
	tenant, own := mark.Tenant()
	switch at, found := p.find(tenant); {
	case found:
		return p.plans[at : at+1], own
	case mark.Edge == model.IDEdge:
		// A copy under another routing must not take the document with it.
		id, _ := mark.ID()
		if index := plan.TenantOfID(p.plans, id); index != nil {
			return []*plan.Index{index}, own
		}
		p.orphans[address{id, tenant}] = true
	case tenant == "":
		return p.plans, own
	}
	return nil, own
}

// on lets collect add to a tenant's page. All of them share one allowance of memory.
func (p *TenantsPage) on(index *plan.Index, collect func(*Page) error) (err error) {
	tenant := index.TenantName()
	if p.pages[tenant] == nil {
		a := p.assemblers[tenant]
		if a == nil || a.index != index {
			if a, err = New(index); err != nil {
				return err
			}
			p.assemblers[tenant] = a
		}
		p.pages[tenant] = a.NewPage(p.rows)
		p.pages[tenant].LastRoot = p.LastRoot
	}
	page := p.pages[tenant]
	before := page.Len()
	page.heldBytes = p.heldBytes
	err = collect(page)
	p.ids, p.heldBytes = p.ids+page.Len()-before, page.heldBytes
	return err
}

// Add is Page.Add. Its cursor is a tenant, and then the cursor of that tenant's walk.
func (p *TenantsPage) Add(mark model.Mark, from model.Cursor, limit int) (added int, next model.Cursor, err error) {
	start := p.Len()
	plans, own := p.reached(mark)
	for _, index := range plans {
		tenant := index.TenantName()
		if len(from) > 0 && tenant < string(from[0]) {
			continue
		}
		if len(from) > 0 && tenant == string(from[0]) {
			next = from[1:]
		}
		room := limit - (p.Len() - start)
		if len(plans) > 1 && p.pages[tenant] == nil && len(p.pages) >= tenantsPerPage {
			room = 0
		}
		if room > 0 {
			err = p.on(index, func(page *Page) (err error) {
				_, next, err = page.Add(own, next, room)
				return err
			})
		}
		if err != nil || next != nil || room <= 0 {
			return p.Len() - start, append(model.Cursor{model.Key(tenant)}, next...), err
		}
	}
	return p.Len() - start, nil, nil
}

// TryAdd is Page.TryAdd, but keeps the ids of the tenants before the one that did not fit.
func (p *TenantsPage) TryAdd(mark model.Mark, limit int) (fits bool, err error) {
	start := p.Len()
	plans, own := p.reached(mark)
	for _, index := range plans {
		err = p.on(index, func(page *Page) (err error) {
			fits, err = page.TryAdd(own, limit-(p.Len()-start))
			return err
		})
		if !fits || err != nil {
			return false, err
		}
	}
	return true, nil
}

// Documents is Page.Documents, for one tenant after another.
func (p *TenantsPage) Documents(visit func(model.Document) error, helpers ...Rows) error {
	for _, tenant := range slices.Sorted(maps.Keys(p.pages)) {
		const worthAHelper = 50
		page := p.pages[tenant]
		if err := page.Documents(visit, helpers[:min(len(helpers), page.Len()/worthAHelper)]...); err != nil {
			return err
		}
	}
	for at := range p.orphans {
		document := model.Document{Action: model.Remove, ID: at.id, Routing: at.routing}
		if _, unnamed := at.id.Unnamed(); unnamed {
			document.Action = model.Skip
		}
		if err := visit(document); err != nil {
			return err
		}
	}
	return nil
}
