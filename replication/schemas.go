package replication

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Any change to a row of the catalog gives it a new xmin, which freezing keeps. So the number
// of an object's rows and the sum of a hash of their xmin tell whether it must be read again.
// Schemas are grouped and not joined: after many were made, the catalog's statistics would give a nested loop.
const stampsSQL = `
WITH c AS MATERIALIZED (
	SELECT oid, relnamespace, relname, xmin FROM pg_class
	WHERE (relname = ANY ($1::name[]) OR relispartition AND relkind IN ('r', 'p', 'f') OR relkind = 'c')
	  AND ($3::name[] IS NULL OR relnamespace = ANY (ARRAY(SELECT oid FROM pg_namespace WHERE nspname = ANY ($3))))),
facts(schema, name, root, stamp) AS (
	SELECT oid, nspname::text, false, xmin FROM pg_namespace
	WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' AND ($3::name[] IS NULL OR nspname = ANY ($3))
	UNION ALL SELECT relnamespace, NULL, relname = ANY ($2::name[]), xmin FROM c
	UNION ALL SELECT relnamespace, NULL, false, a.xmin FROM c JOIN pg_attribute a ON attrelid = c.oid AND attnum > 0
	UNION ALL SELECT relnamespace, NULL, false, i.xmin FROM c JOIN pg_index i ON indrelid = c.oid
	UNION ALL SELECT relnamespace, NULL, false, k.xmin FROM c JOIN pg_constraint k ON conrelid = c.oid
	UNION ALL SELECT relnamespace, NULL, false, i.xmin FROM c JOIN pg_inherits i ON inhparent = c.oid
	UNION ALL SELECT relnamespace, NULL, false, r.xmin FROM c JOIN pg_publication_rel r ON prrelid = c.oid
	UNION ALL SELECT typnamespace, NULL, false, e.xmin FROM pg_enum e JOIN pg_type t ON t.oid = enumtypid)
SELECT min(name), schema::text, concat_ws('/', schema, count(*), sum(hashtext(stamp::text))), count(*) = 1, bool_or(root),
	min(name) = ANY (current_schemas(false)::text[])
FROM facts GROUP BY schema HAVING count(name) > 0`

// commonStampSQL is what bears on the tables of every schema: the role, its search path and the publication.
const commonStampSQL = `
SELECT concat_ws('/', current_schemas(false),
	(SELECT row(rolname, rolsuper, rolbypassrls, rolinherit) FROM pg_roles WHERE rolname = current_user),
	(SELECT sum(hashtext(xmin::text)) FROM pg_auth_members WHERE pg_has_role(member, 'MEMBER')),
	has_database_privilege(current_database(), 'CREATE'),
	(SELECT row(p.oid, p.xmin::text, (SELECT sum(hashtext(d.xmin::text)) FROM pg_depend d
		WHERE refclassid = 'pg_namespace'::regclass AND classid = to_regclass('pg_catalog.pg_publication_namespace')))
		FROM pg_publication p WHERE pubname = $1::name))`

// SchemaStamp changes with what a schema has of some tables, and of partitions and types.
type SchemaStamp struct {
	Name, OID, Stamp string
	// Empty is set if it has none of those, and HasRoot if it has one of the roots.
	Empty, HasRoot bool
	OnSearchPath   bool
}

// SchemaStamps stamps some schemas, or all for nil, in one query that takes no lock. roots are some of tables.
func (s *Source) SchemaStamps(ctx context.Context, tables, roots, schemas []string) (stamps []SchemaStamp, common string, err error) {
	err = s.call(ctx, "reading the catalog", func(ctx context.Context, conn *pgxpool.Conn) error {
		if err := conn.QueryRow(ctx, commonStampSQL, s.publication).Scan(&common); err != nil {
			return err
		}
		// One plan cannot serve both a few schemas and all of them, so it is not prepared.
		rows, _ := conn.Query(ctx, stampsSQL, pgx.QueryExecModeDescribeExec, tables, roots, schemas) // the rows carry the error
		stamps, err = pgx.CollectRows(rows, pgx.RowToStructByPos[SchemaStamp])
		return err
	})
	return stamps, common, err
}

// PublishAtOnce is Publish that gives up on a lock well within deadlock_timeout. A migration may
// be at work on these very tables, and must not be the victim of a deadlock.
func (s *Source) PublishAtOnce(ctx context.Context, uses []Use) error {
	return s.publish(ctx, uses, atOnce)
}

// UnpublishAtOnce is the same for Unpublish.
func (s *Source) UnpublishAtOnce(ctx context.Context, oids []model.OID) error {
	return s.unpublish(ctx, oids, atOnce)
}

const atOnce = "SET LOCAL lock_timeout = '50ms';"

// SQLForNewTables gives what the owner of tables like these must run when it makes them in
// another schema. It is empty if the role can publish them, or the publication has all tables.
func (s *Source) SQLForNewTables(ctx context.Context, schema string, like []*plan.Table) (sql string, err error) {
	var oids []model.OID
	var names []string
	for _, table := range like {
		oids, names = append(oids, table.ID.OID), append(names, quote(schema, table.Name))
	}
	slices.Sort(names)
	err = s.withPublication(ctx, "reading the publication", oids, func(p *publication) []string {
		if !p.AllTables && (!p.Owned || slices.ContainsFunc(oids, func(oid model.OID) bool { return !p.Members[oid].Owned })) {
			sql = p.alter("ADD TABLE " + strings.Join(names, ", "))
		}
		return nil
	})
	return sql, err
}
