package decoder

import (
	"encoding/json"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Answers gives a reader of the rows that an index's query returns for keys. It passes each on with
// the place of its key, as a JSON object or the reason why it is unusable. The object is valid only during answer.
func Answers(query *plan.Query, keys []model.AskedKey, answer func(place int, object []byte, unusable string) error) func(values [][]byte) error {
	columns := query.Keys()
	inOne := func(texts model.AskedKey) string {
		var key model.Key
		for i, text := range texts {
			key = key.AppendText(comparableKey(query.Columns[columns[i].Result-1].Type, text))
		}
		return string(key)
	}
	places := make(map[string]int, len(keys))
	for place, key := range keys {
		places[inOne(key)] = place
	}
	keyTuples, tuples := make([]*Tuples, len(columns)), NewTuples(query.Columns)
	for i, key := range columns {
		keyTuples[i], columns[i].Column.Num = NewTuples(query.Columns[key.Result-1:key.Result]), key.Result
	}
	returned := make(model.AskedKey, len(columns))
	return func(values [][]byte) error {
		for i, key := range columns {
			text, known := key.Column.Text(keyTuples[i].Row(values[key.Result-1 : key.Result]))
			if !known {
				return nil
			}
			returned[i] = text
		}
		place, asked := places[inOne(returned)]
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
