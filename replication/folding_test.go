package replication

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

// databaseWith makes a database with the given options of CREATE DATABASE.
func databaseWith(t *testing.T, pg *testenv.Postgres, options string) *testenv.DB {
	t.Helper()
	name := testenv.UniqueName("test")
	pg.Open("postgres").Exec(t, "CREATE DATABASE "+name+" TEMPLATE template0 "+options)
	return pg.Open(name)
}

func TestCitextFoldsAsItsDatabaseDoes(t *testing.T) {
	t.Parallel()
	pg := testenv.NewPostgres(t, testenv.PostgresOptions{Locales: []string{"tr_TR.UTF-8", "tr_TR.ISO-8859-9"}})
	everything := model.Between(' ', unicode.MaxRune)
	turkish := append(model.Between(' ', 0x7F), []rune("ÅåÇçĞğİıŞş")...)
	greek := append(model.Between(' ', 0x7F), []rune("ΆΑΣΩάαςσω\u00ad")...)
	for _, c := range []struct {
		since    int
		options  string
		alphabet []rune
	}{
		{14, "LOCALE 'C'", everything},
		{14, "LOCALE 'C.utf8'", everything},
		{14, "LOCALE 'tr_TR.UTF-8'", everything},
		{14, "LOCALE 'tr_TR.ISO-8859-9' ENCODING 'LATIN5'", turkish},
		{14, "LOCALE 'C' ENCODING 'LATIN5'", turkish},
		{15, "LOCALE_PROVIDER icu ICU_LOCALE 'el' ENCODING 'ISO_8859_7'", greek},
		{14, "LOCALE 'C' ENCODING 'SQL_ASCII'", everything},
		{15, "LOCALE_PROVIDER icu ICU_LOCALE 'en-US'", everything},
		{15, "LOCALE_PROVIDER icu ICU_LOCALE 'tr'", everything},
		{15, "LOCALE_PROVIDER icu ICU_LOCALE 'lt'", everything},
		{17, "LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'", everything},
		{18, "LOCALE_PROVIDER builtin BUILTIN_LOCALE 'PG_UNICODE_FAST'", everything},
	} {
		if pg.Major >= c.since {
			t.Run(c.options, func(t *testing.T) { checkFolding(t, databaseWith(t, pg, c.options), c.alphabet) })
		}
	}
}

func checkFolding(t *testing.T, db *testenv.DB, alphabet []rune) {
	db.Exec(t, "CREATE EXTENSION citext; CREATE TABLE people (name citext PRIMARY KEY)")
	source, err := New(Config{URL: db.URL})
	testenv.Must(t, err)
	defer source.Close()
	name := plan.TableName{Name: "people"}
	catalog, err := source.Catalog(context.Background(), plan.Request{Names: []plan.TableName{name}})
	testenv.Must(t, err)
	learnt := catalog.Named[name].Key()
	stored, err := json.Marshal(learnt)
	testenv.Must(t, err)
	var key plan.Lookup
	testenv.Must(t, json.Unmarshal(stored, &key))
	if !key.Equal(&learnt) || len(stored) > 8<<10 {
		t.Errorf("the key takes %d bytes; it is the same after the log: %v", len(stored), key.Equal(&learnt))
	}

	var texts []string
	for i := 0; i < len(alphabet); i += 64 {
		texts = append(texts, string(alphabet[i:min(i+64, len(alphabet))]))
	}
	var awkward []rune
	for _, char := range "AaIiİıJĮÌΣΣΣσς'. 0ʰ\u00ad\u0300\u0307\u0307\u0323\u0345\U000E0101" {
		if slices.Contains(alphabet, char) {
			awkward = append(awkward, char)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		word := make([]rune, 1+random.IntN(5))
		for i := range word {
			word[i] = awkward[random.IntN(len(awkward))]
		}
		texts = append(texts, string(word))
	}
	utf8 := *db
	utf8.URL += "&client_encoding=UTF8"
	for i, want := range testenv.Column[string](t, &utf8, "SELECT lower(unnest($1::text[]))", texts) {
		if got := key.Columns[0].Folding.Fold(texts[i]); got != want {
			t.Fatalf("%+q folds to %+q, and in Postgres to %+q", texts[i], got, want)
		}
	}
}
