package raftstate

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// LoadPhase is how far a table's load has come.
type LoadPhase string

const (
	// Loaded means that the stream alone keeps the table right.
	Loaded LoadPhase = ""
	// Wanted means that a load is to start at a fence.
	Wanted LoadPhase = "wanted"
	// Reading means that chunks are coming in.
	Reading LoadPhase = "reading"
	// Sweeping means that all chunks are in. What remains is to read rows that
	// lack values, and to delete those that nothing confirmed.
	Sweeping LoadPhase = "sweeping"
)

// Load is a reading of a table beside its stream. The stream wins: a chunk sets
// only keys that the stream has not touched since the load began.
type Load struct {
	// ID changes whenever the load must start again.
	ID     uint64    `json:"id"`
	Phase  LoadPhase `json:"phase"`
	Reason string    `json:"reason,omitempty"`
	// Fresh is set when it starts from no rows, with every generation that uses
	// the table waiting. It then reads nothing back and leaves no marks.
	Fresh bool `json:"fresh,omitempty"`
	// Below is a key under which a fresh load has all rows, where Postgres orders them as the
	// store does. Trailed is set once documents may have been made of those.
	Below   model.Key `json:"below,omitempty" format:"2"`
	Trailed bool      `json:"trailed,omitempty" format:"2"`
	// ByKey is set when only the rows that lack values are read, and all others stand.
	ByKey bool `json:"by_key,omitempty" format:"2"`
	// Region is set when only its rows are read, and all others stand. Next is for the load after this one.
	Region plan.Region `json:"region,omitempty" format:"2"`
	Next   plan.Region `json:"next,omitempty" format:"2"`
	// Unread are the partitions that were attached since the table was last Loaded.
	Unread []model.OID `json:"unread,omitempty" format:"2"`
	// Snapshot is what the rows of a Keyless table are read in. Counted is set once each stored row has a count.
	Snapshot *model.Snapshot `json:"snapshot,omitempty" format:"2"`
	Counted  bool            `json:"counted,omitempty" format:"2"`
	// Began is the source's last commit when it started.
	Began model.LSN `json:"began,omitempty"`
	// Touched is set once the stream has touched a key, Emptied once all of them.
	Touched bool `json:"touched,omitempty"`
	Emptied bool `json:"emptied,omitempty"`
	// After is the Postgres text of the last key read, and Read counts the rows.
	After []string  `json:"after,omitempty"`
	Read  int64     `json:"read,omitempty"`
	Swept model.Key `json:"swept,omitempty"`
	// SweptBy is the index that Swept is a key of, if it is no row's.
	SweptBy space `json:"swept_by,omitempty" format:"2"`
}

// The reasons for a load that do not mean that the stored rows are outdated.
const (
	forResync  = "a resync was asked for"
	forColumns = "other columns are needed"
)

func meansOutdated(reason string) bool {
	return reason != "" && reason != forResync && reason != forColumns
}

// OutdatedBy says why a table that searches see may lack changes that the stream did not bring, if it may.
func (s *State) OutdatedBy(t *Table) string {
	searched := slices.ContainsFunc(t.users, func(g *Generation) bool { return s.Generation(g.owner()).Phase.HasAliases() })
	switch load := s.Load(t); {
	case searched && meansOutdated(load.Reason):
		return load.Reason
	case searched && load.Next != nil:
		return forPartitions
	}
	return ""
}

// AwaitsLoad reports whether a table waits for a load, or is in one, on behalf of a generation that is not halted.
func (s *State) AwaitsLoad(t *Table) bool {
	return s.Contents[t.Space].Load.Phase != Loaded && slices.ContainsFunc(t.users, func(g *Generation) bool { return g.Halt == nil })
}

func (l Load) tracking() bool { return l.Phase == Reading || l.Phase == Sweeping }

func (a *application) wantLoad(t *Table, reason string) {
	load := &a.Contents.edit(t.Space).Load
	// The rows stay outdated until a load has ended.
	if a.Format() >= 2 && meansOutdated(load.Reason) && !meansOutdated(reason) {
		reason = load.Reason
	}
	*load = Load{ID: a.index, Phase: Wanted, Reason: reason, Fresh: load.Fresh && !load.Trailed}
}

// LoadID names one attempt at loading a table.
type LoadID struct {
	Table model.TableID `json:"table"`
	Load  uint64        `json:"load"`
}

func (id LoadID) find(a *application, phases ...LoadPhase) (*Table, *Load) {
	t := a.Table(id.Table)
	if t == nil || t.Lost {
		return nil, nil
	}
	if load := &a.Contents.edit(t.Space).Load; load.ID == id.Load && slices.Contains(phases, load.Phase) {
		return t, load
	}
	return nil, nil
}

// passed reports whether the stream has come to a fence.
func (a *application) passed(source string, fence model.LSN) bool {
	return a.Sources[source].Slot == Made && a.Sources[source].Commit.End >= fence
}

// StartLoad makes the store remember which keys the stream touches.
type StartLoad struct {
	LoadID
	// Fence was emitted when the table was known to be published.
	Fence model.LSN `json:"fence"`
	// With are loads of the same source of which that is true too.
	With []LoadID `json:"with,omitempty" format:"2"`
}

func (c *StartLoad) apply(a *application) error {
	if t, _ := c.find(a, Wanted); t == nil || !a.passed(c.Table.Source, c.Fence) {
		return ErrStale
	}
	for _, id := range append(c.With, c.LoadID) {
		if t, load := id.find(a, Wanted); t != nil {
			a.startLoad(t, load)
		}
	}
	return nil
}

func (a *application) startLoad(t *Table, load *Load) {
	load.Phase, load.Began = Reading, a.Sources[t.Schema.ID.Source].Commit.End
	load.Fresh = load.Fresh || len(t.watchers) == 0 && load.whole()
	if load.Fresh {
		a.eraseStored(a.discard(t))
		a.forgetFar(t)
	} else {
		a.eraseStored(t.loadPrefixes())
	}
}

// Who has confirmed a key during a load. A fresh load records only byStream.
var (
	byChunk  = []byte{'c'}
	byStream = []byte{'s'}
)

// lack is what a touched row is missing: TOAST values that the stream left out,
// and that the store has only from before the load, if at all.
type lack struct {
	Columns []model.ColumnNum `json:"columns"`
	// Moved is the commit by which the row came onto its key, or shrank. A read
	// that may not have seen that commit can have found another row there.
	Moved model.LSN `json:"moved,omitempty"`
}

func (a *application) lack(t *Table, key model.Key) (l lack) {
	if data := a.get(nil, areaLacking.key(t.Space, key)); data != nil {
		a.check(json.Unmarshal(data, &l))
	}
	return l
}

// touch records a change of the stream during a load. old is the stored row, if there is one.
func (a *application) touch(t *Table, oldKey, key model.Key, old model.Row, leftOut []model.ColumnNum, commit model.LSN) {
	load := &a.Contents.edit(t.Space).Load
	load.Touched = true
	earlier := a.lack(t, oldKey)
	if earlier.Columns != nil {
		a.delete(areaLacking.key(t.Space, oldKey))
	}
	next := lack{Columns: leftOut, Moved: earlier.Moved}
	if leftOut != nil && old != nil && (load.Fresh || !load.reads(old) || a.get(nil, areaSeen.key(t.Space, oldKey)) != nil) {
		next.Columns = slices.DeleteFunc(leftOut, func(c model.ColumnNum) bool { return !slices.Contains(earlier.Columns, c) })
	}
	a.set(areaSeen.key(t.Space, oldKey), byStream)
	if !bytes.Equal(oldKey, key) {
		next.Moved = commit
		a.set(areaSeen.key(t.Space, key), byStream)
	}
	if len(next.Columns) > 0 {
		a.set(areaLacking.key(t.Space, key), mustJSON(next))
	}
}

// Chunk brings rows that were read from the table, as inserts.
type Chunk struct {
	LoadID
	// Sees is a commit that the read is known to have seen, with all before it.
	Sees model.LSN `json:"sees"`
	// Fence was emitted after the read.
	Fence model.LSN `json:"fence"`
	// After is the key of the last row, for a read by keyset.
	After []string `json:"after,omitempty"`
	// Snapshot is the same in all chunks of a Keyless table.
	Snapshot *model.Snapshot `json:"snapshot,omitempty" format:"2"`
	// Last ends the reading by keyset.
	Last bool `json:"last,omitempty"`
	// Sweeps lets the last one end a first load that has nothing to sweep, which saves an entry.
	Sweeps bool    `json:"sweeps,omitempty" format:"2"`
	Rows   Changes `json:"-"`
}

func (c *Chunk) rows() *Changes { return &c.Rows }

func (c *Chunk) apply(a *application) error {
	t, load := c.find(a, Reading, Sweeping)
	if t == nil || !a.passed(c.Table.Source, c.Fence) {
		return ErrStale
	}
	if t.Schema.Keyless {
		return c.applyKeyless(a, t, load)
	}
	if load.Fresh {
		c.applyFresh(a, t, load)
	} else {
		c.eachUntouched(a, t, load, func(key model.Key, row model.Row) {
			a.replace(t, key, a.row(t, key), row)
			a.set(areaSeen.key(t.Space, key), byChunk)
		})
	}
	if c.After != nil {
		load.After = c.After
	}
	if c.Last {
		load.Phase, load.After, load.Below = Sweeping, nil, nil
	}
	switch {
	case !load.Fresh:
	case c.Last && c.Sweeps && !load.Touched && !t.Feeds() && a.Contents.get(t.Space).Bundled.Runs == 0:
		a.endLoad(t, load)
	default:
		a.letTrail(t)
	}
	return nil
}

// applyFresh writes rows that replace none, and that no build has come to.
func (c *Chunk) applyFresh(a *application, t *Table, load *Load) {
	unbundled, bundles := a.newBundler(t.unwatchedIn(load))
	// A row that the stream has touched may be anywhere, so a document may have been made of it.
	touched := t
	if !load.Trailed {
		touched = t.unwatchedIn(load)
	}
	last := c.eachUntouched(a, touched, load, func(key model.Key, row model.Row) {
		a.replace(unbundled, key, nil, row)
		bundles.add(key, row)
	})
	a.writeBundles(t, runAt(load.Read), bundles.sorted())
	if c.After != nil && a.Format() >= 2 && t.Schema.Column(t.Schema.Identity[0]).Type.SortsAsItsKeys() {
		if key, ok := t.key.AppendKey(nil, last); ok {
			load.Below, _ = key.Cut() // Later rows may share its first column.
		}
	}
}

// eachUntouched visits the rows that are the chunk's to write, and takes from the others what the stream left out.
func (c *Chunk) eachUntouched(a *application, t *Table, load *Load, visit func(model.Key, model.Row)) (last model.Row) {
	for change := range c.Rows.all() {
		if load.Phase == Reading {
			load.Read++
		}
		key, ok := t.key.AppendKey(a.scratch.rowKey[:0], change.New)
		a.scratch.rowKey, last = key, change.New
		if ok && !load.Fresh && load.Region != nil && load.Phase == Reading {
			a.markQueried(t, key, change.New)
		}
		switch {
		case !ok || load.Emptied:
		case load.Touched && bytes.Equal(a.get(nil, areaSeen.key(t.Space, key)), byStream):
			a.fill(t, key, change.New, c.Sees)
		case load.Phase == Reading:
			visit(key, change.New)
		}
	}
	return last
}

// unwatchedIn spares a fresh load its marks: no build has come to the rows that it brings.
func (t *Table) unwatchedIn(load *Load) *Table {
	if !load.Fresh {
		return t
	}
	unwatched := *t
	unwatched.watchers = nil
	return &unwatched
}

// fill gives a touched row the values that it lacks.
func (a *application) fill(t *Table, key model.Key, read model.Row, sees model.LSN) {
	lacking := a.lack(t, key)
	if lacking.Columns == nil || lacking.Moved > sees {
		return
	}
	var found model.Row
	for _, column := range lacking.Columns {
		found = found.Append(column, read.Get(column))
	}
	old := a.row(t, key)
	row, _ := a.merge(t, found, old)
	a.replace(t, key, old, row)
	a.delete(areaLacking.key(t.Space, key))
}

// Sweep unpacks some bundles, or else deletes some of the rows that neither a chunk nor the stream confirmed.
// The one that finds no more ends the load, unless a row still lacks values.
type Sweep struct{ LoadID }

// sweepRows is how many rows one Sweep looks at. Tests lower it.
var sweepRows = 10_000

func (c *Sweep) apply(a *application) error {
	t, load := c.find(a, Sweeping)
	if t == nil {
		return ErrStale
	}
	if a.Contents.get(t.Space).Bundled.Runs > 0 {
		a.unpack(t)
		return nil
	}
	var unfinished bool
	if t.Schema.Keyless {
		unfinished = a.sweepKeyless(t, load)
	} else if !load.Fresh && !load.ByKey {
		unfinished = a.sweep(t, load)
	}
	a.check(a.eachLacking(a.db, t, *load, func(model.Row) bool {
		unfinished = true
		return false
	}))
	if !unfinished {
		a.endLoad(t, load)
	}
	return nil
}

func (a *application) endLoad(t *Table, load *Load) {
	for _, w := range t.watchers {
		// A query reads columns that are not stored, so no row shows what it missed.
		if w.queried() && load.whole() {
			a.markAll(w.generation, model.RewriteEdge)
		}
	}
	ended := *load
	a.eraseStored(t.loadPrefixes())
	*load = Load{}
	if ended.Next != nil {
		load.Unread = ended.Unread
		a.wantRegion(t, ended.Next)
	}
	a.edit()
}

// eachLacking visits the rows that a load must read again. It leaves those to the
// next load that are in its region, since they may have gone with their partition.
func (s *State) eachLacking(reader pebble.Reader, t *Table, load Load, visit func(model.Row) (more bool)) error {
	return scan(reader, areaLacking.prefix(uint32(t.Space)), nil, func(key, _ []byte) (bool, error) {
		row, err := get(reader, nil, areaRow.key(s.rowSpace(t), key))
		return load.Next.Contains(row) || visit(row), err
	})
}

// Reload has tables read again. Unlike Resync it does not end a teardown.
type Reload struct {
	Tables []model.TableID `json:"tables"`
	Reason string          `json:"reason"`
}

func (c *Reload) apply(a *application) error {
	a.edit()
	for _, id := range c.Tables {
		if t := a.Table(id); t != nil {
			a.wantLoad(t, c.Reason)
		}
	}
	return nil
}
