package replication

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

// A new leader has its plans from the log, and marks may be waiting.
func TestQueryHasTheCurrencyBeforeTheCatalogIsRead(t *testing.T) {
	t.Parallel()
	pg := testenv.NewPostgres(t, testenv.PostgresOptions{Locales: []string{"ja_JP.UTF-8"}})
	db := pg.Open("postgres")
	db.Exec(t, "CREATE TABLE items AS SELECT 1 AS id, 15::money AS price")
	db.Exec(t, "ALTER DATABASE postgres SET lc_monetary = 'ja_JP.UTF-8'")
	source, err := New(Config{URL: db.URL})
	testenv.Must(t, err)
	defer source.Close()
	query := &plan.Query{
		SQL: "SELECT id, price::numeric FROM items WHERE id = ANY($1)", KeyColumn: 1,
		Columns: []plan.Column{{Name: "id", Type: &plan.Type{OID: pgtype.Int4OID}}, {Name: "price", Type: &plan.Type{OID: pgtype.NumericOID}}},
	}
	var price string
	visit := func(values [][]byte) error {
		price = string(values[1])
		return nil
	}
	testenv.Must(t, source.Ask(t.Context(), Asking{Query: query, Keys: []model.AskedKey{{"1"}}, Attempt: func(int, int) func([][]byte) error { return visit }}))
	if price != "1500" {
		t.Errorf("1500 yen are %s", price)
	}
}
