package decoder

import (
	"encoding/json"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Answers gives a reader of the rows that an index's query returns for keys. It passes each on with
// the place of its key, as a JSON object or the reason why it is unusable. The object is valid only during answer.
func Answers(query *plan.Query, keys []string, answer func(place int, object []byte, unusable string) error) func(values [][]byte) error {
	at := int(query.KeyColumn) - 1
	keyType, keyColumn := query.Columns[at].Type, query.Key
	keyColumn.Num = query.KeyColumn
	places := make(map[string]int, len(keys))
	for place, key := range keys {
		places[comparableKey(keyType, key)] = place
	}
	keyTuples, tuples := NewTuples(query.Columns[at:at+1]), NewTuples(query.Columns)
	return func(values [][]byte) error {
		key, _ := keyColumn.Text(keyTuples.Row(values[at : at+1]))
		place, asked := places[comparableKey(keyType, key)]
		if !asked {
			return nil
		}
		object, unusable := tuples.Object(values)
		if unusable == "" {
			object = query.WithRanges(object)
		}
		return answer(place, object, unusable)
	}
}

// comparableKey is the same for keys that Postgres holds equal. A query may take
// its key from another table, which has foo for the citext Foo, or 1.00 for 1.0.
func comparableKey(t *plan.Type, text string) string {
	switch kind := t.KeyKind(); {
	case kind == model.FoldedKey:
		return t.Folding.Fold(text)
	case kind == model.NumberKey && json.Valid([]byte(text)):
		return string(model.Key(nil).Append(kind, model.Value(text)))
	}
	return text
}
