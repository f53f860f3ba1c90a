package replication

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// The catalog is read from its tables alone. Helpers such as pg_partition_tree
// and pg_publication_tables lock user tables, and would wait behind a migration.

const resolveSQL = `
SELECT coalesce((
	SELECT found.oid FROM (
		SELECT turn, (SELECT oid FROM pg_class
			WHERE relname = asked.name::name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = path.name))
		FROM unnest(CASE asked.schema WHEN '' THEN current_schemas(true) ELSE ARRAY[asked.schema::name] END) WITH ORDINALITY AS path(name, turn)
	) AS found(turn, oid) WHERE found.oid IS NOT NULL ORDER BY turn LIMIT 1), 0)
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS asked(schema, name, place) ORDER BY place`

const inSchemasSQL = `
SELECT json_build_object('schema', nspname, 'name', relname)
FROM (SELECT relname, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) FROM pg_class WHERE relname = ANY ($3::name[])) AS found
WHERE starts_with(nspname, $1) AND right(nspname, length($2::text)) = $2::text`

const othersSQL = `
SELECT CASE WHEN pg_table_is_visible(c.oid) THEN quote_ident(relname) ELSE format('%I.%I', nspname, relname) END COLLATE "C"
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema'
ORDER BY 1 LIMIT 10000`

// treeSQL lists the relations in $1 and every partition below them.
const treeSQL = `
WITH RECURSIVE tree(root, parent, oid, attached) AS (
	SELECT DISTINCT oid, 0::oid, oid, '' FROM unnest($1::oid[]) AS oid
	UNION ALL
	SELECT tree.root, tree.oid, i.inhrelid, i.xmin::text
	FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition)`

// columnsSQL lists the columns of the relation c.
const columnsSQL = `(
	SELECT json_agg(json_build_object(
		'Num', attnum, 'Name', attname, 'SQLName', quote_ident(attname), 'Type', atttypid::int8, 'Modifier', atttypmod,
		'Generated', attgenerated, 'Stamp', a.xmin::text,
		'Loose', (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation),
		'Readable', has_column_privilege(c.oid, attnum, 'SELECT')) ORDER BY attnum)
	FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)`

const relationsSQL = treeSQL + `
SELECT json_build_object(
	'Root', tree.root::int8, 'OID', c.oid::int8, 'Attached', tree.attached,
	'Parent', tree.parent::int8, 'Bound', pg_get_expr(relpartbound, 0),
	'Strategy', (SELECT partstrat FROM pg_partitioned_table WHERE partrelid = c.oid), 'PartitionKey', ` + partitionKeySQL + `,
	'Schema', nspname, 'Name', relname, 'SQLSchema', quote_ident(nspname), 'SQLName', format('%I.%I', nspname, relname),
	'Kind', relkind, 'Persistence', relpersistence, 'ReplicaIdentity', relreplident,
	'File', relfilenode::int8, 'Toast', reltoastrelid::int8,
	'Role', quote_ident(current_user), 'Reachable', has_schema_privilege(n.oid, 'USAGE'), 'HidesRows', row_security_active(c.oid),
	'PartitionOf', (SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
	'Inherited', relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
	'Columns', CASE WHEN tree.oid = tree.root THEN ` + columnsSQL + ` END,
	'Indexes', (
		SELECT json_agg(json_build_object(
			'Columns', (indkey::int2[])[0:indnkeyatts - 1], 'Primary', indisprimary, 'Identity', indisreplident, 'Immediate', indimmediate,
			'OID', indexrelid::int8,
			'Streamed', NOT EXISTS (SELECT FROM pg_attribute
				WHERE attrelid = c.oid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) AND (NOT attnotnull OR attgenerated <> '' OR EXISTS (
					SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND attnum = ANY (conkey) AND NOT convalidated))),
			'Names', ARRAY(SELECT attname FROM pg_attribute
				WHERE attrelid = c.oid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) ORDER BY attname)))
		FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL),
	'ForeignKeys', (
		SELECT json_agg(json_build_object('columns', conkey, 'table', confrelid::int8, 'references', confkey) ORDER BY conkey, confrelid, confkey)
		FROM (SELECT DISTINCT conkey, confrelid, confkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f' AND conparentid = 0) k))
FROM tree JOIN pg_class c ON c.oid = tree.oid JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY tree.root, tree.oid <> tree.root, tree.oid`

// relation is a row of relationsSQL.
type relation struct {
	Root, OID                          model.OID
	Schema, Name, SQLSchema, SQLName   string
	Kind, Persistence, ReplicaIdentity string
	// Attached is the transaction that made a partition one.
	Attached                        string
	File, Toast                     model.OID
	Role, PartitionOf               string
	Reachable, HidesRows, Inherited bool
	Columns                         []attribute
	Indexes                         []uniqueIndex
	ForeignKeys                     []plan.ForeignKey
	// Parent and Bound place a partition. Strategy and PartitionKey are how a table is partitioned.
	Parent          model.OID
	Bound, Strategy string
	PartitionKey    []string

	partitions []*relation
	// storedElsewhere is set if an extension keeps its rows where the stream does not look.
	storedElsewhere *model.Problem
}

type attribute struct {
	Num                             model.ColumnNum
	Name, SQLName, Generated, Stamp string
	Type                            model.OID
	Modifier                        int32
	Loose, Readable                 bool
}

type uniqueIndex struct {
	Columns []model.ColumnNum
	// Names are sorted. Unlike numbers, they are the same in every partition.
	Names                        []string
	Primary, Identity, Immediate bool
	// Streamed is set if every row has each of its columns in the stream: none is generated, or may be NULL.
	Streamed bool
	OID      model.OID
}

// Catalog describes tables as of one moment, and queries as of just before it.
// Publishing a table changes its Stamp.
func (s *Source) Catalog(ctx context.Context, request plan.Request) (*plan.Catalog, error) {
	catalog := &plan.Catalog{
		Named:   map[plan.TableName]*plan.Table{},
		Tables:  map[model.OID]*plan.Table{},
		Queries: map[string]plan.QueryResult{},
	}
	err := s.call(ctx, "reading the catalog", func(ctx context.Context, conn *pgxpool.Conn) error {
		queries, err := s.describe(ctx, conn.Conn().PgConn(), request.Queries)
		if err != nil {
			return err
		}
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
			return s.readCatalog(ctx, tx.Conn(), request, queries, catalog)
		})
	})
	if err == nil {
		catalog.Databases, err = s.tenantCatalogs(ctx, request.InDatabases)
	}
	if err != nil {
		return nil, err
	}
	return catalog, nil
}

func (s *Source) readCatalog(ctx context.Context, conn *pgx.Conn, request plan.Request, queries []description, catalog *plan.Catalog) error {
	for _, in := range request.InSchemas {
		found, err := list[plan.TableName](ctx, conn, inSchemasSQL, in.Prefix, in.Suffix, in.Tables)
		if err != nil {
			return err
		}
		request.Names = slices.Concat(request.Names, found)
	}
	var schemas, names []string
	for _, name := range request.Names {
		schemas, names = append(schemas, name.Schema), append(names, name.Name)
	}
	named, err := list[model.OID](ctx, conn, resolveSQL, schemas, names)
	if err != nil {
		return err
	}
	if slices.Contains(named, 0) && !request.Quietly {
		if catalog.Others, err = list[string](ctx, conn, othersSQL); err != nil {
			return err
		}
	}
	oids := slices.Concat(named, request.OIDs, tablesRead(queries))
	relations, err := readRelations(ctx, conn, oids)
	if err != nil {
		return err
	}
	if err := findStoredElsewhere(ctx, conn, relations); err != nil {
		return err
	}
	publication, err := s.readPublication(ctx, conn, oids)
	if err != nil {
		return err
	}
	types, err := s.readTypes(ctx, conn, relations, queries)
	if err != nil {
		return err
	}
	for _, r := range relations {
		catalog.Tables[r.OID] = r.table(s.name, types, publication)
	}
	for i, oid := range named {
		if table := catalog.Tables[oid]; table != nil {
			catalog.Named[request.Names[i]] = table
		}
	}
	for _, query := range queries {
		catalog.Queries[query.sql] = query.result(types)
	}
	return nil
}

// Commits names the transactions that have ended on a server. While it stays the same, so does the catalog.
type Commits string

// Commits is cheap, whatever the number of tables.
func (s *Source) Commits(ctx context.Context) (commits Commits, err error) {
	err = s.scan(ctx, "reading the catalog", "SELECT pg_current_snapshot()::text", nil, &commits)
	return commits, err
}

func list[T any](ctx context.Context, conn *pgx.Conn, sql string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, sql, args...) // the rows carry the error
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

func readRelations(ctx context.Context, conn *pgx.Conn, oids []model.OID) ([]*relation, error) {
	all, err := list[*relation](ctx, conn, relationsSQL, oids)
	var roots []*relation
	for _, r := range all {
		if r.OID == r.Root {
			roots = append(roots, r)
		} else {
			root := roots[len(roots)-1]
			root.partitions = append(root.partitions, r)
		}
	}
	return roots, err
}

func (r *relation) table(source string, types typeSet, p *publication) *plan.Table {
	table := &plan.Table{
		ID:          model.TableID{Source: source, OID: r.OID},
		Schema:      r.Schema,
		Name:        r.Name,
		PrimaryKey:  r.primaryKey().Columns,
		Identity:    r.identity().Columns,
		ForeignKeys: r.ForeignKeys,
		Partitioned: r.Kind == "p",
		Unfit:       r.unfit(p),
	}
	table.Keyless = table.Unfit == nil && table.Identity == nil
	table.Refused = r.storedElsewhere
	if table.Refused != nil && table.Unfit != nil {
		table.Unfit = table.Refused // a hypertable's chunks are heirs
	}
	for _, a := range r.Columns {
		column := types.column(a)
		column.Stamp, column.Unfit = a.Stamp, r.unfitColumn(a, p.major)
		if slices.Contains(table.Identity, a.Num) {
			column.Type.Spatial, column.Type.ForeignSRID = nil, 0 // GeoJSON would not tell all keys apart.
		}
		table.Columns = append(table.Columns, column)
	}
	for _, partition := range r.partitions {
		table.Partitions = append(table.Partitions, partition.OID)
	}
	for _, index := range r.Indexes {
		table.Uniques = append(table.Uniques, index.Columns)
	}
	slices.SortFunc(table.Uniques, slices.Compare)
	table.Uniques = slices.CompactFunc(table.Uniques, slices.Equal)
	table.Stamp, table.File = r.stamps(p, r.partitions)
	if table.Partitioned {
		own, _ := r.stamps(p, nil)
		table.Partitioning = r.partitioning(table, own)
	}
	return table
}

// stamps are made of OIDs and of the xmin of catalog rows, which tell that a row
// was changed and changed back. Freezing and physical replication keep both.
func (r *relation) stamps(p *publication, partitions []*relation) (stamp, file string) {
	member := p.Members[r.OID]
	facts, files := []any{r.Persistence}, []any{r.File}
	for _, partition := range partitions {
		// Emptying one partition shows only as a new file.
		facts = append(facts, partition.OID, partition.Attached, partition.File)
		files = append(files, partition.File)
	}
	if identity := r.identity(); !identity.Primary && !identity.Identity && identity.Columns != nil {
		// While it was dropped and made again, rows may have shared it.
		facts = append(facts, identity.OID)
	}
	switch {
	case member.Listed != "":
		facts = append(facts, p.Stamp, member.Listed)
	case p.covers(member):
		// Such a table may be made unlogged and logged again. That replaces its
		// TOAST table, which TRUNCATE and VACUUM FULL keep; without one, only the
		// file tells.
		facts = append(facts, p.Stamp, member.BySchema, r.Toast)
		if r.Toast == 0 {
			facts = append(facts, r.File)
		}
	}
	return digest(facts...), digest(files...)
}

func digest(facts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, facts...))
	return hex.EncodeToString(sum[:8])
}

func (r *relation) primaryKey() uniqueIndex {
	return r.index(func(index uniqueIndex) bool { return index.Primary })
}

func (r *relation) identity() uniqueIndex {
	if r.ReplicaIdentity == identityIndex {
		return r.index(func(index uniqueIndex) bool { return index.Identity })
	}
	if primary := r.primaryKey(); primary.Columns != nil || r.ReplicaIdentity != identityFull || r.Kind != "r" {
		return primary
	}
	return r.candidateKey()
}

// candidateKey is a unique index that could be the primary key. Of several it is the
// one on the earliest columns, so that an index on a new column changes no ids.
func (r *relation) candidateKey() uniqueIndex {
	candidates := slices.DeleteFunc(slices.Clone(r.Indexes), func(index uniqueIndex) bool { return !index.Immediate || !index.Streamed })
	if len(candidates) == 0 {
		return uniqueIndex{}
	}
	return slices.MinFunc(candidates, func(a, b uniqueIndex) int {
		return cmp.Or(cmp.Compare(slices.Max(a.Columns), slices.Max(b.Columns)), slices.Compare(a.Columns, b.Columns), cmp.Compare(a.OID, b.OID))
	})
}

func (r *relation) index(matches func(uniqueIndex) bool) uniqueIndex {
	if i := slices.IndexFunc(r.Indexes, matches); i >= 0 {
		return r.Indexes[i]
	}
	return uniqueIndex{}
}

// Estimate guesses a table's rows from the statistics. It gives 0 if it cannot.
func (s *Source) Estimate(ctx context.Context, table *plan.Table) int64 {
	const sql = treeSQL + `
		SELECT coalesce(sum(greatest(reltuples::int8, pg_stat_get_live_tuples(c.oid))), 0)::int8
		FROM tree JOIN pg_class c ON c.oid = tree.oid WHERE relkind = 'r'`
	var rows int64
	_ = s.scan(ctx, "estimating rows", sql, []any{[]model.OID{table.ID.OID}}, &rows)
	return rows
}
