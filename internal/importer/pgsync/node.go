package pgsync

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/plan"
)

var (
	nodeKeys         = keys("table schema label", aText, "columns children base_tables primary_key", aList, "relationship transform", anObject)
	relationshipKeys = keys("type variant", aText, "through_tables", aList, "foreign_key", anObject)
	foreignKeyKeys   = keys("parent child", anyForm)
	transformKeys    = keys("rename replace mapping", anObject, "concat", anyForm)
)

func labelOf(node draft.Map) string  { return cmp.Or(node.Text("label"), node.Text("table")) }
func schemaOf(node draft.Map) string { return cmp.Or(node.Text("schema"), "public") }

func childrenOf(node draft.Map) []draft.Map {
	var children []draft.Map
	for _, item := range asList(node.Get("children")) {
		child, _ := item.(draft.Map)
		children = append(children, child)
	}
	return children
}

// object reads a node as it is before any transform. path is empty or ends in a dot.
func (im *importer) object(path string, node draft.Map) draft.Object {
	im.expect(path, node, nodeKeys)
	im.expect(path+"transform.", node.Map("transform"), transformKeys)
	if node.Text("table") == "" {
		im.failf("a node has no table")
	}
	object := draft.Object{Table: im.db.Shorten(schemaOf(node), node.Text("table"))}
	table := im.db.Find(object.Table)
	if len(asList(node.Get("base_tables"))) > 0 || table != nil && !table.Stored {
		object.Off = fmt.Sprintf("%s is a view, whose changes are not in the WAL. Embed its tables, or select from it with query and list them under watch.", object.Table)
		im.Lost.Addf("%s, which is commented out: %s", im.at(path), object.Off)
	}
	im.checkRowSecurity(object.Table)
	all := draft.AllColumns(table)
	columns := im.texts(path+"columns", node.Get("columns"))
	for _, column := range columns {
		field, _ := all.Get(column)
		if jsonOperator.MatchString(column) {
			field = im.jsonPath(path, column)
		}
		object.Set(field)
	}
	if len(columns) == 0 {
		object.Fields = all
		im.Differences.Addf("%s: a column that is added to %s later is not indexed until the config is applied with it.", im.at(path), object.Table)
	}
	for _, child := range childrenOf(node) {
		embed := im.embed(path+labelOf(child)+".", child, object.Table)
		// Of two fields with one name, the last wins.
		object.List = slices.DeleteFunc(object.List, func(f draft.Field) bool { return f.Name == embed.Name })
		object.Embeds = append(slices.DeleteFunc(object.Embeds, func(e *draft.Embed) bool { return e.Name == embed.Name }), embed)
	}
	return object
}

// checkRowSecurity covers policies: PGSync selects its documents under them, and the WAL has every row.
func (im *importer) checkRowSecurity(name plan.TableName) {
	if table := im.db.Find(name); table != nil && table.RowSecurity {
		im.withhold("Row-level security on %s may hide rows from PGSync's role. If it does, say the policies with where.", name)
	}
}

func (im *importer) embed(path string, node draft.Map, parent plan.TableName) *draft.Embed {
	relationship := node.Map("relationship")
	im.expect(path+"relationship.", relationship, relationshipKeys)
	embed := &draft.Embed{Name: labelOf(node), Object: im.object(path, node)}
	kind, variant := strings.ToLower(relationship.Text("type")), strings.ToLower(relationship.Text("variant"))
	if embed.As = map[string]string{"one_to_one": plan.AsObject, "one_to_many": plan.AsList}[kind]; embed.As == "" || variant != "object" && variant != "scalar" {
		im.failf("%srelationship needs a type, one_to_one or one_to_many, and a variant, object or scalar", path)
	}
	foreignKey := relationship.Map("foreign_key")
	switch through := im.texts(path+"relationship.through_tables", relationship.Get("through_tables")); {
	case len(through) > 1:
		im.failf("%srelationship has several through_tables, and PGSync takes only one", path)
	case len(through) == 1:
		schema, table, qualified := strings.Cut(through[0], ".")
		if !qualified {
			schema, table = schemaOf(node), through[0]
		}
		// Through a table PGSync gives a list whatever the type, and for one_to_one only the first column.
		embed.Through, embed.As = im.db.Shorten(schema, table), ""
		im.checkRowSecurity(embed.Through)
		if kind == "one_to_one" && variant == "object" && len(embed.Embeds) == 0 {
			im.keepFirst(path, embed)
		}
		if len(foreignKey) > 0 {
			im.Lost.Addf("%s: foreign_key, which PGSync too ignores beside through_tables.", im.at(path))
		}
	default:
		embed.Join = im.join(path+"relationship.foreign_key.", foreignKey)
	}
	if variant == "scalar" {
		embed.Pluck = im.keepFirst(path, embed)
	}
	if embed.Table == parent {
		im.Differences.Addf("%s: PGSync confuses the two sides of a table that is joined to itself, and may embed the row in itself. "+
			"waldex joins as the foreign key says.", im.at(path))
	}
	return embed
}

// keepFirst reports false if the first column is not known.
func (im *importer) keepFirst(path string, embed *draft.Embed) bool {
	if len(embed.List) == 0 {
		embed.Off = "PGSync takes this table's first column. Name it with pluck, or import with --url."
		im.Lost.Addf("%s, which is commented out: %s", im.at(path), embed.Off)
		return false
	}
	if len(embed.List) > 1 || len(embed.Embeds) > 0 {
		im.Lost.Addf("%s: all but the column %s, which is all that PGSync writes for this relationship.", im.at(path), plan.Show(embed.List[0].Name))
	}
	embed.List, embed.Embeds = embed.List[:1], nil
	return true
}

func (im *importer) join(path string, foreignKey draft.Map) draft.Map {
	im.expect(path, foreignKey, foreignKeyKeys)
	side := func(key string) []string {
		// A side may be written as {table: columns}.
		if byTable := foreignKey.Map(key); len(byTable) == 1 {
			return im.texts(path+key, byTable[0].Value)
		}
		return im.texts(path+key, foreignKey.Get(key))
	}
	from, to := side("parent"), side("child")
	if len(from) != len(to) {
		im.failf("%sparent and child must have the same number of columns", path)
		return nil
	}
	var join draft.Map
	for i := range from {
		join = join.With(from[i], to[i])
	}
	return join
}

var jsonOperator = regexp.MustCompile(`->>|#>>|->|#>`)

// jsonPath reads a column such as facts->size or facts#>{size,0}. A step into
// something else than an object or an array gives nil, as it does in Postgres.
func (im *importer) jsonPath(path, column string) draft.Field {
	operators, tokens := jsonOperator.FindAllString(column, -1), jsonOperator.Split(column, -1)
	field := draft.Field{Name: strings.NewReplacer("{", "", "}", "").Replace(strings.Join(tokens, "_"))}
	value := "[" + draft.Field{Column: tokens[0]}.Value() + "]"
	for i, operator := range operators {
		steps := []string{tokens[i+1]}
		if operator[0] == '#' {
			steps = strings.Split(strings.Trim(tokens[i+1], "{}"), ",")
		}
		for _, step := range steps {
			if n, err := strconv.Atoi(strings.TrimSpace(step)); err == nil {
				value += fmt.Sprintf(` | filter(type(#) == "array") | map(get(#, %d))`, n)
			} else {
				value += fmt.Sprintf(` | filter(type(#) == "map") | map(#[%q])`, strings.TrimSpace(step))
			}
		}
	}
	field.Expression = "first(" + value + ")"
	if strings.Contains(column, ">>") {
		field.Expression = "string(" + field.Expression + ")"
		im.Differences.Addf("%s: %s holds the text that %s selects. PGSync 7.3 misreads >>, and writes null under a name with a > in it.",
			im.at(path), plan.Show(field.Name), plan.Show(column))
	}
	return field
}
