package verify

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"waldex/internal/expression"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// largestValue is the most JSON that a document, or an embed in it, may have.
const largestValue = 16 << 20

var errTooLarge = errors.New("it is larger than a document may be")

// value is some JSON, or why there is none. A flaw counts only where the value is used.
type value struct {
	json []byte
	flaw error
	// fields are those of a flattened embed's row. They are nil for no row.
	fields []value
}

// object makes JSON of the rows of one statement.
type object struct {
	*plan.Node
	rows   *statement
	embeds []*embed
	// written are its fields, or the one that is plucked.
	written []*member
	spread  []*member
	// visible are the names that expressions see, and types is how they see them.
	visible map[string]*member
	types   map[string]expression.Type
	where   *expression.Program
}

// member is a name, and how to get its value.
type member struct {
	name  string
	label []byte
	expression.Type
	of func(*row) value
}

func newMember(name string, typ expression.Type, of func(*row) value) *member {
	label, _ := json.Marshal(name) // A string always has a JSON form.
	return &member{name: name, label: append(label, ':'), Type: typ, of: of}
}

// row is one row of an object, with the values of its embeds.
type row struct {
	*object
	cells    [][]byte
	embedded []value
	inputs   map[string]any
	now      model.Moment
}

// cellJSON drops the spaces that jsonb prints.
func cellJSON(cell []byte) []byte {
	if cell == nil {
		return model.Null
	}
	var compact bytes.Buffer
	if cell[0] != '{' && cell[0] != '[' || json.Compact(&compact, cell) != nil {
		return cell
	}
	return compact.Bytes()
}

func (j *join) newObject(node *plan.Node, rows *statement) (_ *object, err error) {
	o := &object{Node: node, rows: rows, visible: map[string]*member{}, types: map[string]expression.Type{}}
	for _, field := range node.Fields {
		o.written = append(o.written, o.column(field))
	}
	for _, child := range node.Embeds {
		e, err := j.newEmbed(child, rows)
		if err != nil {
			return nil, err
		}
		o.addEmbed(e)
	}
	for _, input := range node.Inputs {
		o.visible[input.Name] = o.column(input)
	}
	for _, computed := range node.Computed {
		if err := o.addComputed(computed); err != nil {
			return nil, fmt.Errorf("computed field %s: %w", computed.Name, err)
		}
	}
	o.written = slices.DeleteFunc(o.written, func(m *member) bool {
		return slices.Contains(node.Exclude, m.name) || node.Pluck != "" && m.name != node.Pluck
	})
	o.reshape()
	if node.Where != "" {
		o.where, err = o.compile(node.Where)
	}
	return o, err
}

func (o *object) column(field plan.Field) *member {
	at := o.rows.json(field.Column)
	return newMember(field.Name, field.Type(), func(r *row) value { return value{json: cellJSON(r.cells[at])} })
}

func (o *object) addEmbed(e *embed) {
	at := len(o.embeds)
	o.embeds = append(o.embeds, e)
	whole := newMember(e.Name, e.valueType(), func(r *row) value { return r.embedded[at] })
	if o.visible[e.Name] = whole; !e.Flatten {
		o.written = append(o.written, whole)
		return
	}
	var parts []*member
	for i, field := range e.written {
		part := newMember(field.name, field.Type, func(r *row) value {
			if found := r.embedded[at]; found.fields != nil || found.flaw != nil {
				return found.field(i)
			}
			return value{json: model.Null}
		})
		o.visible[part.name], parts = part, append(parts, part)
	}
	// Excluding the embed's name leaves out its fields, unless one of them has that name.
	if !slices.Contains(o.Exclude, e.Name) || o.visible[e.Name] != whole {
		o.written = append(o.written, parts...)
	}
}

func (v value) field(i int) value {
	if v.flaw != nil {
		return v
	}
	return v.fields[i]
}

func (o *object) addComputed(computed plan.Computed) error {
	program, err := o.compile(computed.Expression)
	if err != nil {
		return err
	}
	m := newMember(computed.Name, program.Type, func(r *row) value {
		text, err := program.AppendJSON(nil, r)
		return value{json: text, flaw: err}
	})
	if o.written = append(o.written, m); o.visible[m.name] == nil {
		o.visible[m.name] = m
	}
	return nil
}

func (o *object) compile(source string) (*expression.Program, error) {
	for name, m := range o.visible {
		o.types[name] = o.TypeOf(name, m.Type)
	}
	return expression.CompileWithClock(source, o.types)
}

func (o *object) valueType() expression.Type {
	if o.Aggregate != nil {
		return o.Aggregate.Type
	}
	fields := map[string]expression.Type{}
	for _, m := range o.written {
		fields[m.name] = m.Type
	}
	item := expression.ObjectOf(fields)
	if o.Pluck != "" {
		item = fields[o.Pluck]
	}
	if o.List {
		return expression.ListOf(item)
	}
	return item
}

// Input implements expression.Inputs.
func (r *row) Input(name string) (any, error) {
	if decoded, known := r.inputs[name]; known {
		return decoded, nil
	}
	v := r.visible[name].of(r)
	if v.flaw != nil {
		return nil, v.flaw
	}
	decoded, err := expression.Decode(v.json, r.types[name])
	if r.inputs == nil {
		r.inputs = map[string]any{}
	}
	r.inputs[name] = decoded
	return decoded, err
}

// Reached implements expression.Clock.
func (r *row) Reached(moment model.Moment) bool { return moment <= r.now }

func (r *row) matches() (bool, error) {
	if r.where == nil {
		return true, nil
	}
	return r.where.Matches(r)
}

// value gives the row's object, or what is plucked from it.
func (r *row) value() (made value) {
	if r.Pluck != "" {
		return r.written[0].of(r)
	}
	made.json = []byte{'{'}
	for i, m := range r.written {
		v := m.of(r)
		if v.flaw != nil {
			return value{flaw: v.flaw}
		}
		if i > 0 {
			made.json = append(made.json, ',')
		}
		if made.json = append(append(made.json, m.label...), v.json...); len(made.json) > largestValue {
			return value{flaw: errTooLarge}
		}
		if r.Flatten {
			made.fields = append(made.fields, v)
		}
	}
	made.json = append(made.json, '}')
	if r.spread != nil {
		return r.withSpread(made.json)
	}
	return made
}
