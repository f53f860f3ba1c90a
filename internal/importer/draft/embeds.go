package draft

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// parents embeds the rows that a table's relations lead to, but for the one on the given columns.
func (d Database) parents(table *Table, back []model.ColumnNum) []*Embed {
	var embeds []*Embed
	for _, key := range d.relations(table) {
		if key.parent != nil && !slices.Equal(key.columns, back) {
			embed := &Embed{Name: key.name(), Object: d.brief(key.parent), Join: key.up(), When: key.condition, Where: alive(key.parent)}
			embed.Off = privateTable(key.parent)
			embeds = append(embeds, embed)
		}
	}
	return embeds
}

func privateTable(table *Table) string {
	if Private(table.Name) != "" || discreet.MatchString(words(table.Name)) {
		return "private, by the name"
	}
	return ""
}

var plainField = regexp.MustCompile(`^\p{Ll}[\pL\d_]*$`)

func fieldName(name string) string {
	if plainField.MatchString(name) {
		return name
	}
	return cmp.Or(words(name), "related")
}

// child embeds the rows whose key leads to the enclosing table, or those that they link it to, or else their count.
func (d Database) child(key relation) *Embed {
	root, child := key.parent, key.child
	// Django names a join table after its owner and the field.
	name := fieldName(strings.TrimPrefix(child.Name, root.Name+"_"))
	onward := d.onward(key)
	if child == root {
		name = "children"
	}
	var suffix string
	if key.hasSibling() {
		suffix = "_by_" + words(strings.Join(ColumnNames(child, key.columns), "_"))
	}
	embed := &Embed{Name: name + suffix, Object: d.object(child, key.own()), Join: key.down(), Where: alive(child, key.condition)}
	switch far := onward.parent; {
	case privateTable(child) != "":
		embed.Off = privateTable(child)
	case slices.ContainsFunc(child.Columns, func(c plan.Column) bool { return strings.Contains(words(c.Name), "password") }):
		embed.Off = "holds passwords"
	case !d.bounded(key, far):
		embed.Name, embed.Aggregate, embed.Fields = name+"_count"+suffix, "count", Fields{terse: true}
		if endsIn(logs, child) {
			embed.Off = "a log, by the name"
		}
	case far != nil:
		if name == fieldName(child.Name) && far != root {
			name = fieldName(far.Name)
		}
		embed = &Embed{Name: name + suffix, Object: d.brief(far), Where: alive(far),
			Through: d.Shorten(child.Schema, child.Name), ThroughWhere: embed.Where}
		if key.hasSibling() || key.condition != "" {
			embed.ThroughJoin, embed.Join = key.down(), onward.up()
		}
		embed.Off = privateTable(far)
	default:
		if key.condition != "" && key.unique() {
			embed.As = "object"
		}
		for _, parent := range d.parents(child, key.columns) {
			if parent.Table == embed.Table || d.Find(parent.Table) == root {
				continue
			}
			if d.vet(embed.Table, parent); parent.Off == "" {
				embed.adopt(parent)
			}
		}
	}
	return embed
}

var bookkeeping = regexp.MustCompile(`^((created|updated|inserted|assigned|added)(_at|_on|_by)?|position|sort_order|sort_value)$`)

// onward gives the other foreign key of a join table. For any other table, its parent is nil.
func (d Database) onward(back relation) relation {
	table := back.child
	others := slices.DeleteFunc(d.relations(table), func(key relation) bool { return slices.Equal(key.columns, back.columns) })
	if len(others) != 1 || others[0].kind != nil || table == back.parent {
		return relation{}
	}
	for _, column := range table.Columns {
		surrogate := slices.Equal(table.PrimaryKey, []model.ColumnNum{column.Num}) && words(column.Name) == "id"
		linking := slices.Contains(slices.Concat(back.own(), others[0].columns), column.Num)
		if !surrogate && !linking && !bookkeeping.MatchString(words(column.Name)) && notDeleted(column) == "" {
			return relation{}
		}
	}
	return others[0]
}
