package assembler

import (
	"errors"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// maxRecursedRows bounds the memory that one embed with recurse takes.
const maxRecursedRows = 100_000

// builder makes documents from one view.
type builder struct {
	*Assembler
	rows Rows
	// shortcuts is rows, or nil.
	shortcuts Shortcuts
	// scopes are by shape and probes by edge. Rows of one shape never nest, so each
	// can have its buffers to itself.
	scopes []scope
	probes [][1]model.Probe
	cache  cache
	body   []byte
	// due is the first moment after now that the document in the making has asked about.
	now, due model.Moment
}

func (a *Assembler) newBuilder(rows Rows) *builder {
	b := &builder{Assembler: a, rows: rows, scopes: make([]scope, a.shapes), probes: make([][1]model.Probe, len(a.index.Edges))}
	b.shortcuts, _ = rows.(Shortcuts)
	if a.index.Timed {
		b.now = rows.Now(a.index.Key.Table.Source)
	}
	return b
}

// ownDue starts on a value that other documents may take from the cache, together with its
// moments. It gives those of the document so far, for mergeDue.
func (b *builder) ownDue() (outer model.Moment) {
	outer, b.due = b.due, 0
	return outer
}

func (b *builder) mergeDue(other model.Moment) { b.due = b.due.Earlier(other) }

// join gives the probes that lead from a row of an edge's parent to the rows of the
// edge. Unless the edge is Recursive, they are valid until the next call for it.
func (b *builder) join(number model.Edge, row model.Row) ([]model.Probe, error) {
	from := &b.index.Edges[number].From
	if start := &b.starts[number]; !start.simple {
		for _, column := range start.reads {
			if err := usable(row.Get(column), "a column of a join"); err != nil {
				return nil, err
			}
		}
		return from.Probes(row), nil
	}
	probe := &b.probes[number][0]
	probe.Key, probe.Values = probe.Key[:0], probe.Values[:0]
	joins := true
	for i := range from.Columns {
		value := row.Get(from.Columns[i].Num)
		if err := usable(value, "a column of a join"); err != nil {
			return nil, err
		}
		joins = joins && value.Joins()
		probe.Key, probe.Values = from.Columns[i].Append(probe.Key, value), append(probe.Values, value)
	}
	if !joins {
		return nil, nil
	}
	return b.probes[number][:], nil
}

// onward is join for a row of an embed's join table, which its where may leave out.
func (b *builder) onward(s *shape, link model.Row) ([]model.Probe, error) {
	if s.ThroughWhere == nil {
		return b.join(s.Edge, link)
	}
	switch matches, err := s.ThroughWhere.Matches(link, b); {
	case errors.Is(err, plan.ErrAbsent):
		return nil, errIncomplete
	case err != nil:
		return nil, &rejection{reason: "where under through of " + s.title + ": " + err.Error(), inFilter: true}
	case !matches:
		return nil, nil
	}
	return b.join(s.Edge, link)
}

// Reached implements expression.Clock.
func (b *builder) Reached(moment model.Moment) bool {
	if moment > b.now {
		b.due = b.due.Earlier(moment)
	}
	return moment <= b.now
}

// appendEmbed adds an embed's value for a row of the enclosing table.
func (b *builder) appendEmbed(out []byte, s *shape, parent model.Row) ([]byte, error) {
	probes, err := b.join(s.firstEdge(), parent)
	if err != nil {
		return nil, err
	}
	if !s.sharedValue || len(probes) != 1 {
		return b.appendJoined(out, s, probes)
	}
	if known, has := b.cache.get(s.valueSection(), probes[0].Key); has {
		b.mergeDue(known.due)
		if known.flaw != nil {
			return nil, known.flaw
		}
		return append(out, known.text...), nil
	}
	defer b.mergeDue(b.ownDue())
	start := len(out)
	if out, err = b.appendJoined(out, s, probes); err == nil {
		b.cache.put(s.valueSection(), probes[0].Key, item{text: slices.Clone(out[start:]), due: b.due})
	} else if isFlaw(err) {
		b.cache.put(s.valueSection(), probes[0].Key, item{flaw: err, due: b.due})
	}
	return out, err
}

func (b *builder) appendJoined(out []byte, s *shape, probes []model.Probe) ([]byte, error) {
	if s.Aggregate != nil {
		return b.appendAggregate(out, s, probes)
	}
	l := &list{builder: b, shape: s, out: out, start: len(out)}
	if s.List {
		l.out = append(l.out, '[')
	}
	var err error
	if s.Through != 0 {
		err = l.each(s.Through, probes, l.link)
	} else {
		err = l.reach(probes)
	}
	if err == nil && len(s.Order) > 0 {
		err = l.writeRanked()
	}
	switch {
	case err != nil:
		return nil, err
	case s.List:
		return append(l.out, ']'), nil
	case l.written == 0:
		return append(l.out, model.Null...), nil
	}
	return l.out, nil
}

// list is one value of an embed in the making. An object is a list of at most one.
// Items are written as they are found, unless the embed has an order.
type list struct {
	*builder
	*shape
	out            []byte
	start, written int
	ranking
	way way
	// seen has the keys of the rows that recurse has been to, and depth is how far it is from the first.
	seen  map[string]bool
	depth int
}

func (l *list) full() bool { return l.limit > 0 && l.written == l.limit }

func (l *list) each(edge model.Edge, probes []model.Probe, visit func(model.Key, model.Row) (bool, error)) error {
	for _, probe := range probes {
		if l.full() {
			break
		}
		if err := l.rows.Each(&l.index.Edges[edge].To, probe, nil, visit); err != nil {
			return err
		}
	}
	return nil
}

// link follows a row of the join table.
func (l *list) link(_ model.Key, row model.Row) (bool, error) {
	l.way.link = row
	probes, err := l.onward(l.shape, row)
	if err == nil {
		err = l.reach(probes)
	}
	return !l.full(), err
}

// reach takes the rows of the embedded table.
func (l *list) reach(probes []model.Probe) error {
	if l.Recurse != 0 {
		return l.each(l.Edge, probes, l.climb)
	}
	for i := 0; i < len(probes) && !l.full(); i++ {
		l.way.place = probes[i].Place
		served, err := l.reachFirst(probes[i].Key)
		switch {
		case served || err != nil:
		case l.sharedItems:
			err = l.reachShared(probes[i : i+1])
		default:
			err = l.each(l.Edge, probes[i:i+1], l.take)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reachFirst takes a probe's rows in order until it has the limit, if the store has them so.
func (l *list) reachFirst(key model.Key) (served bool, err error) {
	if l.shortcut == nil || l.shortcuts == nil {
		return false, nil
	}
	found := 0
	return l.shortcuts.InOrder(l.shortcut, key, func(_ model.Key, row model.Row) (bool, error) {
		i, matches, err := l.item(row, false)
		if matches {
			found++
			err = l.place(i)
		}
		// The scope has the row's rank, and those to come are worse.
		return found < l.limit && l.wants(l.scopes[l.number].rank), err
	})
}

// reachShared remembers the item of a probe that finds just one, such as a tag.
func (l *list) reachShared(probe []model.Probe) error {
	if known, has := l.cache.get(l.itemSection(), probe[0].Key); has {
		l.mergeDue(known.due)
		return l.place(known)
	}
	defer l.mergeDue(l.ownDue())
	var last item
	found := 0
	err := l.each(l.Edge, probe, func(_ model.Key, row model.Row) (bool, error) {
		i, matches, err := l.item(row, false)
		if found++; matches {
			last, err = i, l.place(i)
		}
		return !l.full(), err
	})
	if err == nil && found == 1 && last.text != nil && !l.full() {
		last.due = l.builder.due
		l.cache.put(l.itemSection(), probe[0].Key, last)
	}
	return err
}

// climb takes a row and then its ancestors, or its descendants.
func (l *list) climb(key model.Key, row model.Row) (bool, error) {
	switch {
	case l.seen[string(key)]:
		return true, nil
	case l.seen == nil:
		l.seen = map[string]bool{}
	case l.depth == plan.MaxRecursion:
		return false, reject("%s has a path of more than %d rows; shorten it, or give the embed a limit", l.title, plan.MaxRecursion)
	case len(l.seen) == maxRecursedRows:
		return false, reject("%s reaches more than %d rows by recurse; start it further down, or write the document with query", l.title, maxRecursedRows)
	}
	l.seen[string(key)] = true
	l.depth++
	defer func() { l.depth-- }()
	if more, err := l.take(key, row); !more || err != nil {
		return false, err
	}
	probes, err := l.join(l.Recurse, row)
	if err == nil {
		err = l.each(l.Recurse, probes, l.climb)
	}
	return !l.full(), err
}

func (l *list) take(_ model.Key, row model.Row) (more bool, err error) {
	if len(l.Order) > 0 {
		i, matches, err := l.item(row, l.defers && len(row) <= maxDeferredRow)
		if matches {
			err = l.place(i)
		}
		return true, err
	}
	scope := l.enter(l.shape, row)
	matches, err := scope.matches()
	if matches {
		err = l.writeRow(scope)
	}
	return !l.full(), err
}

// item makes a row into an item that outlives it, unless the list has no use for it.
func (l *list) item(row model.Row, deferred bool) (i item, matches bool, err error) {
	scope := l.enter(l.shape, row)
	if scope.rank, err = l.way.appendRank(scope.rank[:0], l.Order, row); err != nil || !l.wants(scope.rank) {
		return i, false, err
	}
	matches, i.flaw = scope.matches()
	switch {
	case matches && deferred:
		i.text, i.deferred = slices.Clone(row), true
	case matches:
		scope.text, i.flaw = scope.appendRow(scope.text[:0])
		i.text = slices.Clone(scope.text)
	case i.flaw == nil:
		return i, false, nil
	}
	if i.flaw != nil && !isFlaw(i.flaw) {
		return i, false, i.flaw
	}
	i.rank = slices.Clone(scope.rank)
	return i, true, nil
}

func (l *list) place(i item) error {
	switch {
	case len(l.Order) == 0:
		return l.write(i)
	case l.wants(i.rank):
		return l.add(l.shape, i)
	}
	return nil
}

func (l *list) writeRanked() error {
	l.trim(l.shape)
	for _, i := range l.items {
		if err := l.write(i); err != nil {
			return err
		}
	}
	return nil
}

func (l *list) write(i item) error {
	switch {
	case i.flaw != nil:
		return i.flaw
	case i.deferred:
		return l.writeRow(l.enter(l.shape, i.text))
	}
	l.out = append(l.separated(), i.text...)
	return l.checkSize()
}

func (l *list) writeRow(scope *scope) (err error) {
	if l.out, err = scope.appendRow(l.separated()); err != nil {
		return err
	}
	return l.checkSize()
}

func (l *list) separated() []byte {
	if l.written++; l.written > 1 {
		return append(l.out, ',')
	}
	return l.out
}

// checkSize looks at this value alone, so that the cache may keep the outcome.
func (l *list) checkSize() error {
	if len(l.out)-l.start > maxDocumentBytes {
		return l.tooLarge()
	}
	return nil
}
