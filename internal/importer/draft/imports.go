package draft

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"waldex/internal/plan"
)

// File is another tool's config, without a byte order mark.
type File struct {
	Name string
	Data []byte
}

// Errorf is a mistake in the file.
func (f File) Errorf(format string, args ...any) error {
	return &plan.Error{At: plan.Position{File: f.Name}, Message: fmt.Sprintf(format, args...)}
}

// Review ends an import with what holds for every tool, and with what check is going to refuse.
func (c *Config) Review() {
	c.Differences.Addf("Each document gains the field _waldex, with its version and the time it was written.")
	for _, index := range c.Indexes {
		if index.Off != "" {
			continue
		}
		copies := index.copies()
		index.Walk("", func(path string, embed *Embed) {
			for _, name := range embed.copies() {
				copies = append(copies, path+"."+name)
			}
		})
		if len(copies) > 0 {
			c.Differences.Addf("%s: %s: renamed with computed, as the table's other columns are not known. JSON in such a field is indexed, "+
				"and a NaN makes its document a reject. With --url the columns are listed and renamed instead.", index.Name, Names(copies))
		}
		if err := index.Source.Database.refusal(*index); err != nil {
			c.ToDo.Addf("`waldex check` will refuse %v", err)
		}
	}
}

// Names lists names for a note.
func Names(names []string) string {
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = plan.Show(name)
	}
	return strings.Join(shown, ", ")
}

var guessedText = Map{{Key: "type", Value: "text"}, {Key: "fields", Value: Map{{Key: "keyword", Value: Map{
	{Key: "type", Value: "keyword"}, {Key: "ignore_above", Value: json.Number("256")}}}}}}

// MapAsGuessed maps enums, uuids and the like as OpenSearch does when it is left
// to guess, so that searches of FIELD.keyword go on working. With indexJSON, it
// leaves JSON columns to its guesses too. Fields that have a mapping keep it.
func (i *Index) MapAsGuessed(indexJSON bool) {
	i.Mappings = i.mapAsGuessed(i.Mappings, indexJSON)
}

func (o *Object) mapAsGuessed(mapping Map, indexJSON bool) Map {
	if !slices.Contains([]string{"", "object", "nested"}, mapping.Text("type")) || mapping.Get("enabled") == false {
		return mapping
	}
	properties := mapping.Map("properties")
	for i := range o.List {
		if field := &o.List[i]; properties.Get(field.Name) == nil && field.guess(indexJSON) {
			properties = properties.With(field.Name, guessedText)
		}
	}
	for _, embed := range o.Embeds {
		inner := properties.Map(embed.Name)
		switch {
		case embed.Off != "":
		case !embed.Pluck:
			inner = embed.mapAsGuessed(inner, indexJSON)
		case inner == nil && embed.List[0].guess(indexJSON):
			inner = guessedText
		}
		if inner != nil {
			properties = properties.With(embed.Name, inner)
		}
	}
	if len(properties) == 0 {
		return mapping
	}
	return mapping.With("properties", properties)
}

// guess reports whether the field needs guessedText.
func (f *Field) guess(indexJSON bool) bool {
	if f.Type == nil || f.Expression != "" {
		return false
	}
	class := cmp.Or(f.Type.Element, f.Type).Class
	if indexJSON && (class == plan.JSON || class == plan.Hstore) {
		f.Expression, f.Comment = f.Value(), "computed, so that the engine indexes what is inside"
	}
	return class == plan.Enum || class == plan.Other
}
