package decoder

import (
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// unused is the slot of a column that the stream has and rows do not.
const unused = -1

// relation is a followed table together with the stream's last description of it.
type relation struct {
	schema  *plan.Table
	columns []column
	// before and after hold the tuples of one change, a cell for each of columns.
	before, after []cell

	described bool
	// slots has, for each column of the stream, its place in columns.
	slots []int
	// mismatched is set while the description disagrees with schema.
	mismatched bool
	// keyHasIdentity is set if the stream's key includes every identity column.
	keyHasIdentity bool
	// reportedIn is the last transaction that had a Mismatch for the table.
	reportedIn uint64
}

func newRelation(table Table) *relation {
	t := &relation{schema: table.Schema}
	for _, num := range table.Columns {
		if c := table.Schema.Column(num); c != nil {
			t.columns = append(t.columns, newColumn(*c, table.Schema.Identity))
		}
	}
	t.before, t.after = make([]cell, len(t.columns)), make([]cell, len(t.columns))
	return t
}

// describe reads a Relation message from after its OID. The message has no column
// numbers, so columns are matched by name.
func (t *relation) describe(r *reader) {
	r.cstring() // the schema's name
	r.cstring() // the table's
	full := r.uint8() == 'f'
	var found, keys, identityKeys int
	reordered := false
	t.slots = t.slots[:0]
	for count := r.uint16(); count > 0 && !r.broken; count-- {
		key, name, typeOID := r.uint8()&1 != 0, r.cstring(), model.OID(r.uint32())
		r.uint32() // the type modifier
		if key {
			keys++
		}
		slot := slices.IndexFunc(t.columns, func(c column) bool { return c.Name == string(name) && c.Type.OID == typeOID })
		if slot < 0 {
			t.slots = append(t.slots, unused)
			continue
		}
		t.slots = append(t.slots, slot)
		// Columns come in the order of their numbers, unless two have swapped names.
		reordered = reordered || slot != found
		found++
		if key && t.columns[slot].identity {
			identityKeys++
		}
	}
	t.described = r.done()
	t.keyHasIdentity = identityKeys == len(t.schema.Identity)
	t.mismatched = reordered || found != len(t.columns) || !t.keyHasIdentity || !full && (keys != identityKeys || t.schema.Keyless)
}

// readTuples fills before with the old identity, if it was sent, and after with
// the new row.
func (t *relation) readTuples(op model.Op, r *reader) (hasOld bool) {
	clear(t.before)
	clear(t.after)
	tag := r.uint8()
	if hasOld = op != model.Insert && (tag == 'K' || tag == 'O'); hasOld {
		r.tuple(t.slots, t.before)
	}
	if op == model.Delete {
		if !hasOld {
			r.fail()
		}
	} else {
		if hasOld {
			tag = r.uint8()
		}
		if tag != 'N' {
			r.fail()
		}
		r.tuple(t.slots, t.after)
	}
	if !hasOld {
		return false
	}
	for i, old := range t.before {
		// An unchanged TOAST value is never NULL, so a NULL here only means that the
		// column was not logged. The tag cannot tell: for a partition it is the root's.
		if t.after[i].state == absent && old.state == present {
			t.after[i] = old
		}
		if !t.columns[i].identity && !t.schema.Keyless {
			t.before[i] = cell{}
		}
	}
	return true
}
