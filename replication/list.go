package replication

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const listTablesSQL = `
SELECT json_build_object(
	'OID', c.oid::int8, 'Database', current_database(), 'Visible', pg_table_is_visible(c.oid), 'Stored', relkind IN ('r', 'p'),
	'RowSecurity', relrowsecurity, 'Rows', CASE WHEN reltuples > 0 THEN reltuples::int8 ELSE pg_stat_get_live_tuples(c.oid) END,
	'Types', (SELECT json_object_agg(attname, most_common_vals::text::text[] || histogram_bounds::text::text[])
		FROM pg_stats WHERE schemaname = nspname AND tablename = relname AND attname ~ '(_type|Type)$'))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema'
ORDER BY nspname COLLATE "C", relname COLLATE "C"`

// listBatch keeps each reading of the catalog well within callTimeout.
const listBatch = 500

// ListedTable is one table or view of a database.
type ListedTable struct {
	*plan.Table `json:"-"`
	OID         model.OID
	Database    string
	// Visible is set if the search path finds it, and Stored unless it is a view or a foreign table.
	Visible, Stored bool
	// Rows is an estimate, or 0.
	Rows int64
	// Types has the values that ANALYZE saw in each column named x_type or xType. They are row data.
	Types map[string][]string
	// RowSecurity is set if policies may hide rows from some role.
	RowSecurity bool
	// Publications is filled by ListPublications. It has each of the database's, with nil for those that lack the table.
	Publications map[string]*Published
}

// Published is what a publication sends of a table.
type Published struct {
	// Columns is nil before Postgres 15, which sends all.
	Columns []string `json:"attnames"`
	// RowFilter is SQL, or empty.
	RowFilter string `json:"rowfilter"`
}

const publicationsSQL = `
SELECT json_build_object('Name', p.pubname, 'Tables', (
	SELECT json_object_agg(c.oid, to_jsonb(t)) FROM pg_publication_tables t
	JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON relnamespace = n.oid AND relname = tablename
	WHERE t.pubname = p.pubname))
FROM pg_publication p`

// ListPublications fills in the tables' Publications. Unlike ListTables, it may wait for a lock on a table.
func (s *Source) ListPublications(ctx context.Context, tables []*ListedTable) error {
	type listing struct {
		Name   string
		Tables map[model.OID]*Published
	}
	var publications []listing
	err := s.call(ctx, "listing the publications", func(ctx context.Context, conn *pgxpool.Conn) (err error) {
		publications, err = list[listing](ctx, conn.Conn(), publicationsSQL)
		return err
	})
	for _, table := range tables {
		table.Publications = map[string]*Published{}
		for _, p := range publications {
			table.Publications[p.Name] = p.Tables[table.OID]
		}
	}
	return err
}

// ListTables describes every table and view of the database, in order of schema and
// name. It reads only the catalog.
func (s *Source) ListTables(ctx context.Context) ([]*ListedTable, error) {
	var all []*ListedTable
	err := s.call(ctx, "listing the tables", func(ctx context.Context, conn *pgxpool.Conn) (err error) {
		all, err = list[*ListedTable](ctx, conn.Conn(), listTablesSQL)
		return err
	})
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(all, listBatch) {
		var request plan.Request
		for _, table := range batch {
			request.OIDs = append(request.OIDs, table.OID)
		}
		catalog, err := s.Catalog(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, table := range batch {
			table.Table = catalog.Tables[table.OID]
		}
	}
	return slices.DeleteFunc(all, func(dropped *ListedTable) bool { return dropped.Table == nil }), nil
}
