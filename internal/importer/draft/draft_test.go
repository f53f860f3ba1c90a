package draft

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"waldex/internal/config"
	"waldex/internal/expression"
	"waldex/internal/plan"
)

func TestAnyNameComesBackFromTheFile(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "B", "1", " ", "'", `"`, `\`, "#", ": ", "${", "$", "}", "{", "[", ",", "-", "*", "&", "!", "|", ">", "?",
		"null", "No", "in", "~", "<<", "\n", "\t", "\x1b", "é", "\u2028", "\ufeff", "😀", "%", "@", "`", "1e3", "."})
	names := rapid.Map(rapid.SliceOfN(pieces, 1, 4), func(parts []string) string { return strings.Join(parts, "") }).
		Filter(func(name string) bool { return strings.TrimSpace(name) != "" })
	rapid.Check(t, func(t *rapid.T) {
		name := names.Draw(t, "name")
		table := plan.TableName{Schema: name, Name: name}
		fields := Fields{List: []Field{{Name: name, Column: name}, {Name: name, Expression: Field{Column: name}.Value()}}}
		fields.terse = rapid.Bool().Draw(t, "terse")
		c := &Config{Heading: name}
		c.AddIndex(&Index{Name: name, Source: c.AddSource("", &Source{}), Settings: Map{{Key: name, Value: []any{name}}}, Object: Object{Table: table, Embeds: []*Embed{
			{Name: name, Join: Map{{Key: name, Value: name}}, Object: Object{Table: table, Fields: fields, columnNotes: Notes{name}}},
			{Name: "off", Object: Object{Table: table, Fields: fields, Off: name}},
		}}})
		file, err := config.Read("draft", strings.NewReader(c.YAML()))
		if err != nil {
			t.Fatalf("%v\n%s", err, c.YAML())
		}
		definitions, err := file.Definitions()
		if err != nil {
			t.Fatalf("%v\n%s", err, c.YAML())
		}
		index, embed := definitions[0], definitions[0].Embeds[0]
		var settings map[string][]string
		_ = json.Unmarshal(index.Settings, &settings)
		info, err := expression.Check(embed.Computed[0].Expression.Text, map[string]expression.Type{name: expression.Int})
		if err != nil || len(index.Embeds) != 1 || len(embed.Columns) != 1 || len(settings[name]) != 1 {
			t.Fatalf("%v\n%s", err, c.YAML())
		}
		for _, got := range []string{index.Table.Schema, embed.Table.Name, embed.Name, embed.Columns[0].Column.Text, embed.Computed[0].Name,
			embed.Join[0].From.Text, embed.Join[0].To.Text, settings[name][0], info.Names[0]} {
			if got != name {
				t.Fatalf("got %q from:\n%s", got, c.YAML())
			}
		}
	})
}

func TestAddressesLoseTheirPasswords(t *testing.T) {
	for given, want := range map[string]string{
		"postgres://app:hunter2@a:5432,b/shop?sslmode=require":   "postgres://app@a:5432,b/shop?sslmode=require",
		"postgresql://app:hun@ter/2@db/shop":                     "postgresql://app@db/shop",
		"postgres://db/shop?password=hunter2&sslpassword=hunter": "postgres://db/shop",
		"postgres://db:5432/shop?password=hun@ter2":              "",
		`host=db password='hunter \' port=2' dbname=shop`:        "host=db dbname=shop",
		"host=db dbname={x}":                                     "",
		"jdbc:postgresql://db/shop?password=hunter2":             "",
	} {
		if got := PostgresAddress(given); got != want {
			t.Errorf("%s gives %q, want %q", given, got, want)
		}
	}
	for given, want := range map[string]string{
		"https://me:hun@ter/2@search:9200/os": "https://search:9200/os me",
		"https://hunter2@search":              "https://search ",
		"http://search:9200?key=hunter2":      "http://search:9200 ",
		"http://search:9200?key=hun@ter2":     " ",
		"${file:/etc/x:url}":                  " ",
	} {
		if address, user := SearchAddress(given); address+" "+user != want {
			t.Errorf("%s gives %q and %q, want %q", given, address, user, want)
		}
	}
}

func TestPrivateGoesByWholeWords(t *testing.T) {
	for _, name := range strings.Fields("password_digest passwordHash userpassword APIKey refresh_token EMAIL2 otp_secret last_sign_in_ip phoneNumber ssn") {
		if Private(name) == "" {
			t.Errorf("%s is taken for public", name)
		}
	}
	for _, name := range strings.Fields("description shipping zip spinach hashtag secretary tokenizer keywords passenger headphones") {
		if what := Private(name); what != "" {
			t.Errorf("%s is taken for %s", name, what)
		}
	}
}
