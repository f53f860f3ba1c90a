package assembler

import (
	"encoding/json"
	"errors"
	"fmt"

	"waldex/internal/aggregate"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// maxDocumentBytes is the most JSON in a document, or in an embed that only
// expressions see. A larger document is a reject.
const maxDocumentBytes = 16 << 20

// Rows is one consistent view of the tables.
type Rows interface {
	// Now is the view's value of now() for documents whose root rows are in a source.
	Now(source string) model.Moment
	// Each visits, in the order of their keys in the table, the rows whose key by
	// `by` equals probe.Key (all rows for a lookup with no columns and no ID) and
	// whose own key is above after, until visit returns false. key and row are
	// valid only during visit; visit may call Each again, also with the same lookup.
	//
	// An Assembler always passes the same pointer for the same lookup. The probe
	// has Values while a document is built, but not while a mark is walked, and is
	// valid until Each returns.
	Each(by *plan.Lookup, probe model.Probe, after model.Key, visit func(key model.Key, row model.Row) (more bool, err error)) error
}

// Shortcuts is a Rows that can answer for an embed without reading all of its rows. Where
// it has not served, they are read. An Assembler always passes the same pointer for the same index.
type Shortcuts interface {
	// Tally gives that of the rows that Each would find for a key.
	Tally(index *plan.JoinIndex, key model.Key) (_ aggregate.Tally, served bool, _ error)
	// InOrder is Each in the index's order. It visits no row unless it serves.
	InOrder(index *plan.JoinIndex, key model.Key, visit func(key model.Key, row model.Row) (more bool, err error)) (served bool, _ error)
}

// Assembler makes the documents of one plan. It is safe for concurrent use.
type Assembler struct {
	index *plan.Index
	// root is nil for an index that a query defines.
	root     *shape
	shapes   int
	allRoots plan.Lookup
	routedBy []plan.TextColumn
	// ancestors has, for both edges of an embed with recurse, the Recursive one.
	ancestors map[model.Edge]model.Edge
	starts    []start
}

// start is what is known of an edge's From.
type start struct {
	reads []model.ColumnNum
	// simple is set if a row has one key, made of its columns as they are.
	simple bool
}

// New prepares for a plan, which must not change afterwards.
func New(index *plan.Index) (*Assembler, error) {
	a := &Assembler{index: index, allRoots: plan.Lookup{Table: index.Key.Table}, ancestors: map[model.Edge]model.Edge{}}
	for number, edge := range index.Edges {
		a.starts = append(a.starts, start{reads: edge.From.Reads(), simple: edge.From.Direct() && !edge.From.Multiple() && !edge.Recursive})
		if edge.Recursive {
			a.ancestors[edge.Parent], a.ancestors[model.Edge(number)] = model.Edge(number), model.Edge(number)
		}
	}
	if index.Routing != nil {
		a.routedBy = index.Routing.Columns()
	}
	if index.Root != nil {
		var err error
		if a.root, err = a.compile(index.Root, nil); err != nil {
			return nil, fmt.Errorf("index %s: %w", index.Name, err)
		}
	}
	return a, nil
}

// Why Document found nothing to give.
var (
	ErrNoRow      = errors.New("no row has this id")
	ErrFiltered   = errors.New("the index's where leaves it out")
	errIncomplete = errors.New("one of its tables is being read again")
)

// Document builds the document of one id: a Write, a Query, or one with a Reject.
// Otherwise the error is one of those above, or one from rows.
func (a *Assembler) Document(rows Rows, id model.DocumentID) (model.Document, error) {
	b := a.newBuilder(rows)
	holders, err := b.holders(id)
	if err != nil {
		return model.Document{}, err
	}
	document, err := b.document(id, holders)
	switch {
	case err != nil || document.Reject != "":
	case holders.chosen == nil:
		err = ErrNoRow
	case !holders.passes:
		err = b.whyFiltered(holders.chosen)
	}
	return document, err
}

func idProbe(id model.DocumentID) model.Probe {
	return model.Probe{Key: model.Key(nil).AppendText(string(id)), Values: []model.Value{quote(string(id))}}
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string always has a JSON form.
	return quoted
}
