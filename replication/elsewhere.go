package replication

import (
	"context"

	"github.com/jackc/pgx/v5"

	"waldex/internal/model"
)

// storage is a way in which an extension keeps a table's rows outside the table.
type storage struct {
	// sql lists the OIDs of such tables.
	sql        string
	code, what string
}

// storages has them by a name that storagesSQL gives if the database has the extension.
var storages = map[string]storage{
	"pg_dist_partition": {
		sql:  "SELECT logicalrelid::oid FROM pg_catalog.pg_dist_partition",
		code: "table_distributed", what: "a Citus table, whose rows change in its shards",
	},
	"hypertable": {
		sql: `SELECT c.oid FROM _timescaledb_catalog.hypertable
			JOIN pg_namespace n ON nspname = schema_name JOIN pg_class c ON relnamespace = n.oid AND relname = table_name`,
		code: "table_is_hypertable", what: "a TimescaleDB hypertable, whose rows change in its chunks",
	},
	"columnar": {
		sql:  "SELECT c.oid FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE amname = 'columnar'",
		code: "table_columnar", what: "a columnar table, whose changes are not logged as rows",
	},
}

// storagesSQL relies on both extensions letting every role read these tables.
const storagesSQL = `
SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE (nspname, relname) IN (('pg_catalog', 'pg_dist_partition'), ('_timescaledb_catalog', 'hypertable'))
UNION ALL SELECT amname FROM pg_am WHERE amname = 'columnar'
ORDER BY 1`

// findStoredElsewhere says of each relation whether it, or a partition of it, is such a table.
func findStoredElsewhere(ctx context.Context, conn *pgx.Conn, relations []*relation) error {
	names, err := list[string](ctx, conn, storagesSQL)
	if err != nil || len(names) == 0 {
		return err
	}
	var oids []model.OID
	parts, roots := map[model.OID]*relation{}, map[model.OID][]*relation{}
	for _, root := range relations {
		for _, part := range append([]*relation{root}, root.partitions...) {
			oids = append(oids, part.OID)
			parts[part.OID], roots[part.OID] = part, append(roots[part.OID], root)
		}
	}
	for _, name := range names {
		kind := storages[name]
		found, err := list[model.OID](ctx, conn, "SELECT oid FROM ("+kind.sql+") AS found(oid) WHERE oid = ANY ($1::oid[]) ORDER BY oid DESC", oids)
		if err != nil {
			return err
		}
		for _, oid := range found {
			for _, root := range roots[oid] {
				root.storedElsewhere = newProblem(kind.code, "Index an ordinary table, such as one that a trigger or a job fills from it.",
					"%s is %s, so waldex cannot follow it", parts[oid].SQLName, kind.what)
			}
		}
	}
	return nil
}
