package plan

import (
	"slices"

	"waldex/internal/model"
)

// TableName is a table as a definition names it, with quotes and case resolved.
// An empty Schema means the search path.
type TableName struct {
	Schema string `json:"schema,omitempty"`
	Name   string `json:"name"`
}

// Catalog is what one database says of the tables and queries that were asked for.
type Catalog struct {
	// Named has the names that exist. Its tables are also in Tables.
	Named map[TableName]*Table
	// Tables has those, and the ones asked for by OID that still exist.
	Tables map[model.OID]*Table
	// Others lists the database's tables, as SQL writes them, when a name was not
	// found, so that the error can suggest the nearest.
	Others []string
	// Queries describes the result of each query, by its text.
	Queries map[string]QueryResult
	// Databases has, by name, the catalogs of the server's other databases that are tenants.
	Databases map[string]*Catalog
}

// QueryResult is the columns that a query returns, numbered from 1, and what it
// reads, or else why Postgres refuses it.
type QueryResult struct {
	Columns []Column
	// Arrays counts its parameters, or is 0 if one is no array.
	Arrays int
	Reads  Reads
	Error  string
}

// Table is one relation. The log holds it, so its JSON is part of the format.
type Table struct {
	ID     model.TableID `json:"id"`
	Schema string        `json:"schema"`
	Name   string        `json:"name"`
	// Columns are in order of number, without dropped ones.
	Columns    []Column          `json:"columns"`
	PrimaryKey []model.ColumnNum `json:"primary_key,omitempty"`
	// Identity is what the stream names a row by, and the store keys it by: the
	// replica identity's index, else the primary key, else under REPLICA IDENTITY FULL a unique index.
	Identity []model.ColumnNum `json:"identity,omitempty"`
	// Keyless is set if it has no Identity, but the stream sends whole rows.
	Keyless bool `json:"keyless,omitempty" format:"2"`
	// Uniques are the column sets of valid, whole, plain unique indexes.
	Uniques     [][]model.ColumnNum `json:"uniques,omitempty"`
	ForeignKeys []ForeignKey        `json:"foreign_keys,omitempty"`
	// Partitions are those of a Partitioned table, at every level.
	Partitioned bool        `json:"partitioned,omitempty"`
	Partitions  []model.OID `json:"partitions,omitempty"`
	// Partitioning says which rows each of them has.
	Partitioning *Partitioning `json:"partitioning,omitempty" format:"2"`
	// Unfit is why the table cannot be followed or safely published: it is a view,
	// has no usable key, hides rows from the role, and so on.
	Unfit *model.Problem `json:"unfit,omitempty"`
	// Refused is an Unfit that format 1 let pass, so that a definition of then keeps running.
	Refused *model.Problem `json:"refused,omitempty" format:"2"`
	// Stamp changes when rows may have changed, or been missed, with nothing in
	// the stream: partitions came, went or were emptied, or the table left the
	// publication for a while.
	Stamp string `json:"stamp,omitempty"`
	// File changes when the table is rewritten, for whatever reason.
	File string `json:"file,omitempty"`
}

// Column is one column of a table, a query or a composite type.
type Column struct {
	Num  model.ColumnNum `json:"num"`
	Name string          `json:"name"`
	Type *Type           `json:"type"`
	// Modifier is atttypmod.
	Modifier int32 `json:"modifier,omitempty"`
	// LooseCollation is set when unequal bytes may compare equal.
	LooseCollation bool `json:"loose_collation,omitempty"`
	// Unfit is why the column cannot be used: the stream does not carry it, or
	// the role may not read it.
	Unfit *model.Problem `json:"unfit,omitempty"`
	// Stamp changes whenever the column is altered. Together with a new File, it
	// means that values may have been rewritten.
	Stamp string `json:"stamp,omitempty"`
	// Names changes with the names that its values are printed as, such as a regclass's.
	Names string `json:"names,omitempty" format:"2"`
}

// ForeignKey leads from Columns to References of another table of the source.
type ForeignKey struct {
	Columns    []model.ColumnNum `json:"columns"`
	Table      model.OID         `json:"table"`
	References []model.ColumnNum `json:"references"`
}

// Type is a column's type. A domain has its own OID and the rest from its base.
type Type struct {
	OID model.OID `json:"oid"`
	// Name is typname, such as int4, timestamptz, citext or vector.
	Name  string `json:"name"`
	Class Class  `json:"class"`
	// Element and Delimiter describe an Array.
	Element   *Type `json:"element,omitempty"`
	Delimiter byte  `json:"delimiter,omitempty"`
	// Fields describe a Composite.
	Fields []Column `json:"fields,omitempty"`
	// Labels describe an Enum, in its sort order.
	Labels []Label `json:"labels,omitempty"`
	// Folding is how citext ignores case in this database.
	Folding model.Folding `json:"folding,omitzero" format:"2"`
	// ExtraDecimals is how many more than two the currency of money has: -2 for yen.
	ExtraDecimals int `json:"extra_decimals,omitempty" format:"2"`
	// Spatial is set on a PostGIS type. Its values are then GeoJSON, although its Class is Other.
	Spatial *Spatial `json:"spatial,omitempty" format:"2"`
	// ForeignSRID is set instead where the column declares another than WGS84. Its values stay hex.
	ForeignSRID int `json:"foreign_srid,omitempty" format:"2"`
}

// Spatial is what a PostGIS column declares of its values.
type Spatial struct {
	Point bool `json:"point,omitempty"`
}

// Label is one value of an enum. Its OID outlives a rename.
type Label struct {
	OID  model.OID `json:"oid"`
	Text string    `json:"text"`
}

// Class groups the types that become JSON, and are mapped, in the same way.
type Class string

// The classes. Other is every type that to_jsonb gives as its text.
const (
	Boolean     Class = "boolean"
	Integer     Class = "integer"
	Numeric     Class = "numeric"
	Float       Class = "float"
	Text        Class = "text" // text, varchar, bpchar, name and citext
	Date        Class = "date"
	Timestamp   Class = "timestamp"
	TimestampTZ Class = "timestamptz"
	JSON        Class = "json" // json and jsonb
	Array       Class = "array"
	Composite   Class = "composite"
	Enum        Class = "enum"
	Vector      Class = "vector" // pgvector's vector and halfvec
	Hstore      Class = "hstore"
	Other       Class = "other"
)

// Contains reports whether the type, or one that it is made of, matches.
func (t *Type) Contains(matches func(*Type) bool) bool {
	return matches(t) || t.Element != nil && t.Element.Contains(matches) ||
		slices.ContainsFunc(t.Fields, func(field Column) bool { return field.Type.Contains(matches) })
}

// KeyKind is how the type's values compare among themselves.
func (t *Type) KeyKind() model.KeyKind {
	switch {
	case t.Class == Integer || t.Class == Numeric || t.Class == Float:
		return model.NumberKey
	case t.Class == Date || t.Class == Timestamp || t.Class == TimestampTZ:
		return model.TimeKey
	case t.Name == "citext":
		return model.FoldedKey
	case t.Name == "bpchar":
		return model.PaddedKey
	}
	return model.TextKey
}

// SortsAsItsKeys reports whether Postgres orders the type's values as their keys are ordered, under any collation.
func (t *Type) SortsAsItsKeys() bool {
	return t.Name == "uuid" || t.Class == Integer || t.Class == Numeric || t.KeyKind() == model.TimeKey
}

// Column finds a column by number, or gives nil.
func (t *Table) Column(num model.ColumnNum) *Column {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Num == num }); i >= 0 {
		return &t.Columns[i]
	}
	return nil
}

// String is the table's name for messages.
func (t *Table) String() string { return t.Schema + "." + t.Name }

// Key is the lookup that gives a row's key in the store.
func (t *Table) Key() Lookup {
	key := Lookup{Table: t.ID}
	for _, num := range t.Identity {
		of := t.Column(num).Type
		key.Columns = append(key.Columns, KeyColumn{Num: num, Kind: of.KeyKind(), Folding: of.Folding})
	}
	return key
}

// Rewritten reports whether values of the given columns may differ from what was
// read under the earlier description, with no change in the stream to say so. It leaves
// out what the two Partitionings tell, if there are two.
func (t *Table) Rewritten(earlier *Table, columns []model.ColumnNum) bool {
	followedAgain := earlier.Refused != nil && t.Refused == nil
	restamped := t.Stamp != earlier.Stamp
	if t.Partitioning != nil && earlier.Partitioning != nil {
		restamped = t.Partitioning.Stamp != earlier.Partitioning.Stamp
	}
	return followedAgain || restamped || slices.ContainsFunc(columns, func(num model.ColumnNum) bool {
		was, is := earlier.Column(num), t.Column(num)
		if was == nil || is == nil {
			return was != nil && columnNamed(t.Columns, was.Name) != nil
		}
		// The stream knows columns by name, so after a rename it may have filled this one from another.
		return is.Name != was.Name || is.Names != was.Names || is.Type.printsOtherwise(was.Type) || is.Stamp != was.Stamp && t.File != earlier.File
	})
}

func (t *Type) printsOtherwise(earlier *Type) bool {
	renamed := func(was Label) bool { return !slices.Contains(t.Labels, was) }
	sameField := func(is, was Column) bool {
		return is.Num == was.Num && is.Name == was.Name && !is.Type.printsOtherwise(was.Type)
	}
	return t.OID != earlier.OID || slices.ContainsFunc(earlier.Labels, renamed) ||
		t.ExtraDecimals != earlier.ExtraDecimals || (t.Spatial == nil) != (earlier.Spatial == nil) ||
		!slices.EqualFunc(t.Fields, earlier.Fields, sameField) ||
		t.Element != nil && t.Element.printsOtherwise(earlier.Element)
}
