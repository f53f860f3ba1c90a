package debezium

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

// transform is one entry of a connector's transforms.
type transform struct {
	*connector
	out    *draft.Config
	prefix string
	// class is the type without its package, such as ExtractField$Key.
	class string
}

func (t transform) option(names ...string) string    { return t.plain(t.keys(names)...) }
func (t transform) options(names ...string) []string { return t.list(t.keys(names)...) }

func (t transform) keys(names []string) []string {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = t.prefix + name
	}
	return keys
}

func (t transform) lose(format string, args ...any) {
	t.out.Lost.Addf("%s: %s (%s): %s", t.name, strings.TrimSuffix(t.prefix, "."), plan.Show(strings.ReplaceAll(t.class, "$", ".")), fmt.Sprintf(format, args...))
}

// stop is for a transform that may hide what waldex cannot tell.
func (t transform) stop(r *record, format string, args ...any) {
	t.skip(t.prefix)
	r.stop("%s: %s (%s) %s, and may hide columns or rows of %s. Say what it leaves with columns, computed and where.",
		t.name, plan.Show(strings.TrimSuffix(t.prefix, ".")), plan.Show(strings.ReplaceAll(t.class, "$", ".")), fmt.Sprintf(format, args...), r.table)
}

var harmlessOption = regexp.MustCompile(`^(negate|add\.(headers|fields\.prefix).*|replace\.null\.with\.default|static\.value|field\.syntax\.version|` +
	`key\.(enforce\.uniqueness|field\..*)|schema\.name\.adjustment\.mode|logical\.table\.cache\.size|operation\.header)$`)

func (t transform) stopAtUnreadOptions(r *record) {
	for _, s := range t.settings {
		option, ours := strings.CutPrefix(s.key, t.prefix)
		if ours && !t.asked[s.key] && s.value != "" && !harmlessOption.MatchString(option) {
			t.stop(r, "has the option %s, which waldex does not know", plan.Show(option))
		}
	}
}

// ignore is for a transform whose options cannot hide anything.
func (t transform) ignore() {
	for _, s := range t.settings {
		if strings.HasPrefix(s.key, t.prefix) {
			t.get(s.key)
		}
	}
}

func className(full string) string { return full[strings.LastIndex(full, ".")+1:] }

// transform sends a record through the connector's transforms.
func (c *connector) transform(out *draft.Config, r *record) {
	c.stopAtForeignCode(r)
	for _, alias := range c.list("transforms") {
		t := transform{connector: c, out: out, prefix: "transforms." + alias + "."}
		if t.class = className(t.option("type")); t.class == "" {
			c.failf("%stype is missing", t.prefix)
		}
		if r.topic != "" && t.applies(r) {
			doubts := len(r.doubts)
			t.apply(r)
			if len(r.doubts) == doubts {
				t.stopAtUnreadOptions(r)
			}
		}
	}
}

// applies judges the transform's predicate for a record that is no tombstone.
func (t transform) applies(r *record) bool {
	name := t.option("predicate")
	if name == "" {
		return true
	}
	t.get("predicates")
	prefix, negated := "predicates."+name+".", t.is(t.prefix+"negate", "true")
	switch className(t.plain(prefix + "type")) {
	case "TopicNameMatches":
		if r.dated {
			t.stop(r, "is chosen by a topic that has a time in it")
		}
		return t.pattern(prefix+"pattern", t.plain(prefix+"pattern"), "").matches(r.topic) != negated
	case "RecordIsTombstone":
		r.deletesLost = r.deletesLost || !negated && t.class == "Filter"
		return negated
	}
	t.skip(prefix)
	t.stop(r, "has the predicate %s, which depends on more than the topic", plan.Show(name))
	return false
}

func (t transform) apply(r *record) {
	switch t.class {
	case "RegexRouter":
		t.route(r, "regex", "replacement")
	case "ByLogicalTableRouter", "ToLogicalTopicRouter":
		t.route(r, "topic.regex", "topic.replacement")
	case "ExtractNewRecordState", "UnwrapFromEnvelope":
		t.unwrap(r)
	case "ValueToKey":
		r.key, r.bareKey = r.value.Clone(), false
		r.key.Keep(t.options("fields"))
	case "ExtractField$Key":
		t.extractKey(r)
	case "ReplaceField$Key":
		t.replace(r, &r.key)
	case "Cast$Key":
		t.option("spec") // An id is text whatever it is cast to.
	case "Filter":
		if t.option("condition") == "" {
			r.topic = ""
			return
		}
		t.stop(r, "runs a script")
	case "EventRouter":
		t.ignore()
		r.stop("%s is an outbox, whose rows are events and not documents. Index the tables that the events are about.", r.table)
	case "TimestampRouter", "MessageTimestampRouter":
		t.ignore()
		r.dated = true
		t.lose("waldex does not choose an index by time. Each table goes to one index.")
	case "ContentBasedRouter", "ExtractTopic$Key", "ExtractTopic$Value", "ExtractTopic$Header":
		t.stop(r, "chooses the topic by the row")
	case "InsertHeader", "DropHeaders", "SetSchemaMetadata$Key", "SetSchemaMetadata$Value", "PartitionRouting", "ExtractChangedRecordState":
		t.ignore() // They leave the key and the row as they are.
	case "TombstoneHandler":
		t.ignore()
		r.deletesLost = true
	case "TimezoneConverter":
		t.ignore()
		t.lose("times with a zone are now in UTC.")
	default:
		t.applyToValue(r)
	}
}

func (t transform) applyToValue(r *record) {
	switch {
	case t.class == "ExtractField$Value" && !r.bareValue && t.option("field") == "after":
		r.bareValue = true
	case t.class == "ReplaceField$Value" && r.bareValue:
		t.replace(r, &r.value)
	case t.class == "MaskField$Value" && r.bareValue:
		t.mask(r)
	case t.class == "InsertField$Value" && r.bareValue:
		t.insert(r)
	case t.class == "Cast$Value" && r.bareValue:
		t.cast(r)
	case t.class == "Flatten$Value" && r.bareValue:
		r.delimiter = cmp.Or(t.option("delimiter"), ".") // A row is flat already, but for a few types.
	case t.class == "TimestampConverter$Value" && r.bareValue:
		t.convertTime(r)
	default:
		t.stop(r, "is not understood here")
	}
}

// convertTime keeps a time only if the old field had all of it. A year of birth must not become a date.
func (t transform) convertTime(r *record) {
	t.ignore()
	name, target, format := t.option("field"), t.option("target.type"), t.option("format")
	field, _ := r.value.Get(name)
	hasDay := target == "Date" || target == "string" && strings.Contains(format, "yyyy") && strings.Contains(format, "MM") && strings.Contains(format, "dd")
	hasTime := target == "string" && strings.Contains(format, "mm") && strings.Contains(format, "ss")
	if target == "Timestamp" || target == "unix" || hasDay && (hasTime || field.Is(plan.Date)) {
		t.lose("%s is now ISO 8601 text if it is a time, and otherwise as it is in Postgres.", plan.Show(name))
		return
	}
	r.value.Drop(name)
	t.lose("it may keep only a part of %s, so that field is left out.", plan.Show(name))
}

// fieldNames reads a list of fields. After a Flatten one may be a part of a column, which cannot be hidden alone.
func (t transform) fieldNames(r *record, options ...string) []string {
	names := split(t.either(t.keys(options)...), ",")
	for _, name := range names {
		name, _, _ = strings.Cut(name, ":")
		isField := slices.ContainsFunc(r.value.List, func(f draft.Field) bool { return f.Name == name })
		if r.delimiter != "" && !isField && slices.ContainsFunc(r.value.List, func(f draft.Field) bool { return strings.HasPrefix(name, f.Name+r.delimiter) }) {
			t.stop(r, "names %s, a part of a column", plan.Show(name))
		}
	}
	return names
}

func (t transform) route(r *record, patternKey, replacementKey string) {
	topics := t.pattern(t.prefix+patternKey, t.option(patternKey), "")
	r.topic = topics.replace(r.topic, t.option(replacementKey))
}

func (t transform) unwrap(r *record) {
	r.bareValue = true
	mode, older := strings.ToLower(t.option("delete.tombstone.handling.mode")), strings.ToLower(t.option("delete.handling.mode"))
	keepsTombstones := t.is(t.prefix+"drop.tombstones", "false")
	if strings.HasPrefix(cmp.Or(mode, older), "rewrite") {
		t.lose("the field __deleted. A deleted row's document is removed.")
	}
	// With none of the three, it depends on Debezium's version.
	r.deletesLost = r.deletesLost || mode == "drop" || mode == "rewrite" || mode == "" && older != "none" && !keepsTombstones
	if fields := t.options("add.fields"); len(fields) > 0 {
		for _, field := range fields {
			name := strings.ReplaceAll(field[strings.Index(field, ":")+1:], ".", "_")
			r.added = append(slices.Clip(r.added), cmp.Or(t.option("add.fields.prefix"), "__")+name)
		}
		t.lose("the added fields %s. _waldex.source_version and _waldex.indexed_at may serve instead.", draft.Names(fields))
	}
	if field := t.option("route.by.field"); field != "" {
		t.stop(r, "chooses the topic by the field %s", plan.Show(field))
	}
}

func (t transform) extractKey(r *record) {
	name := t.option("field")
	if _, found := r.key.Get(name); !found {
		t.lose("the key of %s has no field %s, so the connector fails on it.", r.table, plan.Show(name))
		return
	}
	r.key.Keep([]string{name})
	r.bareKey = true
}

func (t transform) replace(r *record, fields *draft.Fields) {
	if included := t.fieldNames(r, "include", "whitelist"); len(included) > 0 {
		fields.Keep(included)
	}
	for _, name := range t.fieldNames(r, "exclude", "blacklist") {
		if name != "__deleted" && !slices.Contains(r.added, name) || !fields.Rest {
			fields.Drop(name)
		}
	}
	t.fieldNames(r, "renames")
	fields.Rename(t.pairs(t.prefix + "renames"))
}

func (t transform) mask(r *record) {
	replacement := t.option("replacement")
	for _, name := range t.fieldNames(r, "fields") {
		field, found := r.value.Get(name)
		masked := strconv.Quote(replacement)
		_, notNumber := strconv.ParseFloat(replacement, 64)
		switch {
		case !found:
			continue
		case field.Is(plan.Integer, plan.Numeric, plan.Float) && (replacement == "" || notNumber == nil):
			masked = cmp.Or(replacement, "0")
		case field.Is(plan.Boolean):
			masked = "false"
		case !field.Is(plan.Text):
			t.out.Differences.Addf("%s: the masked field %s is text, whatever its type was.", t.name, plan.Show(name))
		}
		// A constant, so that the column is never read.
		r.value.Set(draft.Field{Name: name, Column: field.Column, Expression: masked})
		t.out.Differences.Addf("%s: the field %s is masked also where it is NULL.", t.name, plan.Show(name))
	}
}

func (t transform) insert(r *record) {
	name := func(option string) string { return strings.TrimRight(t.option(option), "!?") }
	if field := name("static.field"); secretKey.MatchString(field) || strings.Contains(t.get(t.prefix+"static.value"), "://") && strings.Contains(t.get(t.prefix+"static.value"), "@") {
		t.get(t.prefix + "static.value")
		t.lose("the field %s, which looks like a secret.", plan.Show(field))
	} else if field != "" {
		r.value.Set(draft.Field{Name: field, Expression: strconv.Quote(t.option("static.value"))})
	}
	if field := name("topic.field"); field != "" {
		r.value.Set(draft.Field{Name: field, Expression: strconv.Quote(r.topic)})
	}
	for _, option := range []string{"offset.field", "partition.field", "timestamp.field"} {
		if field := name(option); field != "" {
			t.lose("the field %s, which came from Kafka.", plan.Show(field))
		}
	}
}

func (t transform) cast(r *record) {
	for _, spec := range t.pairs(t.prefix + "spec") {
		field, found := r.value.Get(spec.Key)
		function := strings.TrimRight(spec.Value.(string), "0123456789")
		switch {
		case !found:
		case !slices.Contains([]string{"int", "float", "string"}, function) || field.Type != nil && !field.Is(plan.Integer, plan.Numeric, plan.Float, plan.Text) && function != "string":
			if function == "boolean" && !field.Is(plan.Boolean) {
				r.value.Drop(spec.Key)
				t.lose("the cast of %s to a boolean, which hides its value. That field is left out.", plan.Show(spec.Key))
				continue
			}
			t.lose("the cast of %s, which stays as it is in Postgres.", plan.Show(spec.Key))
		default:
			field.Expression = function + "(" + field.Value() + ")"
			r.value.Set(field)
			if function == "string" && !field.Is(plan.Integer, plan.Text, plan.Boolean) {
				t.out.Differences.Addf("%s: %s is the text of the value as waldex has it, which may be spelled otherwise than Java's.", t.name, plan.Show(spec.Key))
			}
		}
	}
}
