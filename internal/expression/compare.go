package expression

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
)

func (m *machine) equal(a, b any, depth int) bool {
	depth = m.descend(depth)
	switch a := a.(type) {
	case nil:
		return b == nil
	case []any:
		b, is := b.([]any)
		return is && slices.EqualFunc(a, b, func(x, y any) bool { return m.equal(x, y, depth) })
	case map[string]any:
		b, is := b.(map[string]any)
		// In key order, so that the steps spent are the same on every run.
		return is && len(a) == len(b) && !slices.ContainsFunc(m.sortedKeys(a), func(key string) bool {
			other, has := b[key]
			return !has || !m.equal(a[key], other, depth)
		})
	}
	left, right := kindOf(a), kindOf(b)
	if left == StringKind && right == StringKind {
		x, y, _ := m.sortKeys(a, b)
		return x == y
	}
	return sameSort(left, right) && m.compare(a, b) == 0
}

func sameSort(a, b Kind) bool { return a == b || numbers.has(a) && numbers.has(b) }

// compare orders values that are not nil.
func (m *machine) compare(a, b any) int {
	m.spend(1)
	left, right := kindOf(a), kindOf(b)
	switch {
	case !sameSort(left, right) || !ordered.has(left):
		m.fail("%v cannot be ordered against %v", left, right)
	case left == IntKind && right == IntKind:
		return cmp.Compare(a.(int), b.(int))
	case left == StringKind:
		x, y, unread := m.sortKeys(a, b)
		if unread != nil {
			m.fail("%s", unread.of.mismatch(unread.text))
		}
		return cmp.Compare(x, y)
	case left == BoolKind:
		if a == b {
			return 0
		} else if a == true {
			return 1
		}
		return -1
	case left != FloatKind && right != FloatKind:
		x, y := toDecimal(a), toDecimal(b)
		m.weigh(x)
		m.weigh(y)
		return x.Cmp(y.Decimal)
	}
	// As in Postgres, a float makes the other number one too, and NaN is the greatest.
	return cmp.Compare(-m.bounded(b), -m.bounded(a))
}

// bounded is float, except that no decimal is as large as infinity.
func (m *machine) bounded(number any) float64 {
	if kindOf(number) == NumericKind {
		return min(max(m.float(number), -math.MaxFloat64), math.MaxFloat64)
	}
	return m.float(number)
}

// sortKeys gives bytes that compare as two strings do. If one of them is no value of
// the type by which they compare, it gives that one too, and their texts.
func (m *machine) sortKeys(a, b any) (x, y string, unread *typed) {
	m.read(a)
	left, right := sqlTypeOf(a), sqlTypeOf(b)
	if left == nil && right == nil {
		return a.(string), b.(string), nil
	}
	m.read(b)
	if refusal := conflict(left, right); refusal != "" {
		m.fail("%s", refusal)
	}
	switch {
	case left.meets(right):
	case left.adopts(right):
		b = newText(left, written(b))
	case right.adopts(left):
		a = newText(right, written(a))
	default:
		return plain(a).(string), plain(b).(string), nil
	}
	for _, side := range [...]*typed{a.(*typed), b.(*typed)} {
		if _, valid := side.sortKey(); !valid {
			return written(a), written(b), side
		}
	}
	return a.(*typed).key, b.(*typed).key, nil
}

// adopts reports whether a string of the other type is read as one of t, when they meet.
// Plain text gets here only from inside JSON.
func (t *SQLType) adopts(other *SQLType) bool {
	return t != nil && other.is(literalRule) || !t.IsText() && other.IsText()
}

// conflict says why strings of two types cannot be compared, if they cannot.
func conflict(a, b *SQLType) string {
	switch refusal := cmp.Or(a.refusal(), b.refusal()); {
	case refusal != "":
		return refusal
	case a.meets(b):
		return ""
	case a.is(citextRule) && b.is(citextRule):
		return "these citext values come from databases that fold case differently; compare them in lower()"
	case !a.IsText() && !b.IsText():
		return unlike(a.Name, b.Name)
	}
	return ""
}

func unlike(a, b any) string {
	return fmt.Sprintf("%v cannot be compared with %v; convert one side with int(), float() or string()", a, b)
}

func (t *SQLType) mismatch(text string) string {
	return fmt.Sprintf("%.60q is not a value of %s%s", text, t.Name, t.hint(text))
}

// identity adds bytes that equal values of one type share with no other.
func (m *machine) identity(out []byte, value any, depth int) []byte {
	depth = m.descend(depth)
	counted := func(sort byte, text string) []byte {
		m.allocate(1, len(text)+8)
		return append(append(strconv.AppendInt(append(out, sort), int64(len(text)), 10), ':'), text...)
	}
	switch value := value.(type) {
	case []any:
		out = counted('[', "")
		for _, element := range value {
			out = m.identity(out, element, depth)
		}
		return append(out, ']')
	case map[string]any:
		out = counted('{', "")
		for _, key := range m.sortedKeys(value) {
			out = m.identity(counted('k', key), value[key], depth)
		}
		return append(out, '}')
	case *typed:
		if key, _, unread := m.sortKeys(value, value); unread == nil {
			return counted('"', key)
		}
		return counted('?', value.text)
	case string:
		return counted('"', value)
	case int:
		return counted('n', strconv.Itoa(value))
	case decimal:
		m.weigh(value)
		return counted('n', value.shortest())
	case float32, float64:
		// Adding 0 takes the sign from a negative zero.
		return counted('n', strconv.FormatFloat(m.float(value)+0, 'f', -1, 64))
	}
	return counted('w', m.toJSON(value))
}
