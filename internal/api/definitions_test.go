package api

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"waldex/internal/plan"
)

func TestDefinitionsKeepTheirPlacesAndRefuseAnUnknownKey(t *testing.T) {
	at := plan.Position{File: "waldex.yaml", Line: 7}
	sent, err := json.Marshal(Definitions{{Name: "products", HardDeletes: true, MappingsAt: at}})
	must(t, err)
	var received Definitions
	must(t, json.Unmarshal(sent, &received))
	if len(received) != 1 || !received[0].HardDeletes || received[0].MappingsAt != at {
		t.Errorf("received %+v", received)
	}
	newer := bytes.Replace(sent, []byte(`"hard_deletes"`), []byte(`"a_later_key"`), 1)
	if err := json.Unmarshal(newer, &received); err == nil || !strings.Contains(err.Error(), "a_later_key") {
		t.Errorf("a key of a later release gave %v", err)
	}
}

func TestDefinitionsHaveOneEncoding(t *testing.T) {
	at := func(line int) plan.Position { return plan.Position{File: "waldex.yaml", Line: line} }
	seller := &plan.Embed{Name: "seller", Selection: plan.Selection{
		At: at(4), Table: plan.TableRef{TableName: plan.TableName{Name: "sellers"}, At: at(5)}, Where: plan.Word{Text: "active", At: at(6)},
	}}
	definitions := Definitions{{Name: "products", MappingsAt: at(7), Selection: plan.Selection{
		At: at(1), Table: plan.TableRef{TableName: plan.TableName{Name: "products"}, At: at(2)}, Embeds: []*plan.Embed{seller},
	}}}
	const want = `{"json":[{"name":"products","table":{"name":"products"},"embeds":[{"name":"seller","table":{"name":"sellers"},"where":"active"}]}],` +
		`"file":"waldex.yaml","lines":{"0":1,"0/embeds/0":4,"0/embeds/0/table":5,"0/embeds/0/where":6,"0/mappings":7,"0/table":2}}`
	sent, err := json.Marshal(definitions)
	must(t, err)
	if string(sent) != want {
		t.Errorf("sent %s\nwant %s", sent, want)
	}
}

func TestDefinitionsOfTheFirstReleaseAreRefused(t *testing.T) {
	err := json.Unmarshal([]byte(`{"gob":"Df+BAgEC","json":[{"name":"products","table":{"name":"products"}}]}`), new(Definitions))
	if err == nil || !strings.Contains(err.Error(), "waldex 0.1.0") {
		t.Errorf("got %v", err)
	}
}

// A new field that JSON leaves out, or a second position without an `at` tag, fails here.
func TestEveryFieldOfADefinitionArrives(t *testing.T) {
	line := 0
	var fill func(value reflect.Value, depth int)
	fill = func(value reflect.Value, depth int) {
		if !value.CanSet() {
			return
		}
		switch target := value.Addr().Interface().(type) {
		case *plan.Position:
			line++
			*target = plan.Position{File: "waldex.yaml", Line: line}
			return
		case *json.RawMessage:
			*target = json.RawMessage(`{"a":1}`)
			return
		}
		switch kind := value.Kind(); {
		case kind == reflect.String:
			value.SetString("a")
		case kind == reflect.Bool:
			value.SetBool(true)
		case value.CanInt():
			value.SetInt(1)
		case kind == reflect.Pointer:
			value.Set(reflect.New(value.Type().Elem()))
			fill(value.Elem(), depth)
		case kind == reflect.Slice && depth > 0:
			value.Set(reflect.MakeSlice(value.Type(), 2, 2))
			fill(value.Index(0), depth-1)
			fill(value.Index(1), depth-1)
		case kind == reflect.Map && depth > 0:
			key, item := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
			fill(key, depth-1)
			fill(item, depth-1)
			value.Set(reflect.MakeMap(value.Type()))
			value.SetMapIndex(key, item)
		case kind == reflect.Struct:
			for _, inner := range value.Fields() {
				fill(inner, depth)
			}
		}
	}
	var definitions, received Definitions
	fill(reflect.ValueOf(&definitions).Elem(), 3)
	sent, err := json.Marshal(definitions)
	must(t, err)
	must(t, json.Unmarshal(sent, &received))
	if !reflect.DeepEqual(received, definitions) {
		t.Errorf("something was lost on the way; a second plan.Position in a struct needs a tag such as `at:\"mappings\"`. Sent: %s", sent)
	}
}
