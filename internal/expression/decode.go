package expression

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// Decode reads JSON with no spaces between its tokens as a value of the type. Where
// that says numeric or float, Postgres's "NaN" and "Infinity" become floats. Where it
// says any, a number is an int or else a numeric. One too large for that becomes infinite.
func Decode(text []byte, t Type) (any, error) {
	r := reader{rest: string(text)}
	value := r.value(t)
	if r.broken || r.rest != "" {
		return nil, errors.New("it is not compact JSON")
	}
	if r.overflow {
		return nil, errors.New("it does not fit a 64-bit integer")
	}
	return value, nil
}

// reader makes typed values in one pass, and its strings share the text's memory.
// Decoding is most of what an expression costs, and encoding/json would need a
// second pass for the types.
type reader struct {
	rest   string
	broken bool
	// overflow is set by an int that is too large, as a sum of bigints can be.
	overflow bool
	// weigh, if set, is told of each decimal, since a short text can stand for a long one.
	weigh func(decimal)
}

func (r *reader) skip(token string) (found bool) {
	r.rest, found = strings.CutPrefix(r.rest, token)
	return found
}

func (r *reader) need(token string) { r.broken = !r.skip(token) || r.broken }

// more moves to the next element or field, if there is one.
func (r *reader) more(read bool, end string) bool {
	if r.broken || r.skip(end) {
		return false
	}
	if read {
		r.need(",")
	}
	return true
}

func (r *reader) value(t Type) any {
	switch {
	case r.skip("["):
		// A Postgres array may have more dimensions than its type says.
		if t.Kind == ListKind {
			t = *t.Element
		}
		list := make([]any, 0, 4)
		for r.more(len(list) > 0, "]") {
			list = append(list, r.value(t))
		}
		return list
	case r.skip("{"):
		object := map[string]any{}
		for r.more(len(object) > 0, "}") {
			name := r.text()
			r.need(":")
			field := t
			if t.Kind != AnyKind {
				field = t.Fields[name]
			}
			object[name] = r.value(field)
		}
		return object
	case strings.HasPrefix(r.rest, `"`):
		text := r.text()
		switch {
		case t.Kind == StringKind, t.SQL.is(lostRule):
			return newText(t.SQL, text)
		case t.Kind == NumericKind, t.Kind == FloatKind:
			if number, err := parseFloat(text, t); err == nil {
				return number
			}
		}
		return text
	case r.skip("null"):
		return nil
	case r.skip("true"):
		return true
	case r.skip("false"):
		return false
	}
	return r.number(t)
}

func (r *reader) text() (text string) {
	escaped := false
	for i := 1; i < len(r.rest) && r.rest[0] == '"'; i++ {
		switch r.rest[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if text, r.rest = r.rest[:i+1], r.rest[i+1:]; !escaped {
				return text[1:i]
			}
			var unescaped string
			r.broken = json.Unmarshal([]byte(text), &unescaped) != nil || r.broken
			return unescaped
		}
	}
	r.broken = true
	return ""
}

func (r *reader) number(t Type) any {
	end, whole := 0, t.Kind != FloatKind && t.Kind != NumericKind
	for ; end < len(r.rest) && r.rest[end] != ',' && r.rest[end] != ']' && r.rest[end] != '}'; end++ {
		whole = whole && r.rest[end] != '.'
	}
	text := r.rest[:end]
	if r.rest = r.rest[end:]; whole {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		r.overflow = r.overflow || t.Kind == IntKind
	}
	if t.Kind != FloatKind {
		if number, valid := parseDecimal(text); valid {
			if r.weigh != nil {
				r.weigh(number)
			}
			return number
		}
	}
	number, err := parseFloat(text, t)
	r.broken = r.broken || errors.Is(err, strconv.ErrSyntax)
	return number
}

func parseFloat(text string, t Type) (any, error) {
	if t.SQL.is(realRule) {
		number, err := strconv.ParseFloat(text, 32)
		return float32(number), err
	}
	return strconv.ParseFloat(text, 64)
}
