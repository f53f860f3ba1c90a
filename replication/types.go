package replication

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const typesSQL = `
WITH RECURSIVE used(oid) AS (
	SELECT unnest($1::oid[])
	UNION
	SELECT part.oid FROM used JOIN pg_type t USING (oid), LATERAL (
		VALUES (t.typbasetype), (t.typelem)
		UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) AS part(oid))
SELECT json_build_object(
	'OID', t.oid::int8, 'Name', typname, 'Kind', typtype, 'Base', typbasetype::int8, 'Modifier', typtypmod, 'Delimiter', typdelim,
	'Element', CASE WHEN typsubscript = 'array_subscript_handler'::regproc THEN typelem::int8 END,
	'Fields', (SELECT ` + columnsSQL + ` FROM pg_class c WHERE c.oid = t.typrelid),
	'Labels', (SELECT json_agg(json_build_object('oid', e.oid::int8, 'text', enumlabel) ORDER BY enumsortorder) FROM pg_enum e WHERE enumtypid = t.oid))
FROM pg_type t WHERE t.oid = ANY (ARRAY(SELECT oid FROM used))`

// pgType is a row of typesSQL.
type pgType struct {
	OID, Base, Element    model.OID
	Name, Kind, Delimiter string
	Modifier              int32
	Fields                []attribute
	Labels                []plan.Label

	folding model.Folding
}

// typeSet has some types and all that they are made of.
type typeSet map[model.OID]pgType

var baseClasses = map[string]plan.Class{
	"bool": plan.Boolean,
	"int2": plan.Integer, "int4": plan.Integer, "int8": plan.Integer,
	"numeric": plan.Numeric, "float4": plan.Float, "float8": plan.Float,
	"text": plan.Text, "varchar": plan.Text, "bpchar": plan.Text, "name": plan.Text, "citext": plan.Text,
	"date": plan.Date, "timestamp": plan.Timestamp, "timestamptz": plan.TimestampTZ,
	"json": plan.JSON, "jsonb": plan.JSON,
	"vector": plan.Vector, "halfvec": plan.Vector, "hstore": plan.Hstore,
}

func readTypes(ctx context.Context, conn *pgx.Conn, relations []*relation, queries []description) (typeSet, error) {
	var oids []model.OID
	for _, r := range relations {
		for _, a := range r.Columns {
			oids = append(oids, a.Type)
		}
	}
	for _, query := range queries {
		oids = append(oids, query.types()...)
	}
	rows, err := list[pgType](ctx, conn, typesSQL, oids)
	if err != nil {
		return nil, err
	}
	types := typeSet{}
	for _, row := range rows {
		if row.Kind == "b" && row.Name == "citext" {
			if row.folding, err = readFolding(ctx, conn.PgConn()); err != nil {
				return nil, err
			}
		}
		types[row.OID] = row
	}
	return types, nil
}

func (types typeSet) column(a attribute) plan.Column {
	for t := types[a.Type]; a.Modifier < 0 && t.Base != 0; t = types[t.Base] {
		a.Modifier = t.Modifier // a domain holds it for its columns
	}
	return plan.Column{Num: a.Num, Name: a.Name, Type: types.resolve(a.Type), Modifier: a.Modifier, LooseCollation: a.Loose}
}

func (types typeSet) resolve(oid model.OID) *plan.Type {
	t := types[oid]
	for t.Base != 0 {
		t = types[t.Base]
	}
	resolved := &plan.Type{OID: oid, Name: t.Name, Class: plan.Other, Folding: t.folding}
	switch {
	case t.Element != 0:
		resolved.Class, resolved.Element = plan.Array, types.resolve(t.Element)
		resolved.Delimiter = cmp.Or(types[t.Element].Delimiter, ",")[0]
	case t.Kind == "c":
		resolved.Class = plan.Composite
		for _, field := range t.Fields {
			resolved.Fields = append(resolved.Fields, types.column(field))
		}
	case t.Kind == "e":
		resolved.Class, resolved.Labels = plan.Enum, t.Labels
	case t.Kind == "b":
		resolved.Class = cmp.Or(baseClasses[t.Name], plan.Other)
	}
	return resolved
}
