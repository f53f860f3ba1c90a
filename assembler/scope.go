package assembler

import (
	"encoding/json"
	"errors"

	"waldex/internal/expression"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// scope is the row that a shape is at. It works out each member at most once, and
// only if the filter or the document asks for it.
type scope struct {
	builder *builder
	shape   *shape
	row     model.Row
	slots   []slot
	// rank and text are buffers for making items.
	rank model.Key
	text []byte
}

type slot struct {
	// text is empty until it is known.
	text    []byte
	value   any
	decoded bool
}

// enter moves a shape's scope to a row, which must stay valid while that is in use.
func (b *builder) enter(s *shape, row model.Row) *scope {
	sc := &b.scopes[s.number]
	if sc.shape == nil {
		*sc = scope{builder: b, shape: s, slots: make([]slot, s.slots)}
	}
	sc.row = row
	for i := range sc.slots {
		if known := &sc.slots[i]; known.decoded || len(known.text) > 0 {
			*known = slot{text: known.text[:0]}
		}
	}
	return sc
}

func (sc *scope) matches() (bool, error) {
	if sc.shape.where == nil {
		return true, nil
	}
	matches, err := sc.shape.where.Matches(sc)
	if fault, is := errors.AsType[*expression.Error](err); is {
		err = reject("where of %s: %v", sc.shape.title, fault)
	}
	if r, is := errors.AsType[*rejection](err); is {
		err = &rejection{reason: r.reason, inFilter: true}
	}
	return matches, err
}

// Input implements expression.Inputs.
func (sc *scope) Input(name string) (any, error) {
	m := sc.shape.names[name]
	known := &sc.slots[m.slot]
	if !known.decoded {
		text, err := sc.value(m)
		if err != nil {
			return nil, err
		}
		if known.value, err = expression.Decode(text, m.seenAs); err != nil {
			return nil, reject("%s: %v", m.what, err)
		}
		known.decoded = true
	}
	return known.value, nil
}

// Reached implements expression.Clock.
func (sc *scope) Reached(moment model.Moment) bool { return sc.builder.Reached(moment) }

// value gives a member's JSON, and keeps it for the rest of the row.
func (sc *scope) value(m *member) (text []byte, err error) {
	if m.column != 0 {
		value := sc.row.Get(m.column)
		return value, usable(value, m.what)
	}
	known := &sc.slots[m.slot]
	if len(known.text) == 0 {
		known.text, err = sc.appendValue(known.text, m)
	}
	return known.text, err
}

func (sc *scope) appendValue(out []byte, m *member) ([]byte, error) {
	switch {
	case m.column != 0 || len(sc.slots[m.slot].text) > 0:
		text, err := sc.value(m)
		return append(out, text...), err
	case m.embed != nil:
		return sc.builder.appendEmbed(out, m.embed, sc.row)
	case m.within != nil:
		return sc.appendPart(out, m)
	case m.rangeOf != nil:
		text, err := sc.value(m.rangeOf)
		return plan.AppendRanges(out, text), err
	}
	out, err := m.program.AppendJSON(out, sc)
	if fault, is := errors.AsType[*expression.Error](err); is {
		err = reject("%s: %v", m.what, fault)
	}
	return out, err
}

// appendPart adds one field of a flattened embed.
func (sc *scope) appendPart(out []byte, m *member) ([]byte, error) {
	whole, err := sc.value(m.within)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(whole, &fields); err != nil {
		return nil, reject("%s: %v", m.what, err)
	}
	if fields == nil {
		return append(out, model.Null...), nil
	}
	return append(out, fields[m.name]...), nil
}

// appendRow adds the row's object, or the member that is plucked from it.
func (sc *scope) appendRow(out []byte) (_ []byte, err error) {
	if sc.shape.plucked != nil {
		return sc.appendValue(out, sc.shape.plucked)
	}
	start := len(out)
	out = append(out, '{')
	for i, m := range sc.shape.members {
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = sc.appendMember(out, m); err != nil {
			return nil, err
		}
		if len(out)+len("}")-start > maxDocumentBytes {
			return nil, sc.shape.tooLarge()
		}
	}
	if len(sc.shape.spread) > 0 {
		if out, err = sc.appendSpread(out); err != nil {
			return nil, err
		}
		if len(out)+len("}")-start > maxDocumentBytes {
			return nil, sc.shape.tooLarge()
		}
	}
	return append(out, '}'), nil
}

func (sc *scope) appendMember(out []byte, m *member) ([]byte, error) {
	if m.nulls == nil && !m.named {
		return sc.appendValue(append(out, m.label...), m)
	}
	text, err := sc.value(m)
	switch {
	case err != nil:
		return nil, err
	case m.nulls == nil:
		return append(append(out, m.label...), text...), nil
	case model.Value(text).IsNull():
		return append(out, m.nulls...), nil
	}
	return append(out, text[1:len(text)-1]...), nil
}
