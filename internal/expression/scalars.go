package expression

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"
)

// scalarFunctions work on strings and numbers, and convert between types.
var scalarFunctions = map[string]function{
	"abs": {takes: []kinds{numbers}, gives: likeFirst, run: func(m *machine, args []any) any {
		if m.compare(args[0], 0) < 0 {
			return m.negate(args[0])
		}
		return args[0]
	}},
	"ceil":  rounding(math.Ceil, apd.RoundCeiling),
	"floor": rounding(math.Floor, apd.RoundFloor),
	"round": withPlaces(rounding(math.Round, apd.RoundHalfUp)),
	"log2":  ofOne(numbers, Float, func(m *machine, number any) float64 { return m.finite(math.Log2(m.float(number))) }),

	"bitand":  ofBits(func(a, b int) int { return a & b }),
	"bitor":   ofBits(func(a, b int) int { return a | b }),
	"bitxor":  ofBits(func(a, b int) int { return a ^ b }),
	"bitnand": ofBits(func(a, b int) int { return a &^ b }),
	"bitshl":  shift(func(a, by int) int { return a << by }),
	"bitshr":  shift(func(a, by int) int { return a >> by }),
	"bitushr": shift(func(a, by int) int { return int(uint(a) >> by) }),
	"bitnot":  ofOne(ints, Int, func(_ *machine, value any) int { return ^value.(int) }),

	"int":    ofOne(numbers|texts, Int, (*machine).toInt),
	"float":  ofOne(numbers|texts, Float, (*machine).toFloat),
	"string": ofOne(anything, String, (*machine).text),
	"toJSON": {takes: []kinds{anything}, seesTypes: true, gives: always(String), run: func(m *machine, args []any) any {
		return m.toJSON(args[0])
	}},
	"fromJSON": ofOne(texts, Any, func(m *machine, text any) any { return m.fromJSON(text.(string)) }),
	"type": {takes: []kinds{anything}, seesNil: true, gives: always(String), run: func(_ *machine, args []any) any {
		return [...]string{"", "bool", "int", "float", "float", "string", "array", "map", "nil"}[kindOf(args[0])]
	}},

	"upper":     rewrite(strings.ToUpper),
	"lower":     rewrite(strings.ToLower),
	"stripHTML": rewrite(stripHTML),
	"sha256":    ofOne(texts, String, func(_ *machine, text any) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text.(string)))) }),
	"toBase64":  rewrite(func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }),
	"fromBase64": ofOne(texts, String, func(m *machine, text any) string {
		m.allocate(1, len(text.(string)))
		decoded, err := base64.StdEncoding.DecodeString(text.(string))
		if err != nil || !utf8.Valid(decoded) {
			m.fail("%.40q is not UTF-8 text in base64", text)
		}
		return string(decoded)
	}),
	"trim": {takes: []kinds{texts, texts}, optional: 1, gives: always(String), run: func(m *machine, args []any) any {
		if len(args) == 1 {
			return strings.TrimSpace(args[0].(string))
		}
		m.spend(len(args[0].(string)) * (len(args[1].(string)) / bytesPerStep))
		return strings.Trim(args[0].(string), args[1].(string))
	}},
	"trimPrefix":  ofTexts(String, strings.TrimPrefix),
	"trimSuffix":  ofTexts(String, strings.TrimSuffix),
	"hasPrefix":   searching(Bool, strings.HasPrefix),
	"hasSuffix":   searching(Bool, strings.HasSuffix),
	"indexOf":     search(strings.Index),
	"lastIndexOf": search(strings.LastIndex),
	"split":       splitter(strings.SplitN),
	"splitAfter":  splitter(strings.SplitAfterN),
	"replace": {takes: []kinds{texts, texts, texts, ints}, optional: 1, gives: always(String), run: func(m *machine, args []any) any {
		text, old, replacement := args[0].(string), args[1].(string), args[2].(string)
		count := atMost(strings.Count(text, old), args[3:])
		m.allocate(1, len(text)+count*len(replacement))
		return strings.Replace(text, old, replacement, count)
	}},
	"repeat": {takes: []kinds{texts, ints}, gives: always(String), run: func(m *machine, args []any) any {
		m.allocate(m.notNegative(args[1]), len(args[0].(string)))
		return strings.Repeat(args[0].(string), args[1].(int))
	}},
}

func ofOne[T any](takes kinds, gives Type, f func(*machine, any) T) function {
	return function{takes: []kinds{takes}, gives: always(gives), run: func(m *machine, args []any) any { return f(m, args[0]) }}
}

// rounding keeps a numeric exact, and gives a float for any other number.
func rounding(ofFloat func(float64) float64, ofDecimal apd.Rounder) function {
	gives := func(args []Type) Type {
		if args[0].Kind == NumericKind || args[0].Kind == AnyKind {
			return Numeric
		}
		return Float
	}
	return function{takes: []kinds{numbers}, gives: gives, run: func(m *machine, args []any) any {
		if number, is := args[0].(decimal); is {
			return m.whole(number, ofDecimal)
		}
		return m.finite(ofFloat(m.float(args[0])))
	}}
}

// withPlaces lets round take the digits to keep after the point. It then gives a numeric.
func withPlaces(whole function) function {
	gives := func(args []Type) Type {
		if len(args) == 1 {
			return whole.gives(args)
		}
		return Numeric
	}
	return function{takes: []kinds{numbers, ints}, optional: 1, gives: gives, run: func(m *machine, args []any) any {
		if len(args) == 1 {
			return whole.run(m, args)
		}
		return m.round(m.toNumeric(args[0]), args[1].(int))
	}}
}

func ofBits(f func(a, b int) int) function {
	return function{takes: []kinds{ints, ints}, gives: always(Int), run: func(_ *machine, args []any) any {
		return f(args[0].(int), args[1].(int))
	}}
}

func shift(f func(a, by int) int) function {
	return function{takes: []kinds{ints, ints}, gives: always(Int), run: func(m *machine, args []any) any {
		return f(args[0].(int), m.notNegative(args[1]))
	}}
}

func rewrite(f func(string) string) function {
	return ofOne(texts, String, func(m *machine, text any) string {
		m.allocate(len(text.(string)), 2)
		return f(text.(string))
	})
}

func ofTexts[T any](gives Type, f func(a, b string) T) function {
	return function{takes: []kinds{texts, texts}, gives: always(gives), run: func(_ *machine, args []any) any {
		return f(args[0].(string), args[1].(string))
	}}
}

func searching[T any](gives Type, find func(text, part string) T) function {
	f := ofTexts(gives, find)
	f.searches = true
	return f
}

// search counts in characters, as len and slices do.
func search(find func(text, part string) int) function {
	return searching(Int, func(text, part string) int {
		if at := find(text, part); at >= 0 {
			return utf8.RuneCountInString(text[:at])
		}
		return -1
	})
}

func splitter(split func(text, separator string, n int) []string) function {
	return function{takes: []kinds{texts, texts, ints}, optional: 1, gives: always(ListOf(String)), run: func(m *machine, args []any) any {
		text, separator := args[0].(string), args[1].(string)
		count := atMost(strings.Count(text, separator)+1, args[2:])
		m.allocate(count, elementBytes)
		list := m.list(count)
		for _, part := range split(text, separator, count) {
			list = append(list, part)
		}
		return list
	}}
}

// atMost applies an optional limit, which is none when it is negative.
func atMost(count int, limit []any) int {
	if len(limit) > 0 && limit[0].(int) >= 0 {
		return min(count, limit[0].(int))
	}
	return count
}

func (m *machine) notNegative(count any) int {
	if count.(int) < 0 {
		m.fail("the count is %d, and cannot be negative", count)
	}
	return count.(int)
}
