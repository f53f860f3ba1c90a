package plan

import (
	"maps"
	"slices"
	"strings"

	"waldex/internal/expression"
)

func wordTexts(words []Word) (texts []string) {
	for _, word := range words {
		texts = append(texts, word.Text)
	}
	return texts
}

// spreadColumns adds the columns that spread names and no field has.
func (s *site) spreadColumns(selection *Selection, members []member) ([]member, error) {
	for _, name := range selection.Spread {
		column := s.table.find(name.Text)
		switch {
		case excludes(selection, name.Text):
			return nil, s.errorf(name.At, "%s is both spread and excluded; remove it from exclude, as spread leaves the field itself out", Show(name.Text))
		case memberNamed(members, name.Text) != nil:
		case column != nil:
			members = append(members, s.columnMember(name.Text, name.At, column))
		default:
			valid := slices.Compact(slices.Sorted(slices.Values(append(memberNames(members), columnNames(s.table.Columns)...))))
			return nil, s.errorf(name.At, "spread: there is no column, embed or computed field %s%s", Show(name.Text), Suggest(name.Text, valid))
		}
	}
	return members, nil
}

// spread takes the members whose keys stand in their place out of the object's fields. It
// keeps in s.spreadKeys the mappings of the keys that are known before there are rows.
func (s *site) spread(node *Node, selection *Selection, members []member) ([]member, error) {
	var spread []member
	for _, name := range selection.Spread {
		m := memberNamed(members, name.Text)
		switch {
		case node.Pluck != "":
			return nil, s.errorf(name.At, "spread needs an object, and pluck leaves only a value; remove one of them")
		case node.Flatten:
			return nil, s.errorf(name.At, "spread does not go with flatten; remove flatten, and add beside the enclosing table:\n    spread: [%s]", Show(node.Name))
		case m.typ.Kind != expression.ObjectKind && m.typ.Kind != expression.AnyKind:
			return nil, s.errorf(name.At, "spread needs an object, and %s is %s; spread a json, hstore or composite column, "+
				"an embed of one row, or an object that is computed:\n    computed: {pairs: 'fromPairs(map(list, [.name, .value]))'}", Show(m.name), m.typ)
		}
		node.Spread, spread = appendNew(node.Spread, m.name), append(spread, *m)
	}
	members = slices.DeleteFunc(members, func(m member) bool { return slices.Contains(node.Spread, m.name) })
	taken := memberNames(members)
	for _, m := range slices.Backward(spread) {
		for _, key := range slices.Sorted(maps.Keys(m.mapping.Fields)) {
			if !node.Withholds(key, taken) {
				s.spreadKeys, taken = append(s.spreadKeys, member{name: key, at: m.at, mapping: m.mapping.Fields[key]}), append(taken, key)
			}
		}
	}
	return members, nil
}

// Withholds reports whether a key that would be spread is left out, since it clashes with one
// of the object's fields, or of a document's reserved ones.
// OpenSearch reads a.b as b inside a, so those two clash too.
func (n *Node) Withholds(key string, fields []string) bool {
	clashes := func(field string) bool {
		rest, within := strings.CutPrefix(max(key, field), min(key, field))
		return within && (rest == "" || rest[0] == '.')
	}
	return n.Name == "" && slices.ContainsFunc(reservedFields, clashes) || slices.ContainsFunc(fields, clashes)
}
