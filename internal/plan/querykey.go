package plan

import (
	"fmt"
	"strings"

	"waldex/internal/model"
)

// QueryKey is a column of the root table's primary key, and the column of the result that returns it.
type QueryKey struct {
	Column TextColumn      `json:"column"`
	Result model.ColumnNum `json:"result"`
}

// Keys has one for each parameter: $1, $2 and so on.
func (q *Query) Keys() []QueryKey {
	return append([]QueryKey{{Column: q.Key, Result: q.KeyColumn}}, q.MoreKeys...)
}

// KeyOf gives what the query is asked for a root row.
func (q *Query) KeyOf(row model.Row) model.AskedKey {
	var texts model.AskedKey
	for _, key := range q.Keys() {
		text, _ := key.Column.Text(row)
		texts = append(texts, text)
	}
	return texts
}

// queryKeys finds the primary key among a query's parameters and results.
func (s *site) queryKeys(result QueryResult) (keys []QueryKey, err error) {
	at, primaryKey := s.def.Query.At, s.table.primaryKey()
	if result.Arrays != len(primaryKey) {
		return nil, s.errorf(at, "query: %s", s.table.parameterAdvice())
	}
	for _, num := range primaryKey {
		key := s.table.Column(num)
		if err := s.useScalar(at, key, "the key of "+s.table.String()); err != nil {
			return nil, err
		}
		returned := columnNamed(result.Columns, key.Name)
		switch {
		case returned == nil:
			return nil, s.errorf(at, "query must return the primary key under its own name; add a column named %s", Show(key.Name))
		case returned.Type.Class != key.Type.Class || returned.Type.KeyKind() != key.Type.KeyKind():
			return nil, s.errorf(at, "query returns %s, but the primary key is %s; return it without a cast", returned.described(), key.described())
		}
		keys = append(keys, QueryKey{Column: key.asText(), Result: returned.Num})
	}
	// With two columns the wrong way round, the query would find no row, and say nothing.
	for place, key := range keys {
		for other := range keys {
			if other != place && result.Reads.filtersBy(other, key.Result) && !result.Reads.filtersBy(place, key.Result) {
				return nil, s.errorf(at, "query compares %s with $%d, but %s", Show(s.table.Column(key.Column.Num).Name), other+1, s.table.parameterAdvice())
			}
		}
	}
	return keys, nil
}

func (t *Table) parameterAdvice() string {
	if len(t.primaryKey()) == 1 {
		return "it must have one parameter, the array of keys, as in WHERE id = ANY($1)"
	}
	var terms []string
	for i, num := range t.primaryKey() {
		terms = append(terms, fmt.Sprintf("%s = ANY($%d)", sqlIdentifier(t.Column(num).Name), i+1))
	}
	return fmt.Sprintf("it must take one array for each column of the primary key of %s, in the key's order:\n    WHERE %s", t, strings.Join(terms, " AND "))
}

func sqlIdentifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
