package verify

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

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

// withSpread gives a row's object with the keys that are spread into it.
func (r *row) withSpread(object []byte) value {
	keys, fields := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for _, m := range r.spread {
		v := m.of(r)
		var own map[string]json.RawMessage
		if v.flaw != nil {
			return v
		} else if json.Unmarshal(v.json, &own) != nil {
			return value{flaw: fmt.Errorf("%s is no object, and so cannot be spread", m.name)}
		}
		maps.Copy(keys, own)
	}
	if err := json.Unmarshal(object, &fields); err != nil {
		return value{flaw: err}
	}
	names := slices.Collect(maps.Keys(fields))
	maps.DeleteFunc(keys, func(key string, _ json.RawMessage) bool { return r.Withholds(key, names) })
	maps.Copy(keys, fields)
	if object = encode(keys); len(object) > largestValue {
		return value{flaw: errTooLarge}
	}
	return value{json: object}
}
