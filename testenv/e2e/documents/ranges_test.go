package documents

import (
	"fmt"
	"testing"

	"waldex/testenv"
)

func TestRangesAreFoundAsInPostgres(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	db.Exec(t, `CREATE TABLE spans (id serial PRIMARY KEY, days daterange, times tstzrange, amounts numrange);
		INSERT INTO spans (days) VALUES ('[2020-01-01,9999-12-31]'), ('[0044-03-15 BC,2020-01-01]'), ('[12000-01-01,)'), ('(,0044-03-15 BC)');
		INSERT INTO spans (times) VALUES ('[2020-01-01,2020-01-01 00:00:00.000001)'), ('(2020-01-02,2020-01-02 00:00:00.001)'),
			('[2019-12-31,2020-01-01)'), ('[0044-03-15 BC,12000-01-01)');
		INSERT INTO spans (amounts) VALUES ('[1,NaN)'), ('[NaN,NaN]'), ('(,1)')`)
	s := newSite(t, db, connections+`
indexes:
  ~spans:
    table: spans
    columns: [days, times, amounts]
    mappings: {properties: {days: {type: date_range}, times: {type: date_range}, amounts: {type: double_range}}}
`, nil)
	s.start(t)
	expect(t, s.CLI("verify"), 0, "11 documents")
	for _, probe := range [][2]string{
		{"days", "1000-01-01"}, {"days", "2020-01-01"}, {"days", "9999-12-31"}, {"times", "2020-01-01T00:00:00Z"}, {"amounts", "1"},
	} {
		want := testenv.Value[int](t, db, fmt.Sprintf("SELECT count(*) FROM spans WHERE %s && '[%s,%[2]s]'", probe[0], probe[1]))
		s.expectHits(t, "spans", fmt.Sprintf(`{"term": {%q: %q}}`, probe[0], probe[1]), want)
	}
}
