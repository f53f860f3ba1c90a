package decoder

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/twpayne/go-geom"
	"github.com/twpayne/go-geom/encoding/ewkb"

	"waldex/internal/plan"
)

var (
	errSRID       = errors.New("its SRID is not 4326, so it is not in longitude and latitude; convert it with ST_Transform")
	errShape      = errors.New("it is a curve or a surface, which GeoJSON cannot describe; convert it with ST_CurveToLine or ST_ForceCollection")
	errCoordinate = errors.New("it has a coordinate that is NaN or infinite; correct the value")
)

// geometry writes PostGIS's hex as GeoJSON. An empty shape lies nowhere, and is null.
func (e *encoder) geometry(text []byte) error {
	binary, err := hex.AppendDecode(nil, text)
	if err != nil {
		return errSyntax
	}
	shape, err := ewkb.Read(bytes.NewReader(binary))
	switch {
	case err != nil:
		return errShape
	case shape.Empty():
		e.literal("null")
		return nil
	case shape.SRID() != 0 && shape.SRID() != plan.WGS84:
		return errSRID
	}
	return e.shape(shape)
}

// shape does the work of go-geom's own encoder, which would pass a measure off as a height.
func (e *encoder) shape(shape geom.T) (err error) {
	if err = e.open('{'); err != nil {
		return err
	}
	dimensions := max(2, shape.Layout().ZIndex()+1)
	position := func(c geom.Coord) error { return writeList(e, c[:dimensions], e.coordinate) }
	line := func(c []geom.Coord) error { return writeLists(e, c, position) }
	polygon := func(c [][]geom.Coord) error { return writeLists(e, c, line) }
	switch shape := shape.(type) {
	case *geom.Point:
		e.literal(`"type":"Point","coordinates":`)
		err = position(shape.Coords())
	case *geom.MultiPoint:
		e.literal(`"type":"MultiPoint","coordinates":`)
		err = line(shape.Coords())
	case *geom.LineString:
		e.literal(`"type":"LineString","coordinates":`)
		err = line(shape.Coords())
	case *geom.MultiLineString:
		e.literal(`"type":"MultiLineString","coordinates":`)
		err = polygon(shape.Coords())
	case *geom.Polygon:
		e.literal(`"type":"Polygon","coordinates":`)
		err = polygon(shape.Coords())
	case *geom.MultiPolygon:
		e.literal(`"type":"MultiPolygon","coordinates":`)
		err = writeLists(e, shape.Coords(), polygon)
	case *geom.GeometryCollection:
		e.literal(`"type":"GeometryCollection","geometries":`)
		err = writeList(e, slices.DeleteFunc(shape.Geoms(), geom.T.Empty), e.shape)
	default:
		err = errShape
	}
	e.close('}')
	return err
}

func (e *encoder) coordinate(value float64) error {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return errCoordinate
	}
	var room [32]byte
	return e.numeric(strconv.AppendFloat(room[:0], value, 'g', -1, 64))
}

// writeLists leaves out the parts of a shape that are empty, which OpenSearch refuses.
func writeLists[List ~[]T, T any](e *encoder, lists []List, write func(List) error) error {
	return writeList(e, slices.DeleteFunc(lists, func(list List) bool { return len(list) == 0 }), write)
}

func writeList[T any](e *encoder, items []T, write func(T) error) error {
	if err := e.open('['); err != nil {
		return err
	}
	for i, item := range items {
		if i > 0 {
			e.put(',')
		}
		if err := write(item); err != nil {
			return err
		}
	}
	e.close(']')
	return nil
}
