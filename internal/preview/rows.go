package preview

import (
	"bytes"
	"context"
	"slices"

	"waldex/decoder"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// rows is assembler.Rows over one transaction in each source. It serves lookups
// that have probe.Values, and holds the rows of each while it visits them.
type rows struct {
	ctx       context.Context
	snapshots map[string]*replication.Snapshot
	tables    map[model.TableID]*table
}

type table struct {
	*plan.Table
	used   []model.ColumnNum
	tuples *decoder.Tuples
}

func openRows(ctx context.Context, sources map[string]*replication.Source, index *plan.Index, catalogs plan.Catalogs) (*rows, error) {
	r := &rows{ctx: ctx, snapshots: map[string]*replication.Snapshot{}, tables: map[model.TableID]*table{}}
	for id, used := range plan.Uses(index) {
		schema := catalogs[id.Source].Tables[id.OID]
		columns := make([]plan.Column, len(used))
		for i, num := range used {
			columns[i] = *schema.Column(num)
		}
		r.tables[id] = &table{Table: schema, used: used, tuples: decoder.NewTuples(columns, schema.Identity...)}
	}
	for _, name := range index.Sources() {
		snapshot, err := replication.Find(sources, name).Snapshot(ctx)
		if err != nil {
			r.close()
			return nil, err
		}
		r.snapshots[name] = snapshot
	}
	return r, nil
}

func (r *rows) close() {
	for _, snapshot := range r.snapshots {
		snapshot.Close()
	}
}

func (r *rows) Now(source string) model.Moment { return r.snapshots[source].Now }

// Each sorts here, since the store's order is by bytes whatever the collation.
func (r *rows) Each(by *plan.Lookup, probe model.Probe, after model.Key, visit func(model.Key, model.Row) (bool, error)) error {
	type keyed struct {
		key model.Key
		row model.Row
	}
	var found []keyed
	t := r.tables[by.Table]
	identity, copies := t.Key(), map[string]int{}
	err := r.snapshots[by.Table.Source].Each(r.ctx, t.Table, t.used, by, probe, func(values [][]byte) error {
		row := t.tuples.Row(values)
		joins := func(own model.Probe) bool { return bytes.Equal(own.Key, probe.Key) }
		if by.ID == nil && !slices.ContainsFunc(by.Probes(row), joins) {
			return nil
		}
		key, _ := identity.AppendKey(nil, row)
		if t.Keyless {
			key = row.Digest().Copy(copies[string(row)])
			copies[string(row)]++
		}
		if bytes.Compare(key, after) > 0 {
			found = append(found, keyed{key, slices.Clone(row)})
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(found, func(a, b keyed) int { return bytes.Compare(a.key, b.key) })
	for _, each := range found {
		if more, err := visit(each.key, each.row); !more || err != nil {
			return err
		}
	}
	return nil
}
