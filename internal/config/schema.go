package config

import (
	"maps"
	"slices"
	"strings"
)

type schema = map[string]any

// Schema gives the file's JSON Schema. Its keys are the reader's own.
func Schema() any {
	w := schemaWriter{defs: schema{}, named: map[*keys]bool{}}
	root := w.fixed(fileKeys())
	root["$schema"], root["title"], root["type"] = "http://json-schema.org/draft-07/schema#", "waldex config", "object"
	root["definitions"] = w.defs
	return root
}

type schemaWriter struct {
	defs schema
	// named has the sections that are in defs, where one that nests in itself can refer to it.
	named map[*keys]bool
}

// anyOf accepts a value that one of the schemas does.
func anyOf(choices ...schema) schema { return schema{"anyOf": choices} }

func listOf(item schema) schema { return schema{"type": "array", "items": item} }

func mapOf(item schema) schema {
	return schema{"type": []string{"object", "null"}, "additionalProperties": item}
}

func oneOfWords(words ...any) schema { return anyOf(schema{"enum": words}, expanded) }

func wholeFrom(least int) schema {
	return anyOf(schema{"type": "integer", "minimum": least}, schema{"type": "string", "pattern": `^[0-9]+$|\$\{`})
}

var (
	// single includes numbers and booleans, which the reader takes as text.
	single   = schema{"type": []string{"string", "number", "boolean"}}
	expanded = schema{"type": "string", "pattern": `\$\{`}
	several  = anyOf(single, listOf(single))
	yesOrNo  = oneOfWords(true, false, "true", "false")
)

// shapes says what the keys take that hold no section. One that is in none of these takes a single value.
// TestSchemaAndReaderAgreeOnEveryKey holds this and requiredKeys to the reader.
var shapes = map[string]schema{
	"id to urgent aliases exclude spread order_by except": several,
	"computed join recurse members":                       mapOf(single),
	"settings mappings":                                   {"type": []string{"object", "null"}},
	"columns":                                             anyOf(listOf(anyOf(single, mapOf(single))), oneOfWords("all")),
	"deletes":                                             oneOfWords("hard", "tombstone"),
	"as":                                                  oneOfWords("list", "object"),
	"flatten repair":                                      yesOrNo,
	"limit sample min_hits dimensions size requests_per_minute": wholeFrom(1),
	"overlap": wholeFrom(0),
}

// requiredKeys are by the key of their section, or the noun of one that the user names.
var requiredKeys = map[string]string{
	"index": "table", "through": "table", "source": "url", "opensearch": "url", "webhook": "url secret", "notify": "url", "aws": "region",
	"cluster": "members", "validate": "query", "embedder": "url", "vector": "embedder model dimensions text", "chunk": "size",
}

func shapeOf(key string, section *keys) schema {
	if _, isCluster := section.fixed["username"]; key == "url" && isCluster {
		return several
	}
	if key == "query" && section.listed {
		return schema{"type": "object"}
	}
	for names, shape := range shapes {
		if slices.Contains(strings.Fields(names), key) {
			return shape
		}
	}
	return single
}

func (w schemaWriter) fixed(k *keys) schema {
	properties := schema{}
	for _, key := range slices.Sorted(maps.Keys(k.fixed)) {
		if inner := k.fixed[key]; inner == nil {
			properties[key] = shapeOf(key, k)
		} else {
			properties[key] = w.section(key, inner)
		}
	}
	return schema{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
}

func (w schemaWriter) section(name string, k *keys) schema {
	if k.each != nil {
		if !w.named[k] {
			w.named[k] = true
			w.defs[k.noun] = w.section(k.noun, k.each)
		}
		return mapOf(schema{"$ref": "#/definitions/" + k.noun})
	}
	section := w.fixed(k)
	if required := requiredKeys[name]; required != "" {
		section["type"], section["required"] = "object", strings.Fields(required)
	}
	switch {
	case k.listed:
		return anyOf(section, listOf(section))
	case name == "through":
		return anyOf(section, single)
	case name == "verify":
		return anyOf(section, yesOrNo)
	}
	return section
}
