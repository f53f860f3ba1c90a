package assembler

import (
	"slices"

	"github.com/tidwall/gjson"
)

// appendSpread adds the keys of the spread members to the open object that out ends in.
func (sc *scope) appendSpread(out []byte) ([]byte, error) {
	written := map[string]bool{}
	for _, m := range slices.Backward(sc.shape.spread) {
		text, err := sc.value(m)
		if err != nil {
			return nil, err
		}
		object := gjson.ParseBytes(text)
		if object.Type == gjson.Null {
			continue
		} else if !object.IsObject() {
			return nil, reject("%s is no object, and so cannot be spread; correct the row, or spread a computed field that checks its type()", m.what)
		}
		for key, value := range object.ForEach {
			if written[key.Str] || sc.shape.Withholds(key.Str, sc.shape.fieldNames) {
				continue
			}
			if len(sc.shape.members)+len(written) > 0 {
				out = append(out, ',')
			}
			out, written[key.Str] = append(append(append(out, key.Raw...), ':'), value.Raw...), true
		}
	}
	return out, nil
}
