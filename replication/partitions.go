package replication

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// partitionKeySQL names the columns by which the relation c is partitioned. It has NULL
// for an expression, and for a column that is compared in another way than its type's.
const partitionKeySQL = `(
	SELECT json_agg(CASE WHEN opcdefault AND collisdeterministic IS NOT FALSE THEN attname END ORDER BY place)
	FROM pg_partitioned_table, unnest(partattrs::int2[], partclass::oid[], partcollation::oid[]) WITH ORDINALITY AS part(num, class, coll, place)
	JOIN pg_opclass o ON o.oid = class LEFT JOIN pg_collation l ON l.oid = coll LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = num
	WHERE partrelid = c.oid)`

// Values of partstrat.
const (
	byList  = "l"
	byRange = "r"
)

// partitioning describes the partitions below r, of which table is the description so far.
func (r *relation) partitioning(table *plan.Table, stamp string) *plan.Partitioning {
	tree := partitionTree{table: table, children: map[model.OID][]*relation{}, Partitioning: &plan.Partitioning{Stamp: stamp}}
	for _, part := range r.partitions {
		tree.children[part.Parent] = append(tree.children[part.Parent], part)
	}
	if key := tree.key(r); key != nil {
		tree.By = &plan.Lookup{Table: table.ID, Columns: []plan.KeyColumn{{Num: key[0].Num, Kind: key[0].Type.KeyKind()}}}
	}
	tree.add(r, plan.AllRows(), "")
	return tree.Partitioning
}

type partitionTree struct {
	*plan.Partitioning
	table    *plan.Table
	children map[model.OID][]*relation
}

// add takes in a relation whose rows are within a region.
func (t partitionTree) add(r *relation, within plan.Region, attached string) {
	if r.Kind != "p" {
		t.Leaves = append(t.Leaves, plan.Leaf{OID: r.OID, Attached: attached, File: r.File, Region: within})
		return
	}
	parts := t.children[r.OID]
	regions, open := t.divide(r, parts)
	t.Open = append(t.Open, within.And(open)...)
	for _, part := range parts {
		region := regions[part.OID]
		if regions == nil {
			region = plan.AllRows()
		} else if part.Bound == defaultBound {
			region = open
		}
		t.add(part, within.And(region), digest(attached, part.Attached))
	}
}

const defaultBound = "DEFAULT"

// divide gives the region of each partition that has bounds, and what those leave
// open. regions is nil if they cannot be told apart.
func (t partitionTree) divide(r *relation, parts []*relation) (regions map[model.OID]plan.Region, open plan.Region) {
	key := t.key(r)
	bounds := map[model.OID][]plan.Constant{}
	for _, part := range parts {
		if key == nil || part.Bound == defaultBound {
			continue
		}
		if bounds[part.OID] = key.parse(part.Bound); bounds[part.OID] == nil {
			key = nil
		}
	}
	switch {
	case key == nil && hasEveryRemainder(parts):
		return nil, nil
	case key == nil:
		return nil, plan.AllRows()
	case r.Strategy == byList:
		return key.lists(bounds)
	}
	return key.ranges(bounds)
}

func hasEveryRemainder(parts []*relation) bool {
	share := new(big.Rat)
	for _, part := range parts {
		var modulus int64
		if _, err := fmt.Sscanf(part.Bound, "FOR VALUES WITH (modulus %d,", &modulus); err == nil {
			share.Add(share, big.NewRat(1, modulus))
		}
	}
	return share.Cmp(big.NewRat(1, 1)) == 0
}

// partitionKey is columns whose keys in the store compare as their values do in Postgres.
type partitionKey []*plan.Column

// key gives nil if r's partition key is no such one.
func (t partitionTree) key(r *relation) (key partitionKey) {
	for _, name := range r.PartitionKey {
		i := slices.IndexFunc(t.table.Columns, func(c plan.Column) bool { return c.Name == name })
		if i < 0 {
			return nil
		}
		column := &t.table.Columns[i]
		of := column.Type
		ordered := of.SortsAsItsKeys()
		equated := ordered || of.Class == plan.Boolean || of.Class == plan.Enum || of.Class == plan.Text && of.Name != "citext" && !column.LooseCollation
		if !slices.Contains(t.table.Identity, column.Num) || !(r.Strategy == byRange && ordered || r.Strategy == byList && equated) {
			return nil
		}
		key = append(key, column)
	}
	return key
}

// boundWord matches what is in the parentheses of FOR VALUES IN (1, 'a') or FOR VALUES FROM (1) TO (MAXVALUE).
var boundWord = regexp.MustCompile(`(?:\(|, )('(?:[^']|'')*'|[^ ,()']+)`)

// The ends of a range that are no values, with keys below and above all.
var (
	minValue = plan.Constant{Key: model.Key{0}}
	maxValue = plan.Constant{Key: model.Key{0xff}}
)

// parse gives the values of a list, or both ends of a range. It gives nil if a value may have lost a character.
func (k partitionKey) parse(bound string) []plan.Constant {
	if strings.ContainsRune(bound, '\uFFFD') {
		return nil
	}
	values := []plan.Constant{}
	for i, match := range boundWord.FindAllStringSubmatch(bound, -1) {
		switch word := match[1]; word {
		case "NULL":
		case "MINVALUE":
			values = append(values, minValue)
		case "MAXVALUE":
			values = append(values, maxValue)
		default:
			if word[0] == '\'' {
				word = strings.ReplaceAll(word[1:len(word)-1], "''", "'")
			}
			values = append(values, constant(k[i%len(k)].Type, word))
		}
	}
	return values
}

func constant(of *plan.Type, text string) plan.Constant {
	shown := text
	if of.Class == plan.Timestamp || of.Class == plan.TimestampTZ {
		shown = strings.Replace(strings.Replace(text, " ", "T", 1), "+00", "+00:00", 1)
	}
	value := []byte(shown)
	if of.KeyKind() != model.NumberKey || !json.Valid(value) {
		value, _ = json.Marshal(shown)
	}
	return plan.Constant{Text: text, Key: model.Key{}.Append(of.KeyKind(), value)}
}

func byKey(a, b plan.Constant) int { return bytes.Compare(a.Key, b.Key) }

func (k partitionKey) compare(place int, operator plan.Operator, values ...plan.Constant) plan.Region {
	column := k[place]
	return plan.Region{{{Column: column.Num, Kind: column.Type.KeyKind(), Operator: operator, Values: slices.SortedStableFunc(slices.Values(values), byKey)}}}
}

func (k partitionKey) lists(bounds map[model.OID][]plan.Constant) (regions map[model.OID]plan.Region, open plan.Region) {
	regions = map[model.OID]plan.Region{}
	var taken []plan.Constant
	for oid, values := range bounds {
		if len(values) > 0 {
			regions[oid], taken = k.compare(0, plan.In, values...), append(taken, values...)
		}
	}
	if taken == nil {
		return regions, plan.AllRows()
	}
	return regions, k.compare(0, plan.NotIn, taken...)
}

func (k partitionKey) ranges(bounds map[model.OID][]plan.Constant) (regions map[model.OID]plan.Region, open plan.Region) {
	regions = map[model.OID]plan.Region{}
	var ranges [][]plan.Constant
	for oid, ends := range bounds {
		regions[oid], ranges = k.between(ends[:len(k)], ends[len(k):]), append(ranges, ends)
	}
	slices.SortFunc(ranges, func(a, b []plan.Constant) int { return slices.CompareFunc(a, b, byKey) })
	reached := []plan.Constant{minValue}
	for _, ends := range ranges {
		if from := ends[:len(k)]; slices.CompareFunc(reached, from, byKey) != 0 {
			open = append(open, k.between(reached, from)...)
		}
		reached = ends[len(k):]
	}
	return regions, append(open, k.between(reached, []plan.Constant{maxValue})...)
}

// between spells out a comparison of rows, by which Postgres would not prune partitions.
func (k partitionKey) between(from, to []plan.Constant) plan.Region {
	return k.beyond(from, 0, plan.Above, plan.AtLeast, minValue).And(k.beyond(to, 0, plan.Below, plan.Below, maxValue))
}

// beyond gives the rows on one side of an end, as its columns from place on tell. Every row is beyond farthest.
func (k partitionKey) beyond(end []plan.Constant, place int, strictly, atLast plan.Operator, farthest plan.Constant) plan.Region {
	switch value := end[place]; {
	case byKey(value, farthest) == 0:
		return plan.AllRows()
	case value.Text == "":
		return nil
	case place == len(k)-1:
		return k.compare(place, atLast, value)
	default:
		tied := k.compare(place, plan.In, value).And(k.beyond(end, place+1, strictly, atLast, farthest))
		return append(k.compare(place, strictly, value), tied...)
	}
}

// within gives SQL for a region's rows.
func (t *lockedTable) within(region plan.Region) string {
	boxes := make([]string, len(region))
	for i, box := range region {
		terms := []string{"true"}
		for _, c := range box {
			values := make([]string, len(c.Values))
			for j, value := range c.Values {
				values[j] = literal(value.Text)
			}
			terms = append(terms, fmt.Sprintf("%s %s (%s)", t.list([]model.ColumnNum{c.Column}), c.Operator, strings.Join(values, ", ")))
		}
		boxes[i] = strings.Join(terms, " AND ")
	}
	return "(" + strings.Join(boxes, " OR ") + ")"
}

// requireKnownPartitions follows a read, whose locks keep the partitions that it saw in the
// table. One that left again before the catalog is read would leave its rows stored for good.
func requireKnownPartitions(ctx context.Context, conn *pgconn.PgConn, table *plan.Table) error {
	known := []string{fmt.Sprint(table.ID.OID)}
	for _, oid := range table.Partitions {
		known = append(known, fmt.Sprint(oid))
	}
	const sql = treeSQL + " SELECT FROM tree WHERE oid NOT IN (SELECT unnest($2::oid[])) LIMIT 1"
	return visitRows(conn.ExecParams(ctx, sql, [][]byte{arrayOf(known[:1]), arrayOf(known)}, nil, nil, nil), func([][]byte) error {
		return ErrTableChanged
	})
}
