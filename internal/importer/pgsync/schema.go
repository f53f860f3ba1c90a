package pgsync

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// importer makes one index.
type importer struct {
	*draft.Config
	file  draft.File
	index *draft.Index
	db    draft.Database
	// err is the first mistake in the file.
	err error
}

// Import converts a schema.json. db is the catalog of one of its databases, or nil.
// Without an engine, the types in the mappings decide.
func Import(file draft.File, db draft.Database, engine model.Engine) (*draft.Config, error) {
	value, err := file.JSON()
	if err != nil {
		return nil, err
	}
	var entries []draft.Map
	var databases []string
	for _, item := range asList(value) {
		entry, _ := item.(draft.Map)
		if entry.Map("nodes") == nil {
			return nil, file.Errorf(`this is not a schema.json of PGSync 2 or later: that is a list of objects, each with "database", "index" and an object "nodes"`)
		}
		if entry, err = expand(file, entry); err != nil {
			return nil, err
		}
		if entries = append(entries, entry); !slices.Contains(databases, databaseOf(entry)) {
			databases = append(databases, databaseOf(entry))
		}
	}
	if len(entries) == 0 {
		return nil, file.Errorf("the list of indexes is empty")
	}
	c := &draft.Config{Engine: cmp.Or(engine, engineShown(value)), Heading: "Made by `waldex import pgsync`. Next, run `waldex check`."}
	if c.Engine == "" {
		c.ToDo.Addf("The file does not show which engine PGSync writes to, so the config is for OpenSearch. For Elasticsearch, import with --engine elasticsearch.")
	}
	main := databases[max(0, slices.Index(databases, db.Name()))]
	sources := map[string]*draft.Source{main: c.AddSource(main, &draft.Source{})}
	c.UseCatalog(db, main)
	c.Lost.Addf("The connections, which PGSync takes from its environment. Set $DATABASE_URL to the URL of the database %s, and $%s.",
		plan.Show(main), c.Engine.Words("{ENGINE}_URL"))
	c.Differences.Addf("The field _meta, in which PGSync keeps each document's keys, is gone.")
	for _, entry := range entries {
		database := databaseOf(entry)
		if sources[database] == nil {
			sources[database] = c.AddSource(database, &draft.Source{})
		}
		im := &importer{Config: c, file: file, db: sources[database].Database}
		if im.entry(entry, sources[database]); im.err != nil {
			return nil, im.err
		}
	}
	c.ToDo.Addf("waldex writes logical decoding messages, which reach PGSync's slot too. PGSync 7.3 skips them. " +
		"With an older one, upgrade or try it on a copy before both run on one database.")
	c.Review()
	return c, nil
}

func databaseOf(entry draft.Map) string { return cmp.Or(entry.Text("database"), entry.Text("index")) }

// asList takes a single value for a list of one.
func asList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

var variable = regexp.MustCompile(`\$\w+|\$\{\w+\}`)

// expand fills in environment variables, as PGSync does in an entry's own texts.
func expand(file draft.File, entry draft.Map) (_ draft.Map, err error) {
	for _, key := range []string{"database", "index", "routing", "pipeline"} {
		if text := entry.Text(key); text != "" {
			entry = entry.With(key, variable.ReplaceAllStringFunc(text, func(found string) string {
				value, set := os.LookupEnv(strings.Trim(found, "${}"))
				if !set && key == "database" {
					return found
				} else if !set {
					err = file.Errorf("%s needs %s, which is not set; set it as it is for PGSync", key, found)
				}
				return value
			}))
		}
	}
	return entry, err
}

func (im *importer) failf(format string, args ...any) {
	if im.err == nil {
		im.err = im.file.Errorf("index %s: "+format, append([]any{im.index.Name}, args...)...)
	}
}

// at starts a note about the field at a path, which is empty for the index.
func (im *importer) at(path string) string {
	return strings.TrimSuffix(im.index.Name+": "+strings.TrimSuffix(path, "."), ": ")
}

// withhold comments the index out, since it might show what PGSync hid.
func (im *importer) withhold(format string, args ...any) {
	reason := fmt.Sprintf(format, args...)
	im.index.Withhold(reason)
	im.Lost.Addf("%s, which is commented out: %s", im.at(""), reason)
}

// remark matches the keys that stand in for the comments that JSON lacks.
var remark = regexp.MustCompile(`(?i)^(//.*|#.*|[_$]*(comments?|description|notes?)|\$schema)$`)

// expect withholds the index for a key that is not known, and fails on one whose value has another form than its example.
func (im *importer) expect(path string, object, known draft.Map) {
	for _, entry := range object {
		switch example := known.Get(entry.Key); {
		case example == nil && remark.MatchString(entry.Key):
		case example == nil:
			im.withhold("The key %s, which waldex does not know, may hide columns or rows.", plan.Show(path+entry.Key))
		case entry.Value != nil && form(entry.Value) != example && example != anyForm:
			im.failf("%s%s must be %s", path, entry.Key, example)
		}
	}
}

const (
	aText, aList, anObject, anyForm = "a text", "a list", "an object", "anything"
)

func form(value any) string {
	switch value.(type) {
	case string:
		return aText
	case []any:
		return aList
	case draft.Map:
		return anObject
	}
	return ""
}

// keys pairs each of some names, parted by spaces, with the form that follows them.
func keys(namesAndForms ...string) draft.Map {
	var known draft.Map
	for pair := range slices.Chunk(namesAndForms, 2) {
		for name := range strings.FieldsSeq(pair[0]) {
			known = known.With(name, pair[1])
		}
	}
	return known
}

var entryKeys = keys("database index routing pipeline", aText, "nodes setting mapping mappings", anObject, "plugins", aList)

func (im *importer) entry(entry draft.Map, source *draft.Source) {
	name := cmp.Or(entry.Text("index"), entry.Text("database"))
	im.index = &draft.Index{Name: name, Source: source, HardDeletes: true, Settings: entry.Map("setting")}
	if !im.AddIndex(im.index) {
		im.Lost.Addf("The index name %s, which is taken or is not valid here. That index is %s.", plan.Show(name), im.index.Name)
	}
	if name == "" {
		im.failf(`"database" is required`)
	}
	im.expect("", entry, entryKeys)
	root := entry.Map("nodes")
	object := im.object("", root)
	if im.err != nil {
		return
	}
	object.Off = strings.TrimSpace(object.Off + " " + im.index.Off)
	im.index.Object = object
	im.transform(root)
	im.id(root)
	im.routing(entry.Text("routing"))
	im.mappings(entry)
	im.noteLists()
	if plugins := im.texts("plugins", entry.Get("plugins")); len(plugins) > 0 {
		im.withhold("The plugins %s may hide columns or rows. Say what they do with columns, computed and where.", draft.Names(plugins))
	}
	if pipeline := entry.Text("pipeline"); pipeline != "" {
		im.index.Settings = im.index.Settings.With("default_pipeline", pipeline)
		im.Differences.Addf("%s: the pipeline %s became the setting default_pipeline.", im.at(""), plan.Show(pipeline))
	}
}

func (im *importer) texts(what string, value any) []string {
	var texts []string
	for _, item := range asList(value) {
		text, _ := item.(string)
		if text == "" {
			im.failf("%s must be a list of names", what)
		}
		texts = append(texts, text)
	}
	return texts
}

// id orders the key's columns by name, as PGSync does.
func (im *importer) id(root draft.Map) {
	table := im.db.Find(im.index.Table)
	columns := im.texts("primary_key", root.Get("primary_key"))
	switch {
	case table != nil && len(table.PrimaryKey) > 0:
		// PGSync reads primary_key only for a table that has none.
		columns = slices.Sorted(slices.Values(draft.ColumnNames(table, table.PrimaryKey)))
	case table == nil && len(columns) == 0:
		im.Differences.Addf("%s: if the primary key of %s has several columns, the ids differ: PGSync orders them by name. "+
			"Import with --url, which sets id to match.", im.at(""), im.index.Table)
	case table == nil:
		slices.Sort(columns)
		im.Differences.Addf("%s: the ids are made of primary_key, which PGSync ignores if %s has a primary key of its own. "+
			"Import with --url to be sure.", im.at(""), im.index.Table)
	}
	fields, needsEscapes := draft.AllColumns(table), false
	for _, column := range columns {
		field, _ := fields.Get(column)
		needsEscapes = needsEscapes || !field.Is(plan.Integer)
		if field.Is(plan.Boolean, plan.Float, plan.Timestamp, plan.TimestampTZ) || field.Type != nil && slices.Contains([]string{"bpchar", "bytea", "interval"}, field.Type.Name) {
			im.Differences.Addf("%s: ids may differ: PGSync writes the key column %s (%s) as Python prints it, and waldex as Postgres does.",
				im.at(""), plan.Show(column), field.Type.Name)
		}
	}
	switch {
	case len(columns) == 1 && table != nil && len(table.PrimaryKey) == 1:
	case len(columns) > 1 && needsEscapes && !strings.ContainsAny(strings.Join(columns, ""), "{}"):
		// A list would escape | and \, which PGSync does not.
		im.index.IDTemplate = "{" + strings.Join(columns, "}|{") + "}"
	default:
		im.index.ID = columns
	}
}

// routing finds the column behind a field of the finished document.
func (im *importer) routing(name string) {
	if name == "" {
		return
	}
	if field, found := im.index.Get(name); found && field.Expression == "" {
		im.index.Routing = field.Column
		im.Lost.Addf("%s: the mapping that makes routing required. A GET without routing may now miss, where it failed.", im.at(""))
		return
	}
	im.Lost.Addf("%s: routing by %s, since waldex routes only by a column as it is. Documents are routed by id, "+
		"so searches that give a routing will miss them.", im.at(""), plan.Show(name))
}

func (im *importer) noteLists() {
	var lists []string
	im.index.Walk("", func(path string, embed *draft.Embed) {
		if embed.As == plan.AsList || embed.Through.Name != "" {
			lists = append(lists, path)
		}
	})
	if len(lists) > 0 {
		im.Differences.Addf("%s: %s: an empty list is [], where PGSync writes null, and rows are in primary key order, where PGSync keeps none.",
			im.at(""), draft.Names(lists))
	}
}
