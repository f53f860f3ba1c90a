package decoder

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Table is a table to follow.
type Table struct {
	Schema *plan.Table
	// Columns are those in use, ascending. They include Schema.Identity. One that
	// Schema no longer has is absent from rows.
	Columns []model.ColumnNum
}

// Kind is what a message means to waldex.
type Kind uint8

const (
	// Nothing is a message that calls for no action.
	Nothing Kind = iota
	// Begin starts a transaction.
	Begin
	// Changes has at least one change of a followed table.
	Changes
	// Fence is a transactional logical message with the prefix waldex.
	Fence
	// Commit ends a transaction.
	Commit
)

// Event is one decoded message.
type Event struct {
	Kind Kind
	// Commit has its XID at Begin, and is whole at Commit.
	Commit model.Commit
	// Final is where the transaction's commit record starts, at Begin.
	Final   model.LSN
	Changes []model.Change
	// Content is that of a Fence.
	Content string
}

const fencePrefix = "waldex"

// postgresEpoch is 2000-01-01 in Unix microseconds.
const postgresEpoch = 946_684_800_000_000

// Decoder reads one connection's stream of pgoutput protocol 1, in text format.
// Postgres describes a table once on a connection, so a new Decoder needs a new
// connection.
type Decoder struct {
	relations map[model.OID]*relation
	xid       uint32
	// transaction counts the transactions begun, from 1.
	transaction uint64
	// root is a partitioned table that has just been described.
	root *relation

	encoder        encoder
	oldRow, newRow model.Row
	changes        []model.Change
}

// New makes a decoder that passes over every table but the given ones.
func New(tables []Table) *Decoder {
	d := &Decoder{relations: make(map[model.OID]*relation, len(tables)), transaction: 1}
	for _, table := range tables {
		d.relations[table.Schema.ID.OID] = newRelation(table)
	}
	return d
}

// Decode reads one message. The event is valid until the next call, and does not
// refer to message. After an error the stream cannot be followed any further.
func (d *Decoder) Decode(message []byte) (Event, error) {
	if len(message) == 0 {
		return Event{}, errors.New("pgoutput sent an empty message")
	}
	var event Event
	r := &reader{rest: message[1:]}
	root := d.root
	d.changes, d.root = d.changes[:0], nil
	switch message[0] {
	case 'B':
		event = d.begin(r)
	case 'C':
		event = d.commit(r)
	case 'M':
		event = logicalMessage(r)
	case 'O', 'Y':
		d.root = root
		return Event{}, nil
	case 'T':
		d.truncate(r)
	case 'R':
		d.describe(root, r)
	case 'I', 'U', 'D':
		table := d.relations[model.OID(r.uint32())]
		switch {
		case table == nil:
			r.rest = nil
		case !table.described:
			return Event{}, fmt.Errorf("pgoutput sent a change of %s without describing the table first", table.schema)
		default:
			d.rowChange(message[0], table, r)
		}
	default:
		return Event{}, fmt.Errorf("pgoutput sent a message of type %q, which protocol 1 does not have", message[0])
	}
	if !r.done() {
		return Event{}, fmt.Errorf("pgoutput sent a malformed message of type %q and %d bytes", message[0], len(message))
	}
	if len(d.changes) > 0 {
		event = Event{Kind: Changes, Changes: d.changes}
	}
	return event, nil
}

func (d *Decoder) begin(r *reader) Event {
	final := model.LSN(r.uint64())
	r.uint64() // the time, which the commit repeats
	d.xid = r.uint32()
	d.transaction++
	return Event{Kind: Begin, Final: final, Commit: model.Commit{XID: d.xid}}
}

func (d *Decoder) commit(r *reader) Event {
	r.uint8()  // flags
	r.uint64() // where the record starts
	end := model.LSN(r.uint64())
	at := time.UnixMicro(postgresEpoch + int64(r.uint64())).UTC()
	return Event{Kind: Commit, Commit: model.Commit{End: end, XID: d.xid, Time: at}}
}

func logicalMessage(r *reader) Event {
	transactional := r.uint8()&1 != 0
	r.uint64() // its LSN
	prefix := r.cstring()
	content := r.take(r.uint32())
	if transactional && string(prefix) == fencePrefix {
		return Event{Kind: Fence, Content: string(content)}
	}
	return Event{}
}

// describe reads a Relation message. That of a partition follows its root's, and is
// all that shows a partition which comes and goes between two readings of the catalog.
func (d *Decoder) describe(root *relation, r *reader) {
	oid := model.OID(r.uint32())
	table := d.relations[oid]
	if table == nil {
		r.rest = nil
		if root != nil && !slices.Contains(root.schema.Partitions, oid) {
			d.unknownPartition(root)
		}
		return
	}
	if table.describe(r); table.schema.Partitioned {
		d.root = table
	}
}

func (d *Decoder) unknownPartition(root *relation) {
	if root.schema.Partitioning == nil { // in format 1
		d.mismatch(root)
		return
	}
	d.changes = append(d.changes, model.Change{Op: model.UnknownPartition, Table: root.schema.ID.OID})
}

func (d *Decoder) truncate(r *reader) {
	count := r.uint32()
	r.uint8() // CASCADE and RESTART IDENTITY; the list has every table reached
	for ; count > 0 && !r.broken; count-- {
		if table := d.relations[model.OID(r.uint32())]; table != nil {
			if table.mismatched {
				d.mismatch(table)
			}
			d.changes = append(d.changes, model.Change{Op: model.Truncate, Table: table.schema.ID.OID})
		}
	}
}

// mismatch reports a table once in a transaction. It does so again in the next,
// because a load that began in between would otherwise be trusted.
func (d *Decoder) mismatch(table *relation) {
	if table.reportedIn != d.transaction {
		table.reportedIn = d.transaction
		d.changes = append(d.changes, model.Change{Op: model.Mismatch, Table: table.schema.ID.OID})
	}
}

func (d *Decoder) rowChange(kind byte, table *relation, r *reader) {
	change := model.Change{Op: model.Insert, Table: table.schema.ID.OID}
	switch kind {
	case 'U':
		change.Op = model.Update
	case 'D':
		change.Op = model.Delete
	}
	hasOld := table.readTuples(change.Op, r)
	if !r.done() {
		return
	}
	// Without the identity in the stream's key, an update may have changed it unseen.
	identified := len(table.schema.Identity) > 0 && (change.Op == model.Insert || table.keyHasIdentity)
	if table.schema.Keyless {
		// Rows that differ from the stored ones in their columns could not be found again.
		identified = !table.mismatched && (change.Op == model.Insert || hasOld)
	}
	d.encoder.outdated = false
	if identified && hasOld {
		d.oldRow, identified = d.encoder.appendRow(d.oldRow[:0], table.columns, table.before)
		change.Old = d.oldRow
	}
	if identified && change.Op != model.Delete {
		d.newRow, identified = d.encoder.appendRow(d.newRow[:0], table.columns, table.after)
		change.New = d.newRow
	}
	// A type may be altered and altered back before the catalog is read again, and
	// then only its values show it.
	if table.mismatched || !identified || d.encoder.outdated {
		d.mismatch(table)
	}
	if table.schema.Keyless {
		change.Op, change.XID = model.Copies, d.xid
	}
	if identified {
		d.changes = append(d.changes, change)
	}
}
