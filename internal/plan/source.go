package plan

import "strings"

// KeepsSource reports whether the settings let Elasticsearch store documents as they were sent. With
// a synthetic _source it builds them anew from their fields, with lists sorted and values rounded.
func (x *Index) KeepsSource() bool {
	settings, _ := DecodeMapping(x.Settings) // A plan's settings are an object.
	mappings, _ := DecodeMapping(x.Mappings)
	for _, mode := range []string{setting(mappings, "_source.mode"), setting(settings, "mapping.source.mode"), setting(settings, "index.mapping.source.mode")} {
		if mode != "" {
			return mode == "stored"
		}
	}
	mode := setting(settings, "mode") + setting(settings, "index.mode")
	return mode != "logsdb" && mode != "time_series"
}

// setting finds a text by its dotted name, any part of which may be written as nesting.
func setting(in object, name string) string {
	for key, value := range in {
		if text, is := value.(string); is && key == name {
			return strings.ToLower(text)
		}
		rest, below := strings.CutPrefix(name, key+".")
		if inner, is := value.(object); is && below && setting(inner, rest) != "" {
			return setting(inner, rest)
		}
	}
	return ""
}
