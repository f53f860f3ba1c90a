package debezium

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"waldex/internal/importer/draft"
	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	baseSource = `name=src
connector.class=io.debezium.connector.postgresql.PostgresConnector
database.hostname=db.example
database.user=cdc
database.password=hunter2
database.dbname=shop
topic.prefix=pg
table.include.list=public.items
`
	baseSink = `name=dst
connector.class=io.confluent.connect.elasticsearch.ElasticsearchSinkConnector
connection.url=http://search.example:9200
topics.regex=.*
`
)

// transforms writes a chain. Each step is a class and its options, parted by " ; ".
func transforms(steps ...string) string {
	var aliases []string
	var text string
	for i, step := range steps {
		alias := string(rune('a' + i))
		aliases = append(aliases, alias)
		for option := range strings.SplitSeq("type=org.example."+step, " ; ") {
			text += "transforms." + alias + "." + option + "\n"
		}
	}
	return text + "transforms=" + strings.Join(aliases, ",") + "\n"
}

func imported(files ...string) string {
	var inputs []draft.File
	for _, file := range files {
		inputs = append(inputs, draft.File{Name: "f", Data: []byte(file)})
	}
	config, err := Import(inputs, nil, "")
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(strings.Fields(config.YAML()+strings.Join(slices.Concat(config.Lost, config.Differences, config.ToDo), "\n")), " ")
}

func expect(t *testing.T, name, got string, wanted ...string) {
	t.Helper()
	for _, want := range append(wanted, "!hunter", "!will refuse") {
		if unwanted, negated := strings.CutPrefix(want, "!"); strings.Contains(got, unwanted) == negated {
			t.Errorf("%s: want %q, got:\n%s", name, want, got)
		}
	}
}

// These are without a catalog. A wanted text that starts with ! must not be there.
func TestImport(t *testing.T) {
	const unwrap = "ExtractNewRecordState"
	for name, c := range map[string]struct {
		source, sink string
		want         []string
	}{
		"the least": {"", "", []string{"${DATABASE_URL:-postgres://cdc@db.example:5432/shop}", "elasticsearch: url: ${ELASTICSEARCH_URL:-http://search.example:9200}",
			"pg.public.items: table: items deletes: hard columns: all", "with the row under after", "add waldex to message.prefix.exclude.list", "!slot:"}},
		"an OpenSearch sink": {"", "connector.class=OpensearchSinkConnector", []string{"opensearch: url: ${OPENSEARCH_URL:-"}},
		"Amazon's service":   {"", "connection.url=https://shop.eu-west-1.es.amazonaws.com", []string{"opensearch: url: ${OPENSEARCH_URL:-"}},
		"secrets": {
			"producer.override.sasl.jaas.config=Login required \\\n  password=\"hunter2\";\nhunter2\";\ncolumn.mask.hash.SHA-256.with.salt.hunter2=public.items.ssn\nfuture.option=hunter2",
			"connection.url=https://me:hunter,2@a.example,https://me:hunter2@b.example\nconnection.password=hunter2",
			[]string{"never copied: database.password, producer.override.sasl.jaas.config", "the setting on line 11, future.option", "exclude: [ssn]",
				"-https://a.example}", "# username: me # password: ${ELASTICSEARCH_PASSWORD}", "set $ELASTICSEARCH_PASSWORD", "all but the first address"}},
		"a slot with our default name": {"slot.name=waldex_shop", "", []string{"slot: search_shop"}},
		"a config provider":            {"database.hostname=${file:/x:host}", "", []string{"url: ${DATABASE_URL} ", "src: the connection"}},
		"older names, capitals and a schema": {"topic.prefix=\ndatabase.server.name=old\ntable.include.list=\ntable.whitelist=^Sales\\\\.(Order|a|b)$", "",
			[]string{`old.sales.order: table: '"Sales"."Order"'`, "old.sales.a:", "old.sales.b:"}},
		"tables from topics": {"table.include.list=public.*\ntable.exclude.list=public.b", "topics.regex=\ntopics=pg.public.a,pg.public.b,joined",
			[]string{"table: a", "!table: b", "the topic joined", "Import with --url to find them"}},
		"included columns":         {"column.include.list=public.items.(id|title),public.other.*", "", []string{"columns: [id, title]"}},
		"all columns of the table": {"column.include.list=public.items.*", "", []string{"columns: all"}},
		"a pattern that may hide":  {"column.exclude.list=.*\\\\.password", "", []string{"# pg.public.items:", "Only the catalog", "!columns: all"}},
		"masks":                    {"column.mask.with.3.chars=public.items.pin", "", []string{`pin: 'repeat("*", 3)'`}},
		"a custom key":             {"message.key.columns=public.other:x;public.items:shop,sku", "", []string{"id: [shop, sku]"}},
		"a key as Java prints it": {"message.key.columns=public.items:a,b\nkey.converter=org.apache.kafka.connect.storage.StringConverter", "",
			[]string{"id: 'Struct{{a={a},b={b}}}'"}},
		"a key from a renamed field": {"", transforms(unwrap, "ReplaceField$Value ; renames=slug:url ; exclude=cost", "ValueToKey ; fields=url", "ExtractField$Key ; field=url"),
			[]string{"id: [slug]", "url: slug", "exclude: [cost, slug]", "!under after"}},
		"an ignored key": {"", "key.ignore=true", []string{"added one for each change"}},
		"fields": {"", transforms(unwrap+" ; add.fields=op ; delete.handling.mode=rewrite", "ReplaceField$Value ; whitelist=id,n,pin", "Cast$Value ; spec=n:int32",
			"MaskField$Value ; fields=pin ; replacement=x", "InsertField$Value ; topic.field=from! ; offset.field=at"),
			[]string{"columns: [id]", "'n': 'int(n)'", `pin: '"x"'`, `from: '"pg.public.items"'`, "the field at", "__deleted", "added fields op"}},
		"deletes that arrived": {"", "behavior.on.null.values=DELETE\n" + transforms(unwrap+" ; drop.tombstones=false"), []string{"!may have kept it"}},
		"deletes that did not": {"", "behavior.on.null.values=delete\n" + transforms(unwrap), []string{"may have kept it"}},
		"tables routed together": {"table.include.list=public.a,public.b\n" + transforms("ByLogicalTableRouter ; topic.regex=(.*)\\\\.public.* ; topic.replacement=$1_all"), "",
			[]string{"pg_all-a: table: a deletes: hard aliases: [pg_all]", "pg_all-b:"}},
		"a map of topics": {"", "topic.index.map=pg.public.items:things", []string{"things: table: items"}},
		"a filter by topic": {"table.include.list=public.a,public.b", transforms("Filter ; predicate=p ; negate=true") +
			"predicates=p\npredicates.p.type=x.TopicNameMatches\npredicates.p.pattern=.*a", []string{"table: a", "!table: b", "a Filter drops"}},
		"a provided list":             {"column.exclude.list=${env:HIDE}", "", []string{"error:", "column.exclude.list comes from a config provider"}},
		"a provided mask":             {"column.mask.with.3.chars=${env:HIDE}", "", []string{"error:", "comes from a config provider"}},
		"a list under both its names": {"column.exclude.list=a.b.c\ncolumn.blacklist=a.b.d", "", []string{"error:", "are one setting"}},
		"a broken escape":             {`x.y=hunter\u12`, "", []string{`error: f:9: \u needs four`}},
	} {
		expect(t, name, imported(baseSource+c.source, baseSink+c.sink), c.want...)
	}
}

// A wanted text is looked for among the lines that are not commented out, where "" stands for no index at all.
func TestNothingThatMayHaveBeenHiddenIsLive(t *testing.T) {
	const unwrap, drop = "ExtractNewRecordState", "ReplaceField$Value ; exclude=tax_id"
	const open = "columns: [id, title, born, place, tax-no]"
	db := draft.Database{{Visible: true, Stored: true, Database: "shop", Table: &plan.Table{Schema: "public", Name: "items",
		PrimaryKey: []model.ColumnNum{1}, Identity: []model.ColumnNum{1}, Columns: []plan.Column{
			{Num: 1, Name: "id", Type: &plan.Type{Name: "int4", Class: plan.Integer}},
			{Num: 2, Name: "title", Type: &plan.Type{Name: "text", Class: plan.Text}},
			{Num: 3, Name: "tax_id", Type: &plan.Type{Name: "int8", Class: plan.Integer}},
			{Num: 4, Name: "born", Type: &plan.Type{Name: "date", Class: plan.Date}},
			{Num: 5, Name: "place", Type: &plan.Type{Name: "point", Class: plan.Other}},
			{Num: 6, Name: "tax-no", Type: &plan.Type{Name: "text", Class: plan.Text}},
			{Num: 7, Name: "words", Type: &plan.Type{Name: "tsvector", Class: plan.Other}},
		}}}}
	for name, c := range map[string]struct {
		source, sink, want string
		offline            bool
	}{
		"the old name of unwrap":       {source: transforms("UnwrapFromEnvelope", drop), want: open},
		"harmless transforms":          {sink: transforms(unwrap+" ; add.headers=op", "InsertHeader ; header=a", "Flatten$Value", drop, "TimestampRouter"), want: open},
		"a flattened envelope":         {source: transforms("Flatten$Value", "ReplaceField$Value ; exclude=after.tax_id")},
		"a drop before any unwrap":     {sink: transforms(drop)},
		"a stranger before a drop":     {source: transforms("Unwrap"), sink: transforms(drop), offline: true},
		"a stranger on the key":        {sink: transforms(unwrap, "Hash$Key ; salt=hunter2")},
		"a script":                     {source: transforms("Filter ; condition=value.x == 'hunter2'")},
		"a predicate on headers":       {sink: transforms(unwrap, drop+" ; predicate=p") + "predicates.p.type=HasHeaderKey"},
		"a predicate on a dated topic": {sink: transforms(unwrap, "TimestampRouter", drop+" ; predicate=p") + "predicates.p.type=TopicNameMatches\npredicates.p.pattern=.*-20.*"},
		"a topic chosen by the row":    {source: transforms(unwrap + " ; route.by.field=title")},
		"a router with a script":       {source: transforms("ContentBasedRouter")},
		"an unknown option":            {source: transforms(unwrap + " ; drop.fields.header.name=h")},
		"a part of a column":           {sink: transforms(unwrap, "Flatten$Value", "ReplaceField$Value ; exclude=place.x")},
		"a converter":                  {source: "converters=blur"},
		"an encrypting converter":      {sink: "value.converter=com.example.Decrypt"},
		"a post processor":             {source: "post.processors=p\np.type=com.example.Blur"},
		"a naming strategy":            {source: "topic.naming.strategy=com.example.Names"},
		"a SELECT for the snapshot":    {source: "snapshot.select.statement.overrides=public.items"},
		"a hidden key as the id":       {source: "column.exclude.list=public.items.id", sink: "key.ignore=true"},
		"a masked key as the id":       {sink: transforms(unwrap, "MaskField$Value ; fields=id", "ValueToKey ; fields=id")},
		"a publication made by hand":   {source: "publication.autocreate.mode=disabled"},
		"a publication, unseen":        {source: "plugin.name=pgoutput", offline: true},
		"a look-ahead":                 {source: "column.include.list=public.items.(?!tax_).*", sink: "topics.regex=pg(?!.*audit).*", want: open},
		"a look-ahead, unseen":         {source: "column.include.list=public.items.(?!tax_).*", offline: true},
		"a class, unseen":              {source: "column.include.list=public.items.[^t].*", offline: true},
		"a column like an added field": {sink: transforms(unwrap+" ; add.fields=op", "ReplaceField$Value ; exclude=__op,__pin"), offline: true, want: "exclude: [__pin]"},
		"a mask on a number":           {source: "column.mask.with.3.chars=public.items.tax_id", want: open},
		"a cast to boolean":            {sink: transforms(unwrap, "Cast$Value ; spec=tax_id:boolean"), want: open},
		"a year of birth": {sink: transforms(unwrap, drop, "TimestampConverter$Value ; field=born ; target.type=string ; format=yyyy"),
			want: "columns: [id, title, place, tax-no]"},
		"a whole date": {sink: transforms(unwrap, drop, "TimestampConverter$Value ; field=born ; target.type=string ; format=yyyy-MM-dd"), want: open},
		"names for Avro": {source: "field.name.adjustment.mode=avro", sink: transforms(unwrap, "ReplaceField$Value ; exclude=tax_id,tax_no"),
			want: "columns: [id, title, born, place]"},
	} {
		catalog := db
		if c.offline {
			catalog = nil
		}
		config, err := Import([]draft.File{{Data: []byte(baseSource + c.source)}, {Data: []byte(baseSink + c.sink)}}, catalog, "")
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		text := config.YAML()
		if config.Empty() != (c.want == "") || !strings.Contains(text, cmp.Or(c.want, "#   where: 'false'")) {
			t.Errorf("%s: want %q, got:\n%s", name, c.want, text)
		}
		expect(t, name, text+strings.Join(slices.Concat(config.Lost, config.ToDo), " "))
	}
	expect(t, "an unknown sink", imported(baseSource, "connector.class=CamelSink\ntopics=pg.public.items"), "# pg.public.items:", "!columns: all")
}

func TestPatternsMatchAsInJava(t *testing.T) {
	// Each has a name that matches, and one that does not.
	for source, names := range map[string][2]string{
		`a(?!b).`: {"ac", "ab"}, `.*(?<!_secret)`: {"a", "a_secret"}, `\Qa.b\E.`: {"a.bc", "axbc"}, `a++b|x*+x`: {"aab", "xx"},
		`[a-z&&[^x]]+`: {"ab", "ax"}, `[a[0-9]]`: {"7", "7]"}, `[^a-c_]`: {"d", "_"}, `[\w-.]+`: {"a-.", "é"}, `[]a-]+`: {"]-a", "b"},
		`\p{Lower}\P{Digit}\p{L}`: {"aBé", "a1é"}, `(?<x>a)(b)\k<x>\2`: {"abab", "abba"}, `(?i)a\_\.{1,2}`: {"A_..", "a_x"}, `\d$`: {"1", "٣"},
	} {
		c := &connector{}
		p := c.pattern("key", source, "")
		if !p.matches(names[0]) || p.matches(names[1]) || c.err != nil {
			t.Errorf("%s must match %q and not %q: %v", source, names[0], names[1], c.err)
		}
	}
	for _, source := range []string{`(a`, `a)`, `[a`, `[a-`, `\h`, `a\`, `(?x)a`, `*`, `a{`, `[z-a]`, `(a+)+b`} {
		c := &connector{}
		if c.pattern("key", source, "").matches(strings.Repeat("a", 60)); c.err == nil {
			t.Errorf("%s is accepted", source)
		}
	}
	if got := (&connector{}).pattern("key", `(?<s>\w+)\.(\w+)`, "").replace("a.b", `$2_${s}\$$1`); got != "b_a$a" {
		t.Errorf("the replacement is %q", got)
	}
}

func TestFiles(t *testing.T) {
	const config = `{"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "database.hostname": "h", "database.port": 6432,
		"database.dbname": "d", "topic.prefix": "p", "table.include.list": "public.t"}`
	for _, file := range []string{config, `{"name": "n", "config": ` + config + `}`, `[` + config + `]`, `{"n": {"info": {"name": "n", "config": ` + config + `}}}`} {
		expect(t, file, imported(file), "postgres://h:6432/d", "p.public.t: table: t", "No sink was given")
	}
	expect(t, "two databases", imported(baseSource, config), "sources: d: url: ${DATABASE_URL_D:-postgres://h:6432/d}", "p.public.t: source: d")
	expect(t, "another connector", imported(baseSource, "connector.class=S3SinkConnector\nkey=hunter2"), "the whole connector")
	expect(t, "no source", imported(baseSink), "error: no file has a connector")
	expect(t, "no connector", imported("kind: KafkaConnector"), "error: f: there is no connector.class")
	expect(t, "an empty file", imported(" \n"), "error: f: this is empty")
	expect(t, "bad JSON", imported(`{"password": hunter2}`), "error: f:1: not valid JSON")
}

func TestPropertiesReadAsInJava(t *testing.T) {
	settings, err := readProperties(draft.File{Data: []byte("# no \\\n! nor\r a : 1\\\r\n   #2\nb\\ \\=c 3\\\\\nd\ne=\\ud83d\\ude00\\t\\.\xe9\nf==\\")})
	var got []string
	for _, s := range settings {
		got = append(got, s.key+"|"+s.value)
	}
	if want := []string{"a|1#2", `b =c|3\`, "d|", "e|😀\t.é", "f|="}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAGivenEngineWinsOverTheSink(t *testing.T) {
	config, err := Import([]draft.File{{Data: []byte(baseSource)}, {Data: []byte(baseSink)}}, nil, "opensearch")
	if err != nil || !strings.Contains(config.YAML(), "\nopensearch:\n  url: ${OPENSEARCH_URL:-") {
		t.Errorf("got %+v and %v", config, err)
	}
}
