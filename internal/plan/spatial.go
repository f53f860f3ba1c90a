package plan

// WGS84 is the SRID of longitude and latitude, which is all that GeoJSON has.
const WGS84 = 4326

// The mappings of PostGIS's types.
const (
	pointKind = "geo_point"
	shapeKind = "geo_shape"
)

func (s *Spatial) kind() string {
	if s.Point {
		return pointKind
	}
	return shapeKind
}

// requireWGS84 refuses a column whose shapes a document cannot hold.
func (s *site) requireWGS84(at Position, column *Column) error {
	var srid int
	foreign := func(part *Type) bool {
		srid = part.ForeignSRID
		return srid != 0
	}
	if !column.Type.Contains(foreign) {
		return nil
	}
	return s.refuse(s.errorf(at, "the column %s has SRID %d, and OpenSearch takes only longitude and latitude; "+
		"leave it out, or index ST_Transform(%s, %d) from a generated column or a query", column.described(), srid, Show(column.Name), WGS84))
}

// holdsShapes reports whether a mapping takes a field's GeoJSON.
func holdsShapes(have object, field *mapping) bool {
	switch have["type"] {
	case pointKind, "xy_point":
		// A definition may choose these for a column that does not declare its points.
		return field.kind == pointKind || field.was == nil || field.was.kind != pointKind
	case shapeKind, "xy_shape", "flat_object":
		return true
	}
	return have["enabled"] == false
}
