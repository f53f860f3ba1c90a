package search

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/sink"
)

// searchAlias hides tombstones, and the documents of other tenants than the given one, if any.
func searchAlias(tenant string) aliasOptions {
	// Spelling out this default tells our aliases from those that a user made.
	clauses := object{"adjust_pure_negative": true, "must_not": object{"term": object{"_waldex.deleted": true}}}
	options := aliasOptions{Filter: object{"bool": clauses}, IsWriteIndex: new(false)}
	if tenant != "" {
		clauses["filter"] = object{"term": object{"_routing": tenant}}
		// The engine reads search_routing as a list, and trims its items.
		if !strings.ContainsFunc(tenant, func(r rune) bool { return r == ',' || r <= ' ' }) {
			options.SearchRouting = tenant
		}
	}
	return options
}

// plainAlias is searchAlias for an index without tombstones.
func plainAlias(tenant string) aliasOptions {
	options := searchAlias(tenant)
	if tenant != "" {
		delete(options.Filter["bool"].(object), "must_not")
		return options
	}
	// With no filter, another default is spelt out to the same end.
	options.Filter, options.IsHidden = nil, new(false)
	return options
}

// place gives one of the generation's search aliases, for a tenant or for all.
func place(g sink.Generation, tenant string) placement {
	if g.NoTombstones {
		return placement{g.Name(), plainAlias(tenant)}
	}
	return placement{g.Name(), searchAlias(tenant)}
}

// tenant reports whether searchAlias or plainAlias made the options, and for whom. It builds
// nothing to compare them with, since it is asked about every tenant's alias every few seconds.
func (o aliasOptions) tenant() (tenant string, ours bool) {
	if o.Filter == nil {
		return "", o.equal(plainAlias(""))
	}
	clauses, _ := only(o.Filter, "bool").(object)
	tenant, _ = only(clauses["filter"], "term", "_routing").(string)
	known := 0
	if tenant != "" {
		known++
	}
	if only(clauses["must_not"], "term", "_waldex.deleted") == true {
		known++
	}
	return tenant, known > 0 && len(clauses) == known+1 && clauses["adjust_pure_negative"] == true
}

// equal spares the filters reflection, which for a thousand tenants would be up to a fifth of an idle leader's work.
func (o aliasOptions) equal(other aliasOptions) bool {
	return o.SearchRouting == other.SearchRouting && o.IndexRouting == other.IndexRouting && sameClause(o.Filter, other.Filter) &&
		reflect.DeepEqual(o.IsWriteIndex, other.IsWriteIndex) && reflect.DeepEqual(o.IsHidden, other.IsHidden)
}

func sameClause(a, b any) bool {
	x, isObject := a.(object)
	if y, both := b.(object); isObject && both {
		return maps.EqualFunc(x, y, sameClause)
	}
	return reflect.DeepEqual(a, b)
}

// only follows keys through objects that have no other, or gives nil.
func only(value any, keys ...string) any {
	for _, key := range keys {
		inner, _ := value.(object)
		if len(inner) != 1 {
			return nil
		}
		value = inner[key]
	}
	return value
}

func (o aliasOptions) add(index, alias string) object {
	action := object{"index": index, "alias": alias}
	encoded, _ := json.Marshal(o) // It came from JSON, or from searchAlias.
	_ = json.Unmarshal(encoded, &action)
	return object{"add": action}
}

func removeAlias(index, alias string) object {
	return object{"remove": object{"index": index, "alias": alias}}
}

// pointing works out one call that moves every alias of a line.
type pointing struct {
	sink.Aliases
	gen     sink.Generation
	indexes map[string]*description
	// wanted has each alias's index and options.
	wanted  map[string]placement
	actions []object
	// displaced are the indexes that must give way to an alias.
	displaced []string
}

type placement struct {
	index   string
	options aliasOptions
}

// Point makes the search aliases point at this generation and none of its
// siblings, in one step. It changes nothing, and gives [sink.ErrAliasTaken], if what
// this cluster did not make has the main alias's name. It counts the further
// names that it left out for that reason.
func (c *Cluster) Point(ctx context.Context, gen sink.Generation, aliases sink.Aliases) (taken int, err error) {
	defer public(&err, "point alias "+gen.Alias+" at "+gen.Name())
	p := &pointing{Aliases: aliases, gen: gen}
	if p.indexes, err = c.describe(ctx, pointedNames(gen)...); err != nil {
		return 0, err
	}
	taken, err = p.plan()
	if err != nil || len(p.actions) == 0 {
		return taken, err
	} else if p.displaced != nil {
		return taken, c.displace(ctx, p)
	}
	err = c.changeAliases(ctx, p.actions)
	if refused(err, "illegal_argument_exception", "illegal_state_exception", "invalid_alias_name_exception") {
		return 0, &model.Problem{
			Code: "alias_refused", Message: c.engine.Title() + " refuses the aliases: " + err.Error(),
			Fix: "Check that no index or data stream has one of their names, and choose others under aliases: or tenant: if so.",
		}
	}
	return taken, err
}

// pointedNames cover all that has, or may have had, one of a generation's search aliases.
func pointedNames(gen sink.Generation) []string {
	names := append([]string{gen.Name(), gen.Alias, gen.Alias + "_v*"}, gen.Plan.Aliases...)
	if gen.Plan.Tenant != nil {
		names = append(names, gen.Plan.Tenant.Pattern())
	}
	return names
}

// plan works out the actions, and counts the further names that cannot be had.
func (p *pointing) plan() (taken int, err error) {
	gen := p.gen
	if !p.indexes[gen.Name()].belongsTo(gen) {
		return 0, sink.ErrIndexMissing
	}
	p.want()
	if !p.free(gen.Alias) {
		return 0, sink.ErrAliasTaken
	}
	for name := range p.wanted {
		if name != gen.Alias && !p.free(name) {
			delete(p.wanted, name)
			taken++
		}
	}
	p.reconcile()
	p.moveTemplateAliases()
	return taken, nil
}

// sibling reports whether an index is a generation of the same alias whose aliases are ours to move.
func (p *pointing) sibling(index *description) bool {
	m, stamped := index.meta()
	return stamped && m.Format <= indexFormat && m.Alias == p.gen.Alias && (m.Cluster == p.gen.Stamp.Cluster || p.Adopt || p.Replace)
}

func (p *pointing) want() {
	p.wanted = map[string]placement{}
	if naming := p.gen.Plan.Tenant; naming != nil {
		tenants := slices.Clone(p.Tenants)
		for _, index := range p.indexes {
			if !p.sibling(index) {
				continue
			}
			for name, options := range index.Aliases {
				if tenant, ours := options.tenant(); ours && tenant != "" && naming.AliasOf(tenant) == name && p.exists(tenant) {
					tenants = append(tenants, tenant)
				}
			}
		}
		for _, tenant := range slices.Compact(slices.Sorted(slices.Values(tenants))) {
			p.wanted[naming.AliasOf(tenant)] = place(p.gen, tenant)
		}
		if p.Next != nil && p.indexes[p.Next.Name()].belongsTo(*p.Next) {
			for _, tenant := range p.Moved {
				if p.exists(tenant) {
					p.wanted[naming.AliasOf(tenant)] = place(*p.Next, tenant)
				}
			}
		}
	}
	for _, name := range append([]string{p.gen.Alias}, p.gen.Plan.Aliases...) {
		p.wanted[name] = place(p.gen, "")
	}
}

// exists is true of any value of a column, whose rows may come back.
func (p *pointing) exists(tenant string) bool {
	_, found := slices.BinarySearch(p.Existing, tenant)
	return found || p.gen.Plan.TenantName() == ""
}

// free reports whether a name can be had, and adds the actions that clear it.
func (p *pointing) free(name string) bool {
	shared := slices.Contains(p.gen.Plan.Aliases, name)
	if index := p.indexes[name]; index != nil {
		if _, stamped := index.meta(); !p.Replace || shared || stamped {
			return false
		}
		p.displaced, p.actions = append(p.displaced, name), append(p.actions, object{"remove_index": object{"index": name}})
		for alias, options := range index.Aliases {
			if _, ours := p.wanted[alias]; !ours {
				p.actions = append(p.actions, options.add(name+copySuffix, alias))
			}
		}
	}
	for holder, index := range p.indexes {
		if _, goes := p.wanted[holder]; shared || !index.hasAlias(name) || p.sibling(index) || goes && p.Replace {
			continue
		}
		if !p.Replace {
			return false
		}
		p.actions = append(p.actions, removeAlias(holder, name))
	}
	return true
}

// reconcile adds the actions that leave the siblings with the wanted aliases alone.
func (p *pointing) reconcile() {
	for holder, index := range p.indexes {
		if !p.sibling(index) {
			continue
		}
		for name, options := range index.Aliases {
			at, wanted := p.wanted[name]
			if _, ours := options.tenant(); (ours || wanted) && at.index != holder {
				// Should the request come after a later move, it fails, and does not give the alias a second index.
				p.actions = append(p.actions, object{"remove": object{"index": holder, "alias": name, "must_exist": true}})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.wanted)) {
		if at := p.wanted[name]; !at.options.equal(p.indexes[at.index].Aliases[name]) {
			p.actions = append(p.actions, at.options.add(at.index, name))
		}
	}
}

// Unpoint removes the search aliases of a generation that has no successor.
func (c *Cluster) Unpoint(ctx context.Context, gen sink.Generation) (err error) {
	defer public(&err, "remove the aliases of "+gen.Name())
	indexes, err := c.describe(ctx, gen.Name())
	if err != nil || !indexes[gen.Name()].belongsTo(gen) {
		return err
	}
	var actions []object
	for name, options := range indexes[gen.Name()].Aliases {
		if _, ours := options.tenant(); ours || indexes[gen.Name()].hasFromTemplate(name) {
			actions = append(actions, removeAlias(gen.Name(), name))
		}
	}
	if actions == nil {
		return nil
	}
	return c.changeAliases(ctx, actions)
}
