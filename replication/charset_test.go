package replication

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

func TestTextOfAnyEncodingIsReadAndSentBack(t *testing.T) {
	t.Parallel()
	pg := testenv.NewPostgres(t, testenv.PostgresOptions{})
	// Each has some text, and two codes that are no characters.
	for encoding, c := range map[string]struct{ text, first, second string }{
		"SQL_ASCII":    {"é😀", "f6", "fc"},
		"WIN1252":      {"€é", "81", "9d"},
		"WIN874":       {"ไทย", "db", "ff"},
		"EUC_JP":       {"日本ｱ丂①", "a9a1", "8fa1a1"},
		"EUC_JIS_2004": {"か゚か", "a4fc", "a4fd"},
		"EUC_KR":       {"한국", "ada1", "ada2"},
		"EUC_CN":       {"中文", "aaa1", "aaa2"},
		"EUC_TW":       {"中文乂", "aaa1", "8ea7fefe"},
	} {
		t.Run(encoding, func(t *testing.T) {
			db := databaseWith(t, pg, "ENCODING '"+encoding+"'")
			db.URL += "&client_encoding=UTF8"
			db.Exec(t, fmt.Sprintf(`CREATE TABLE "%[1]s" (word text PRIMARY KEY);
				INSERT INTO "%[1]s" SELECT '%[1]s' || convert_from(decode(code, 'hex'), getdatabaseencoding()) FROM unnest('{"",%s,%s}'::text[]) AS code`,
				c.text, c.first, c.second))
			source, err := New(Config{URL: db.URL})
			testenv.Must(t, err)
			defer source.Close()
			ctx, name := context.Background(), plan.TableName{Name: c.text}
			catalog, err := source.Catalog(ctx, plan.Request{Names: []plan.TableName{name}})
			testenv.Must(t, err)

			// Each chunk starts after a key that went to waldex and back.
			request := ChunkRequest{Table: catalog.Named[name], Columns: []model.ColumnNum{1}, Rows: 1, Bytes: 1 << 10}
			var words []string
			for range 4 {
				chunk, err := source.ReadChunk(ctx, request, func(values [][]byte) error {
					words = append(words, string(values[0]))
					return nil
				})
				testenv.Must(t, err)
				request.After = chunk.Last
			}
			if len(words) != 3 || len(slices.Compact(words)) != 3 || words[0] != c.text {
				t.Fatalf("the table was read as %+q", words)
			}
			for _, word := range words[1:] {
				if shown := string(model.ShowStandIns([]byte(word))); shown != c.text+"\uFFFD" {
					t.Errorf("%+q is shown as %+q", word, shown)
				}
			}

			const foreign = "SELECT 'ሀ' WHERE 1 = ANY($1)"
			catalog, err = source.Catalog(ctx, plan.Request{Queries: []string{foreign}})
			testenv.Must(t, err)
			if refusal := catalog.Queries[foreign].Error; strings.Contains(refusal, "no equivalent") == (encoding == sqlASCII) {
				t.Errorf("of a query with a foreign letter, the catalog says %q", refusal)
			}
		})
	}
}
