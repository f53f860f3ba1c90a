package plan

// WGS84 is the SRID of longitude and latitude, which is all that GeoJSON has.
const WGS84 = 4326

func (s *Spatial) kind() FieldKind {
	if s.Point {
		return PointField
	}
	return ShapeField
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
	return s.refuse(s.errorf(at, "the column %s has SRID %d, and a search engine takes only longitude and latitude; "+
		"leave it out, or index ST_Transform(%s, %d) from a generated column or a query", column.described(), srid, Show(column.Name), WGS84))
}
