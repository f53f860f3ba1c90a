package plan

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"waldex/internal/expression"
	"waldex/internal/model"
)

// givenField finds what the definition's mappings say of a field of an object, or gives nil.
func givenField(given object, name string) object {
	for part := range strings.SplitSeq(name, ".") {
		given, _ = Properties(given)[part].(object)
	}
	return given
}

// givenRoot leaves the mistakes in the definition's mappings to be found with the derived ones at hand.
func (s *site) givenRoot() object {
	given, err := DecodeMapping(s.def.Mappings)
	if err != nil || expandDots(given) != nil {
		return nil
	}
	return given
}

// givenFor finds the mapping that the value of a member goes into.
func (s *site) givenFor(name string) object {
	if slices.Contains(s.inline, name) {
		return s.given
	}
	return givenField(s.given, name)
}

func (s *site) givenTo(embed *Embed) object {
	if embed.Flatten {
		return s.given
	}
	return s.givenFor(embed.Name)
}

// ranges names the members that are written as objects, since the definition maps them as ranges.
func (s *site) ranges(members []member) (names []string) {
	for i, m := range members {
		if kind, _ := s.givenFor(m.name)["type"].(string); strings.HasSuffix(kind, "_range") && m.typ.Opaque() {
			names, members[i].typ = append(names, m.name), expression.Any
		}
	}
	return names
}

// WithRanges gives the JSON of one of the query's rows as the document has it.
func (q *Query) WithRanges(row []byte) []byte {
	if q.Ranges == nil {
		return row
	}
	var out []byte
	for name, value := range gjson.ParseBytes(row).ForEach {
		if out = append(append(append(out, ','), name.Raw...), ':'); slices.Contains(q.Ranges, name.Str) {
			out = AppendRanges(out, model.Value(value.Raw))
		} else {
			out = append(out, value.Raw...)
		}
	}
	out[0] = '{'
	return append(out, '}')
}

const rangeBound = `("(?:[^"\\]|\\.|"")*"|[^",()\[\]]*)`

var (
	rangeText     = regexp.MustCompile(`([\[(])` + rangeBound + `,` + rangeBound + `([\])])`)
	numberText    = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$`)
	timestampText = regexp.MustCompile(`^\d+-\d\d-\d\d \d`)
	farYear       = regexp.MustCompile(`^\d{5,}-\d\d-`)
)

// AppendRanges adds the JSON of a range, a multirange or an array of them, given as a document
// otherwise has it, with each range as OpenSearch takes one. Any other text stays as it is.
func AppendRanges(out []byte, value model.Value) []byte {
	var decoded any
	if json.Unmarshal(value, &decoded) != nil {
		return append(out, value...)
	}
	text, _ := json.Marshal(asRanges(decoded)) // It is made of what JSON gave.
	return append(out, text...)
}

func asRanges(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = asRanges(value[i])
		}
	case string:
		ranges := []any{}
		for _, parts := range rangeText.FindAllStringSubmatch(value, -1) {
			ranges = append(ranges, bounds(parts[1] == "[", parts[2], parts[3], parts[4] == "]"))
		}
		switch {
		case value == "empty":
			return nil
		case strings.HasPrefix(value, "{"):
			return ranges
		case len(ranges) == 1:
			return ranges[0]
		}
	}
	return value
}

// beyond tells whether a bound is below or above all that OpenSearch has a value for.
func beyond(bound string) (below, above bool) {
	below = strings.EqualFold(bound, "-infinity") || strings.HasSuffix(bound, " BC")
	return below, strings.EqualFold(bound, "infinity") || bound == "NaN" || farYear.MatchString(bound)
}

// bounds leaves out one that OpenSearch has no value for, such as the day after 9999-12-31.
func bounds(hasLower bool, lower, upper string, hasUpper bool) any {
	lower, upper = strings.Trim(lower, `"`), strings.Trim(upper, `"`)
	_, startsAbove := beyond(lower)
	if endsBelow, _ := beyond(upper); startsAbove || endsBelow {
		return nil
	}
	if holdsNoMillisecond(hasLower, lower, upper, hasUpper) {
		hasLower, hasUpper = true, true
	}
	all := object{}
	add := func(name string, inclusive bool, text string) {
		if inclusive {
			name += "e"
		}
		switch below, above := beyond(text); {
		case text == "" || below || above:
		case numberText.MatchString(text):
			all[name] = json.Number(text)
		case timestampText.MatchString(text):
			all[name] = strings.Replace(strings.Replace(text, " ", "T", 1), "+00", "+00:00", 1)
		default:
			all[name] = text
		}
	}
	add("gt", hasLower, lower)
	add("lt", hasUpper, upper)
	return all
}

// holdsNoMillisecond reports a range of timestamps that OpenSearch would refuse as empty.
func holdsNoMillisecond(hasLower bool, lower, upper string, hasUpper bool) bool {
	from, noFrom := time.Parse(time.DateTime, strings.TrimSuffix(lower, "+00"))
	to, noTo := time.Parse(time.DateTime, strings.TrimSuffix(upper, "+00"))
	first, last := from.UnixMilli(), to.UnixMilli()
	if !hasLower {
		first++
	}
	if !hasUpper {
		last--
	}
	return noFrom == nil && noTo == nil && first > last
}
