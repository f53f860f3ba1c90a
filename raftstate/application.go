package raftstate

import (
	"bytes"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"waldex/internal/model"
)

// spillBytes bounds the memory that applying one entry takes. Tests lower it.
var spillBytes = 1 << 20

// application is the applying of one entry. After a failure of Pebble its
// methods do nothing, so that commands need not check each step.
type application struct {
	*State
	db    *pebble.DB
	batch *pebble.Batch
	index uint64
	// written is the entry's format, which is the last one if a Raise overtook it.
	written model.Format
	// now is the leader's time when it proposed the entry.
	now     time.Time
	failure error
	// beforeBatch is the store's.
	beforeBatch func()

	// readsBack is set where a read must see the writes before it in the entry.
	readsBack bool
	// ahead has stored rows that were read early, until they are written.
	ahead map[string]model.Row
	// unedited is set once the entry has a layout of its own.
	unedited *Layout
	// erased prefixes are deleted in the entry's last batch, so that a scan that
	// spilled before a crash finds the same rows again.
	erased [][]byte

	// cause says how the marks that are now being made are to be filed.
	cause cause

	scratch struct {
		key            []byte
		rowKey, oldKey model.Key
		before, after  model.Key
		old, merged    model.Row
	}
}

func (a *application) check(err error) bool {
	if a.failure == nil {
		a.failure = err
	}
	return a.failure == nil
}

func (a *application) writer() *pebble.Batch {
	if a.batch == nil && a.readsBack {
		a.batch = a.db.NewIndexedBatch()
	} else if a.batch == nil {
		a.batch = a.db.NewBatch()
	}
	return a.batch
}

func (a *application) reader() pebble.Reader {
	if a.readsBack {
		return a.writer()
	}
	return a.db
}

func (a *application) set(key, value []byte) { a.check(a.writer().Set(key, value, nil)) }

func (a *application) delete(key []byte) { a.check(a.writer().Delete(key, nil)) }

func (a *application) deletePrefix(prefix []byte) {
	a.ahead = nil
	a.check(a.writer().DeleteRange(prefix, prefixEnd(prefix), nil))
}

// get copies a key's value into buffer, or gives nil.
func (a *application) get(buffer, key []byte) []byte {
	value, err := get(a.reader(), buffer, key)
	a.check(err)
	return value
}

func get(reader pebble.Reader, buffer, key []byte) ([]byte, error) {
	value, closer, err := reader.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return append(buffer[:0], value...), closer.Close()
}

// scan visits what earlier batches wrote under a prefix.
func (a *application) scan(prefix, from []byte, visit func(suffix, value []byte) (more bool)) {
	a.check(scan(a.db, prefix, from, func(suffix, value []byte) (bool, error) {
		return visit(suffix, value), a.failure
	}))
}

func scan(reader pebble.Reader, prefix, from []byte, visit func(suffix, value []byte) (more bool, err error)) error {
	iter, err := reader.NewIter(&pebble.IterOptions{LowerBound: append(bytes.Clone(prefix), from...), UpperBound: prefixEnd(prefix)})
	if err != nil {
		return err
	}
	for more := iter.First(); more; more = more && err == nil && iter.Next() {
		var value []byte
		if value, err = iter.ValueAndErr(); err == nil {
			more, err = visit(iter.Key()[len(prefix):], value)
		}
	}
	return errors.Join(err, iter.Close())
}

// scanRows visits a table's rows to make writes that may be made twice, which
// lets it commit them as it goes.
func (a *application) scanRows(t *Table, visit func(model.Key, model.Row)) {
	a.scan(areaRow.prefix(uint32(t.Space)), nil, func(key, row []byte) bool {
		visit(key, row)
		if a.full() {
			a.commit()
		}
		return true
	})
}

func (a *application) full() bool { return a.batch != nil && a.batch.Len() >= spillBytes }

func (a *application) commit() {
	if a.batch == nil {
		return
	}
	if a.beforeBatch(); a.failure == nil {
		a.check(a.batch.Commit(pebble.NoSync))
	}
	a.check(a.batch.Close())
	a.batch = nil
}

// save commits the batch with the state, as a point to go on from after a crash.
func (a *application) save() {
	a.set(stateKey, mustJSON(a.State))
	a.commit()
}

// edit gives the entry a layout of its own, to change. It outdates the
// generations and tables that were found before it.
func (a *application) edit() {
	if a.unedited != nil {
		return
	}
	if layout, err := parseLayout(encodeFormat1(a.Layout)); a.check(err) {
		a.Layout, a.unedited = layout, a.Layout
	}
}

func (a *application) finish() {
	if a.unedited != nil {
		a.reconcile()
		if !model.SameJSON(a.Generations, a.unedited.Generations) {
			a.Operations++
		}
		a.set(layoutKey, encodeFormat1(a.Layout))
	}
	for _, prefix := range a.erased {
		a.deletePrefix(prefix)
	}
	a.seal()
	a.Applied, a.Step = a.index, 0
	a.save()
}
