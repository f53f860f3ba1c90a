package verify

import (
	"context"
	"maps"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
)

// mostUnrepaired is how many addresses a sweep remembers for reload. With more, it reads all tables.
const mostUnrepaired = 10_000

// unmended are the documents that came out wrong when they were written again,
// so that the fault is in the store.
type unmended struct {
	addresses []sink.Address
	overflow  bool
	// tables are those that the wrong fields come from.
	tables map[model.TableID]bool
}

// mendIndex has wrong documents written again from the store.
func (r *run) mendIndex(ctx context.Context, wrong []observation) error {
	var addresses []sink.Address
	var blocking []sink.Copy
	for _, o := range wrong {
		// Where there is nothing, OpenSearch may still remember a version.
		at := sink.Address{ID: o.ID, Routing: o.Routing}
		if addresses = append(addresses, at); r.ahead(o.found) {
			blocking = append(blocking, o.found)
		} else if o.found.Version == 0 && o.Kind == Missing {
			blocking = append(blocking, sink.Copy{Address: at})
		}
	}
	var evicted error
	if blocking != nil {
		evicted = r.Evict(ctx, blocking)
	}
	// Also after a failure, which may have left some of them deleted.
	if err := r.Rewrite(addresses); err != nil {
		return err
	} else if evicted != nil {
		return evicted
	}
	return r.countRepaired(ctx, addresses)
}

// countRepaired counts the addresses that are right now, and keeps the others as unrepaired.
func (r *run) countRepaired(ctx context.Context, addresses []sink.Address) error {
	var suspects []*suspect
	for _, address := range addresses {
		suspects = append(suspects, &suspect{Address: address})
	}
	return confirm(ctx, suspects, r.look, func(o *observation) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		u := &r.unmended
		switch {
		case o.Kind == Equal:
			r.result.Repaired++
			return
		case !o.Kind.drift(): // It is a reject now, or cannot be checked. Reading tables helps neither.
			return
		case len(u.addresses) < max(mostUnrepaired, 2*r.Sample):
			u.addresses = append(u.addresses, sink.Address{ID: o.ID, Routing: o.Routing})
		default:
			u.overflow = true
		}
		if u.tables == nil {
			u.tables = map[model.TableID]bool{}
		}
		for _, edge := range blame(r.Index.Plan, o.Differences) {
			u.tables[r.Index.Plan.Edges[edge].Table] = true
		}
	})
}

// blame guesses which edges the differing fields come from.
func blame(index *plan.Index, differences []Difference) (edges []model.Edge) {
	if index.Root == nil || differences == nil {
		return []model.Edge{model.RootEdge}
	}
	for _, d := range differences {
		node, name := index.Root, d.name+"."
		for {
			i := slices.IndexFunc(node.Embeds, func(e *plan.Node) bool { return strings.HasPrefix(name, e.Name+".") })
			if i < 0 {
				break
			}
			node = node.Embeds[i]
			if name = name[len(node.Name+"."):]; name == "" && node.Through != 0 {
				edges = append(edges, node.Through)
			}
		}
		edges = append(edges, node.Edge)
	}
	return edges
}

// mendStore reloads tables if writing documents again was not enough. A reload can
// change any document, also one that was right, so all are then compared once more.
func (r *run) mendStore(ctx context.Context) error {
	if err := r.reload(ctx); err != nil {
		return err
	}
	// A search that follows the report must find what it calls repaired.
	if r.result.Repaired > 0 {
		if err := r.Target.Refresh(ctx, r.Index); err != nil {
			return err
		}
		if err := r.Target.AwaitSegments(ctx, r.Index); err != nil && !sink.Forbidden(err) {
			return err
		}
	}
	if r.result.Reloaded == nil {
		return nil
	}
	after, err := Run(ctx, r.Subject, Options{})
	if err == nil {
		r.result.allowFor(after)
	}
	return err
}

// reload reads again the tables that the unrepaired documents point to, and then,
// if that was not enough, the generation's others. A wrong row is seldom the only one.
func (r *run) reload(ctx context.Context) error {
	all := slices.Collect(maps.Keys(plan.Uses(r.Index.Plan)))
	overflow, blamed := r.unmended.overflow, r.unmended.tables
	innocent := func(table model.TableID) bool { return !blamed[table] && !overflow }
	first := slices.DeleteFunc(slices.Clone(all), innocent)
	rest := slices.DeleteFunc(all, func(table model.TableID) bool { return !innocent(table) })
	for _, tables := range [][]model.TableID{first, rest} {
		addresses := r.unmended.addresses
		if len(addresses) == 0 || len(tables) == 0 {
			continue
		}
		if started, err := r.Reload(tables); !started || err != nil {
			return err
		}
		for _, table := range tables {
			r.result.Reloaded = append(r.result.Reloaded, r.Tables[table].String())
		}
		slices.Sort(r.result.Reloaded)
		if err := r.CatchUp(ctx); err != nil || overflow {
			return err
		}
		r.unmended = unmended{}
		for some := range slices.Chunk(addresses, min(largestBatch, int(batchBytes/r.width.Load())+1)) {
			if err := r.countRepaired(ctx, some); err != nil {
				return err
			}
		}
	}
	return nil
}
