package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"waldex/decoder"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
	"waldex/sink"
)

// batchRoom is the most JSON that the reading of several documents may make.
const batchRoom = 32 << 20

// rowKey is the Postgres text of a row's identity.
type rowKey = string

// keyOf ends each text with a NUL, which none holds, so that no key is empty.
func keyOf(texts []string) rowKey { return strings.Join(texts, "\x00") + "\x00" }

func keyOfCells(cells [][]byte) rowKey { return string(bytes.Join(cells, []byte{0})) + "\x00" }

func textsOf(key rowKey) []string { return strings.Split(key[:len(key)-1], "\x00") }

func seedsOf(keys []rowKey) (from seeds) {
	for i, key := range keys {
		from.add(i, textsOf(key))
	}
	return from
}

// Positions are, by source, the commits that a read must see.
type Positions = map[string]model.LSN

// join reads from Postgres what the documents of one plan should be.
type join struct {
	index   *plan.Index
	tables  map[model.TableID]*plan.Table
	sources map[string]*replication.Source
	waiting func(what string)
	turns   Turns
	spent   func(context.Context, time.Duration)
	now     func() model.Moment

	// finish, if set, completes the documents that were built.
	finish func([]document) error

	root *object
	// whole reads the rows of root. The others read only where a row's document lies.
	whole, byKey, byID *roots
}

// root is a row of the root table.
type root struct {
	sink.Address
	key rowKey
}

// document is what a root row comes to. Without a body or a flaw, it is filtered out.
type document struct {
	root
	body []byte
	flaw error
	// passes is set if the filter lets it through, or the query returns it.
	passes bool
	// unmet is the condition that leaves it out, and inputs the values that the filter read.
	unmet  string
	inputs map[string]json.RawMessage
}

var (
	// errUnknowable is in a flaw that says nothing of what the index should hold.
	errUnknowable = errors.New("it cannot be checked")
	errUnreadable = fmt.Errorf("%w: Postgres cannot turn one of its values into JSON", errUnknowable)
	errNoID       = errors.New("its id is NULL or empty")
)

func newJoin(s Subject) (j *join, err error) {
	j = &join{index: s.Index.Plan, tables: s.Tables, sources: s.Sources, waiting: s.Waiting, turns: s.Turns, spent: s.Spent, now: s.Now}
	if j.now == nil {
		j.now = func() model.Moment { return model.MomentOf(time.Now()) }
	}
	table := j.tables[j.index.Key.Table]
	var idColumns []model.ColumnNum
	for _, column := range j.index.ByID.ID.Columns {
		idColumns = append(idColumns, column.Num)
	}
	j.whole, j.byKey, j.byID = j.newRoots(table.Identity), j.newRoots(table.Identity), j.newRoots(idColumns)
	if !j.index.UniqueID {
		j.byID.limit = mostHolders + 1
	}
	node := j.index.Root
	if node == nil {
		node = &plan.Node{}
	}
	j.root, err = j.newObject(node, &j.whole.statement)
	return j, err
}

// read runs work with a transaction in each of the sources that the edges are in.
func (j *join) read(ctx context.Context, edges []plan.Edge, at Positions, work func(*snapshot) error) error {
	used := &plan.Index{Edges: edges}
	s := &snapshot{readings: map[string]*replication.Reading{}, room: math.MaxInt, now: j.now()}
	var worked time.Duration
	defer func() { j.spend(ctx, worked) }()
	var open func(names []string) error
	open = func(names []string) error {
		if len(names) == 0 {
			defer func(began time.Time) { worked += time.Since(began) }(time.Now())
			return work(s)
		}
		tables := map[*plan.Table][]model.ColumnNum{}
		for id, columns := range plan.Uses(used) {
			if id.Source == names[0] {
				tables[j.tables[id]] = columns
			}
		}
		return replication.Find(j.sources, names[0]).Read(ctx, tables, at[names[0]], j.waiting, func(r *replication.Reading) error {
			s.readings[names[0]] = r
			return open(names[1:])
		})
	}
	return patiently(ctx, func() error {
		select {
		case j.turns <- struct{}{}:
			defer func() { <-j.turns }()
			return open(used.Sources())
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// spend is called outside any transaction and turn, since it may wait.
func (j *join) spend(ctx context.Context, worked time.Duration) {
	if j.spent != nil {
		j.spent(ctx, worked)
	}
}

// timed is patiently for a read that is one call to the source.
func (j *join) timed(ctx context.Context, attempt func() error) error {
	return patiently(ctx, func() error {
		began := time.Now()
		err := attempt()
		j.spend(ctx, time.Since(began))
		return err
	})
}

// inHalves makes an attempt, and again for each half while the items are too large
// together or one of them has a value that Postgres refuses. That one goes to bad.
func inHalves[T any](items []T, attempt func([]T) error, bad func(T) error) error {
	if len(items) == 0 {
		return nil
	}
	err := attempt(items)
	switch {
	case !errors.Is(err, errNoRoom) && !errors.Is(err, replication.ErrBadValue):
		return err
	case len(items) == 1:
		return bad(items[0])
	}
	if err := inHalves(items[:len(items)/2], attempt, bad); err != nil {
		return err
	}
	return inHalves(items[len(items)/2:], attempt, bad)
}

// documents visits those of the rows that still exist, some at a time and outside
// any transaction.
func (j *join) documents(ctx context.Context, keys []rowKey, at Positions, visit func([]document) error) error {
	return inHalves(keys, func(keys []rowKey) error {
		documents, err := j.build(ctx, keys, at)
		if err == nil && j.finish != nil {
			err = j.finish(documents)
		}
		if err != nil {
			return err
		}
		return visit(documents)
	}, func(key rowKey) error {
		found, err := j.find(ctx, j.byKey, seedsOf([]rowKey{key}), at)
		if len(found) == 0 {
			return err
		}
		return visit([]document{{root: found[0], flaw: errUnreadable}})
	})
}

func (j *join) build(ctx context.Context, keys []rowKey, at Positions) (documents []document, err error) {
	edges := j.index.Edges
	if j.index.Query != nil {
		edges = edges[:1]
	}
	var queryKeys []model.AskedKey
	err = j.read(ctx, edges, at, func(s *snapshot) error {
		if documents, queryKeys = nil, nil; len(keys) > 1 {
			s.room = batchRoom
		}
		return s.pages(j.root.rows, seedsOf(keys), func(page [][][]byte) error {
			rows, err := s.complete(j.root, page)
			for i := 0; i < len(rows) && err == nil; i++ {
				doc := j.document(&rows[i])
				if documents, err = append(documents, doc), s.spend(doc.body); j.index.Query != nil {
					queryKeys = append(queryKeys, j.index.Query.KeyOf(j.whole.row(page[i])))
				}
			}
			return err
		})
	})
	for from := 0; from < len(queryKeys) && err == nil; from += plan.QueryKeys {
		to := min(from+plan.QueryKeys, len(queryKeys))
		room := batchRoom * (to - from) / len(queryKeys)
		if len(keys) == 1 {
			room = math.MaxInt
		}
		err = j.timed(ctx, func() error { return j.query(ctx, documents[from:to], queryKeys[from:to], room, at) })
	}
	return documents, err
}

func (j *join) document(r *row) document {
	doc := document{root: j.whole.root(r.cells)}
	doc.passes, doc.flaw = r.matches()
	if _, unnamed := doc.ID.Unnamed(); !doc.passes {
		doc.unmet, _, _ = r.where.Unmet(r) // An error is the flaw.
		doc.inputs = map[string]json.RawMessage{}
		for name := range r.inputs {
			doc.inputs[name] = shortened(r.visible[name].of(r).json)
		}
	} else if unnamed {
		doc.flaw = errNoID
	} else {
		made := r.value()
		doc.body, doc.flaw = model.ShowStandIns(made.json), made.flaw
	}
	return doc
}

// query fills in the documents of an index that SQL defines, if they fit in room bytes.
func (j *join) query(ctx context.Context, documents []document, keys []model.AskedKey, room int, at Positions) error {
	source := j.index.Key.Table.Source
	return j.sources[source].Ask(ctx, replication.Asking{
		Query: j.index.Query, Keys: keys, After: at[source], Waiting: j.waiting,
		Attempt: func(from, to int) func([][]byte) error { return j.answers(documents[from:to], keys[from:to], &room) },
		Reject: func(place int, reason string) {
			if doc := &documents[place]; !errors.Is(doc.flaw, errNoID) {
				doc.passes, doc.body, doc.flaw = true, nil, errors.New(reason)
			}
		},
	})
}

// answers empties the documents, and gives a reader of the query's rows for them.
func (j *join) answers(documents []document, keys []model.AskedKey, room *int) func(values [][]byte) error {
	for i := range documents {
		if documents[i].body = nil; !errors.Is(documents[i].flaw, errNoID) {
			documents[i].flaw, documents[i].passes = nil, false
		}
	}
	return decoder.Answers(j.index.Query, keys, func(place int, body []byte, unusable string) error {
		doc := &documents[place]
		if errors.Is(doc.flaw, errNoID) {
			return nil
		}
		if doc.passes {
			unusable = "the query returns more than one row for its key"
		}
		if doc.passes, doc.body = true, bytes.Clone(body); unusable != "" {
			doc.body, doc.flaw = nil, errors.New(unusable)
		}
		*room -= len(body)
		if *room < 0 {
			return errNoRoom
		}
		return nil
	})
}
