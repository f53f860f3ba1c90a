package verify

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"waldex/internal/expression"
	"waldex/internal/plan"
)

// reshape gives ranges their form, and sets the members aside whose keys are spread.
func (o *object) reshape() {
	for i, m := range o.written {
		if slices.Contains(o.Ranges, m.name) {
			o.written[i] = newMember(m.name, expression.Any, func(r *row) value {
				v := m.of(r)
				if v.flaw == nil {
					v.json = plan.AppendRanges(nil, v.json)
				}
				return v
			})
		}
	}
	for _, name := range o.Spread {
		i := slices.IndexFunc(o.written, func(m *member) bool { return m.name == name })
		o.spread = append(o.spread, o.written[i])
		o.written = slices.Delete(o.written, i, i+1)
	}
}

// withSpread adds the keys that are spread to the JSON of a row's fields.
func (r *row) withSpread(object []byte) value {
	var fields []string
	added := map[string]bool{}
	for _, m := range r.written {
		fields = append(fields, m.name)
	}
	object = object[:len(object)-len("}")]
	for _, m := range slices.Backward(r.spread) {
		v := m.of(r)
		if v.flaw != nil {
			return v
		}
		keys := gjson.ParseBytes(v.json)
		if keys.Type == gjson.Null {
			continue
		} else if !keys.IsObject() {
			return value{flaw: fmt.Errorf("%s is no object, and so cannot be spread", m.name)}
		}
		for key, field := range keys.ForEach {
			if added[key.Str] || r.Withholds(key.Str, fields) {
				continue
			}
			if len(object) > len("{") {
				object = append(object, ',')
			}
			object, added[key.Str] = fmt.Appendf(object, "%s:%s", key.Raw, field.Raw), true
		}
	}
	if object = append(object, '}'); len(object) > largestValue {
		return value{flaw: errTooLarge}
	}
	return value{json: object}
}
