package expression

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// collectionFunctions work on lists and objects.
var collectionFunctions = map[string]function{
	"len": ofOne(texts|lists|objects, Int, func(m *machine, value any) int {
		switch value := value.(type) {
		case []any:
			return len(value)
		case map[string]any:
			return len(value)
		}
		m.read(value)
		return utf8.RuneCountInString(value.(string))
	}),
	"first": ofList(elementOfFirst, func(m *machine, list []any) any { return m.member(list, 0, true) }),
	"last":  ofList(elementOfFirst, func(m *machine, list []any) any { return m.member(list, -1, true) }),
	"get": {takes: []kinds{lists | objects, ordered}, gives: elementOfFirst, run: func(m *machine, args []any) any {
		return m.member(args[0], args[1], true)
	}},
	"take": {takes: []kinds{lists, ints}, gives: likeFirst, run: func(m *machine, args []any) any {
		return cut(args[0].([]any), 0, m.notNegative(args[1]))
	}},
	"reverse": ofList(likeFirst, func(m *machine, list []any) any {
		reversed := append(m.list(len(list)), list...)
		slices.Reverse(reversed)
		return reversed
	}),
	"uniq": {takes: []kinds{lists}, compares: true, gives: likeFirst, run: (*machine).uniq},
	"flatten": ofList(func(args []Type) Type { return ListOf(args[0].innermost()) }, func(m *machine, list []any) any {
		return m.flatten(m.list(0), list, 0)
	}),
	"concat": {takes: []kinds{lists}, variadic: true, seesNil: true, unites: true, gives: eitherOfAll, run: func(m *machine, args []any) any {
		all := m.list(0)
		for _, arg := range args {
			list, _ := arg.([]any)
			m.allocate(len(list), elementBytes)
			all = append(all, list...)
		}
		return all
	}},
	"sort": {takes: []kinds{lists, texts}, optional: 1, elements: ordered, compares: true, gives: likeFirst, run: func(m *machine, args []any) any {
		return m.sort(args[0].([]any), args[0].([]any), len(args) > 1 && m.descending(args[1]))
	}},
	"join": {takes: []kinds{lists, texts}, optional: 1, elements: ordered, gives: always(String), run: (*machine).join},

	"min":  extreme(-1),
	"max":  extreme(1),
	"mean": average((*machine).mean),
	"median": average(func(m *machine, values []any) any {
		sorted := m.sort(values, values, false)
		return m.mean([]any{sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]})
	}),

	"keys":    ofFields(String, func(_ *machine, key string, _ any) any { return key }),
	"values":  ofFields(Any, func(_ *machine, _ string, value any) any { return value }),
	"toPairs": ofFields(ListOf(Any), func(m *machine, key string, value any) any { return append(m.list(2), key, value) }),
	"fromPairs": ofList(always(Any), func(m *machine, list []any) any {
		object := m.object(len(list))
		for _, element := range list {
			pair, _ := element.([]any)
			if len(pair) != 2 {
				m.fail("fromPairs() needs a list of [key, value]")
			}
			object[m.key(pair[0])] = pair[1]
		}
		return object
	}),
	"merge": {takes: []kinds{objects}, variadic: true, seesNil: true, unites: true, gives: eitherOfAll, run: func(m *machine, args []any) any {
		all := m.object(0)
		for _, arg := range args {
			object, _ := arg.(map[string]any)
			m.allocate(len(object), fieldBytes)
			maps.Copy(all, object)
		}
		return all
	}},
}

func eitherOfAll(args []Type) Type {
	t := nilType
	for _, arg := range args {
		t = either(t, arg)
	}
	return t
}

func ofList(gives func([]Type) Type, f func(*machine, []any) any) function {
	return function{takes: []kinds{lists}, gives: gives, run: func(m *machine, args []any) any { return f(m, args[0].([]any)) }}
}

func ofFields(element Type, f func(m *machine, key string, value any) any) function {
	return ofOne(objects, ListOf(element), func(m *machine, value any) []any {
		object := value.(map[string]any)
		list := m.list(len(object))
		for _, key := range m.sortedKeys(object) {
			list = append(list, f(m, key, object[key]))
		}
		return list
	})
}

// aggregate takes values and lists of values. As in SQL, it leaves out nil, and
// gives nil when nothing remains.
func aggregate(of kinds, gives func([]Type) Type, f func(*machine, []any) any) function {
	return function{takes: []kinds{of | lists}, variadic: true, seesNil: true, seesTypes: true, elements: of | lists, gives: gives,
		run: func(m *machine, args []any) any {
			values := slices.DeleteFunc(m.flatten(nil, args, 0), func(value any) bool {
				return m.expect(m.at, "an aggregate", value, of) == nil
			})
			if len(values) == 0 {
				return nil
			}
			return f(m, values)
		}}
}

func extreme(sign int) function {
	gives := func(args []Type) Type {
		t := nilType
		for _, arg := range args {
			t = either(t, arg.innermost())
		}
		return t
	}
	f := aggregate(ordered, gives, func(m *machine, values []any) any {
		return slices.MaxFunc(values, func(a, b any) int { return sign * m.compare(a, b) })
	})
	f.compares, f.unites = true, true
	return f
}

func average(f func(*machine, []any) any) function { return aggregate(numbers, always(Float), f) }

func (m *machine) mean(values []any) any {
	// A decimal to start with keeps ints from overflowing, and adds reals as doubles.
	var total any = toDecimal(0)
	for _, value := range values {
		total = m.calculate("+", total, value)
	}
	return m.calculate("/", total, len(values))
}

func (m *machine) flatten(all, list []any, depth int) []any {
	depth = m.descend(depth)
	m.allocate(len(list), elementBytes)
	for _, element := range list {
		if inner, is := element.([]any); is {
			all = m.flatten(all, inner, depth)
		} else {
			all = append(all, element)
		}
	}
	return all
}

func (m *machine) uniq(args []any) any {
	list := args[0].([]any)
	unique, seen := m.list(len(list)), map[string]bool{}
	for _, element := range list {
		if text := string(m.identity(nil, element, 0)); !seen[text] {
			m.allocate(1, fieldBytes)
			unique, seen[text] = append(unique, element), true
		}
	}
	return unique
}

func (m *machine) join(args []any) any {
	var separator string
	if len(args) > 1 {
		separator = args[1].(string)
	}
	var parts []string
	for _, element := range args[0].([]any) {
		if element != nil {
			part := m.text(element)
			m.allocate(1, len(part)+len(separator))
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, separator)
}

func (m *machine) descending(order any) bool {
	if order != "asc" && order != "desc" {
		m.fail(`the order must be "asc" or "desc"`)
	}
	return order == "desc"
}

// sort orders a list by its keys. It is stable, and nil is the greatest, as in ORDER BY.
func (m *machine) sort(list, keys []any, descending bool) []any {
	sorted, places := m.list(len(list)), make([]int, len(list))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(i, j int) int {
		a, b := keys[i], keys[j]
		if descending {
			a, b = b, a
		}
		if a == nil || b == nil {
			return m.compare(a == nil, b == nil)
		}
		return m.compare(a, b)
	})
	for _, place := range places {
		sorted = append(sorted, list[place])
	}
	return sorted
}
