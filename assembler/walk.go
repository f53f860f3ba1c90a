package assembler

import (
	"bytes"
	"encoding/binary"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// A walk visits this many rows and lookups, and so many more for each id that it
// may add.
const (
	baseVisits  = 1024
	visitsPerID = 16
)

// junction is a join value. The rows of the edge's parent that have it are to be visited.
type junction struct {
	edge  model.Edge
	value string
}

// step is a junction under way. It holds all that it takes to go on, so that a
// walk can resume although the row that led to it has changed or is gone.
type step struct {
	junction
	// depth counts the steps of a Recursive edge that led here.
	depth uint16
	after model.Key
	// resumed is set when an earlier page had some of its roots.
	resumed bool
}

// walk goes depth first from a mark to its roots. Its stack is the cursor.
type walk struct {
	*Page
	stack                []step
	start, limit, visits int
	finished             []junction
}

// A cursor has two keys for each step: its edge, depth and value, and its after.
const stepHeader = 4

func (p *Page) newWalk(mark model.Mark, from model.Cursor, limit int) *walk {
	limit = min(max(limit, 0), 1<<40)
	w := &walk{Page: p, start: p.Len(), limit: limit, visits: baseVisits + visitsPerID*limit}
	for ; len(from) >= 2 && len(from[0]) >= stepHeader; from = from[2:] {
		at := junction{model.Edge(binary.BigEndian.Uint16(from[0])), string(from[0][stepHeader:])}
		w.stack = append(w.stack, step{at, binary.BigEndian.Uint16(from[0][2:]), slices.Clone(from[1]), true})
	}
	if len(w.stack) == 0 {
		w.stack = []step{{junction: junction{mark.Edge, string(mark.Value)}}}
	}
	return w
}

func (w *walk) cursor() (cursor model.Cursor) {
	for _, s := range w.stack {
		header := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, uint16(s.edge)), s.depth)
		cursor = append(cursor, append(header, s.value...), s.after)
	}
	return cursor
}

// mostWalked bounds a page's memory where many junctions lead to few documents.
// Remembering one only saves walking it again.
const mostWalked = 100_000

func (w *walk) run() error {
	for ; len(w.stack) > 0 && w.visits > 0; w.visits-- {
		top := len(w.stack) - 1
		s := w.stack[top]
		done := w.walked[s.junction]
		if !done {
			var err error
			if done, err = w.advance(top); err != nil {
				return err
			}
			// What lies below a Recursive step depends on the way that led to it.
			if done && !s.resumed && w.ancestors[s.edge] != s.edge && len(w.walked) < mostWalked {
				w.walked[s.junction] = true
				w.finished = append(w.finished, s.junction)
			}
		}
		if done {
			w.stack = w.stack[:top]
		} else if len(w.stack) == top+1 {
			break
		}
	}
	return nil
}

// advance works on the top step until it is done, has pushed others, or must stop.
func (w *walk) advance(top int) (done bool, err error) {
	s := w.stack[top]
	by, parent := &w.allRoots, model.RootEdge
	switch {
	case s.edge == model.IDEdge:
		return w.collectID(model.Mark{Edge: s.edge, Value: model.Key(s.value)}), nil
	case s.edge == model.BuildEdge || s.edge == model.RewriteEdge:
	case s.edge == model.TenantEdge && w.index.Tenant != nil:
		by = &w.index.Tenant.By
	case s.edge == model.RootEdge:
		by = &w.index.Key
	case int(s.edge) < len(w.index.Edges):
		by, parent = &w.index.Edges[s.edge].From, w.index.Edges[s.edge].Parent
	default:
		return true, nil
	}
	var end model.Key
	if w.LastRoot != nil && (by == &w.allRoots || s.edge == model.TenantEdge) {
		if end, err = w.LastRoot(by.Table); err != nil {
			return false, err
		}
	}
	done = true
	var last model.Key
	err = w.rows.Each(by, model.Probe{Key: model.Key(s.value)}, s.after, func(key model.Key, row model.Row) (bool, error) {
		switch {
		case parent != model.RootEdge:
			w.rise(parent, row, s)
		case end != nil && bytes.Compare(key, end) > 0:
			return false, nil
		case w.Frontier != nil && bytes.Compare(key, w.Frontier) >= 0 || !w.collectRoot(key, row, s.edge != model.BuildEdge):
			done = false
			return false, nil
		}
		last = append(last[:0], key...)
		w.visits--
		done = len(w.stack) == top+1 && w.visits > 0
		return done, nil
	})
	if last != nil {
		w.stack[top].after = last
	}
	return done && w.Frontier == nil, err
}

// rise pushes the steps that lead on from a row of an edge, which from found.
func (w *walk) rise(edge model.Edge, row model.Row, from step) {
	if ancestors, recurses := w.ancestors[edge]; recurses {
		// The row is the first of its own path, and an ancestor in those of its descendants.
		depth := uint16(0)
		if from.edge == ancestors {
			depth = from.depth + 1
		}
		if depth <= plan.MaxRecursion {
			w.push(ancestors, row, depth)
		}
		edge = w.index.Edges[ancestors].Parent
	}
	w.push(edge, row, 0)
}

func (w *walk) push(edge model.Edge, row model.Row, depth uint16) {
	for _, probe := range w.index.Edges[edge].To.Probes(row) {
		at := junction{edge, string(probe.Key)}
		cycle := slices.ContainsFunc(w.stack, func(s step) bool { return s.junction == at })
		if !cycle && !w.walked[at] {
			w.stack = append(w.stack, step{junction: at, depth: depth})
		}
	}
}

// entry finds or adds an id. It gives nil if that would pass the limit.
func (w *walk) entry(id model.DocumentID) *entry {
	e := w.byID[id]
	if e == nil && w.Len()-w.start < w.limit {
		e = &entry{id: id}
		w.byID[id], w.entries = e, append(w.entries, e)
	}
	return e
}

func (w *walk) collectID(mark model.Mark) (room bool) {
	id, routing := mark.ID()
	e := w.entry(id)
	if e != nil {
		e.formerRoutings, e.indexed = append(e.formerRoutings, routing), true
	}
	return e != nil
}

func (w *walk) collectRoot(key model.Key, row model.Row, indexed bool) (room bool) {
	if !hasID(w.index.ByID.ID, row) {
		return true
	}
	e := w.entry(w.index.ByID.ID.Of(row))
	if e == nil {
		return false
	}
	if e.indexed = e.indexed || indexed; e.key == nil {
		e.key = bytes.Clone(key)
		if w.index.UniqueID && w.heldBytes+len(row) <= maxHeldBytes {
			e.row = slices.Clone(row)
			w.heldBytes += len(row)
		}
	}
	return true
}
