package verify

import (
	"errors"
	"strconv"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// embed is an object that is joined to the rows of another.
type embed struct {
	*object
	start start
	// links is nil unless a join table is read by itself.
	links *links
	// totals is set for an aggregate.
	totals *totals
}

func (j *join) hop(number model.Edge) hop {
	edge := j.index.Edges[number]
	return hop{from: j.tables[edge.From.Table], to: j.tables[edge.Table], edge: edge, probed: !edge.From.Direct() || edge.To.Evaluated()}
}

func (j *join) newEmbed(node *plan.Node, enclosing *statement) (_ *embed, err error) {
	e, last := &embed{}, j.hop(node.Edge)
	last.probed = last.probed || node.Through == 0 && node.RanksByJoin()
	first, rows := last, newStatement(last)
	rows.order, rows.placed = node.Order, node.RanksByJoin()
	if node.Through != 0 {
		first = j.hop(node.Through)
		apart := first.to.ID.Source != last.to.ID.Source || first.edge.To.Evaluated() || last.probed
		if apart || rows.placed || node.ThroughWhere != nil {
			e.links, rows.order = newLinks(node, first, last)
		} else {
			rows.hops = []hop{first, last}
		}
	}
	if node.Recurse != 0 {
		rows.climb = new(j.hop(node.Recurse))
	}
	if node.Where == "" {
		rows.limit = node.Limit
	}
	if node.Aggregate != nil {
		if e.totals, err = newTotals(node.Aggregate, rows); err != nil {
			return nil, err
		}
	}
	e.start = enclosing.starts(first)
	e.object, err = j.newObject(node, rows)
	return e, err
}

// newLinks also gives the order of the embedded table, with the rank of a link in place of the join table's terms.
func newLinks(node *plan.Node, first, last hop) (*links, []plan.SortKey) {
	rows, order := newStatement(first), node.Order
	for ; len(order) > 0 && order[0].In == plan.InThrough; order = order[1:] {
		term := order[0]
		term.In = ""
		rows.order, rows.ranks = append(rows.order, term), true
	}
	rows.anyOrder = !rows.ranks
	if rows.ranks {
		order = append([]plan.SortKey{{In: plan.InThrough}}, order...)
	}
	return &links{rows: rows, onward: rows.starts(last), where: node.ThroughWhere, reader: rows.reader(node.ThroughWhere.Reads())}, order
}

// seeds are a statement's parameters: the owners, and then each value's column.
type seeds [][]string

func (s *seeds) add(owner int, texts []string) {
	if *s == nil {
		*s = make(seeds, 1+len(texts))
	}
	(*s)[0] = append((*s)[0], strconv.Itoa(owner))
	for i, text := range texts {
		(*s)[i+1] = append((*s)[i+1], text)
	}
}

// textsAt picks cells from a row. It gives nil if one is NULL, which joins nothing.
func textsAt(cells [][]byte, places []int) (texts []string) {
	for _, at := range places {
		if cells[at] == nil {
			return nil
		}
		texts = append(texts, string(cells[at]))
	}
	return texts
}

func ownerOf(cells [][]byte) int {
	owner, _ := strconv.Atoi(string(cells[0])) // It is one of the numbers that were sent.
	return owner
}

// errNoRoom ends the reading of a batch that would take too much memory.
var errNoRoom = errors.New("the documents of the batch are too large")

// snapshot is a transaction in each source.
type snapshot struct {
	readings map[string]*replication.Reading
	// room is how many more bytes of JSON may be made.
	room int
	now  model.Moment
}

func (s *snapshot) pages(rows *statement, from seeds, visit func([][][]byte) error) error {
	if from == nil {
		return nil
	}
	reading := s.readings[rows.table().ID.Source]
	return reading.Pages(rows.sql(reading), from, func(page [][][]byte) error {
		if err := rows.decode(page); err != nil {
			return err
		}
		return visit(page)
	})
}

func (s *snapshot) spend(json []byte) error {
	if s.room -= len(json); s.room < 0 {
		return errNoRoom
	}
	return nil
}

// complete gives the rows of a page the values of their embeds.
func (s *snapshot) complete(o *object, page [][][]byte) ([]row, error) {
	rows, width := make([]row, len(page)), len(o.embeds)
	embedded := make([]value, len(page)*width)
	for i, cells := range page {
		rows[i] = row{object: o, now: s.now, cells: cells, embedded: embedded[i*width:][:width]}
	}
	for at, e := range o.embeds {
		// Rows that join by the same values share one owner. Owner 0 joins nothing.
		var from []leg
		owners, numbers := make([]int, len(page)), map[string]int{}
		for i, cells := range page {
			legs := e.start.legs(cells)
			if legs == nil {
				continue
			}
			var values []string
			for _, l := range legs {
				values = append(append(values, l.texts...), strconv.Itoa(l.Place))
			}
			key := keyOf(values)
			if numbers[key] == 0 {
				numbers[key] = len(numbers) + 1
				for _, l := range legs {
					l.owner = numbers[key]
					from = append(from, l)
				}
			}
			owners[i] = numbers[key]
		}
		values, err := s.values(e, from, 1+len(numbers))
		if err != nil {
			return nil, err
		}
		for i, owner := range owners {
			rows[i].embedded[at] = values[owner]
		}
	}
	return rows, nil
}

// values gives an embed's value for each owner.
func (s *snapshot) values(e *embed, from []leg, owners int) (values []value, err error) {
	flaws := make([]error, owners)
	if e.links != nil {
		if from, err = s.follow(e.links, from, flaws); err != nil {
			return nil, err
		}
	}
	if e.totals != nil {
		values, err = s.aggregates(e, from, owners)
	} else {
		values, err = s.lists(e, from, owners)
	}
	for owner, flaw := range flaws {
		if flaw != nil {
			values[owner] = value{flaw: flaw}
		}
	}
	return values, err
}

func (s *snapshot) lists(e *embed, from []leg, owners int) ([]value, error) {
	lists := make([]items, owners)
	err := s.joined(e.rows, from, func(page [][][]byte) error {
		wanted := page[:0]
		for _, cells := range page {
			if !lists[ownerOf(cells)].full {
				wanted = append(wanted, cells)
			}
		}
		rows, err := s.complete(e.object, wanted)
		for i := 0; i < len(rows) && err == nil; i++ {
			err = s.spend(lists[ownerOf(rows[i].cells)].add(&rows[i]))
		}
		return err
	})
	values := make([]value, owners)
	for owner, found := range lists {
		values[owner] = found.finish(e.List)
	}
	return values, err
}

// items is an embed's value in the making.
type items struct {
	value
	count int
	full  bool
}

// add takes the next row in order, and gives the JSON that it made of it.
func (l *items) add(r *row) []byte {
	if l.full {
		return nil
	}
	matches, err := r.matches()
	item := value{flaw: err}
	if matches {
		item = r.value()
	} else if err == nil {
		return nil
	}
	if len(l.json)+len(item.json) > largestValue {
		item = value{flaw: errTooLarge}
	}
	if l.count++; item.flaw != nil || !r.List {
		l.value, l.full = item, true
		return item.json
	}
	l.json, l.full = append(append(l.json, ','), item.json...), l.count == r.Limit
	return item.json
}

func (l items) finish(isList bool) value {
	switch {
	case l.flaw != nil || l.count > 0 && !isList:
		return l.value
	case !isList:
		return value{json: model.Null}
	case l.count == 0:
		return value{json: []byte("[]")}
	}
	l.json[0] = '['
	return value{json: append(l.json, ']')}
}
