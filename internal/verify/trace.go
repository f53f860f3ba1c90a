package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// tracedRows is how many rows of one edge an explanation lists.
const tracedRows = 50

// TableRows are the rows that one join finds, before any where or limit.
type TableRows struct {
	Source string `json:"source"`
	Table  string `json:"table"`
	Rows   []Row  `json:"rows"`
	More   bool   `json:"more"`
}

// Row has the columns that the definition uses, with long values cut short.
type Row struct {
	Values json.RawMessage `json:"values"`
	Store  InStore         `json:"store"`
	// Differences have Postgres's values as expected, and the store's as indexed.
	Differences []Difference `json:"differences,omitempty"`
}

// InStore is how waldex's copy of a row compares with Postgres's.
type InStore string

// The values of InStore.
const (
	SameInStore    InStore = "same"
	DiffersInStore InStore = "differs"
	NotInStore     InStore = "missing"
	OnlyInStore    InStore = "extra"
)

// traced is what one edge has of a document in Postgres.
type traced struct {
	// rows is nil for a Recursive edge, whose rows are among its parent's.
	rows  *statement
	start start
	reader
	cells [][][]byte
	found []model.Row
}

// trace fills in the rows behind a document, and what waits for them in the store.
func (r *run) trace(ctx context.Context, e *Explanation, holders []root) error {
	edges, err := r.join.trace(ctx, holders, r.Began)
	if err != nil {
		return err
	}
	index := r.Index.Plan
	return r.Inspect(func(store Store) error {
		marks := []model.Mark{model.IDMark(e.ID, e.Routing), {Edge: model.BuildEdge}, {Edge: model.RewriteEdge}}
		for _, found := range e.Copies {
			marks = append(marks, model.IDMark(e.ID, found.Routing))
		}
		for _, row := range edges[model.RootEdge].found {
			key, _ := index.Key.AppendKey(nil, row)
			marks = append(marks, model.Mark{Edge: model.RootEdge, Value: key})
		}
		for number, t := range edges {
			edge := &index.Edges[number]
			by, probes := &index.ByID, []model.Probe{{Key: model.Key(nil).AppendText(string(e.ID))}}
			if number > 0 {
				by, probes = &edge.To, nil
				for _, parent := range edges[edge.Parent].found {
					probes = append(probes, edge.From.Probes(parent)...)
				}
				slices.SortFunc(probes, func(a, b model.Probe) int { return bytes.Compare(a.Key, b.Key) })
				probes = slices.CompactFunc(probes, func(a, b model.Probe) bool { return bytes.Equal(a.Key, b.Key) })
			}
			for _, probe := range probes {
				marks = append(marks, model.Mark{Edge: model.Edge(number), Value: probe.Key})
			}
			if t.rows == nil {
				continue
			}
			rows, err := t.beside(store, edge.Columns, by, probes)
			if e.Tables = append(e.Tables, rows); err != nil {
				return err
			}
		}
		lanes, err := store.Lanes(marks)
		if e.Pending = []string{}; err != nil {
			return err
		}
		for _, lane := range lanes {
			e.Pending = append(e.Pending, lane.String())
		}
		due, err := store.Due(e.ID)
		if err != nil {
			return err
		} else if due != 0 {
			e.Due = due.Time()
		}
		if due.Reached(r.join.now()) && !slices.Contains(lanes, model.Live) {
			e.Pending = append(e.Pending, model.Live.String())
		}
		e.Reject, err = store.Reject(e.ID)
		return err
	})
}

// trace reads the rows of each edge that hang from some root rows.
func (j *join) trace(ctx context.Context, holders []root, at Positions) ([]traced, error) {
	edges := make([]traced, len(j.index.Edges))
	for number, edge := range j.index.Edges {
		t, table := &edges[number], j.tables[edge.Table]
		// A whole table that is watched has no rows that belong to this document.
		if edge.Unjoined() && j.index.Query != nil || number > 0 && edges[edge.Parent].rows == nil {
			continue
		}
		h := lookupBy(table, table.Identity)
		if number > 0 {
			h = j.hop(model.Edge(number))
			// A row that two legs led to could not be told from two copies.
			h.probed = h.probed || table.Keyless
			t.start = edges[edge.Parent].rows.starts(h)
		}
		if edge.Recursive {
			edges[edge.Parent].rows.climb = &h
			continue
		}
		t.rows = newStatement(h)
		t.rows.limit, t.reader = tracedRows+1, t.rows.reader(edge.Columns)
	}
	err := j.read(ctx, j.index.Edges, at, func(s *snapshot) error {
		for number, edge := range j.index.Edges {
			t := &edges[number]
			t.cells, t.found = nil, nil
			if t.rows == nil {
				continue
			}
			var legs []leg
			if number == 0 {
				for _, holder := range holders {
					legs = append(legs, leg{texts: textsOf(holder.key)})
				}
			} else {
				for _, cells := range edges[edge.Parent].cells {
					legs = append(legs, t.start.legs(cells)...)
				}
			}
			slices.SortFunc(legs, t.start.compare)
			legs = slices.CompactFunc(legs, func(a, b leg) bool { return t.start.compare(a, b) == 0 })
			if err := s.joined(t.rows, legs, t.take); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, replication.ErrBadValue) {
		return edges, nil // The verdict says so, and the rows before it are still of use.
	}
	return edges, err
}

func (t *traced) take(page [][][]byte) error {
	for _, cells := range page {
		t.cells, t.found = append(t.cells, cells), append(t.found, t.row(cells))
	}
	return nil
}

// beside sets the store's rows beside those of Postgres.
func (t *traced) beside(store Store, columns []model.ColumnNum, by *plan.Lookup, probes []model.Probe) (TableRows, error) {
	table := t.rows.table()
	list := TableRows{Source: table.ID.Source, Table: table.String(), Rows: []Row{}, More: len(t.found) > tracedRows}
	if table.Keyless {
		return t.besideCopies(list, store, columns, by, probes)
	}
	identity, listed := table.Key(), map[string]bool{}
	for _, found := range t.found[:min(len(t.found), tracedRows)] {
		key, _ := identity.AppendKey(nil, found)
		if listed[string(key)] {
			continue
		}
		listed[string(key)] = true
		row := Row{Values: rowJSON(table, columns, found, shortened), Store: NotInStore}
		err := store.Each(&identity, model.Probe{Key: key}, nil, func(_ model.Key, stored model.Row) (bool, error) {
			whole := func(value []byte) json.RawMessage { return value }
			row.Differences = differences(rowJSON(table, columns, found, whole), rowJSON(table, columns, stored, whole), nil)
			if row.Store = SameInStore; row.Differences != nil {
				row.Store = DiffersInStore
			}
			return false, nil
		})
		if list.Rows = append(list.Rows, row); err != nil {
			return list, err
		}
	}
	for i := 0; i < len(probes) && !list.More; i++ {
		err := store.Each(by, probes[i], nil, func(key model.Key, stored model.Row) (bool, error) {
			if !listed[string(key)] {
				list.Rows = append(list.Rows, Row{Values: rowJSON(table, columns, stored, shortened), Store: OnlyInStore})
			}
			listed[string(key)], list.More = true, len(list.Rows) > tracedRows
			return !list.More, nil
		})
		if err != nil {
			return list, err
		}
	}
	return list, nil
}

// rowJSON makes an object of those of the columns that the row has a value for.
func rowJSON(table *plan.Table, columns []model.ColumnNum, row model.Row, show func([]byte) json.RawMessage) []byte {
	var members [][]byte
	for _, num := range columns {
		value := row.Get(num)
		if _, unusable := value.Unusable(); value != nil && !unusable {
			members = append(members, slices.Concat(encode(table.Column(num).Name), []byte(":"), show(value)))
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}
