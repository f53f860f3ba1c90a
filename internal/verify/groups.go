package verify

import (
	"maps"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// groupsOf gives the distinct values that a document has in a field, which may
// lead through objects and lists. One that has none is counted under null.
func groupsOf(body []byte, field string) []string {
	if field == "" || body == nil {
		return nil
	}
	values := valuesAt(decode(body), field)
	if len(values) == 0 {
		return []string{"null"}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func valuesAt(value any, field string) (values []string) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			values = append(values, valuesAt(item, field)...)
		}
	case map[string]any:
		if field == "" {
			return []string{string(shortened(encode(v)))}
		}
		for key, inner := range v { // A key may hold dots itself.
			if rest, below := strings.CutPrefix(field+".", key+"."); below {
				values = append(values, valuesAt(inner, strings.TrimSuffix(rest, "."))...)
			}
		}
	default:
		if field == "" {
			return []string{model.Value(shortened(encode(v))).Text()}
		}
	}
	return values
}

// HasField reports whether a plan's documents can have a field, and if not lists those beside it.
func HasField(index *plan.Index, field string) (has bool, others []string) {
	m, node := mappingOf(index), index.Root
	for outer := ""; ; {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(m.Properties)), func(name string) bool { return name == "_waldex" })
		i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(field+".", outer+name+".") })
		if i < 0 {
			for _, name := range names {
				others = append(others, outer+name)
			}
			// The keys of a JSON column are not mapped, nor are they where it is spread.
			return node != nil && node.Spread != nil || names == nil && (m.Type == "" || strings.HasSuffix(m.Type, "object")), others
		}
		node = embedAt(node, names[i])
		if m, outer = m.Properties[names[i]], outer+names[i]+"."; outer == field+"." {
			return true, nil
		}
	}
}

// embedAt gives the embed that makes a field of a node's objects, or nil.
func embedAt(node *plan.Node, field string) *plan.Node {
	if node == nil {
		return nil
	}
	for _, embed := range node.Embeds {
		if embed.Flatten || slices.Contains(node.Spread, embed.Name) {
			if inner := embedAt(embed, field); inner != nil {
				return inner
			}
		} else if embed.Name == field {
			return embed
		}
	}
	return nil
}
