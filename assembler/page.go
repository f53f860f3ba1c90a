package assembler

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// maxHeldBytes is how much of its root rows a page keeps. It reads the rest again.
const maxHeldBytes = 8 << 20

// Page collects ids from marks and builds their documents, all from one view.
// It is not safe for concurrent use.
type Page struct {
	*builder
	entries   []*entry
	byID      map[model.DocumentID]*entry
	heldBytes int
	// walked has the lookups whose roots are all in the page.
	walked map[junction]bool
	// Frontier, if it is set, is the root key at which the walk of a build stops, and is not done.
	Frontier model.Key
	LastRoot LastRoot
}

// LastRoot gives the key after which a walk of all roots, or all of a tenant's, is done. Without one, that is the last row's.
type LastRoot func(model.TableID) (model.Key, error)

// entry is an id to build.
type entry struct {
	id model.DocumentID
	// key is that of a row that holds the id. It is nil if only an IDEdge mark led
	// here, and row is nil also when the page had no room for it.
	key model.Key
	row model.Row
	// formerRoutings are those of IDEdge marks.
	formerRoutings []string
	// indexed is unset if only BuildEdge led here, so that there is nothing to remove.
	indexed bool
}

// NewPage starts an empty page. The view must stay the same while it is in use.
func (a *Assembler) NewPage(rows Rows) *Page {
	return &Page{builder: a.newBuilder(rows), byID: map[model.DocumentID]*entry{}, walked: map[junction]bool{}}
}

// Len is the number of ids collected.
func (p *Page) Len() int { return len(p.entries) }

// Add collects at most limit more ids from a mark, starting at a cursor that an
// earlier call gave for it, or at nil. next is nil when the mark is done. The rows
// visited are in proportion to limit, so there may be more although fewer were added.
func (p *Page) Add(mark model.Mark, from model.Cursor, limit int) (added int, next model.Cursor, err error) {
	w := p.newWalk(mark, from, limit)
	err = w.run()
	return p.Len() - w.start, w.cursor(), err
}

// TryAdd collects all of a mark's ids if Add would finish it within limit, and
// otherwise none.
func (p *Page) TryAdd(mark model.Mark, limit int) (fits bool, err error) {
	w := p.newWalk(mark, nil, limit)
	if err = w.run(); err == nil && len(w.stack) == 0 {
		return true, nil
	}
	for _, e := range p.entries[w.start:] {
		delete(p.byID, e.id)
		p.heldBytes -= len(e.row)
	}
	p.entries = slices.Delete(p.entries, w.start, p.Len())
	for _, junction := range w.finished {
		delete(p.walked, junction)
	}
	return false, err
}

// Documents visits what is to be done for each id, in the order of the root rows'
// keys. An id gives a Query, or any number of Vacate and then its own outcome: a
// Write, a Skip, or a Remove for each routing that it may have, the one with a
// Reject last. It has no outcome while a column that it needs is absent. Body is
// valid only during visit.
//
// Each of helpers is the page's view for another goroutine, which then builds a
// part of the ids. The order then holds within each part, and no two visits run at once.
func (p *Page) Documents(visit func(model.Document) error, helpers ...Rows) error {
	slices.SortStableFunc(p.entries, func(a, b *entry) int { return bytes.Compare(a.key, b.key) })
	if len(helpers) == 0 {
		return p.emitAll(p.entries, visit)
	}
	builders := []*builder{p.builder}
	for _, rows := range helpers {
		builders = append(builders, p.newBuilder(rows))
	}
	var turn sync.Mutex
	var refused error
	inTurn := func(document model.Document) error {
		turn.Lock()
		defer turn.Unlock()
		if refused == nil {
			refused = visit(document)
		}
		return refused
	}
	var parts errgroup.Group
	for i, b := range builders {
		part := p.entries[i*p.Len()/len(builders) : (i+1)*p.Len()/len(builders)]
		parts.Go(func() error { return b.emitAll(part, inTurn) })
	}
	return parts.Wait()
}

func (b *builder) emitAll(entries []*entry, visit func(model.Document) error) error {
	for _, e := range entries {
		if err := b.emit(e, visit); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) emit(e *entry, visit func(model.Document) error) error {
	b.due = 0
	holders, err := b.holdersOf(e)
	if err != nil {
		return err
	}
	document, err := b.document(e.id, holders)
	document.Due = b.due
	incomplete := errors.Is(err, errIncomplete)
	if err != nil && !incomplete {
		return err
	}
	if holders.chosen == nil && len(e.formerRoutings) > 0 {
		document.Routing = slices.Min(e.formerRoutings)
	}
	if _, unnamed := e.id.Unnamed(); unnamed || !e.indexed && !holders.passes && document.Reject == "" {
		if incomplete {
			return nil
		}
		document.Action = model.Skip
		return visit(document)
	}

	others := slices.Clone(e.formerRoutings)
	if !incomplete {
		others = append(others, holders.routings...)
	}
	slices.Sort(others)
	others = slices.Compact(others)
	if document.Action == model.Query {
		// Which of them keeps the document is for the query to say.
		document.Routings = others
		return visit(document)
	}
	// A Remove at the version could refuse a Write to the same shard at that version.
	action := model.Vacate
	if !holders.passes && !incomplete {
		action = model.Remove
	}
	for _, routing := range others {
		if routing != document.Routing {
			if err := visit(model.Document{Action: action, ID: e.id, Routing: routing}); err != nil {
				return err
			}
		}
	}
	if incomplete {
		return nil
	}
	return visit(document)
}

// holdersOf spares the lookup by id where the row at hand must be the only holder.
func (b *builder) holdersOf(e *entry) (found holders, err error) {
	if _, unnamed := e.id.Unnamed(); e.key == nil || !b.index.UniqueID && !unnamed {
		return b.holders(e.id)
	}
	row := e.row
	if row == nil {
		err = b.rows.Each(&b.index.Key, model.Probe{Key: e.key}, nil, func(_ model.Key, stored model.Row) (bool, error) {
			row = slices.Clone(stored)
			return false, nil
		})
		if err != nil {
			return found, err
		}
	}
	found = holders{chosen: row, entered: true}
	found.passes, found.failure = b.passes(row)
	return found, nil
}

// hasID reports whether a root row has all the columns of its id.
func hasID(format *plan.IDFormat, row model.Row) bool {
	return !slices.ContainsFunc(format.Columns, func(c plan.TextColumn) bool { return row.Get(c.Num) == nil })
}
