package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"waldex/internal/plan"
)

// mistake is a file in which » marks the line that the error must name.
type mistake struct{ text, message string }

const (
	aSource = "source: {url: 'host=db'}\n"
	aSearch = "opensearch: {url: 'http://search'}\n"
	anIndex = "indexes: {a: {table: a, columns: []}}\n"
	// secret stands for a password, which no message may have.
	secret = "hunter2"
)

func inSource(keys string) string   { return aSearch + anIndex + "source:\n" + indented(keys, "  ") }
func inSearch(keys string) string   { return aSource + anIndex + "opensearch:\n" + indented(keys, "  ") }
func beside(sections string) string { return aSource + aSearch + anIndex + sections }

func inIndex(keys string) string {
	return aSource + aSearch + "indexes:\n  a:\n    table: a\n" + indented(keys, "    ")
}

func inEmbed(keys string) string {
	return inIndex("columns: []\nembed:\n  e:\n    columns: []\n" + indented(keys, "    "))
}

func indented(lines, by string) string { return by + strings.ReplaceAll(lines, "\n", "\n"+by) }

func expectRefused(t *testing.T, mistakes []mistake) {
	t.Helper()
	for _, m := range mistakes {
		before, after, marked := strings.Cut(m.text, "»")
		place := "waldex.yaml:"
		if marked {
			place += fmt.Sprint(1+strings.Count(before, "\n"), ":")
		}
		for _, newline := range []string{"\n", "\r\n"} {
			_, err := meaning(strings.ReplaceAll(before+after, "\n", newline))
			if !errors.As(err, new(*plan.Error)) || !strings.HasPrefix(err.Error(), place) ||
				!strings.Contains(err.Error(), m.message) || strings.Contains(err.Error(), secret) {
				t.Errorf("%.400s\ngot  %v\nwant %s ... %s", m.text, err, place, m.message)
				break
			}
		}
	}
}

func TestMistakesInYAML(t *testing.T) {
	expectRefused(t, []mistake{
		{"# nothing\n", "the file is empty"},
		{"»- a\n", "is this the right file?"},
		{"source:\n»\turl: x\n", "indented with a tab"},
		{"source:\n  url: x\n»\tslot: y\n", "indented with a tab"},
		{inIndex("columns:\n»\t- id"), "indented with a tab"},
		{inIndex("columns: []\n»\twhere: x"), "indented with a tab"},
		{inIndex("columns: []\n»columns: all"), "columns is already given on line 6"},
		{inIndex("columns: [id, title\n»where: x"), "check the indentation and brackets"},
		{inIndex("columns: []\n»  where: x"), "check the indentation"},
		{inIndex("columns: []\n»where: !hidden"), "put the value in single quotes"},
		{inIndex("columns: []\n»where: a ? b : c"), "single quotes"},
		{inIndex("columns: []\n»where: any(tags, # == 1)"), `YAML ends an unquoted value at " #"`},
		{inIndex("columns: []\n»id: {a}_{b}"), "quotes"},
		{inIndex("columns: []\n»id: {a}"), "needs quotes"},
		{inIndex("»columns: *later"), "no anchor"},
		{inIndex("»<<: x"), "<< merges a mapping"},
		{"»source: {url: ${DATABASE_URL}}", "needs quotes around a value that has ${NAME}"},
		{beside("---\n»node: {}"), "remove the ---"},
		{inIndex("»columns:\u00a0all"), "no-break space"},
		{"source:\n»\u00a0\u00a0url: x", "no-break space"},
		{beside("»# caf\xe9"), "save the file as UTF-8"},
	})
}

func TestMistakesInKeysAndValues(t *testing.T) {
	t.Setenv("EMPTY", "")
	expectRefused(t, []mistake{
		{beside("»indices: {}"), "unknown key indices; did you mean indexes?"},
		{inIndex("»Columns: []"), "index a: unknown key Columns; did you mean columns?"},
		{inEmbed("»colour: red"), "index a: embed e: unknown key colour; choose from aggregate, as, columns,"},
		{inEmbed("through:\n»  tabel: x"), "did you mean table?"},
		{aSearch + anIndex, "source is required"},
		{aSource + anIndex, "opensearch is required"},
		{aSource + aSearch, "indexes is required"},
		{inSource("»url: ${UNSET}"), "needs the environment variable UNSET"},
		{inSource("»url: ${EMPTY}"), "because the environment variable EMPTY is"},
		{inSource("»url: ${A B}"), "write $${"},
		{inSource("»url:"), "give one or remove the key"},
		{inSource("url: host=db\n»slot: My-Slot"), "lower-case letters, digits and _"},
		{beside("sources:\n»  twin: {url: 'host=db'}"), "give each source its own slot"},
		{beside("sources:\n»  source: {url: 'host=b'}"), "choose another"},
		{inSearch("»url: search:9200"), "must look like https://host:9200"},
		{inSearch("url: http://s\n»username: me"), "needs password or password_file"},
		{inSearch("url: http://s\nusername: me\n»password_file: absent"), "cannot read password_file"},
		{inSearch("url: http://s\n»aws: {}"), "region is required"},
		{inSearch("url: http://s\n»tls: {cert: c.pem}"), "cert and key together"},
		{beside("node:\n»  http: 7301"), "must be host:port"},
		{beside("cluster:\n  members:\n»    a: a.example:7300"), "waldex certs"},
		{beside("cluster:\n  members:\n»    a: 0.0.0.0:7300"), "at which the other members reach it"},
		{beside("cluster:\n  members:\n    a: localhost:1\n»    b: localhost:1"), "the same address"},
		{aSource + aSearch + "indexes:\n»  Products: {table: a, columns: []}", "lower-case"},
		{aSource + aSearch + "indexes:\n  a: &a {table: a, columns: []}\n»  a_v2: *a", "a generation of the index a"},
		{aSource + aSearch + "indexes:\n»  a:\n    columns: []", "table is required"},
		{aSource + aSearch + "indexes:\n»  a:\n    table: a", "columns is required"},
		{inIndex("»columns: id, title"), "must be a list such as"},
		{inIndex("columns: []\n»source: sorce"), "did you mean source?"},
		{inIndex("columns: []\n»where: id > > 1"), "at column 6 of the expression"},
		{inIndex("columns: []\n»deletes: soft"), "must be hard or tombstone"},
		{inIndex("columns: []\n»purge_after: 2 days"), "such as 90m or 48h"},
		{inIndex("columns: []\ndeletes: hard\n»purge_after: 1h"), "remove one of them"},
		{inIndex("columns: []\n»watch: {b: {}}"), "use embed"},
		{inIndex("query: SELECT 1\n»columns: []"), "say it in the SQL"},
		{inIndex("columns: []\n»to: [green]"), "no target green; choose from opensearch"},
		{inIndex("columns: []\n»aliases: [a_v1]"), "choose another"},
		{inIndex("columns: []\n»tenant: {column: c, alias: fixed}"), `as in "a-{tenant}"`},
		{inIndex("columns: []\nvalidate:\n- query: {match_all: {}}\n»  min_hit: 1"), "did you mean min_hits?"},
		{inIndex("columns: []\nvalidate:\n»- min_hits: 1"), "needs a query, such as"},
		{inIndex("columns: []\n»verify: {every: 5}"), "such as 5m or 24h"},
		{inIndex("columns: []\n»verify: {sample: 1000000000}"), "use sweep"},
		{beside("targets:\n»  green: {}"), "needs either opensearch"},
		{beside("targets:\n  feed:\n»    webhook: {url: 'http://feed'}"), "needs a secret"},
		{inEmbed("»limit: 0"), "from 1 to"},
		{inEmbed("»flatten: yes"), "must be false or true"},
		{inEmbed("»join: seller_id"), "such as {parent_id: id}"},
		{inEmbed("»table: a.b.c"), "name or schema.name"},
	})
}

func TestNoMessageQuotesAPassword(t *testing.T) {
	mistakes := []mistake{
		{inSource("»url: postgres://me:" + secret + "@db:port/x"), "not a valid connection string"},
		{inSource("»url: postgres://me:" + secret + "%zz@db/x"), "percent-encoded"},
		{inSource("»url: host=db password=" + secret + " sslmode=maybe"), "sslmode"},
		{inSource("url: host=db\n»replica_url: host=db password='" + secret), "replica_url is not"},
		{inSource("»postgres://me:" + secret + "@db/x: y"), "unknown key"},
		{"»source: postgres://me:" + secret + "@db/x", "must be a mapping"},
		{inSearch("»url: https://me:" + secret + "/x@search"), "percent-encoded"},
		{inSearch("»url: https://me:" + secret + "@search\nusername: you"), "give them once"},
		{"»opensearch: {username: me, password: a," + secret + "}", "unknown key"},
		{"»notify: {secret: a," + secret + "}", "unknown key"},
		{beside("»notify: {url: 'hooks.example/" + secret + "'}"), "must look like https://host/path"},
	}
	for _, form := range []string{"*%s", "!%s", "@%s", "`%s", "|%s", ">%s", "[%s", "{%s", "{%s}", `"%s`, `'%s`, `"\%s"`, `"a"%s`, "%s: x", "${%s!}", "${%s"} {
		mistakes = append(mistakes, mistake{inSearch("url: http://s\nusername: me\n»password: " + fmt.Sprintf(form, secret)), ""})
	}
	expectRefused(t, mistakes)
}

func TestLimits(t *testing.T) {
	repeated := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i+1, i)
		}
		return text.String()
	}
	expectRefused(t, []mistake{
		{strings.Repeat("#", maxFileBytes+1), "1 MiB at most"},
		{"a: " + strings.Repeat("[", 5000), "nested more than 100 deep"},
		{strings.Repeat("- ", 5000), "nested more than 100 deep"},
		{repeated(maxKeys+1, "k%d: %d\n"), "more than 20000 keys"},
		{"a0: &a0 x\n" + repeated(40, "a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]\n"), "would pass 4 MiB"},
		{inIndex("»" + strings.Repeat("embed: {e: {columns: [], ", 17) + "limit: 1" + strings.Repeat("}}", 17) + "\ncolumns: []"), "use recurse"},
		{inIndex("columns: []\nembed:\n" + repeated(maxTables, "  e%d: {pluck: c%d}\n")), "up to 200 times"},
		{aSource + aSearch + "indexes:\n" + repeated(plan.MaxIndexes, "  i%d: {table: t%d, columns: []}\n") + "»  last: {table: t, columns: []}", "a cluster may have 1000"},
	})
}
