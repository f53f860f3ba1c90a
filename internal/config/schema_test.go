package config

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// validator gives a function that holds a file to the schema.
func validator(t *testing.T) func(*Config) error {
	decode := func(text []byte) any { return must[any](t)(jsonschema.UnmarshalJSON(bytes.NewReader(text))) }
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("waldex.json", decode(must[[]byte](t)(json.Marshal(Schema())))); err != nil {
		t.Fatal(err)
	}
	compiled := must[*jsonschema.Schema](t)(compiler.Compile("waldex.json"))
	return func(c *Config) error { return compiled.Validate(decode(jsonOf(c.root))) }
}

func TestEveryExampleFitsTheSchema(t *testing.T) {
	validate := validator(t)
	for _, c := range append(examples(t), read(t, awkward)) {
		if err := validate(c); err != nil {
			t.Errorf("%s:%d: %v\nA key that takes more than a single value needs its place in shapes.", c.File, c.root.line, err)
		}
	}
}

func TestSchemaAndReaderRefuseTheSameMistakes(t *testing.T) {
	validate := validator(t)
	for right, wrong := range map[string]string{
		"opensearch:":                  "opensaerch:",
		"url: https":                   "uri: https",
		"    table: products\n":        "",
		"table: classes":               "table: [classes]",
		"[id, {url_key: slug}]":        "id",
		"where: status":                "deletes: soft\n    where: status",
		"{number_of_shards: 3}":        "3",
		"join: {shipper_id: id}":       "limit: 0",
		"sellers, columns: [name]}":    "sellers, columns: [name], embed: {a: {columns: [], embed: {b: {colums: []}}}}}",
		"settings: {number_of_shards:": "verify: {samples:",
	} {
		text := strings.Replace(clean, right, wrong, 1)
		_, refused := meaning(text)
		root := must[*value](t)(parseYAML("waldex.yaml", []byte(text)))
		if invalid := validate(&Config{root: root}); refused == nil || invalid == nil {
			t.Errorf("%q: the reader says %v, and the schema %v", wrong, refused, invalid)
		}
	}
}
