package raftstate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// View is the store as it was between two entries. It is for one goroutine.
type View struct {
	*State
	snapshot *pebble.Snapshot
	paths    map[*plan.Lookup]*path
	forks    []*View
	release  func()
	// roots has rows that were read ahead, during Marks.
	roots *held
	key   []byte
}

// path is how the store answers one lookup.
type path struct {
	rows  space
	index space // zero where the lookup is a prefix of the rows' key
	idle  []*walker
}

// walker is the cursors of one call to Each.
type walker struct{ rows, index cursor }

// Fork gives the same view for another goroutine. It is closed along with v, not by itself.
func (v *View) Fork() *View {
	fork := &View{State: v.State, snapshot: v.snapshot, paths: map[*plan.Lookup]*path{}}
	v.forks = append(v.forks, fork)
	return fork
}

// Close releases the view, which the store waits for before it closes.
func (v *View) Close() {
	v.CloseCursors()
	_ = v.snapshot.Close()
	v.release()
}

// CloseCursors frees what the reads so far have kept for later ones. None may be under way.
func (v *View) CloseCursors() {
	// A cursor's errors were reported as they happened.
	for _, view := range append(v.forks, v) {
		for _, p := range view.paths {
			for _, w := range p.idle {
				w.rows.close()
				w.index.close()
			}
		}
		clear(view.paths)
	}
}

func (v *View) path(by *plan.Lookup) (*path, error) {
	if p := v.paths[by]; p != nil {
		return p, nil
	}
	t := v.Table(by.Table)
	if t == nil {
		return nil, fmt.Errorf("table %v is not stored", by.Table)
	}
	p := &path{rows: v.rowSpace(t)}
	if !by.PrefixOf(&t.key) {
		index := t.plainIndex(by)
		if index == nil || !v.Chores.index(index.Space).done() {
			return nil, fmt.Errorf("the store has no index for a join of %v", t.Schema)
		}
		p.index = index.Space
	}
	v.paths[by] = p
	return p, nil
}

// Each visits, in key order, the rows that a lookup finds for a probe and whose
// key is above after. The key and the row are valid during the visit.
func (v *View) Each(by *plan.Lookup, probe model.Probe, after model.Key, visit func(model.Key, model.Row) (more bool, err error)) error {
	p, err := v.path(by)
	if err != nil {
		return err
	}
	if p.index == 0 && after == nil {
		if row := v.rootAhead(p.rows, probe.Key); row != nil {
			_, err := visit(probe.Key, row)
			return err
		}
	}
	w := v.walker(p)
	defer func() { p.idle = append(p.idle, w) }()

	if p.index == 0 {
		return w.rows.each(probe.Key, after, visit)
	}
	if after != nil {
		after = append(slices.Clip(probe.Key), after...)
	}
	return w.index.each(probe.Key, after, func(entry model.Key, _ model.Row) (bool, error) {
		return w.row(entry[len(probe.Key):], visit)
	})
}

// LastKey gives the greatest key of a table's rows, or nil.
func (v *View) LastKey(table model.TableID) (last model.Key, _ error) {
	t := v.Table(table)
	if t == nil {
		return nil, fmt.Errorf("table %v is not stored", table)
	}
	prefix := areaRow.prefix(uint32(v.rowSpace(t)))
	iter, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: prefixEnd(prefix)})
	if err != nil {
		return nil, err
	}
	if iter.Last() {
		last = bytes.Clone(iter.Key()[len(prefix):])
	}
	return last, iter.Close()
}

// walker takes an idle one, or makes one.
func (v *View) walker(p *path) (w *walker) {
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
		return w
	}
	return &walker{
		rows:  cursor{reader: v.snapshot, prefix: areaRow.prefix(uint32(p.rows))},
		index: cursor{reader: v.snapshot, prefix: areaIndex.prefix(uint32(p.index))},
	}
}

// row visits the row that an index entry names.
func (w *walker) row(key model.Key, visit func(model.Key, model.Row) (bool, error)) (more bool, err error) {
	found := false
	err = w.rows.each(key, nil, func(key model.Key, row model.Row) (bool, error) {
		found = true
		more, err = visit(key, row)
		return true, err
	})
	if err == nil && !found {
		err = errors.New("the store has an index entry without its row")
	}
	return more, err
}

// cursor reads ranges of one space. Given them in ascending order, as a build
// does, it steps from one to the next without a seek.
type cursor struct {
	reader pebble.Reader
	prefix []byte
	iter   *pebble.Iterator
	// pausedAt is the limit that the iterator has stopped at, or empty.
	pausedAt, start, limit []byte
}

func (c *cursor) each(within, after model.Key, visit func(model.Key, model.Row) (bool, error)) (err error) {
	if c.iter == nil {
		if c.iter, err = c.reader.NewIter(&pebble.IterOptions{LowerBound: c.prefix, UpperBound: prefixEnd(c.prefix)}); err != nil {
			return err
		}
	}
	// The limit keeps Pebble from stepping over deleted rows beyond the range.
	c.limit = append(append(append(c.limit[:0], c.prefix...), within...), 0xff)
	c.start = append(c.start[:0], c.limit[:len(c.limit)-1]...)
	if after != nil && bytes.Compare(after, within) >= 0 {
		c.start = append(append(c.start[:len(c.prefix)], after...), 0)
	}
	if bytes.Compare(c.start, c.limit) >= 0 {
		return nil
	}

	var state pebble.IterValidityState
	ascending := len(c.pausedAt) > 0 && bytes.Compare(c.pausedAt, c.start) <= 0
	if ascending {
		state = c.iter.NextWithLimit(c.limit)
	}
	if !ascending || state == pebble.IterValid && bytes.Compare(c.iter.Key(), c.start) < 0 {
		state = c.iter.SeekGEWithLimit(c.start, c.limit)
	}
	c.pausedAt = c.pausedAt[:0]
	// Pebble takes the limit as a hint, and may return a key beyond it.
	for ; state == pebble.IterValid && bytes.Compare(c.iter.Key(), c.limit) < 0; state = c.iter.NextWithLimit(c.limit) {
		row, err := c.iter.ValueAndErr()
		if err != nil {
			return err
		}
		if more, err := visit(c.iter.Key()[len(c.prefix):], row); err != nil || !more {
			return err
		}
	}
	if state == pebble.IterAtLimit {
		c.pausedAt = append(c.pausedAt, c.limit...)
	}
	return c.iter.Error()
}

func (c *cursor) close() {
	if c.iter != nil {
		_ = c.iter.Close()
	}
}

// Marks visits those of a sealed epoch in order, starting at from. A mark is valid during
// the visit. toWalk is how many of them the caller expects to read the rows of.
func (v *View) Marks(g *Generation, lane model.Lane, epoch Epoch, from model.Mark, toWalk int, visit func(model.Mark) (more bool, err error)) error {
	defer func() {
		if v.roots != nil {
			v.roots.reset()
			spareHeld.Put(v.roots)
			v.roots = nil
		}
	}()
	prefix, visited := appendEpochPrefix(nil, g.ID, lane, epoch), 0
	toWalk = min(toWalk, int(v.Work[g.ID].Lanes[lane].Sealed.Marks))
	return scan(v.snapshot, prefix, appendMark(nil, from), func(suffix, _ []byte) (bool, error) {
		if left := toWalk - visited; visited%marksAhead == 0 && left >= fewReads {
			if err := v.readRoots(g, prefix, suffix, min(left, marksAhead)); err != nil {
				return false, err
			}
		}
		visited++
		return visit(parseMark(suffix))
	})
}

// HasNote reports whether a document has a note of a kind.
func (v *View) HasNote(generation model.GenerationID, kind NoteKind, id model.DocumentID) (bool, error) {
	if v.Work[generation].Notes[kind] == 0 {
		return false, nil
	}
	note, err := get(v.snapshot, nil, noteKey(generation, kind, id))
	return note != nil, err
}

// Notes lists a generation's first notes of a kind, by id.
func (v *View) Notes(generation model.GenerationID, kind NoteKind, limit int) ([]model.Reject, error) {
	notes := []model.Reject{}
	err := scan(v.snapshot, noteKey(generation, kind, ""), nil, func(_, data []byte) (bool, error) {
		if len(notes) == limit {
			return false, nil
		}
		notes = append(notes, model.Reject{})
		return true, json.Unmarshal(data, &notes[len(notes)-1])
	})
	return notes, err
}

// Tenants visits, in order, the tenants that have a root row.
func (v *View) Tenants(index *plan.Index, visit func(tenant string)) error {
	p, err := v.path(&index.Tenant.By)
	if err != nil {
		return v.tenantsOfRows(&index.Tenant.By, visit)
	}
	prefix := areaIndex.prefix(uint32(p.index))
	iter, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: prefixEnd(prefix)})
	if err != nil {
		return err
	}
	for more := iter.First(); more; {
		tenant, _ := model.Key(iter.Key()[len(prefix):]).CutText()
		if _, none := model.DocumentID(tenant).Unnamed(); !none {
			visit(tenant)
		}
		more = iter.SeekGE(prefixEnd(model.Key(slices.Clip(prefix)).AppendText(tenant)))
	}
	return iter.Close()
}

// tenantsOfRows is Tenants while the index of them is being built.
func (v *View) tenantsOfRows(by *plan.Lookup, visit func(tenant string)) error {
	tenants := map[model.DocumentID]bool{}
	err := v.Each(&plan.Lookup{Table: by.Table}, model.Probe{}, nil, func(_ model.Key, row model.Row) (bool, error) {
		tenants[by.ID.Of(row)] = true
		return true, nil
	})
	for _, tenant := range slices.Sorted(maps.Keys(tenants)) {
		if _, none := tenant.Unnamed(); !none {
			visit(string(tenant))
		}
	}
	return err
}

// Lacking gives the identity values of some rows that a load must read again.
func (v *View) Lacking(t *Table, limit int) ([][]model.Value, error) {
	var identities [][]model.Value
	err := v.eachLacking(v.snapshot, t, v.Load(t), func(row model.Row) bool {
		var identity []model.Value
		for _, column := range t.Schema.Identity {
			identity = append(identity, row.Get(column))
		}
		identities = append(identities, identity)
		return len(identities) < limit
	})
	return identities, err
}

// Note gives a document's note of a kind, or nil.
func (v *View) Note(generation model.GenerationID, kind NoteKind, id model.DocumentID) (note *model.Reject, err error) {
	data, err := get(v.snapshot, nil, noteKey(generation, kind, id))
	if data != nil {
		err = json.Unmarshal(data, &note)
	}
	return note, err
}

// Marked reports whether a mark is in a lane's open or sealed epoch.
func (v *View) Marked(generation model.GenerationID, lane model.Lane, mark model.Mark) (bool, error) {
	work := v.Work[generation]
	if work == nil {
		return false, ErrStale
	}
	for _, epoch := range []Epoch{work.Lanes[lane].Epoch, work.Lanes[lane].Epoch - 1} {
		found, err := get(v.snapshot, []byte{}, appendMark(appendEpochPrefix(nil, generation, lane, epoch), mark))
		if found != nil || err != nil {
			return found != nil, err
		}
	}
	return false, nil
}
