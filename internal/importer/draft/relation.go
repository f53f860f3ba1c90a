package draft

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// relation is a foreign key, or one of the tables that an x_type and x_id pair leads to.
type relation struct {
	// parent is nil for a pair of which no table is known.
	child, parent       *Table
	columns, references []model.ColumnNum
	// kind is the x_type, and condition chooses its rows that lead to parent.
	kind      *plan.Column
	condition string
}

func (d Database) relations(table *Table) []relation {
	var relations []relation
	for _, key := range table.ForeignKeys {
		if parent := d.byOID(key.Table); parent != nil {
			relations = append(relations, relation{child: table, parent: parent, columns: key.Columns, references: key.References})
		}
	}
	for _, id := range table.Columns {
		kind := table.TypeBeside(id.Name)
		if kind == nil || slices.Equal(table.PrimaryKey, []model.ColumnNum{id.Num}) ||
			slices.ContainsFunc(table.ForeignKeys, func(key plan.ForeignKey) bool { return slices.Contains(key.Columns, id.Num) }) {
			continue
		}
		relations = append(relations, d.polymorphic(relation{child: table, columns: []model.ColumnNum{id.Num}, kind: kind})...)
	}
	return relations
}

// polymorphic gives a relation for each table that a known type names, or else the pair as it is.
// A value that names no table is never shown, as it may be anything.
func (d Database) polymorphic(pair relation) []relation {
	types := slices.Clone(pair.child.Types[pair.kind.Name])
	for _, label := range pair.kind.Type.Labels {
		types = append(types, label.Text)
	}
	slices.Sort(types)
	var found []relation
	for _, name := range slices.Compact(types) {
		parent := d.tableOf(name, pair.child.Schema)
		if parent == nil || len(parent.PrimaryKey) != 1 {
			continue
		}
		key := pair
		key.parent, key.references = parent, parent.PrimaryKey
		key.condition = Field{Column: pair.kind.Name}.Value() + " == " + strconv.Quote(name)
		if i := slices.IndexFunc(found, func(other relation) bool { return other.parent == parent }); i >= 0 {
			found[i].condition = "(" + found[i].condition + " || " + key.condition + ")"
		} else {
			found = append(found, key)
		}
	}
	if found == nil {
		return []relation{pair}
	}
	return found
}

// tableOf finds shop_items, or else items, for a class such as Shop::Item or App\Models\Item.
func (d Database) tableOf(class, schema string) *Table {
	for _, name := range []string{words(class), words(class[strings.LastIndexAny(class, `:\.`)+1:])} {
		plural := []string{name, name + "s", name + "es", strings.TrimSuffix(name, "y") + "ies"}
		if table := d.first(func(t *Table) bool {
			return t.Stored && t.Schema == schema && (slices.Contains(plural, t.Name) || t.Name == class)
		}); table != nil {
			return table
		}
	}
	return nil
}

// advice is for a pair of which no table is known.
func (r relation) advice() string {
	return fmt.Sprintf(`%s looks polymorphic, but no type that Postgres has seen names a table. Run ANALYZE %s and init again, `+
		`or embed each type as {table: things, join: {%[1]s: id}, when: %[3]s == "Thing", columns: [id]}.`,
		plan.Show(r.child.Column(r.columns[0]).Name), plan.TableName{Name: r.child.Name}, Field{Column: r.kind.Name}.Value())
}

// own are the child's columns that the relation takes up.
func (r relation) own() []model.ColumnNum {
	if r.kind == nil {
		return r.columns
	}
	return append(slices.Clone(r.columns), r.kind.Num)
}

// unique reports whether a parent has at most one child.
func (r relation) unique() bool {
	return slices.ContainsFunc(r.child.Uniques, func(unique []model.ColumnNum) bool { return len(without(unique, r.own())) == 0 })
}

func without(columns, others []model.ColumnNum) []model.ColumnNum {
	return slices.DeleteFunc(slices.Clone(columns), func(num model.ColumnNum) bool { return slices.Contains(others, num) })
}

// up is the join from the child to the parent.
func (r relation) up() Map {
	var join Map
	for i, num := range r.columns {
		from, to := r.child.Column(num), r.parent.Column(r.references[i])
		target := to.Name
		// An x_id is text where the tables that it leads to have keys of several types.
		if r.kind != nil && from.Type.Class == plan.Text && to.Type.Class != plan.Text {
			target = "string(" + Field{Column: to.Name}.Value() + ")"
		}
		join = join.With(from.Name, target)
	}
	return join
}

// down is the join from the parent to the child.
func (r relation) down() Map {
	var join Map
	for _, pair := range r.up() {
		join = join.With(pair.Value.(string), pair.Key)
	}
	return join
}

var keySuffix = regexp.MustCompile(`^(.+?)(_id|_ID|Id|ID|_fk|_uuid|_code)$`)

// name is author for author_id or authorId. Otherwise it comes from the table, unless other keys lead there too.
func (r relation) name() string {
	column, kind := r.child.Column(r.columns[len(r.columns)-1]).Name, singular(fieldName(r.parent.Name))
	switch parts := keySuffix.FindStringSubmatch(column); {
	case parts != nil && r.kind != nil:
		return fieldName(parts[1]) + "_" + kind
	case parts != nil:
		return fieldName(parts[1])
	case r.hasSibling():
		return fieldName(column)
	}
	return kind
}

// hasSibling reports whether another of the child's foreign keys has the same parent.
func (r relation) hasSibling() bool {
	return slices.ContainsFunc(r.child.ForeignKeys, func(k plan.ForeignKey) bool { return k.Table == r.parent.OID && !slices.Equal(k.Columns, r.columns) })
}
