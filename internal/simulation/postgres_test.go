package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"waldex/internal/ingest"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
)

// commitSize leaves room between two versions for the one below each, at which an old copy is removed.
const commitSize = 10

// chunkRows is small, so that the stream overtakes loads.
const chunkRows = 4

var origin = model.Origin{SystemID: "1", Database: "shop", DatabaseOID: 1, Slot: "waldex", Timeline: 1}

// postgres is a model of one database, as a leader.Source.
type postgres struct {
	*simulation
	// wal has the commit that ends at n*commitSize in place n.
	wal []commit
	// changed is closed when a walsender has something to do.
	changed chan struct{}
	// published has the tables in the publication, and stamps counts their comings and goings.
	published map[model.OID]bool
	stamps    map[model.OID]int
	slot      *slot
}

type commit struct {
	at time.Time
	// messages are pgoutput's, without Begin and Commit.
	messages [][]byte
	after    *snapshot
}

type slot struct {
	// saved is what confirmed falls back to at a restart.
	confirmed, saved model.LSN
	holder           *walsender
}

func newPostgres(s *simulation) *postgres {
	return &postgres{
		simulation: s, wal: []commit{{after: new(snapshot).clone()}}, changed: make(chan struct{}),
		published: map[model.OID]bool{}, stamps: map[model.OID]int{},
	}
}

func (p *postgres) end() model.LSN { return model.LSN((len(p.wal) - 1) * commitSize) }

func (p *postgres) at(lsn model.LSN) *snapshot { return p.wal[lsn/commitSize].after }

func (p *postgres) commit(after *snapshot, messages ...[]byte) {
	p.wal = append(p.wal, commit{at: time.Now(), messages: messages, after: after})
	p.wake()
}

func (p *postgres) wake() {
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *postgres) disconnect() {
	if p.slot != nil {
		p.slot.holder = nil
		p.wake()
	}
}

func (p *postgres) dropSlot() {
	p.disconnect()
	p.slot = nil
	p.missChanges(products, sellers, prices)
}

// query is one round trip.
func query[T any](ctx context.Context, p *postgres, changes bool, serve func() (T, error)) (none T, err error) {
	var f fate
	p.locked(func() { f = p.fate(changes, refused, replyLost) })
	var result T
	var refusal error
	if err := p.send(ctx, f, func() { result, refusal = serve() }); err != nil {
		return none, err
	}
	return result, refusal
}

func (p *postgres) exec(ctx context.Context, serve func() error) error {
	_, err := query(ctx, p, true, func() (struct{}, error) { return struct{}{}, serve() })
	return err
}

func (p *postgres) Inspect(ctx context.Context) (replication.Server, error) {
	return query(ctx, p, false, func() (replication.Server, error) {
		server := replication.Server{Origin: origin, Flushed: p.end()}
		if p.slot != nil {
			server.Slot = &replication.SlotState{Confirmed: p.slot.confirmed}
		}
		return server, nil
	})
}

func (p *postgres) Lag(ctx context.Context) (replication.Lag, error) {
	return query(ctx, p, false, func() (replication.Lag, error) { return replication.Lag{Flushed: p.end()}, nil })
}

func (p *postgres) Commits(ctx context.Context) (replication.Commits, error) {
	return query(ctx, p, false, func() (replication.Commits, error) { return replication.Commits(fmt.Sprint(p.end(), p.stamps)), nil })
}

var errSlotInUse = errors.New("the slot is in use")

func (p *postgres) CreateSlot(ctx context.Context, _ replication.Owner, _ func(string)) (model.LSN, error) {
	return query(ctx, p, true, func() (model.LSN, error) {
		if p.slot != nil {
			return 0, errors.New("the slot exists")
		}
		p.commit(p.at(p.end()))
		p.slot = &slot{confirmed: p.end(), saved: p.end()}
		p.tracef("postgres", "makes the slot at %d", p.end())
		return p.end(), nil
	})
}

func (p *postgres) Evict(ctx context.Context, owner replication.Owner) error {
	return p.exec(ctx, func() error {
		if p.slot != nil && p.slot.holder != nil && p.slot.holder.owner.Term > owner.Term {
			return errSlotInUse
		}
		p.disconnect()
		return nil
	})
}

func (p *postgres) DropSlot(ctx context.Context) error {
	return p.exec(ctx, func() error {
		switch {
		case p.slot == nil:
		case p.slot.holder != nil:
			return errSlotInUse
		case p.observed.source().Slot == raftstate.Made:
			p.failf("invariant 2: waldex drops the slot that continues its rows")
		default:
			p.dropSlot()
		}
		return nil
	})
}

func (p *postgres) Open(ctx context.Context, owner replication.Owner, _ model.Origin) (ingest.Stream, error) {
	return query(ctx, p, false, func() (ingest.Stream, error) {
		if p.slot == nil || p.slot.holder != nil {
			return nil, errors.New("the slot is missing or in use")
		}
		p.slot.holder = &walsender{postgres: p, owner: owner, sent: p.slot.confirmed, queue: relationMessages()}
		return p.slot.holder, nil
	})
}

func (p *postgres) Fence(ctx context.Context, content string) error {
	var f fate
	p.locked(func() { f = p.fate(true, refused, replyLost, late) })
	return p.send(ctx, f, func() { p.commit(p.at(p.end()), fenceMessage(content)) })
}

func (p *postgres) Unpublished(ctx context.Context, uses []replication.Use) (map[model.OID]*replication.Lack, error) {
	return query(ctx, p, false, func() (map[model.OID]*replication.Lack, error) {
		lacks := map[model.OID]*replication.Lack{}
		for _, use := range uses {
			if oid := use.Table.ID.OID; !p.published[oid] {
				lacks[oid] = &replication.Lack{Repairable: true, Problem: model.Problem{Code: "table_unpublished", Message: use.Table.Name + " is not published"}}
			}
		}
		return lacks, nil
	})
}

func (p *postgres) Publish(ctx context.Context, uses []replication.Use) error {
	return p.exec(ctx, func() error {
		for _, use := range uses {
			p.publish(use.Table.ID.OID, true)
		}
		return nil
	})
}

func (p *postgres) Unpublish(ctx context.Context, oids []model.OID) error {
	return p.exec(ctx, func() error {
		for _, oid := range oids {
			p.publish(oid, false)
		}
		return nil
	})
}

func (p *postgres) publish(table model.OID, published bool) {
	if p.published[table] == published {
		return
	}
	p.tracef("postgres", "%s is published: %t", tables[table].name, published)
	p.published[table] = published
	p.stamps[table]++
	if !published {
		p.missChanges(table)
	}
}

func (p *postgres) Catalog(ctx context.Context, request plan.Request) (*plan.Catalog, error) {
	return query(ctx, p, false, func() (*plan.Catalog, error) {
		catalog := &plan.Catalog{Named: map[plan.TableName]*plan.Table{}, Tables: map[model.OID]*plan.Table{}}
		for oid, table := range tables {
			name := plan.TableName{Name: table.name}
			if slices.Contains(request.Names, name) || slices.Contains(request.OIDs, oid) {
				catalog.Tables[oid] = describe(oid, strconv.Itoa(p.stamps[oid]))
				catalog.Named[name] = catalog.Tables[oid]
			}
		}
		return catalog, nil
	})
}

func tableID(oid model.OID) model.TableID {
	return model.TableID{Source: model.DefaultSource, OID: oid}
}

func describe(oid model.OID, stamp string) *plan.Table {
	table, key := tables[oid], []model.ColumnNum{1}
	described := &plan.Table{ID: tableID(oid), Schema: "public", Name: table.name, PrimaryKey: key, Identity: key, Stamp: stamp}
	for i, name := range table.columns {
		column := plan.Column{Num: model.ColumnNum(i + 1), Name: name, Type: &plan.Type{OID: 25, Name: "text", Class: plan.Text}}
		if strings.HasSuffix(name, "id") {
			column.Type = &plan.Type{OID: 23, Name: "int4", Class: plan.Integer}
		}
		described.Columns = append(described.Columns, column)
	}
	if table.parent != 0 {
		described.ForeignKeys = []plan.ForeignKey{{Columns: []model.ColumnNum{2}, Table: table.parent, References: key}}
	}
	return described
}

// read visits the first rows that pass a test, and gives them.
func (p *postgres) read(ctx context.Context, table *plan.Table, columns []model.ColumnNum, limit int, wanted func(row) bool, visit func([][]byte) error) ([]row, error) {
	rows, err := query(ctx, p, false, func() ([]row, error) {
		rows := slices.DeleteFunc(p.at(p.end()).sorted(table.ID.OID), func(r row) bool { return !wanted(r) })
		return rows[:min(len(rows), limit)], nil
	})
	for i := 0; i < len(rows) && err == nil; i++ {
		var values [][]byte
		for _, column := range columns {
			values = append(values, []byte(rows[i][column-1]))
		}
		err = visit(values)
	}
	return rows, err
}

func (p *postgres) ReadChunk(ctx context.Context, request replication.ChunkRequest, visit func([][]byte) error) (replication.Chunk, error) {
	follows := func(r row) bool { return len(request.After) == 0 || r.number(0) > row(request.After).number(0) }
	rows, err := p.read(ctx, request.Table, request.Columns, chunkRows, follows, visit)
	if len(rows) == 0 {
		return replication.Chunk{Last: request.After, Done: true}, err
	}
	return replication.Chunk{Last: rows[len(rows)-1][:1], Done: len(rows) < chunkRows}, err
}

func (p *postgres) ReadKeys(ctx context.Context, table *plan.Table, columns []model.ColumnNum, keys [][]model.Value,
	_ model.LSN, _ func(string), visit func([][]byte) error,
) error {
	listed := func(r row) bool {
		return slices.ContainsFunc(keys, func(key []model.Value) bool { return string(key[0]) == r[0] })
	}
	_, err := p.read(ctx, table, columns, len(keys), listed, visit)
	return err
}

// The server has all that waldex needs and no standby, and its commits are visible at once.

func (*postgres) Check(context.Context) ([]replication.Finding, error)       { return nil, nil }
func (*postgres) CheckReplica(context.Context) []replication.Finding         { return nil }
func (*postgres) Follows(model.Origin)                                       {}
func (*postgres) Slot() string                                               { return origin.Slot }
func (*postgres) AwaitVisible(context.Context, func(string)) error           { return nil }
func (*postgres) AwaitCommits(context.Context, []uint32, func(string)) error { return nil }
func (*postgres) Estimate(context.Context, *plan.Table) int64                { return 0 }

// No step adopts, tears down, defines an index by a query, or has a table with no key.

func (*postgres) ReadWhole(context.Context, *plan.Table, []model.ColumnNum, func(*model.Snapshot, [][][]byte) error) error {
	return errors.ErrUnsupported
}

func (*postgres) HasSlot(context.Context, string) (bool, error) { return false, errors.ErrUnsupported }
func (*postgres) DropPublication(context.Context) error         { return errors.ErrUnsupported }
func (*postgres) Ask(context.Context, replication.Asking) error { return errors.ErrUnsupported }
