package draft

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	// maxAverage is the most rows that a list may be expected to have.
	maxAverage = 100
	// maxFields keeps clear of OpenSearch's 1,000 mapped fields, of which a text takes two.
	maxFields = 450
	// maxEmbeds keeps clear of the tables that one index may use.
	maxEmbeds = 40
)

// FromTables draws an index for each table, with its parents, its children and what join tables link it to.
func FromTables(db Database, address string, tables []plan.TableName) (*Config, error) {
	c := &Config{Heading: "Drawn from the foreign keys by `waldex init`. Whoever can search an index can read all of its fields, " +
		"and private columns are found by name alone, so read the lists. Next, run `waldex check`."}
	source := c.AddSource("", &Source{Address: address, Database: db})
	for i, name := range tables {
		if slices.Contains(tables[:i], name) {
			continue
		}
		index := &Index{Name: "index", Source: source, Object: Object{Table: name}}
		if err := db.refusal(*index); err != nil {
			return nil, withoutPlace(err)
		}
		table := db.Find(name)
		index.Name, index.Object = words(table.Name), db.object(table, nil)
		if key := ColumnNames(table, table.PrimaryKey); slices.ContainsFunc(key, func(column string) bool { return Private(column) != "" }) {
			index.Comment = "The ids are made of " + Names(key) + ", which looks private. Set id to another unique column."
		}
		db.addEmbeds(index, table)
		c.AddIndex(index)
	}
	return c, nil
}

var place = regexp.MustCompile(`^index index: (embed ("(\\.|[^"\\])*"|[^:]*): )*`)

// withoutPlace is for errors about a text that the user has not seen.
func withoutPlace(err error) error {
	return &plan.Error{Message: place.ReplaceAllString(err.Error(), "")}
}

// object lists a table's columns, less those that lead back to the enclosing table.
func (d Database) object(table *Table, back []model.ColumnNum) Object {
	object := Object{Table: d.Shorten(table.Schema, table.Name)}
	for _, column := range table.Columns {
		if slices.Contains(back, column.Num) {
			continue
		}
		field := Field{Name: column.Name, Column: column.Name, Off: unwanted(column)}
		// OpenSearch reads a dot as nesting, and keeps names that start with _ for itself.
		if plain := cmp.Or(strings.TrimLeft(strings.ReplaceAll(column.Name, ".", "_"), "_ "), "field"); plain != column.Name {
			field.Name = unused(plain, func(name string) bool {
				return object.index(name) >= 0 || slices.ContainsFunc(table.Columns, func(c plan.Column) bool { return c.Name == name })
			})
		}
		object.Set(field)
	}
	return object
}

func unwanted(column plan.Column) string {
	kind := cmp.Or(column.Type.Element, column.Type)
	// email_verified and password_changed_at give no secret away.
	harmless := kind.Class == plan.Boolean || strings.HasPrefix(kind.Name, "timestamp") && !strings.Contains(words(column.Name), "birth")
	switch private := Private(column.Name); {
	case private != "" && !harmless:
		return "looks like " + private
	case column.Unfit != nil:
		return column.Unfit.Message
	case kind.Name == "bytea":
		return "binary data"
	case kind.Name == "tsvector":
		return "for Postgres's own text search"
	}
	return ""
}

func (d Database) addEmbeds(index *Index, root *Table) {
	embeds := d.parents(root, nil)
	for _, child := range d {
		for i, key := range child.ForeignKeys {
			if key.Table == root.OID {
				embeds = append(embeds, d.child(root, child, i))
			}
		}
	}
	fields, used := len(index.List), 0
	for _, embed := range embeds {
		size := len(embed.List) + 1
		for _, inner := range embed.Embeds {
			size += len(inner.List) + 1
		}
		d.vet(index.Table, embed)
		if embed.Off == "" && (fields+size > maxFields || used+1+len(embed.Embeds) > maxEmbeds) {
			embed.Off = "Left out: the document is large already."
		}
		if embed.Off == "" {
			fields, used = fields+size, used+1+len(embed.Embeds)
		}
		index.adopt(embed)
	}
}

// vet comments out an embed that check would refuse.
func (d Database) vet(enclosing plan.TableName, embed *Embed) {
	if embed.Off != "" {
		return
	}
	if err := d.refusal(Index{Name: "index", Object: Object{Table: enclosing, Embeds: []*Embed{embed}}}); err != nil {
		// A comment is wrapped anew, so the line break before a problem's fix would be lost.
		embed.Off = "Left out: " + strings.Replace(withoutPlace(err).Error(), "\n", ";", 1)
	}
}

// adopt adds an embed under a name that is free.
func (o *Object) adopt(embed *Embed) {
	taken := func(name string) bool {
		return o.index(name) >= 0 || slices.ContainsFunc(o.Embeds, func(e *Embed) bool { return e.Name == name })
	}
	if taken(embed.Name) {
		kind := singular(words(embed.Table.Name))
		if strings.HasSuffix(words(embed.Name), kind) {
			kind = "details"
		}
		embed.Name = unused(embed.Name+"_"+kind, taken)
	}
	o.Embeds = append(o.Embeds, embed)
}

// parents embeds the rows that a table's foreign keys lead to, but for the key on the given columns.
func (d Database) parents(table *Table, back []model.ColumnNum) []*Embed {
	var embeds []*Embed
	for _, key := range table.ForeignKeys {
		if parent := d.byOID(key.Table); parent != nil && !slices.Equal(key.Columns, back) {
			embed := &Embed{Name: keyName(table, key, parent), Object: d.object(parent, nil)}
			embed.Join = pairs(table, key.Columns, parent, key.References)
			embed.Off = privateTable(parent)
			embeds = append(embeds, embed)
		}
	}
	return embeds
}

func privateTable(table *Table) string {
	if private := Private(table.Name); private != "" {
		return "Left out: its name suggests " + private + "."
	}
	return ""
}

var keySuffix = regexp.MustCompile(`^(.+?)(_id|_ID|Id|ID|_fk|_uuid|_code)$`)

// keyName is author for author_id or authorId. Otherwise it comes from the table, unless other keys lead there too.
func keyName(table *Table, key plan.ForeignKey, parent *Table) string {
	column := table.Column(key.Columns[len(key.Columns)-1]).Name
	if parts := keySuffix.FindStringSubmatch(column); parts != nil {
		return fieldName(parts[1])
	}
	if hasSibling(table, key) {
		return fieldName(column)
	}
	return singular(fieldName(parent.Name))
}

// hasSibling reports whether another of the table's foreign keys has the same parent.
func hasSibling(table *Table, key plan.ForeignKey) bool {
	return slices.ContainsFunc(table.ForeignKeys, func(k plan.ForeignKey) bool { return k.Table == key.Table && !slices.Equal(k.Columns, key.Columns) })
}

var plainField = regexp.MustCompile(`^\p{Ll}[\pL\d_]*$`)

func fieldName(name string) string {
	if plainField.MatchString(name) {
		return name
	}
	return cmp.Or(words(name), "related")
}

func pairs(from *Table, columns []model.ColumnNum, to *Table, references []model.ColumnNum) Map {
	var join Map
	for i, num := range columns {
		join = join.With(from.Column(num).Name, to.Column(references[i]).Name)
	}
	return join
}

// child embeds the rows of a table whose nth foreign key leads to root, or those that it links root to.
func (d Database) child(root, child *Table, nth int) *Embed {
	key := child.ForeignKeys[nth]
	join := pairs(root, key.References, child, key.Columns)
	// Django names a join table after its owner and the field.
	name := fieldName(strings.TrimPrefix(child.Name, root.Name+"_"))
	several := hasSibling(child, key)
	var embed *Embed
	if onward, far := d.onward(child, nth); far != nil {
		if name == fieldName(child.Name) && far != root {
			name = fieldName(far.Name)
		}
		embed = &Embed{Name: name, Object: d.object(far, nil), Through: d.Shorten(child.Schema, child.Name)}
		if several {
			embed.ThroughJoin, embed.Join = join, pairs(child, onward.Columns, far, onward.References)
		}
		embed.Off = cmp.Or(privateTable(far), privateTable(child), unbounded(root, child, key, true))
	} else {
		embed = &Embed{Name: name, Object: d.object(child, key.Columns), Join: join}
		embed.Off = cmp.Or(privateTable(child), unbounded(root, child, key, false))
		for _, parent := range d.parents(child, key.Columns) {
			if embed.Off == "" && parent.Table != embed.Table && d.Find(parent.Table) != root {
				d.vet(embed.Table, parent)
				embed.adopt(parent)
			}
		}
	}
	switch {
	case child == root:
		embed.Name = "children"
	case several:
		embed.Name += "_by_" + words(strings.Join(ColumnNames(child, key.Columns), "_"))
	}
	return embed
}

var bookkeeping = regexp.MustCompile(`^((created|updated|inserted|assigned|added)(_at|_on|_by)?|position|sort_order|sort_value)$`)

// onward gives the other foreign key of a join table, and the table it leads to. That is nil for any other table.
func (d Database) onward(table *Table, nth int) (plan.ForeignKey, *Table) {
	if len(table.ForeignKeys) != 2 {
		return plan.ForeignKey{}, nil
	}
	back, onward := table.ForeignKeys[nth], table.ForeignKeys[1-nth]
	for _, column := range table.Columns {
		surrogate := slices.Equal(table.PrimaryKey, []model.ColumnNum{column.Num}) && words(column.Name) == "id"
		if !surrogate && !slices.Contains(slices.Concat(back.Columns, onward.Columns), column.Num) && !bookkeeping.MatchString(words(column.Name)) {
			return plan.ForeignKey{}, nil
		}
	}
	return onward, d.byOID(onward.Table)
}

// unbounded says why one row of root may have too many rows of child, or gives "". No
// catalog tells that for sure, so a list is taken only where something speaks for it.
func unbounded(root, child *Table, key plan.ForeignKey, joinTable bool) string {
	var extended, byTime bool
	for _, unique := range child.Uniques {
		others := slices.DeleteFunc(slices.Clone(unique), func(num model.ColumnNum) bool { return slices.Contains(key.Columns, num) })
		if len(others) == 0 {
			return ""
		}
		if len(unique)-len(others) == len(key.Columns) {
			extended = true
			byTime = byTime || slices.ContainsFunc(others, func(num model.ColumnNum) bool { return child.Column(num).Type.KeyKind() == model.TimeKey })
		}
	}
	part := child != root && strings.HasPrefix(words(child.Name), singular(words(root.Name)))
	var why string
	switch {
	case root.Rows > 0 && child.Rows/root.Rows > maxAverage:
		why = fmt.Sprintf("%s has about %d rows for each row of %s", child.Name, child.Rows/root.Rows, root.Name)
	case byTime || piles(child.Name, root.Name):
		why = fmt.Sprintf("rows of %s seem to pile up over time", child.Name)
	case !extended && !part && !joinTable:
		why = fmt.Sprintf("nothing limits how many rows of %s belong to one of %s", child.Name, root.Name)
	default:
		return ""
	}
	return "Left out as unbounded: " + why + ". Each change to one would rewrite the whole document. " +
		"Take it if they are few, or add order_by and limit."
}
