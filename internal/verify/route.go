package verify

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// This file gets from rows to the seeds of the statement that they join. Postgres does what
// it can of that. An expression, and the order of an array, are worked out here.

// reader turns some cells of a statement's rows into a row as the store would have it.
type reader struct {
	// columns ascend, and places are where the cells have them.
	columns []model.ColumnNum
	places  []int
}

func (s *statement) reader(columns []model.ColumnNum) reader {
	r := reader{columns: slices.Sorted(slices.Values(columns))}
	for _, column := range r.columns {
		r.places = append(r.places, s.json(column))
	}
	return r
}

func (r reader) row(cells [][]byte) (row model.Row) {
	for i, column := range r.columns {
		row = row.Append(column, cellJSON(cells[r.places[i]]))
	}
	return row
}

// leg is one way on from a row.
type leg struct {
	owner int
	// texts are the values to join by. Of the probe, only Place is set unless the hop is probed.
	texts []string
	model.Probe
}

// start finds the legs of a hop in the rows that it starts from.
type start struct {
	hop
	reader
	textAt []int
}

// starts has a statement select the values that a hop starts from.
func (s *statement) starts(h hop) start {
	if h.probed {
		return start{hop: h, reader: s.reader(h.edge.From.Reads())}
	}
	st := start{hop: h}
	for _, column := range h.edge.From.Columns {
		st.textAt = append(st.textAt, s.text(column.Num))
	}
	return st
}

// legs gives none for a row that joins nothing.
func (s *start) legs(cells [][]byte) (legs []leg) {
	if !s.probed {
		if texts := textsAt(cells, s.textAt); len(texts) == len(s.textAt) {
			return []leg{{texts: texts}}
		}
		return nil
	}
	for _, probe := range s.edge.From.Probes(s.row(cells)) {
		l := leg{Probe: probe}
		for i, value := range probe.Values {
			l.texts = append(l.texts, s.startType(i).Literal(value.Text()))
		}
		legs = append(legs, l)
	}
	return legs
}

// compare gives 0 for legs that are known to lead to the same rows.
func (s *start) compare(a, b leg) int {
	if s.probed {
		return bytes.Compare(a.Key, b.Key)
	}
	return slices.Compare(a.texts, b.texts)
}

// search finds the rows that a join to an expression leads to. Their statement then joins by their keys.
type search struct {
	by   plan.Lookup
	rows *statement
	reader
	keyAt []int
}

// newStatement gives one that a hop's legs lead to.
func newStatement(h hop) *statement {
	if !h.edge.To.Evaluated() {
		return &statement{hops: []hop{h}}
	}
	table := h.to
	if table.Keyless {
		table = keyedByPlace(table)
	}
	byKey := []hop{lookupBy(table, table.Identity)}
	s := &search{by: h.edge.To, rows: &statement{hops: byKey}}
	s.reader = s.rows.reader(s.by.Reads())
	for _, num := range table.Identity {
		s.keyAt = append(s.keyAt, s.rows.text(num))
	}
	return &statement{hops: byKey, search: s}
}

// joined visits the rows of a statement that some legs lead to.
func (s *snapshot) joined(rows *statement, legs []leg, visit func([][][]byte) error) (err error) {
	if rows.search != nil && legs != nil {
		if legs, err = s.search(rows.search, legs); err != nil {
			return err
		}
	}
	var from seeds
	for _, l := range legs {
		if rows.placed {
			l.texts = append(slices.Clip(l.texts), strconv.Itoa(l.Place))
		}
		from.add(l.owner, l.texts)
	}
	return s.pages(rows, from, visit)
}

// search gives a leg to the key of each row that one of the legs joins.
func (s *snapshot) search(in *search, legs []leg) (found []leg, err error) {
	var probes []model.Probe
	byKey := map[string][]leg{}
	for _, l := range legs {
		if byKey[string(l.Key)] == nil {
			probes = append(probes, l.Probe)
		}
		byKey[string(l.Key)] = append(byKey[string(l.Key)], l)
	}
	table := in.rows.table()
	condition, arrays := replication.Sieve(table, &in.by, probes)
	sql := fmt.Sprintf("SELECT %s FROM %s AS t WHERE %s", list([]string{"0"}, in.rows.selected), nameOf(table), condition)
	err = s.readings[table.ID.Source].Pages(sql, arrays, func(page [][][]byte) error {
		if err := in.rows.decode(page); err != nil {
			return err
		}
		for _, cells := range page {
			key, joins := in.by.AppendKey(nil, in.row(cells))
			if !joins {
				continue
			}
			for _, l := range byKey[string(key)] {
				l.texts = textsAt(cells, in.keyAt)
				found = append(found, l)
				if err := s.spend(key); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return found, err
}

// links reads a join table by itself, where one statement cannot lead through it.
type links struct {
	rows   *statement
	onward start
	where  *plan.RowExpression
	reader
}

// follow turns legs to a join table into those to the embedded table. It sets the flaw of an owner with a row on which where fails.
func (s *snapshot) follow(through *links, legs []leg, flaws []error) (next []leg, err error) {
	err = s.joined(through.rows, legs, func(page [][][]byte) error {
		for _, cells := range page {
			owner, place := ownerOf(cells), 0
			if through.where != nil {
				matches, err := through.where.Matches(through.row(cells), &row{now: s.now})
				if flaws[owner] = cmp.Or(flaws[owner], err); !matches {
					continue
				}
			}
			if through.rows.ranks {
				place, _ = strconv.Atoi(string(cells[len(cells)-1])) // It is a rank.
			}
			for _, l := range through.onward.legs(cells) {
				l.owner, l.Place = owner, place
				next = append(next, l)
				if err := s.spend([]byte(keyOf(l.texts))); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return next, err
}
