package decoder

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	// maxDepth is how deep a value may nest. OpenSearch parses 1,000 levels, and the
	// document around the value needs some.
	maxDepth = 900
	// maxRowJSON stops what grows in conversion: escapes, exponents, and field names
	// that repeat in an array. A row goes whole into one entry of the raft log.
	maxRowJSON = 2 * model.MaxRowBytes
)

// Reasons why a value is unusable. They never quote it.
var (
	errSyntax   = errors.New("its text does not parse as this type")
	errEncoding = errors.New("it is not valid UTF-8; correct the value")
	errTooDeep  = fmt.Errorf("it nests more than %d levels deep; flatten it, or leave it out of the index", maxDepth)
	errJSONSize = fmt.Errorf("it takes the row past %d MiB as JSON; shorten it, or leave it out of the index", maxRowJSON>>20)
	errFields   = errors.New("its fields are not those that its composite type had when waldex last read the catalog")
	errNumber   = errors.New("it has a number with more digits than numeric holds, which jsonb refuses too; correct the value")
)

// encoder turns Postgres text into JSON. Its methods add to out.
type encoder struct {
	out []byte
	// limit is the length at which out is given up.
	limit int
	depth int
	// scratch is a stack of unescaped text. A slice of it stays intact when it grows.
	scratch []byte
	// members is a stack of the members of the objects that are open.
	members []member
	// outdated is set by a value that its type, as the catalog gave it, cannot have.
	outdated bool
}

// encode gives a value's JSON, valid until the next call.
func (e *encoder) encode(t *plan.Type, text []byte, limit int) ([]byte, error) {
	e.out, e.scratch, e.members = e.out[:0], e.scratch[:0], e.members[:0]
	e.limit, e.depth = limit, 0
	err := e.value(t, text)
	if err == nil && len(e.out) > limit {
		err = errJSONSize
	}
	e.outdated = e.outdated || errors.Is(err, errFields)
	return e.out, err
}

func (e *encoder) value(t *plan.Type, text []byte) error {
	switch t.Class {
	case plan.Integer, plan.Numeric, plan.Float:
		return e.numeric(text)
	case plan.Boolean:
		return e.boolean(text)
	case plan.Timestamp, plan.TimestampTZ:
		return e.timestamp(text)
	case plan.JSON:
		return e.json(text)
	case plan.Array:
		return e.array(t, text)
	case plan.Composite:
		return e.composite(t, text)
	case plan.Hstore:
		return e.hstore(text)
	case plan.Vector:
		return e.vector(text)
	case plan.Enum:
		e.outdated = e.outdated || !slices.ContainsFunc(t.Labels, func(l plan.Label) bool { return l.Text == string(text) })
	case plan.Other:
		if t.Spatial != nil {
			return e.geometry(text)
		}
		if t.Name == "money" {
			return e.money(text, 2+t.ExtraDecimals)
		}
	}
	return e.string(text)
}

func (e *encoder) put(b byte)         { e.out = append(e.out, b) }
func (e *encoder) literal(raw string) { e.out = append(e.out, raw...) }

// open starts an array or an object.
func (e *encoder) open(bracket byte) error {
	e.put(bracket)
	if e.depth++; e.depth > maxDepth {
		return errTooDeep
	}
	if len(e.out) > e.limit {
		return errJSONSize
	}
	return nil
}

func (e *encoder) close(bracket byte) {
	e.put(bracket)
	e.depth--
}

func (e *encoder) boolean(text []byte) error {
	switch string(text) {
	case "t":
		e.literal("true")
	case "f":
		e.literal("false")
	default:
		return errSyntax
	}
	return nil
}

// timestamp puts a T before the time, and minutes on a zone that has only hours.
func (e *encoder) timestamp(text []byte) error {
	start := len(e.out)
	text, beforeChrist := bytes.CutSuffix(text, []byte(" BC"))
	if err := e.string(text); err != nil {
		return err
	}
	space := bytes.IndexByte(e.out[start:], ' ')
	if space < 0 {
		return nil // infinite
	}
	e.out[start+space] = 'T'
	e.out = e.out[:len(e.out)-1]
	if n := len(text); n > 3 && (text[n-3] == '+' || text[n-3] == '-') {
		e.literal(":00")
	}
	if beforeChrist {
		e.literal(" BC")
	}
	e.put('"')
	return nil
}

func (e *encoder) string(text []byte) (err error) {
	e.out, err = appendString(e.out, text)
	return err
}

// escapes has, for each byte that JSON must escape, the letter after its backslash.
var escapes = func() (letters [256]byte) {
	for b := range ' ' {
		letters[b] = 'u'
	}
	letters['\b'], letters['\f'], letters['\n'], letters['\r'], letters['\t'] = 'b', 'f', 'n', 'r', 't'
	letters['"'], letters['\\'] = '"', '\\'
	return letters
}()

// appendString escapes exactly what Postgres does, so that equal text is equal
// bytes whether it came as text or within JSON.
func appendString(out, text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return out, errEncoding
	}
	out = append(out, '"')
	start := 0
	for i, b := range text {
		letter := escapes[b]
		if letter == 0 {
			continue
		}
		out = append(append(out, text[start:i]...), '\\', letter)
		if letter == 'u' {
			out = append(out, '0', '0', '0'+b>>4, "0123456789abcdef"[b&15])
		}
		start = i + 1
	}
	return append(append(out, text[start:]...), '"'), nil
}
