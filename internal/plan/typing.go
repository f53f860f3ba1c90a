package plan

import "waldex/internal/expression"

// Typing has the types of the names that a node's expressions read. A node has none if
// what its Fields tell is enough. Getting one, or another, has its documents written again.
type Typing struct {
	Names map[string]expression.Type `json:"names,omitempty"`
}

// TypeOf gives the type under which the node's expressions see a name, given the one
// that follows from its fields, embeds and computed fields.
func (n *Node) TypeOf(name string, derived expression.Type) expression.Type {
	if n.Typing != nil {
		if t, read := n.Typing.Names[name]; read {
			return t
		}
	}
	return derived.Plain()
}

// Type is the field's value as far as its classes tell.
func (f Field) Type() expression.Type {
	switch f.Class {
	case Boolean:
		return expression.Bool
	case Integer:
		return expression.Int
	case Numeric:
		return expression.Numeric
	case Float:
		return expression.Float
	case Vector:
		return expression.ListOf(expression.Float)
	case Array:
		return expression.ListOf(Field{Class: f.Element}.Type())
	case JSON, Composite, Hstore, "":
		return expression.Any
	default:
		return expression.String
	}
}

// valueType is the column's value as an expression sees it.
func (c *Column) valueType() expression.Type { return c.Type.valueType(c.LooseCollation) }

func (t *Type) valueType(looseCollation bool) expression.Type {
	switch {
	case t.Spatial != nil:
		return expression.Shape(string(t.Spatial.kind()))
	case t.Class == Array:
		return expression.ListOf(t.Element.valueType(looseCollation))
	case t.Class == Composite:
		fields := map[string]expression.Type{}
		for _, field := range t.Fields {
			fields[field.Name] = field.valueType()
		}
		return expression.Composite(t.sqlName(), fields)
	case t.Class == Enum:
		var labels []string
		for _, label := range t.Labels {
			labels = append(labels, label.Text)
		}
		return expression.Enum(t.sqlName(), labels)
	case looseCollation:
		return expression.LooseText
	case t.Class == Date, t.Class == Timestamp, t.Class == TimestampTZ, t.Class == Other:
		return expression.Named(t.Name)
	case t.Name == "citext":
		return expression.Citext(t.Folding)
	case t.Name == "bpchar":
		return expression.Char
	case t.Name == "varchar":
		return expression.Varchar
	case t.Name == "float4":
		return expression.Real
	}
	return Field{Class: t.Class}.Type()
}
