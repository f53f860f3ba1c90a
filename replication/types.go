package replication

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"waldex/internal/model"
	"waldex/internal/plan"
)

var typesSQL = `
WITH RECURSIVE used(oid) AS (
	SELECT unnest($1::oid[])
	UNION
	SELECT part.oid FROM used JOIN pg_type t USING (oid), LATERAL (
		VALUES (t.typbasetype), (t.typelem)
		UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
		UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) AS part(oid))
SELECT json_build_object(
	'OID', t.oid::int8, 'Name', typname, 'Kind', typtype, 'Base', typbasetype::int8, 'Modifier', typtypmod, 'Delimiter', typdelim,
	'Element', CASE WHEN typsubscript = 'array_subscript_handler'::regproc THEN typelem::int8 END,
	'Subtype', (SELECT rngsubtype::int8 FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)), 'Names', ` + namesSQL() + `,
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
	// Subtype is a range's, and Names is what namesSQL gives.
	Subtype model.OID
	Names   string

	// These are not in pg_type, and are for citext and for money.
	folding       model.Folding
	extraDecimals int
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

func (s *Source) readTypes(ctx context.Context, conn *pgx.Conn, relations []*relation, queries []description) (typeSet, error) {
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
			if row.folding, err = s.readFolding(ctx, conn.PgConn()); err != nil {
				return nil, err
			}
		}
		types[row.OID] = row
	}
	// A query may cast money without returning any.
	if money, used := types[moneyOID]; used || len(queries) > 0 {
		found, err := s.readCurrency(ctx, conn.PgConn())
		if err != nil {
			return nil, err
		}
		if used {
			money.extraDecimals = found.extraDecimals
			types[moneyOID] = money
		}
	}
	return types, nil
}

func (types typeSet) column(a attribute) plan.Column {
	column := plan.Column{
		Num: a.Num, Name: a.Name, Type: types.modified(a.Type, a.Modifier), Modifier: types.modifier(a.Type, a.Modifier), LooseCollation: a.Loose,
	}
	if names := types.names(a.Type, false); names != nil {
		column.Names = digest(names...)
	}
	return column
}

// modifier gives a column's own, or else the one that a domain holds for it.
func (types typeSet) modifier(oid model.OID, modifier int32) int32 {
	for t := types[oid]; modifier < 0 && t.Base != 0; t = types[t.Base] {
		modifier = t.Modifier
	}
	return modifier
}

func (types typeSet) resolve(oid model.OID) *plan.Type { return types.modified(oid, -1) }

func (types typeSet) modified(oid model.OID, modifier int32) *plan.Type {
	t, modifier := types[oid], types.modifier(oid, modifier)
	for t.Base != 0 {
		t = types[t.Base]
	}
	resolved := &plan.Type{OID: oid, Name: t.Name, Class: plan.Other, Folding: t.folding, ExtraDecimals: t.extraDecimals}
	switch {
	case t.Element != 0:
		resolved.Class, resolved.Element = plan.Array, types.modified(t.Element, modifier)
		resolved.Delimiter = cmp.Or(types[t.Element].Delimiter, ",")[0]
	case t.Kind == "c":
		resolved.Class = plan.Composite
		for _, field := range t.Fields {
			resolved.Fields = append(resolved.Fields, types.column(field))
		}
	case t.Kind == "e":
		resolved.Class, resolved.Labels = plan.Enum, t.Labels
	case t.Kind == "b" && (t.Name == "geometry" || t.Name == "geography"):
		resolved.Spatial, resolved.ForeignSRID = spatial(modifier)
	case t.Kind == "b":
		resolved.Class = cmp.Or(baseClasses[t.Name], plan.Other)
	}
	return resolved
}

// spatial reads PostGIS's type modifier, which has the SRID from bit 8 on and the kind of shape in bits 2 to 7.
func spatial(modifier int32) (declared *plan.Spatial, foreignSRID int) {
	const point = 1
	if modifier < 0 {
		return &plan.Spatial{}, 0
	}
	if srid := int(modifier << 3 >> 11); srid > 0 && srid != plan.WGS84 {
		return nil, srid
	}
	return &plan.Spatial{Point: modifier>>2&0x3F == point}, 0
}
