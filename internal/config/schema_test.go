package config

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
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

// place is a key with its value in an example.
type place struct {
	file    *Config
	section *value
	field
}

// refusal is the reader's, of the file as it is now.
func (p place) refusal() error {
	top := p.file.top()
	if top.checkKeys(fileKeys()); top.err != nil {
		return top.err
	}
	_, err := p.file.meaning()
	return err
}

// places gives a few for each key of each section.
func places(t *testing.T) map[string][]place {
	found := map[string][]place{}
	var walk func(c *Config, f field, k *keys, section string)
	walk = func(c *Config, f field, k *keys, section string) {
		for _, item := range f.items() {
			if k == nil || !item.is(mapping) {
				continue
			}
			for _, child := range item.entries() {
				if k.each != nil {
					walk(c, child, k.each, k.noun)
					continue
				}
				name := section + "." + child.name
				if len(found[name]) < 3 {
					found[name] = append(found[name], place{c, item.value, child})
				}
				walk(c, child, k.fixed[child.name], name)
			}
		}
	}
	for _, c := range append([]*Config{read(t, awkward)}, examples(t)...) {
		walk(c, c.top(), fileKeys(), "")
	}
	return found
}

var (
	choices = regexp.MustCompile(`must be (\w+(?: or \w+)+)$`)
	// requiredAtTimes are keys that others can stand in for, or that a file with only some sections lacks.
	requiredAtTimes = []string{
		".source", ".opensearch", ".indexes", "index.columns", "embed.columns", ".elasticsearch.url", "target.elasticsearch.url",
	}
)

// The schema has the reader's keys, but says by itself what each takes. So this gives each key
// values of every form, and leaves it out, to see that the two agree.
func TestSchemaAndReaderAgreeOnEveryKey(t *testing.T) {
	validate := validator(t)
	for name, all := range places(t) {
		// readable and valid have the forms of which the reader and the schema took some value.
		readable, valid := map[kind]bool{}, map[kind]bool{}
		for _, p := range all {
			right := *p.value
			try := func(v *value) (refused, invalid error) {
				*p.value = *v
				defer func() { *p.value = right }()
				refused = p.refusal()
				invalid = validate(p.file)
				if refused == nil && invalid != nil {
					t.Errorf("%s: the reader takes %s, and the schema does not", name, jsonOf(v))
				}
				form := v.kind
				if form == literal {
					form = text
				}
				readable[form], valid[form] = readable[form] || refused == nil, valid[form] || invalid == nil
				return refused, invalid
			}
			for _, v := range append(slices.Clone(right.items), &right, &value{kind: list, items: []*value{&right}}, holding("a", &right)) {
				_, _ = try(v)
			}
			for _, written := range []string{"null", "[]", "{}", "0", "7", "true", "all", "[a]", "{a: b}", "{table: a}", "word"} {
				refused, invalid := try(must[*value](t)(parseYAML("", []byte("key: "+written))).entries[0].value)
				if refused == nil || written != "word" {
					continue
				}
				words := choices.FindStringSubmatch(refused.Error())
				if invalid == nil && (words != nil || strings.Contains(refused.Error(), "whole number")) {
					t.Errorf("%s: the schema takes any word, and the reader says %v", name, refused)
				}
				if words != nil {
					for word := range strings.SplitSeq(words[1], " or ") {
						_, _ = try(scalar(word))
					}
				}
			}

			entries := p.section.entries
			p.section.entries = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.key == p.name })
			refused := p.refusal()
			invalid := validate(p.file)
			p.section.entries = entries
			required := refused != nil && strings.Contains(refused.Error(), ": "+p.name+" is required")
			if refused == nil && invalid != nil || required && invalid == nil && !slices.Contains(requiredAtTimes, name) {
				t.Errorf("without %s, the reader says %v, and the schema %v", name, refused, invalid)
			}
		}
		for form, noun := range map[kind]string{text: "single value", list: "list", mapping: "mapping"} {
			if valid[form] && !readable[form] {
				t.Errorf("%s: the schema takes a %s, and the reader took none", name, noun)
			}
		}
	}
}
