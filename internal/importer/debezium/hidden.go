package debezium

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/plan"
)

// stop comments the record's indexes out, and leaves them no field, since any column may have been hidden.
func (r *record) stop(format string, args ...any) {
	r.withhold(format, args...)
	r.fieldsUnknown = true
}

// withhold comments the record's indexes out, with the fields that are known.
func (r *record) withhold(format string, args ...any) {
	r.doubts = append(slices.Clip(r.doubts), fmt.Sprintf(format, args...))
}

// followPublication leaves the record what Postgres sends to the connector.
func (s *source) followPublication(table *draft.Table, r *record) {
	plugin := s.get("plugin.name")
	if plugin == "decoderbufs" || strings.HasPrefix(plugin, "wal2json") {
		s.withholdPartitions(table, r)
		return
	}
	name := cmp.Or(s.get("publication.name"), "dbz_publication")
	mode := strings.ToLower(s.get("publication.autocreate.mode"))
	if table == nil {
		// The default plugin, decoderbufs, reads no publication.
		if plugin != "" || s.get("publication.name") != "" || mode != "" {
			r.withhold("Only the database can tell whether the publication %s hides columns or rows of %s. Import with --url.", plan.Show(name), r.table)
		}
		return
	}
	published, exists := table.Publications[name]
	switch {
	case !exists && (provided.MatchString(name) || !slices.Contains([]string{"", "all_tables", "filtered"}, mode)):
		r.withhold("The publication %s, which may hide columns or rows of %s, is not in this database. Import with the --url of the connector's.",
			plan.Show(name), r.table)
	case !exists:
		s.withholdPartitions(table, r)
	case published == nil && table.Partitioned:
		r.withhold(byPartition, r.table)
	case published == nil:
		r.withhold("%s is not in the publication %s, so the connector gets none of its changes.", r.table, plan.Show(name))
	default:
		s.keepPublished(name, table, r)
	}
}

const byPartition = "The connector reads each partition of %s as a table of its own, for which it may hide other columns and rows."

func (s *source) withholdPartitions(table *draft.Table, r *record) {
	if table != nil && table.Partitioned && !s.is("publish.via.partition.root", "true") {
		r.withhold(byPartition, r.table)
	}
}

func (s *source) keepPublished(name string, table *draft.Table, r *record) {
	published := table.Publications[name]
	if published.Columns != nil && len(published.Columns) < len(table.Columns) {
		r.value.Keep(published.Columns)
		if slices.ContainsFunc(r.key.List, func(f draft.Field) bool { return !slices.Contains(published.Columns, f.Column) }) {
			r.withhold("The ids would show a column of %s that the publication %s hides. Choose an id.", r.table, plan.Show(name))
		}
		s.out.Differences.Addf("%s: %s has only the columns that the publication %s has now.", s.name, r.table, plan.Show(name))
	}
	if published.RowFilter == "" {
		return
	}
	r.where, r.whereColumns = whereOf(published.RowFilter, table)
	if r.where == "" {
		r.withhold("The publication %s has only the rows of %s where %s. Say that with where.", plan.Show(name), r.table, plan.Show(published.RowFilter))
	}
}

// knownTypes are those of the class Other that Debezium sends in every version that has them.
var knownTypes = strings.Fields("uuid bytea interval time timetz bit varbit point geometry geography money xml inet cidr macaddr macaddr8 " +
	"ltree oid char int4range int8range numrange tsrange tstzrange daterange sparsevec")

// dropUnknownTypes leaves out the columns that Debezium does not send.
func (s *source) dropUnknownTypes(r *record) {
	if s.is("include.unknown.datatypes", "true") {
		return
	}
	for _, field := range slices.Clone(r.value.List) {
		if field.Type == nil {
			continue
		}
		kind := cmp.Or(field.Type.Element, field.Type)
		if kind.Class == plan.Composite || kind.Class == plan.Other && !slices.Contains(knownTypes, kind.Name) {
			r.value.Drop(field.Name)
			s.out.Lost.Addf("%s: %s.%s, since Debezium may leave out a column of the type %s.", s.name, r.table, plan.Show(field.Name), plan.Show(kind.Name))
		}
	}
}

var (
	notInAvro        = regexp.MustCompile(`[^A-Za-z0-9_]`)
	notInAvroUnicode = regexp.MustCompile(`^[0-9]|[^A-Za-z0-9]`)
)

// adjustNames gives the fields the names by which the transforms know them.
func (s *source) adjustNames(r *record) {
	mode := strings.ToLower(s.plain("field.name.adjustment.mode"))
	if mode == "" && (s.is("sanitize.field.names", "true") || className(s.get("value.converter")) == "AvroConverter") {
		mode = "avro"
	}
	if mode != "avro" && mode != "avro_unicode" {
		return
	}
	if r.value.Rest {
		r.stop("Only the catalog can tell which columns of %s get other names for Avro. Import with --url.", r.table)
	}
	for _, fields := range []*draft.Fields{&r.value, &r.key} {
		var names draft.Map
		for _, field := range fields.List {
			name := notInAvro.ReplaceAllString(field.Name, "_")
			if mode == "avro_unicode" {
				name = notInAvroUnicode.ReplaceAllStringFunc(field.Name, func(found string) string { return fmt.Sprintf("_u%04x", []rune(found)[0]) })
			} else if name[0] >= '0' && name[0] <= '9' {
				name = "_" + name
			}
			names = names.With(field.Name, name)
		}
		fields.Rename(names)
	}
}

var plainConverters = strings.Fields("JsonConverter AvroConverter ProtobufConverter JsonSchemaConverter StringConverter ByteArrayConverter " +
	"ExtJsonConverter AWSKafkaAvroConverter IntegerConverter LongConverter")

// stopAtForeignCode covers the settings, besides transforms, that hand the records to code that waldex does not know.
func (c *connector) stopAtForeignCode(r *record) {
	stop := func(key string) {
		r.stop("%s runs the code that %s names, which may hide columns or rows of %s.", c.name, plan.Show(key), r.table)
	}
	for _, key := range []string{"key.converter", "value.converter"} {
		if class := className(c.get(key)); class != "" && !slices.Contains(plainConverters, class) {
			stop(key)
		}
	}
	if c.get("converters") != "" {
		stop("converters")
	}
	for _, alias := range c.list("post.processors") {
		if className(c.get(alias+".type", "post.processors."+alias+".type")) != "ReselectColumnsPostProcessor" {
			stop("post.processors")
		}
	}
	if class := className(c.get("topic.naming.strategy")); class != "" && class != "SchemaTopicNamingStrategy" {
		stop("topic.naming.strategy")
	}
}

// followSnapshot covers a SELECT of the user's own, which is there to leave rows or columns out.
func (s *source) followSnapshot(table string, r *record) {
	const key = "snapshot.select.statement.overrides"
	for _, name := range s.list(key) {
		if strings.EqualFold(strings.ReplaceAll(name, `"`, ""), table) {
			r.withhold("%s reads %s with a SELECT of its own, in %s. Say what that leaves out with columns and where.", s.name, r.table, key)
		}
	}
	s.skip(key)
}

// checkID withholds a record whose id, now the primary key, would show what the old documents did not.
func (r *record) checkID() {
	table := r.source.draft.Database.Find(r.table)
	if table == nil {
		if !r.value.Whole() {
			r.withhold("The ids become the primary key of %s, and only the catalog can tell whether that was hidden. Import with --url.", r.table)
		}
		return
	}
	for _, column := range draft.ColumnNames(table, table.PrimaryKey) {
		if !slices.ContainsFunc(r.value.List, func(f draft.Field) bool { return f.Column == column && asItIs(f) }) {
			r.withhold("The ids would show the column %s of %s, which the pipeline hides. Choose an id.", plan.Show(column), r.table)
		}
	}
}

// asItIs reports whether the field is its column, or a cast of it.
func asItIs(field draft.Field) bool {
	return field.Expression == "" || strings.HasSuffix(field.Expression, "("+draft.Field{Column: field.Column}.Value()+")")
}

// checkWhere withholds a record whose where would read a computed field in place of a column.
func (r *record) checkWhere() {
	for _, field := range r.value.List {
		if field.Expression != "" && slices.Contains(r.whereColumns, field.Name) {
			r.withhold("The publication has only the rows of %s where %s, but %s is also a computed field. Rename one, and say that with where.",
				r.table, r.where, plan.Show(field.Name))
		}
	}
}
