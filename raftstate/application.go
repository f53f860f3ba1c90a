package raftstate

import (
	"bytes"
	"cmp"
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
	before *State
	// These hide the state's maps of the same names, which must not be written.
	Work        pointerDraft[model.GenerationID, Work]
	Contents    pointerDraft[space, Contents]
	Verified    pointerDraft[string, Verifications]
	Shards      draft[model.GenerationID, ShardRecord]
	LastNumbers draft[string, int]
	generations pointerDraft[model.GenerationID, Generation]
	tables      pointerDraft[model.TableID, Table]
	aliases     draft[string, []model.GenerationID]
	parts       draft[model.GenerationID, []partRef]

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
	// held takes the writes while that is set, and is later than the batch.
	held *held
	// editing is set once the entry may change the layout.
	editing bool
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

func (s *Store) begin(index uint64, written model.Format, now time.Time) *application {
	before := s.State()
	next := before.successor()
	a := &application{
		State: next, before: before, db: s.db, beforeBatch: s.beforeBatch, held: spareHeld.Get().(*held),
		index: index, written: written, now: now, cause: cause{lane: model.Bulk, at: now},

		Work: pointerDraftOf(&next.Work), Contents: pointerDraftOf(&next.Contents), Verified: pointerDraftOf(&next.Verified),
		Shards: draftOf(&next.Shards), LastNumbers: draftOf(&next.LastNumbers),
		generations: pointerDraftOf(&next.generations), tables: pointerDraftOf(&next.tables), aliases: draftOf(&next.aliases),
		parts: draftOf(&next.parts),
	}
	if !a.Started() {
		a.format = written // with no definitions there is nothing to migrate
	}
	if a.Step > 0 { // Any lane may have been marked before the crash, and is yet to be sealed.
		for id := range before.Work {
			a.Work.edit(id)
		}
	}
	return a
}

func (a *application) check(err error) bool {
	if a.failure == nil {
		a.failure = err
	}
	return a.failure == nil
}

// writer gives the batch, with all writes so far in it.
func (a *application) writer() *pebble.Batch {
	if a.batch == nil && a.readsBack {
		a.batch = a.db.NewIndexedBatch()
	} else if a.batch == nil {
		a.batch = a.db.NewBatch()
	}
	if a.held.unwrittenBytes > 0 {
		a.check(a.held.writeTo(a.batch))
	}
	return a.batch
}

// reader is for keys that are not held.
func (a *application) reader() pebble.Reader {
	if a.readsBack && a.batch != nil {
		return a.batch
	}
	return a.db
}

// readBack makes reads see the entry's writes from here on.
func (a *application) readBack() {
	a.readsBack = true
	if plain := a.batch; plain != nil && !plain.Indexed() {
		a.batch = a.db.NewIndexedBatch()
		a.check(errors.Join(a.batch.Apply(plain, nil), plain.Close()))
	}
}

func (a *application) set(key, value []byte) {
	if a.readsBack {
		a.held.put(key, value, present)
	} else {
		a.check(a.writer().Set(key, value, nil))
	}
}

func (a *application) delete(key []byte) {
	if a.readsBack {
		a.held.put(key, nil, absent)
	} else {
		a.check(a.writer().Delete(key, nil))
	}
}

func (a *application) deletePrefix(prefix []byte) { a.deleteRange(prefix, prefixEnd(prefix)) }

func (a *application) deleteRange(start, end []byte) {
	a.check(a.writer().DeleteRange(start, end, nil))
	a.held.reset()
}

// eraseStored erases those of the prefixes under which earlier entries left keys. Each range
// deletion slows every read of the memtable, and thousands of small tables may be loaded in a row.
func (a *application) eraseStored(prefixes [][]byte) {
	for _, prefix := range prefixes {
		a.scan(prefix, nil, func(_, _ []byte) bool {
			a.erased = append(a.erased, prefix)
			return false
		})
	}
}

// get copies a key's value into buffer, or gives nil.
func (a *application) get(buffer, key []byte) []byte {
	switch value, state := a.held.get(key); state {
	case present:
		return append(buffer[:0], value...)
	case absent:
		return nil
	}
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

// scanWritten is scan that also sees what this batch had written when it began.
func (a *application) scanWritten(prefix, from []byte, visit func(suffix, value []byte) (more bool)) {
	a.readBack()
	a.check(scan(a.writer(), prefix, from, func(suffix, value []byte) (bool, error) {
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
		value, err = iter.ValueAndErr()
		if err == nil {
			more, err = visit(iter.Key()[len(prefix):], value)
		}
	}
	return errors.Join(err, iter.Close())
}

// scanRows visits a table's rows to make writes that may be made twice, which
// lets it commit them as it goes.
func (a *application) scanRows(t *Table, visit func(model.Key, model.Row)) {
	a.scan(areaRow.prefix(uint32(a.rowSpace(t))), nil, func(key, row []byte) bool {
		visit(key, row)
		if a.full() {
			a.commit()
		}
		return true
	})
}

// uncommitted is the size of the writes since the last commit.
func (a *application) uncommitted() int {
	if a.batch == nil {
		return a.held.unwrittenBytes
	}
	return a.held.unwrittenBytes + a.batch.Len()
}

func (a *application) full() bool { return a.uncommitted() >= spillBytes }

func (a *application) commit() {
	if a.uncommitted() == 0 {
		return
	} else if a.batch == nil {
		a.batch = a.db.NewBatch() // Nothing will read it, so it needs no index.
	}
	a.check(a.held.writeTo(a.batch))
	if len(a.held.data) > readAheadBytes+spillBytes {
		a.held.reset()
	}
	a.beforeBatch()
	if a.failure == nil {
		a.check(a.batch.Commit(pebble.NoSync))
	}
	a.check(a.batch.Close())
	a.batch = nil
}

func (a *application) finish() {
	if a.editing || a.reformatting() {
		a.edit()
		a.reconcile()
		a.keepUnchanged()
		for id := range a.generations.touched {
			// Tenants come and go at any time, and must not keep an operator's command from being admitted.
			if cmp.Or(a.generations.get(id), a.generations.before[id]).Of == 0 {
				a.Operations++
				break
			}
		}
		a.writeLayout()
	}
	a.refreshLinks()
	for _, prefix := range a.erased {
		a.deletePrefix(prefix)
	}
	a.seal()
	a.Applied, a.Step = a.index, 0
	a.save()
	a.held.reset()
	spareHeld.Put(a.held)
	a.held = nil
}
