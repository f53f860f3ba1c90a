package model

import (
	"encoding/json"
	"testing"
)

func TestInFormatLeavesOutLaterFieldsAtAnyDepthOfACopy(t *testing.T) {
	type leaf struct {
		Old int
		New int `json:",omitempty" format:"2"`
	}
	type tree struct {
		Pointer *leaf
		Map     map[string]*leaf
		Slice   [][1]leaf
		Any     any
	}
	shared := &leaf{1, 2}
	value := &tree{shared, map[string]*leaf{"a": shared}, [][1]leaf{{{3, 4}}}, &leaf{5, 6}}
	text := func(value *tree) string {
		data, _ := json.Marshal(value)
		return string(data)
	}
	whole, first := text(value), InFormat(1, value)
	if got, want := text(first), `{"Pointer":{"Old":1},"Map":{"a":{"Old":1}},"Slice":[[{"Old":3}]],"Any":{"Old":5}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if first.Pointer != first.Map["a"] {
		t.Error("one pointer became two")
	}
	if text(value) != whole || text(InFormat(2, value)) != whole {
		t.Errorf("the original is now %s, and format 2 has %s", text(value), text(InFormat(2, value)))
	}
}
