package replication

import (
	"fmt"
	"strings"

	"waldex/internal/model"
)

// namedIn has, for each type that is stored as an OID and printed as a name, the catalog
// rows that it may refer to and that users can rename or drop.
var namedIn = []struct{ types, rows string }{
	{"regclass", "pg_class WHERE relpersistence <> 't' AND relkind <> 't' AND"},
	{"regtype", "pg_type WHERE format_type(oid, NULL) !~ '^pg_temp' AND"},
	{"regnamespace", "pg_namespace WHERE nspname !~ '^pg_' AND"},
	{"regproc regprocedure", "pg_proc WHERE"},
	{"regoper regoperator", "pg_operator WHERE"},
	{"regconfig", "pg_ts_config WHERE"},
	{"regdictionary", "pg_ts_dict WHERE"},
	{"regcollation", "pg_collation WHERE"},
	{"aclitem regrole", "pg_roles WHERE"},
}

// namesSQL gives a digest of the names that values of the type t are printed with, or NULL.
func namesSQL() string {
	sql := "CASE"
	for _, kind := range namedIn {
		types := strings.Fields(kind.types)
		sql += fmt.Sprintf(`
		WHEN t.oid IN ('%s'::regtype) THEN (
			SELECT encode(sha256(textsend(coalesce(string_agg(oid || ' ' || oid::%s::text, ',' ORDER BY oid), ''))), 'hex') FROM %s oid >= %d)`,
			strings.Join(types, "'::regtype, '"), types[len(types)-1], kind.rows, firstUserOID)
	}
	return sql + " END"
}

// names lists what decides the text of a type's values, and is not in its plan.Type: the names
// of other objects, and the labels and fields inside a range.
func (types typeSet) names(oid model.OID, inRange bool) []any {
	t, known := types[oid]
	if !known {
		return nil
	}
	var names []any
	if t.Names != "" {
		names = append(names, t.Names)
	}
	if inRange && t.Labels != nil {
		names = append(names, t.Labels)
	}
	for _, field := range t.Fields {
		if inRange {
			names = append(names, field.Num)
		}
		names = append(names, types.names(field.Type, inRange)...)
	}
	names = append(names, types.names(t.Base, inRange)...)
	names = append(names, types.names(t.Element, inRange)...)
	return append(names, types.names(t.Subtype, true)...)
}
