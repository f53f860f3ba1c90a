package verify

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
	"waldex/sink"
)

// mostHolders is how many of the rows that share an id are looked at.
const mostHolders = model.MostClaims

// roots is a statement that finds root rows, in the order in which they claim an id.
type roots struct {
	statement
	index *plan.Index
	keyAt []int
	// columns are those that name a document, ascending, and columnAt their places.
	columns  []model.ColumnNum
	columnAt []int
}

func (j *join) newRoots(by []model.ColumnNum) *roots {
	index, table := j.index, j.tables[j.index.Key.Table]
	r := &roots{index: index, statement: statement{hops: []hop{lookupBy(table, by)}, order: index.RootOrder, anyOrder: index.UniqueID}}
	for _, num := range table.Identity {
		r.keyAt = append(r.keyAt, r.text(num))
	}
	naming := slices.Concat(index.ByID.ID.Columns, index.ByID.ID.RowKey)
	if index.Routing != nil {
		naming = append(naming, index.Routing.Columns()...)
	}
	if index.Query != nil {
		for _, key := range index.Query.Keys() {
			naming = append(naming, key.Column)
		}
	}
	for _, column := range naming {
		r.columns = append(r.columns, column.Num)
	}
	slices.Sort(r.columns)
	r.columns = slices.Compact(r.columns)
	for _, num := range r.columns {
		r.columnAt = append(r.columnAt, r.json(num))
	}
	return r
}

func (r *roots) row(cells [][]byte) (row model.Row) {
	for i, num := range r.columns {
		row = row.Append(num, cellJSON(cells[r.columnAt[i]]))
	}
	return row
}

func (r *roots) root(cells [][]byte) root {
	id, routing := r.index.Address(r.row(cells))
	return root{Address: sink.Address{ID: id, Routing: routing}, key: keyOf(textsAt(cells, r.keyAt))}
}

func (j *join) find(ctx context.Context, by *roots, from seeds, at Positions) (found []root, err error) {
	err = j.read(ctx, j.index.Edges[:1], at, func(s *snapshot) error {
		found = nil
		return s.pages(&by.statement, from, func(page [][][]byte) error {
			for _, cells := range page {
				found = append(found, by.root(cells))
			}
			return nil
		})
	})
	return found, err
}

// holders gives the rows that hold each of the ids, in order. It may give others too.
func (j *join) holders(ctx context.Context, ids []model.DocumentID, at Positions) (map[model.DocumentID][]root, error) {
	type reading struct {
		owner int
		texts []string
	}
	var readings []reading
	for owner, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		for _, texts := range j.index.ByID.ID.Readings(string(id)) {
			for i, column := range j.index.ByID.ID.Columns {
				texts[i] = j.byID.table().Column(column.Num).Type.Literal(texts[i])
			}
			if j.plausible(texts) {
				readings = append(readings, reading{owner, texts})
			}
		}
	}
	holders := map[model.DocumentID][]root{}
	return holders, inHalves(readings, func(readings []reading) error {
		var from seeds
		for _, r := range readings {
			from.add(r.owner, r.texts)
		}
		found, err := j.find(ctx, j.byID, from, at)
		for _, row := range found {
			// Both 7 and 07 find row 7.
			if !slices.Contains(holders[row.ID], row) {
				holders[row.ID] = append(holders[row.ID], row)
			}
		}
		return err
	}, func(reading) error { return nil })
}

var uuidText = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// plausible rules out, for the usual types, an id that would fail its whole batch.
func (j *join) plausible(texts []string) bool {
	for i, column := range j.index.ByID.ID.Columns {
		if column.Class == plan.Integer {
			if _, err := strconv.ParseInt(texts[i], 10, 64); err != nil {
				return false
			}
		} else if j.byID.table().Column(column.Num).Type.Name == "uuid" && !uuidText.MatchString(texts[i]) {
			return false
		}
	}
	return true
}

// keysAfter gives the keys that follow one, or the first for nil, and where to go
// on from, which is nil at the end.
func (j *join) keysAfter(ctx context.Context, after []string, limit int, at Positions) (keys []rowKey, next []string, err error) {
	table := j.byKey.table()
	request := replication.ChunkRequest{
		Table: table, Columns: table.Identity, After: after, Rows: limit, Bytes: batchBytes, Replayed: at[table.ID.Source], Waiting: j.waiting,
	}
	var chunk replication.Chunk
	err = j.timed(ctx, func() (err error) {
		keys = nil
		chunk, err = replication.Find(j.sources, table.ID.Source).ReadChunk(ctx, request, func(values [][]byte) error {
			keys = append(keys, keyOfCells(values))
			return nil
		})
		return err
	})
	if chunk.Done {
		return keys, nil, err
	}
	return keys, chunk.Last, err
}

// sample picks keys at random. Postgres samples pages, so it is asked for many
// more rows than are wanted, to spread those over the table.
func (j *join) sample(ctx context.Context, n int, rows int64, at Positions) (keys []rowKey, err error) {
	const spread, mostSpare = 100, 200_000
	table := j.byKey.table()
	for share := 100 * float64(n+min(n*spread, mostSpare)) / float64(max(rows, 1)); ; share *= 4 {
		sql := fmt.Sprintf("SELECT %s FROM %s AS t TABLESAMPLE SYSTEM (%g) ORDER BY random() LIMIT %d",
			list(columnsOf("t", table, table.Identity)), nameOf(table), min(share, 100), n)
		err = j.read(ctx, j.index.Edges[:1], at, func(s *snapshot) error {
			keys = nil
			return s.readings[table.ID.Source].Pages(sql, nil, func(page [][][]byte) error {
				for _, cells := range page {
					keys = append(keys, keyOfCells(cells))
				}
				return nil
			})
		})
		if err != nil || len(keys) == n || share >= 100 {
			return keys, err
		}
	}
}

// expectation is what Postgres says of one id.
type expectation struct {
	// document is that of the first holder that passes the filter, else of one on
	// which the filter failed, else of any. It is zero if no row holds the id.
	document
	holders []root
}

func (j *join) expect(ctx context.Context, ids []model.DocumentID, at Positions) (map[model.DocumentID]*expectation, error) {
	holders, err := j.holders(ctx, ids, at)
	if err != nil {
		return nil, err
	}
	var keys []rowKey
	expected := map[model.DocumentID]*expectation{}
	for _, id := range ids {
		if expected[id] == nil {
			expected[id] = &expectation{}
			for _, holder := range holders[id] {
				keys = append(keys, holder.key)
			}
		}
	}
	for some := range slices.Chunk(keys, largestBatch) {
		err = j.documents(ctx, some, at, func(documents []document) error {
			for _, doc := range documents {
				if e := expected[doc.ID]; e != nil { // The row may have taken another id since.
					e.offer(doc)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return expected, nil
}

var errCrowded = fmt.Errorf("%w: more than %d rows hold its id", errUnknowable, mostHolders)

func (e *expectation) offer(doc document) {
	if len(e.holders) == mostHolders {
		if !e.passes {
			e.flaw = errCrowded
		}
		return
	}
	if e.holders == nil || !e.passes && (doc.passes || doc.flaw != nil && e.flaw == nil) {
		e.document = doc
	}
	e.holders = append(e.holders, doc.root)
}
