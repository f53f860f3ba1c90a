package migrate

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"waldex/testenv"
)

func TestPGSyncImportMakesPGSyncsDocumentsOrSaysHowNot(t *testing.T) {
	t.Parallel()
	db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
	testenv.Must(t, db.RunFile("testdata/library.sql"))
	config, notes := draft(t, db.URL, "import", "pgsync", "testdata/library.pgsync.json")
	aliases := map[string]string{}
	config, aliases["books"] = renamed(t, search, config, "books")
	config, aliases["publishers"] = renamed(t, search, config, "publishers")
	testenv.Must(t, run(t, config, db, search).CLI("verify").Err())

	// What is taken out of the comparison below is what the notes say.
	wantTexts(t, notes, "_meta", "books: parts, authors: an empty list is []", "publishers: topics, firsts: an empty list is []", "facts_rare holds")
	lists := map[string][]string{"books": {"parts", "authors"}, "publishers": {"topics", "firsts"}}
	recorded, err := os.ReadFile("testdata/library.pgsync-7.3.0.ndjson")
	testenv.Must(t, err)
	count := map[string]int{}
	for line := range bytes.Lines(recorded) {
		var theirs struct {
			Index, ID, Routing string
			Source             map[string]any
		}
		testenv.Must(t, json.Unmarshal(line, &theirs))
		var ours struct {
			Routing string         `json:"_routing"`
			Source  map[string]any `json:"_source"`
		}
		path := "/" + aliases[theirs.Index] + "/_doc/" + strings.ReplaceAll(theirs.ID, "|", "%7C")
		if theirs.Routing != "" {
			path += "?routing=" + theirs.Routing
		}
		testenv.Must(t, search.Call("GET", path, nil, &ours))
		if ours.Routing != theirs.Routing {
			t.Errorf("%s is routed by %q, want %q", theirs.ID, ours.Routing, theirs.Routing)
		}
		delete(theirs.Source, "_meta")
		delete(theirs.Source, "facts_>rare")
		delete(ours.Source, "facts_rare")
		for _, list := range lists[theirs.Index] {
			if theirs.Source[list] == nil {
				theirs.Source[list] = []any{}
			}
		}
		wantDocument(t, theirs.ID, ours.Source, theirs.Source)
		count[theirs.Index]++
	}
	for index, alias := range aliases {
		wantHits(t, search, alias, `{"match_all": {}}`, count[index])
	}
	for _, query := range []string{
		`{"term": {"binding.keyword": "cloth"}}`, `{"term": {"facts.lang": "no"}}`, `{"term": {"title": "Tides"}}`, `{"term": {"facts_rare": "true"}}`,
		`{"term": {"publisher.city": "Oslo"}}`, `{"nested": {"path": "authors", "query": {"match": {"authors.first": "first"}}}}`,
	} {
		wantHits(t, search, aliases["books"], query, 1)
	}
}

func TestPGSyncImportNamesWhatAJoinNeeds(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, `CREATE TABLE posts (id int PRIMARY KEY); CREATE TABLE tags (id int PRIMARY KEY);
		CREATE TABLE posts_tags (post_id int REFERENCES posts, tag_id int REFERENCES tags);
		CREATE TABLE votes (id int PRIMARY KEY, target_type text, target_id int)`)
	index := func(name, child, relationship string) string {
		return `{"database": "d", "index": "` + name + `", "nodes": {"table": "posts", "children": [
			{"table": "` + child + `", "relationship": {"type": "one_to_many", "variant": "object", ` + relationship + `}}]}}`
	}
	schema := write(t, "schema.json", []byte("["+index("tagged", "tags", `"through_tables": ["posts_tags"]`)+", "+
		index("voted", "votes", `"foreign_key": {"parent": ["id"], "child": ["target_id"]}`)+"]"))
	const identity = "ALTER TABLE public.posts_tags REPLICA IDENTITY FULL;"
	_, notes := draft(t, db.URL, "import", "pgsync", schema)
	wantTexts(t, notes, identity, `where: target_type == "Post"`)
	db.Exec(t, identity)
	if _, notes = draft(t, db.URL, "import", "pgsync", schema); strings.Count(notes, "will refuse") != 1 {
		t.Errorf("want only the polymorphic join refused, got:\n%s", notes)
	}
}

func write(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	testenv.Must(t, os.WriteFile(path, data, 0o600))
	return path
}

const (
	debeziumSource = `{"name": "shop", "config": {
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname": "db.example", "database.user": "cdc", "database.password": "hunter2", "database.dbname": "shop",
		"topic.prefix": "pg", "table.include.list": "public\\.(sellers|prices)",
		"column.exclude.list": "public.sellers.contact_email", "column.truncate.to.1.chars": "public.prices.region",
		"transforms": "unwrap", "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState"}}`
	debeziumSink = `# The search sink.
connector.class = io.aiven.kafka.connect.opensearch.OpensearchSinkConnector
connection.url = https://indexer:hunter2@search.example:9200
topics = pg.public.sellers, \
         pg.public.prices
transforms = key,rename,kind,route
transforms.key.type = org.apache.kafka.connect.transforms.ExtractField$Key
transforms.key.field = id
transforms.key.predicate = sellers
transforms.rename.type = org.apache.kafka.connect.transforms.ReplaceField$Value
transforms.rename.renames = name:shop
transforms.rename.predicate = sellers
transforms.kind.type = org.apache.kafka.connect.transforms.InsertField$Value
transforms.kind.static.field = kind
transforms.kind.static.value = caf\u00e9: "#1"
transforms.route.type = org.apache.kafka.connect.transforms.RegexRouter
transforms.route.regex = pg\\.public\\.(.*)
transforms.route.replacement = $1_search
predicates = sellers
predicates.sellers.type = org.apache.kafka.connect.transforms.predicates.TopicNameMatches
predicates.sellers.pattern = .*sellers
`
)

func TestDebeziumImportRunsWithAndWithoutTheCatalog(t *testing.T) {
	t.Parallel()
	db, search := testenv.Shop(t, 3), testenv.SharedOpenSearch(t)
	db.Exec(t, "DELETE FROM sellers WHERE id > 5; DELETE FROM prices WHERE region <> 'eu'")
	files := []string{"import", "debezium", write(t, "source.json", []byte(debeziumSource)), write(t, "sink.properties", []byte(debeziumSink))}
	// One node runs the indexes of both imports.
	var joined string
	var sellers, prices []string
	for _, url := range []string{"", db.URL} {
		config, notes := draft(t, url, files...)
		if strings.Contains(config+notes, "hunter2") {
			t.Errorf("the password is in:\n%s%s", config, notes)
		}
		if url != "" {
			wantTexts(t, notes, "sellers_search: rating: was a double or base64", "the input names shop")
		}
		config, alias := renamed(t, search, config, "sellers_search")
		sellers = append(sellers, alias)
		config, alias = renamed(t, search, config, "prices_search")
		prices = append(prices, alias)
		if joined != "" {
			_, config, _ = strings.Cut(config, "\nindexes:\n")
		}
		joined += config
	}
	node := run(t, joined, db, search)
	db.Exec(t, "DELETE FROM sellers WHERE id = 5")
	node.Wait(t)
	for i := range sellers {
		search.RequireEqual(t, sellers[i], db, `SELECT id::text, jsonb_build_object('id', id, 'shop', name, 'rating', rating, 'kind', 'café: "#1"') FROM sellers`)
		search.RequireEqual(t, prices[i], db, `SELECT product_id || '|' || region,
			jsonb_build_object('product_id', product_id, 'region', 'e', 'amount', amount, 'kind', 'café: "#1"') FROM prices`)
		if status, _, err := search.Request("GET", "/"+sellers[i]+"/_doc/5", nil); status != 404 {
			t.Errorf("a GET of a deleted row gives %d, %v", status, err)
		}
	}
}

func TestFilesReadTheSameAsWindowsSavesThem(t *testing.T) {
	t.Parallel()
	schema, err := os.ReadFile("testdata/library.pgsync.json")
	testenv.Must(t, err)
	asIs := func(text string) []byte { return []byte(text) }
	withBOM := func(text string) []byte { return []byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")) }
	asUTF16 := func(text string) (data []byte) {
		for _, unit := range utf16.Encode([]rune(string(withBOM(text)))) {
			data = append(data, byte(unit), byte(unit>>8))
		}
		return data
	}
	var first string
	for _, save := range []func(string) []byte{asIs, withBOM, asUTF16} {
		pgsync, pgsyncNotes := draft(t, "", "import", "pgsync", write(t, "schema.json", save(string(schema))))
		debezium, debeziumNotes := draft(t, "", "import", "debezium", write(t, "a", save(debeziumSource)), write(t, "b", save("name=sink\n"+debeziumSink)))
		if all := pgsync + pgsyncNotes + debezium + debeziumNotes; first == "" {
			first = all
		} else if all != first {
			t.Errorf("got:\n%s\nwant:\n%s", all, first)
		}
	}
}
